//! Finding things in libvirt's XML.

use roxmltree::{Document, Node};

use crate::power::Fault;

/// Of the element in a domain's or a network's `<metadata>` that says that muster made it.
pub const NAMESPACE: &str = "urn:muster:libvirt:1";

pub fn parse(text: &str) -> Result<Document<'_>, Fault> {
    Document::parse(text).map_err(|error| Fault::failed(format!("virsh's answer is not XML: {error}")))
}

pub fn children<'a, 'i>(parent: Node<'a, 'i>, name: &'a str) -> impl Iterator<Item = Node<'a, 'i>> {
    parent.children().filter(move |child| child.tag_name().name() == name)
}

/// `path` is the names of elements, joined by slashes.
pub fn find<'a, 'i>(parent: Node<'a, 'i>, path: &'a str) -> Option<Node<'a, 'i>> {
    path.split('/').try_fold(parent, |node, name| children(node, name).next())
}

pub fn text<'a>(parent: Node<'a, '_>, path: &'a str) -> Option<&'a str> {
    find(parent, path)?.text()
}

pub fn attribute<'a>(parent: Node<'a, '_>, path: &'a str, name: &str) -> Option<&'a str> {
    find(parent, path)?.attribute(name)
}

pub fn mark<'a, 'i>(root: Node<'a, 'i>) -> Option<Node<'a, 'i>> {
    find(root, "metadata")?.children().find(|child| child.tag_name().namespace() == Some(NAMESPACE))
}
