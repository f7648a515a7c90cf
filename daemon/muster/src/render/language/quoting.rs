//! How each language of text takes a value, given what stands before it.

use super::{
    Language, is_line_break,
    shell::{Position, quoted},
};

type Written = Result<String, &'static str>;

const KICKSTART_SCRIPTS: [&str; 5] = ["%pre", "%pre-install", "%post", "%onerror", "%traceback"];
/// Ends a here-document that holds kickstart commands.
const COMMANDS_DELIMITER: &str = "STORAGE";
const HAS_LINE_BREAK: &str = "a value holds a line break, which has no place here";

pub(super) fn write(language: Language, before: &str, text: &str) -> Written {
    let line = before.rsplit('\n').next().unwrap_or_default();
    match language {
        _ if text.contains('\0') => Err("a value holds a NUL"),
        Language::Shell => Position::after(before).write(text, &word(text), line),
        // GRUB quotes as the shell does.
        Language::Grub if text.contains(is_line_break) => Err(HAS_LINE_BREAK),
        Language::Grub => Position::after(before).write(text, &word(text), line),
        Language::Kickstart => kickstart(before, line, text),
        Language::Preseed => preseed(before, text),
        // iPXE has no quoting.
        Language::Ipxe if is_plain_to_ipxe(text) && !(line.ends_with('$') && text.starts_with('{')) => {
            Ok(text.to_owned())
        }
        Language::Ipxe => Err("a value holds something that iPXE would interpret"),
        Language::DhcpServer if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c)) => {
            Ok(text.to_owned())
        }
        Language::DhcpServer => Err("a value holds something that a DHCP server would interpret"),
        Language::Yaml => Err("this document is data, not text"),
    }
}

/// Quoted, unless it needs no quotes.
pub fn word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_+=:,./@".contains(c));
    if is_plain && !text.is_empty() { text.to_owned() } else { quoted(text) }
}

fn is_plain_to_ipxe(word: &str) -> bool {
    !word.contains(|c: char| c.is_control() || c.is_whitespace())
        && !word.contains("${")
        && !word.starts_with('#')
        && !word.ends_with('\\')
        && !["||", "&&", ";"].contains(&word)
}

fn kickstart(before: &str, line: &str, text: &str) -> Written {
    let opens_section =
        |line: &str| line.trim_start_matches(|c: char| c.is_whitespace() || "'\"".contains(c)).starts_with('%');
    let section = kickstart_section(&before[..before.len() - line.len()]);
    if let Some((header, body_start)) = section.filter(|(header, _)| is_shell_script(header)) {
        let position = Position::after(&before[body_start..]);
        if matches!(&position, Position::HereDocument { delimiter, .. } if delimiter == COMMANDS_DELIMITER) {
            // The shell reads it first, and then Anaconda does.
            let command = kickstart(line, line, text)?;
            return position.write(&command, &word(&command), line);
        }
        let is_literal = matches!(position, Position::HereDocument { .. });
        let mut lines = text.split(is_line_break).skip(usize::from(!line.trim().is_empty()));
        return match header {
            _ if is_literal && lines.any(opens_section) => {
                Err("a line of a value starts with `%`, and would end its section")
            }
            _ => position.write(text, &on_one_line(text), line),
        };
    }
    match section {
        _ if text.contains(is_line_break) => Err(HAS_LINE_BREAK),
        _ if !opens_section(line) && opens_section(&format!("{line}{text}")) => Err("a value would begin a section"),
        // A command is split as the shell would, with nothing expanded.
        None => command_position(line).write(text, &word(text), line),
        Some((header, _)) if header.starts_with("%packages") && !text.contains('#') => Ok(text.to_owned()),
        Some(_) if word(text) == text => Ok(text.to_owned()),
        Some(_) => Err("muster cannot quote a value in this section"),
    }
}

/// The header of the section that is open after these whole lines, and where its body starts.
fn kickstart_section(lines: &str) -> Option<(&str, usize)> {
    let (mut section, mut length) = (None, 0);
    for line in lines.split_inclusive('\n') {
        length += line.len();
        match line.split_whitespace().next() {
            Some("%end") => section = None,
            Some("%include" | "%ksappend") => {}
            Some(first) if first.starts_with('%') && section.is_none() => section = Some((line.trim(), length)),
            _ => {}
        }
    }
    section
}

fn is_shell_script(header: &str) -> bool {
    let mut words = header.split(|c: char| c.is_whitespace() || c == '=').filter(|word| !word.is_empty());
    words.next().is_some_and(|first| KICKSTART_SCRIPTS.contains(&first))
        && words
            .skip_while(|word| *word != "--interpreter")
            .nth(1)
            .is_none_or(|it| it.ends_with("/sh") || it.ends_with("/bash"))
}

/// Anaconda's shell is bash, in which a line break can be written without one.
fn on_one_line(text: &str) -> String {
    let mut written = String::new();
    for c in word(text).chars() {
        match is_line_break(c) {
            true => written.extend(c.to_string().bytes().map(|byte| format!(r"'$'\x{byte:02x}''"))),
            false => written.push(c),
        }
    }
    written
}

fn command_position(line: &str) -> Position {
    let mut chars = line.chars();
    let mut position = Position::Bare;
    while let Some(c) = chars.next() {
        position = match (position, c) {
            (Position::Bare, '#') => return Position::Comment,
            (Position::Bare | Position::DoubleQuoted, '\\') if chars.as_str().is_empty() => return Position::Unsure,
            (position @ (Position::Bare | Position::DoubleQuoted), '\\') => {
                chars.next().map_or(Position::Unsure, |_| position)
            }
            (Position::Bare, '\'') => Position::SingleQuoted,
            (Position::Bare, '"') => Position::DoubleQuoted,
            (Position::SingleQuoted, '\'') | (Position::DoubleQuoted, '"') => Position::Bare,
            (position, _) => position,
        };
    }
    position
}

/// An answer is the rest of its line. Those of `…_command` questions are shell.
fn preseed(before: &str, text: &str) -> Written {
    let joined = before.replace("\\\n", " ");
    let line = joined.rsplit('\n').next().unwrap_or_default();
    match line.split_whitespace().nth(1) {
        _ if text.contains(is_line_break) => Err(HAS_LINE_BREAK),
        _ if line.starts_with('#') && !text.trim_end().ends_with('\\') => Ok(text.to_owned()),
        // The installer passes each line through `echo` several times, where \n becomes a line break.
        _ if text.contains('\\') => Err("a value holds a backslash, which debian-installer would interpret"),
        Some(question) if question.ends_with("_command") => {
            Position::after(line).write(text, &word(text).replace(r"'\''", r#"'"'"'"#), line)
        }
        _ => Ok(text.to_owned()),
    }
}
