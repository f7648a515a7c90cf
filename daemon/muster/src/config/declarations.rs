//! What all the files declare, by kind and name.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    str::FromStr,
};

use super::{
    catalog::Catalog,
    problem::{Checked, Problem, Report},
    server, spelling,
    syntax::Document,
    table::{Shape, Table},
    value::Value,
};

const KINDS: &[&str] = &[
    "server",
    "network",
    "image",
    "profile",
    "cluster",
    "machine",
    "dns",
    "bmc",
    "power",
    "host_leases",
    "redfish",
    "api",
    "webhook",
];
/// Kinds of which there is one table, with no name.
const SINGLES: &[&str] = &["power", "host_leases", "redfish", "api"];

pub struct Declarations<'a> {
    pub server: server::Keys<'a>,
    /// Each file's `[dns]`.
    pub dns: Vec<Value<'a>>,
    singles: Vec<Value<'a>>,
    /// In the order of files and lines.
    named: HashMap<&'a str, Vec<Value<'a>>>,
    /// Kinds and names in tables that are refused already, for their syntax or their kind.
    lost: HashSet<(String, String)>,
    /// Whether something is refused whose name is not even known.
    lacks_names: bool,
}

impl<'a> Declarations<'a> {
    pub fn gather(documents: &'a [Document<'a>], report: &'a Report) -> Self {
        let server = server::Keys::gather(documents, report);
        let mut all = Self {
            server,
            dns: Vec::new(),
            singles: Vec::new(),
            named: HashMap::new(),
            lost: HashSet::new(),
            lacks_names: report.lacks_a_file(),
        };
        for document in documents {
            for table in all.tables(document, report) {
                match table.key {
                    "server" => {}
                    "dns" => all.dns.push(table),
                    kind if SINGLES.contains(&kind) => all.singles.push(table),
                    kind if KINDS.contains(&kind) => all.add(table),
                    _ => all.refuse_kind(table),
                }
            }
        }
        all
    }

    pub fn add_machines(&mut self, documents: &'a [Document<'a>], report: &'a Report) {
        for document in documents {
            for table in self.tables(document, report) {
                if table.key == "machine" {
                    self.add(table);
                } else {
                    let mend = "declare only [machine.NAME] here, and the rest in the main file or conf.d";
                    table.refuse_key(format!("`{}` does not belong in machines.d", table.key), mend);
                    self.lose(table.key, table);
                }
            }
        }
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<Value<'a>> {
        self.named.get(kind)?.iter().find(|value| value.key.eq_ignore_ascii_case(name)).copied()
    }

    /// The header of one of the [`SINGLES`], where some file has it.
    pub fn header(&self, shape: &Shape) -> Option<Value<'a>> {
        self.singles.iter().find(|table| table.key == shape.kind).copied()
    }

    /// The keys of one of the [`SINGLES`], from all files.
    pub fn single(&self, shape: &'static Shape) -> Table<'a> {
        let tables = self.singles.iter().filter(|table| table.key == shape.kind);
        Table::merged(tables.flat_map(|table| table.entries(shape.example).unwrap_or_default()), shape)
    }

    /// Reads every declaration of a kind.
    pub fn catalog<N, T>(
        &self,
        kind: &'static str,
        mut read: impl FnMut(Checked<N>, Value<'a>) -> Checked<T>,
    ) -> Catalog<N, T>
    where
        N: FromStr<Err: Display> + Clone + Ord,
    {
        let mut catalog = Catalog::new(kind, !self.lacks_names);
        let is_this_kind = |word: &str| spelling::nearest(word, KINDS) == Some(kind);
        let lost: HashSet<&str> =
            self.lost.iter().filter(|(word, _)| is_this_kind(word)).map(|(_, name)| &**name).collect();
        for name in &lost {
            catalog.insert_broken(name);
        }
        let mut first_with: HashMap<String, Value> = HashMap::new();
        for &value in self.named.get(kind).into_iter().flatten() {
            let lower = value.key.to_ascii_lowercase();
            if let Some(first) = first_with.get(&lower) {
                // Not read any further: a copy would clash with the original in every address too.
                let problem =
                    Problem::new(format!("{kind} `{lower}` is defined twice"), "remove or rename one of them");
                value.report.add(problem.at(value.key_place).and(first.key_place, "first defined here"));
                continue;
            }
            if !lost.contains(&*lower) {
                let name: Checked<N> = Value { place: value.key_place, ..value }.parse_text(value.key);
                match (read(name.clone(), value), name) {
                    (Ok(item), Ok(name)) => catalog.insert(name, item),
                    _ => catalog.insert_broken(&lower),
                }
            }
            first_with.insert(lower, value);
        }
        catalog
    }

    fn tables(&mut self, document: &'a Document<'a>, report: &'a Report) -> Vec<Value<'a>> {
        self.lost.extend(document.lost.iter().cloned());
        self.lacks_names |= document.file.text.contains('\0');
        Value::all_in(&document.root, document.file, report)
    }

    fn add(&mut self, table: Value<'a>) {
        let kind = table.key;
        let Ok(entries) = table.entries(&format!("[{kind}.NAME], in single brackets")) else {
            self.lacks_names = true;
            return;
        };
        match entries.iter().find(|entry| !entry.node.is_table()) {
            Some(stray) => {
                stray.refuse_key(
                    format!("this {kind} has no name"),
                    format!("put `{}` under a header [{kind}.NAME]", stray.key),
                );
                self.lacks_names = true;
            }
            None => self.named.entry(kind).or_default().extend(entries),
        }
    }

    fn refuse_kind(&mut self, table: Value<'a>) {
        let word = table.key;
        if table.node.is_table() || spelling::nearest(word, KINDS).is_some() {
            table.refuse_key(format!("unknown table `{word}`"), spelling::suggest(word, KINDS));
            self.lose(word, table);
        } else {
            let header =
                if server::has_key(word) { "[server]" } else { "the header of its table, such as [machine.NAME]" };
            table.refuse_key(format!("the key `{word}` is outside any table"), format!("put it under {header}"));
        }
    }

    fn lose(&mut self, kind: &str, table: Value) {
        let names = table.node.as_table().into_iter().flat_map(|names| names.keys());
        self.lost.extend(names.map(|name| (kind.to_owned(), name.get_ref().to_ascii_lowercase())));
    }
}
