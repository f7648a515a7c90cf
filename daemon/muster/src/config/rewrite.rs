//! Renaming or removing a machine in the text of its file, with the comments and the layout of the rest kept.

use muster_core::name::MachineName;
use toml_edit::{DocumentMut, Item, TableLike};

/// `None` where the text does not parse, or does not declare `old`.
pub fn renamed(text: &str, old: &MachineName, new: &MachineName) -> Option<String> {
    edit(text, old, |machines, table| drop(machines.insert(new.as_str(), table)))
}

/// Empty where it was the only one.
pub fn without(text: &str, name: &MachineName) -> Option<String> {
    let mut is_empty = false;
    let rest = edit(text, name, |machines, _| is_empty = machines.is_empty())?;
    Some(if is_empty { String::new() } else { rest })
}

/// `then` is given the other machines, and the table that was taken from among them.
fn edit(text: &str, name: &MachineName, then: impl FnOnce(&mut dyn TableLike, Item)) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let machines = document.get_mut("machine")?.as_table_like_mut()?;
    let key = machines.iter().map(|(key, _)| key.to_owned()).find(|key| key.eq_ignore_ascii_case(name.as_str()))?;
    let table = machines.remove(&key)?;
    then(machines, table);
    let edited = document.to_string();
    Some(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> MachineName {
        text.parse().unwrap()
    }

    #[test]
    fn a_machine_keeps_its_place_its_comments_and_its_subtables() {
        let file = |it: &str| {
            format!(
                "# rack 1\r\n[machine.{it}] # old\r\nmac = 'x'\r\n\r\n[machine.{it}.disk]\r\nserial = 'a'\r\n[machine.z]\r\nmac = 'y'\r\n"
            )
        };
        assert_eq!(renamed(&file("A"), &name("a"), &name("b")), Some(file("b")));
        assert_eq!(without(&file("A"), &name("a")).unwrap(), "[machine.z]\r\nmac = 'y'\r\n");
        assert_eq!(renamed(&file("A"), &name("c"), &name("b")), None);
        assert_eq!(without("[machine.a]\nmac = 'x'\n", &name("a")).unwrap(), "");
    }
}
