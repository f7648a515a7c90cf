//! The statements and blocks of ISC dhcpd's configuration and lease file.

use std::{iter::Peekable, str::Chars};

use super::findings::Place;

const DEEPEST: usize = 32;

#[derive(Debug)]
pub struct Statement {
    pub place: Place,
    /// Texts are without their quotes, and a comma is a word.
    words: Vec<String>,
    pub block: Option<Vec<Statement>>,
}

impl Statement {
    /// In lower case, as keywords and host names have none.
    pub fn words(&self) -> Vec<&str> {
        self.words.iter().map(String::as_str).collect()
    }
}

pub type SyntaxError = (Place, &'static str);

pub fn parse(text: &str) -> Result<Vec<Statement>, SyntaxError> {
    Reader { rest: text.chars().peekable(), line: 1 }.block(None, 0)
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
}

impl Reader<'_> {
    /// `opened` is where its brace is.
    fn block(&mut self, opened: Option<Place>, depth: usize) -> Result<Vec<Statement>, SyntaxError> {
        let (mut statements, mut words, mut place) = (Vec::new(), Vec::new(), Place::File);
        loop {
            let (next, here) = (self.rest.next(), Place::Line(self.line));
            if words.is_empty() {
                place = here;
            }
            match next {
                Some('\n') => self.line += 1,
                Some(c) if c.is_whitespace() => {}
                Some('#') => while self.rest.next_if(|c| *c != '\n').is_some() {},
                Some('"') => words.push(self.text()?),
                Some(',') => words.push(",".to_owned()),
                Some('{') if depth == DEEPEST => return Err((here, "blocks are nested too deeply")),
                Some(end @ ('{' | ';')) => {
                    let block = (end == '{').then(|| self.block(Some(here), depth + 1)).transpose()?;
                    statements.push(Statement { place, words: std::mem::take(&mut words), block });
                }
                Some('}') | None if !words.is_empty() => return Err((place, "this statement lacks its `;`; add it")),
                Some('}') => return opened.map(|_| statements).ok_or((here, "this `}` closes nothing; remove it")),
                None => {
                    return opened
                        .map_or(Ok(statements), |at| Err((at, "this `{` is never closed; is the file whole?")));
                }
                Some(first) => {
                    let rest =
                        std::iter::from_fn(|| self.rest.next_if(|c| !c.is_whitespace() && !"#\",;{}".contains(*c)));
                    words.push([first].into_iter().chain(rest).collect::<String>().to_ascii_lowercase());
                }
            }
        }
    }

    /// What a backslash escapes is kept with it: no name or address has any.
    fn text(&mut self) -> Result<String, SyntaxError> {
        let (mut text, unclosed) = (String::new(), (Place::Line(self.line), "this quote is never closed; close it"));
        loop {
            match self.rest.next().ok_or(unclosed)? {
                '"' => return Ok(text.to_ascii_lowercase()),
                '\\' => text.extend(['\\', self.rest.next().ok_or(unclosed)?]),
                '\n' => return Err(unclosed),
                other => text.push(other),
            }
        }
    }
}
