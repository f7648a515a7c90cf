//! One TOML value, read as a type.

use std::{
    fmt::Display,
    net::Ipv4Addr,
    ops::RangeInclusive,
    path::{Component, Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use toml::{
    Spanned,
    de::{DeString, DeTable, DeValue},
};

use super::{
    NamedPath, credential,
    file::{File, Place},
    problem::{Checked, Problem, Report, Reported, check_all},
    spelling,
};

/// Keeps every deadline far from the end of the clock.
const LONGEST_DURATION: Duration = Duration::from_hours(366 * 24);

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub key: &'a str,
    pub key_place: Place<'a>,
    pub place: Place<'a>,
    pub node: &'a DeValue<'a>,
    pub report: &'a Report,
}

impl<'a> Value<'a> {
    /// The values of a table, in the order in which they are written.
    pub fn all_in(table: &'a DeTable<'a>, file: &'a File, report: &'a Report) -> Vec<Self> {
        let value = |(key, node): (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>)| Self {
            key: key.get_ref(),
            key_place: file.place(key.span()),
            place: file.place(node.span()),
            node: node.get_ref(),
            report,
        };
        let mut values: Vec<Self> = table.iter().map(value).collect();
        values.sort_by_key(|value| value.key_place.start);
        values
    }

    pub fn refuse(self, cause: impl AsRef<str>, mend: impl AsRef<str>) -> Reported {
        self.report.add(Problem::new(cause, mend).at(self.place))
    }

    pub fn refuse_key(self, cause: impl AsRef<str>, mend: impl AsRef<str>) -> Reported {
        self.report.add(Problem::new(cause, mend).at(self.key_place))
    }

    /// Refuses this value for its conflict with another.
    pub fn clash(self, other: Value, label: &'static str, cause: impl AsRef<str>, mend: impl AsRef<str>) -> Reported {
        self.report.add(Problem::new(cause, mend).at(self.place).and(other.place, label))
    }

    /// Refuses this key for having been set as `first` already.
    pub fn refuse_repeat(self, first: Value, mend: &str) {
        let problem = Problem::new(format!("`{}` is set twice", self.key), mend);
        self.report.add(problem.at(self.key_place).and(first.key_place, "first set here"));
    }

    pub fn mistyped(self, wanted: &str, mend: impl AsRef<str>) -> Reported {
        let found = match self.node {
            DeValue::String(_) => "text",
            DeValue::Integer(_) | DeValue::Float(_) => "a number",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date or time",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.refuse(format!("`{}` must be {wanted}, not {found}", self.key), mend)
    }

    /// The values of this table. `example` shows how such a table is written.
    pub fn entries(self, example: &str) -> Checked<Vec<Self>> {
        let table = self.node.as_table().ok_or_else(|| self.mistyped("a table", format!("write it as {example}")))?;
        Ok(Self::all_in(table, self.place.file, self.report))
    }

    /// Reads each item of a list. A single value counts as a list of one.
    pub fn list<T>(self, mut read: impl FnMut(Self) -> Checked<T>) -> Checked<Vec<T>> {
        let Some(items) = self.node.as_array() else { return Ok(vec![read(self)?]) };
        check_all(
            items
                .iter()
                .map(|item| read(Self { place: self.place.file.place(item.span()), node: item.get_ref(), ..self })),
        )
    }

    pub fn exact_text(self) -> Checked<&'a str> {
        self.node.as_str().ok_or_else(|| self.mistyped("text", "give one value in double quotes"))
    }

    /// Text without the white space around it, which may be empty.
    pub fn any_text(self) -> Checked<&'a str> {
        self.exact_text().map(str::trim)
    }

    pub fn text(self) -> Checked<&'a str> {
        match self.any_text()? {
            "" => Err(self.refuse(format!("`{}` is empty", self.key), "give it a value, or remove it")),
            text => Ok(text),
        }
    }

    pub fn line(self) -> Checked<String> {
        let text = self.text()?;
        if text.contains(char::is_control) {
            let mend = "remove it; to keep a backslash as it is, use single quotes";
            return Err(self.refuse(format!("`{}` holds a line break or another control character", self.key), mend));
        }
        Ok(text.to_owned())
    }

    pub fn boolean(self) -> Checked<bool> {
        self.node.as_bool().ok_or_else(|| self.mistyped("true or false", "write true or false, without quotes"))
    }

    pub fn number<T: TryFrom<i64> + PartialOrd + Display>(self, range: RangeInclusive<T>) -> Checked<T> {
        let mend = format!("give a number from {} to {}, without quotes", range.start(), range.end());
        let number = self.node.as_integer().ok_or_else(|| self.mistyped("a whole number", &mend))?;
        let parsed = i64::from_str_radix(number.as_str(), number.radix()).ok().and_then(|wide| wide.try_into().ok());
        let parsed = parsed.filter(|parsed| range.contains(parsed));
        parsed.ok_or_else(|| self.refuse(format!("`{}` cannot be {number}", self.key), mend))
    }

    /// For the core's types, whose errors read "cause; mend".
    pub fn parse<T: FromStr<Err: Display>>(self) -> Checked<T> {
        self.parse_text(self.text()?)
    }

    pub fn parse_text<T: FromStr<Err: Display>>(self, text: &str) -> Checked<T> {
        text.parse().map_err(|error: T::Err| {
            let message = error.to_string();
            let (cause, mend) = message.rsplit_once("; ").unwrap_or((&message, "correct it"));
            self.refuse(cause, mend)
        })
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Checked<T> {
        let text = self.text()?;
        if let Some((_, choice)) = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
            return Ok(*choice);
        }
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        Err(self.refuse(format!("unknown {} {text:?}", self.key), spelling::suggest(text, &words)))
    }

    /// The address of one host.
    pub fn address(self) -> Checked<Ipv4Addr> {
        self.address_in(self.text()?)
    }

    pub fn address_in(self, text: &str) -> Checked<Ipv4Addr> {
        let mend = "write four numbers with no leading zeros and no prefix length, as in 192.168.25.11";
        let address: Ipv4Addr =
            text.parse().map_err(|_| self.refuse(format!("{text:?} is not an IPv4 address"), mend))?;
        if address.octets()[0] == 0 || address.is_multicast() || address.is_broadcast() {
            return Err(self.refuse(format!("no host can have the address {address}"), "give a unicast address"));
        }
        Ok(address)
    }

    pub fn duration(self, shortest: Duration) -> Checked<Duration> {
        let mend = "give a number and its unit in quotes, as in \"90s\", \"15m\" or \"1h 30m\"";
        let text = self.node.as_str().ok_or_else(|| self.mistyped("a duration", mend))?.trim();
        let duration = parse_duration(text).map_err(|_| self.refuse(format!("{text:?} is not a duration"), mend))?;
        if !(shortest..=LONGEST_DURATION).contains(&duration) {
            let side = if duration < shortest { "short" } else { "long" };
            let mend = format!("give at least {} and at most a year", humantime::format_duration(shortest));
            return Err(self.refuse(format!("{text:?} is too {side} for `{}`", self.key), mend));
        }
        Ok(duration)
    }

    /// A list in which no two items are called the same.
    pub fn distinct_list<T>(self, read: impl Fn(Self) -> Checked<T>, call: impl Fn(&T) -> String) -> Checked<Vec<T>> {
        let mut seen = std::collections::HashSet::new();
        self.list(|item| {
            let read = read(item)?;
            match seen.replace(call(&read)) {
                Some(repeated) => Err(item.refuse(format!("{repeated} is listed twice"), "keep one")),
                None => Ok(read),
            }
        })
    }

    /// An absolute path. A relative one starts at the folder of its file, and `~/` at the user's home.
    pub fn path(self) -> Checked<PathBuf> {
        let text = self.line()?;
        let credential = text.strip_prefix(credential::PREFIX);
        let path = credential.map_or_else(|| self.plain_path(&text), |name| credential::path(self, name))?;
        self.report.paths.borrow_mut().push(NamedPath::of(self, &path, credential));
        Ok(path)
    }

    pub fn plain_path(self, text: &str) -> Checked<PathBuf> {
        let path = match text.strip_prefix("~/") {
            Some(rest) => {
                let home = std::env::home_dir().filter(|home| home.is_absolute());
                let home =
                    home.ok_or_else(|| self.refuse("this user has no home folder for `~`", "give the full path"))?;
                home.join(rest.trim_start_matches('/'))
            }
            None if text.starts_with('~') => {
                return Err(self.refuse("only `~/` is expanded in a path", "give the full path"));
            }
            None => self.place.file.path.parent().unwrap_or(Path::new("/")).join(text),
        };
        // `..` stays, because behind a symbolic link it does not undo the part before it.
        Ok(path.components().filter(|part| *part != Component::CurDir).collect())
    }
}

/// humantime panics where fractions of a second carry the sum just past the longest duration.
pub fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    std::panic::catch_unwind(|| humantime::parse_duration(text))
        .unwrap_or(Err(humantime::DurationError::NumberOverflow))
}
