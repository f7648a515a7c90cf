//! Where in a shell script the next character stands, and how a value must be written there.

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Position {
    Bare,
    SingleQuoted,
    DoubleQuoted,
    Comment,
    HereDocument {
        delimiter: String,
        expands: bool,
    },
    /// In backticks, `${…}` or arithmetic, or right after `$` or `\`: no quoting is sure there.
    Unsure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Open {
    DoubleQuote,
    Parenthesis,
    /// With the character that closes it.
    Opaque(char),
}

pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Position {
    /// At the end of `script`.
    pub(super) fn after(script: &str) -> Self {
        let (mut rest, mut open, mut documents) = (script, Vec::new(), Vec::new());
        let mut starts_word = true;
        let within = |open: &[Open], position| match open.iter().any(|it| matches!(it, Open::Opaque(_))) {
            true => Self::Unsure,
            false => position,
        };
        while let Some(c) = take(&mut rest) {
            let innermost = open.last().copied();
            match c {
                '\\' if take(&mut rest).is_none() => return Self::Unsure,
                '\\' => {}
                _ if innermost == Some(Open::Opaque(c)) => drop(open.pop()),
                '"' if innermost == Some(Open::DoubleQuote) => drop(open.pop()),
                '"' => open.push(Open::DoubleQuote),
                '`' => open.push(Open::Opaque('`')),
                '$' if rest.is_empty() => return Self::Unsure,
                '$' if skip(&mut rest, "((") => open.extend([Open::Opaque(')'); 2]),
                '$' if skip(&mut rest, "(") => open.push(Open::Parenthesis),
                '$' if skip(&mut rest, "{") => open.push(Open::Opaque('}')),
                '$' if skip(&mut rest, "[") => open.push(Open::Opaque(']')),
                _ if innermost == Some(Open::DoubleQuote) => {}
                '$' if skip(&mut rest, "'") => loop {
                    match take(&mut rest) {
                        Some('\'') => break,
                        Some('\\') => drop(take(&mut rest)),
                        Some(_) => {}
                        None => return Self::Unsure,
                    }
                },
                '\'' => match rest.split_once('\'') {
                    Some((_, after)) => rest = after,
                    None => return within(&open, Self::SingleQuoted),
                },
                '(' if skip(&mut rest, "(") => open.extend([Open::Opaque(')'); 2]),
                '(' => open.push(Open::Parenthesis),
                ')' if innermost == Some(Open::Parenthesis) => drop(open.pop()),
                _ if matches!(innermost, Some(Open::Opaque(_))) => {}
                // The `)` of its patterns would be taken for the end of the `$(`.
                'c' if starts_word && rest.starts_with("ase ") && open.contains(&Open::DoubleQuote) => {
                    return Self::Unsure;
                }
                '#' if starts_word => match rest.find('\n') {
                    Some(end) => rest = &rest[end..],
                    None => return within(&open, Self::Comment),
                },
                '<' if skip(&mut rest, "<<") => {}
                '<' if skip(&mut rest, "<") => match delimiter(&mut rest) {
                    Some(document) => documents.push(document),
                    None => return Self::Unsure,
                },
                '\n' => {
                    for (delimiter, expands) in documents.drain(..) {
                        if !skip_document(&mut rest, &delimiter) {
                            let as_if_quoted = format!("\"{}", rest.replace('"', ""));
                            let is_text = !expands || Self::after(&as_if_quoted) == Self::DoubleQuoted;
                            return if is_text { Self::HereDocument { delimiter, expands } } else { Self::Unsure };
                        }
                    }
                }
                _ => {}
            }
            starts_word =
                c.is_whitespace() || ";&|(".contains(c) || (c == '$' && open.last() == Some(&Open::Parenthesis));
        }
        within(&open, if open.last() == Some(&Open::DoubleQuote) { Self::DoubleQuoted } else { Self::Bare })
    }

    /// `word` is `text` as one bare word. `line` is what stands before it on its line.
    pub(super) fn write(&self, text: &str, word: &str, line: &str) -> Result<String, &'static str> {
        match self {
            Self::HereDocument { delimiter, .. }
                if format!("{line}{text}").lines().any(|line| line.trim_start() == delimiter) =>
            {
                Err("a value would end its here-document")
            }
            _ if word == text => Ok(text.to_owned()),
            Self::Bare => Ok(word.to_owned()),
            Self::SingleQuoted => Ok(format!("'{word}'")),
            Self::DoubleQuoted => Ok(format!("\"{word}\"")),
            Self::Comment => Ok(text.replace(super::is_line_break, " ")),
            Self::HereDocument { expands: false, .. } => Ok(text.to_owned()),
            Self::HereDocument { .. } => Ok(text.replace('\\', r"\\").replace('$', r"\$").replace('`', r"\`")),
            Self::Unsure => Err("a value cannot be quoted at this place; assign it to a shell variable first"),
        }
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn skip(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start).inspect(|after| *rest = after).is_some()
}

/// The word after `<<`, and whether its document is expanded. `None` if the word has not ended.
fn delimiter(rest: &mut &str) -> Option<(String, bool)> {
    let start = rest.trim_start_matches('-').trim_start_matches([' ', '\t']);
    let (word, after) = start.split_at(start.find(|c: char| c.is_whitespace() || ";&|<>)".contains(c))?);
    *rest = after;
    let bare = word.replace(['\'', '"', '\\'], "");
    let expands = bare == word;
    Some((bare, expands))
}

/// False, with `rest` left as it is, if the document has not ended.
fn skip_document(rest: &mut &str, delimiter: &str) -> bool {
    let mut length = 0;
    for line in rest.split_inclusive('\n') {
        length += line.len();
        if line.trim_start_matches('\t').strip_suffix('\n') == Some(delimiter) {
            *rest = &rest[length..];
            return true;
        }
    }
    false
}
