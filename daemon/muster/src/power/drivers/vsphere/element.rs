//! XML as vSphere uses it: nested elements with text, and two attributes that both tell a type.

use std::fmt::{self, Display};

use anyhow::{Context, Result, bail, ensure};
use quick_xml::{
    Reader,
    escape::{escape, unescape},
    events::{BytesStart, Event},
};

const DEEPEST: usize = 64;
/// Enough for the names of 80,000 VMs.
const MOST_ELEMENTS: usize = 500_000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Element {
    pub name: String,
    /// `xsi:type`: the class of a value.
    pub class: String,
    /// `type`: the kind of object that the text refers to.
    pub kind: String,
    pub text: String,
    pub children: Vec<Element>,
}

static ABSENT: Element = Element {
    name: String::new(),
    class: String::new(),
    kind: String::new(),
    text: String::new(),
    children: Vec::new(),
};

pub fn leaf(name: &str, text: impl Display) -> Element {
    Element { name: name.to_owned(), text: text.to_string(), ..Element::default() }
}

/// vSphere takes children only in the order of its schema.
pub fn branch(name: &str, children: impl IntoIterator<Item = Element>) -> Element {
    Element { name: name.to_owned(), children: children.into_iter().collect(), ..Element::default() }
}

impl Element {
    pub fn of_class(self, class: &str) -> Self {
        Self { class: class.to_owned(), ..self }
    }

    /// An empty element where there is none, since vSphere leaves out whatever is unset.
    pub fn child(&self, name: &str) -> &Self {
        self.children.iter().find(|child| child.name == name).unwrap_or(&ABSENT)
    }

    pub fn all<'e>(&'e self, name: &'e str) -> impl Iterator<Item = &'e Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn is_absent(&self) -> bool {
        self.name.is_empty()
    }

    /// Prefixes are dropped.
    pub fn parse(document: &str) -> Result<Self> {
        let mut reader = Reader::from_str(document);
        reader.config_mut().expand_empty_elements = true;
        let (mut open, mut count) = (Vec::<Self>::new(), 0);
        loop {
            match (reader.read_event()?, open.last_mut()) {
                (Event::Start(start), _) => {
                    count += 1;
                    ensure!(open.len() < DEEPEST && count <= MOST_ELEMENTS, "it is too large");
                    open.push(Self::opened_by(&start)?);
                }
                (Event::Text(text), Some(inner)) => inner.text += &text.into_inner(),
                (Event::CData(text), Some(inner)) => inner.text += &text.into_inner(),
                (Event::GeneralRef(name), Some(inner)) => inner.text += &unescape(&format!("&{};", name.into_inner()))?,
                (Event::End(_), _) => {
                    let closed = open.pop().context("it closes what is not open")?;
                    match open.last_mut() {
                        Some(parent) => parent.children.push(closed),
                        None => return Ok(closed),
                    }
                }
                (Event::Eof, _) => bail!("it is not a whole XML document"),
                _ => {}
            }
        }
    }

    fn opened_by(start: &BytesStart) -> Result<Self> {
        let mut element = leaf(start.local_name().as_ref(), "");
        for attribute in start.attributes() {
            let attribute = attribute?;
            match (attribute.key.prefix(), attribute.key.local_name().as_ref()) {
                (Some(_), "type") => element.class = attribute.value.rsplit(':').next().unwrap_or_default().into(),
                (None, "type") => element.kind = attribute.value.to_string(),
                _ => {}
            }
        }
        Ok(element)
    }
}

impl Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "<{}", self.name)?;
        for (attribute, value) in [("xsi:type", &self.class), ("type", &self.kind)] {
            if !value.is_empty() {
                write!(out, " {attribute}=\"{}\"", escape(value))?;
            }
        }
        write!(out, ">{}", escape(&self.text))?;
        self.children.iter().try_for_each(|child| child.fmt(out))?;
        write!(out, "</{}>", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_as_it_was_written() {
        let written = branch("a", [leaf("b", " </b> &amp; \"é\"\n").of_class("C"), leaf("empty", "")]);
        assert_eq!(Element::parse(&written.to_string()).unwrap(), written);
    }

    #[test]
    fn broken_and_endless_documents_are_refused() {
        let deep = format!("{}{}", "<a>".repeat(100_000), "</a>".repeat(100_000));
        for document in ["", "<a>", "</a>", "<a></b>", "<a>&own;</a>", &deep] {
            assert!(Element::parse(document).is_err());
        }
    }
}
