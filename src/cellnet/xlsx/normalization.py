"""Rewrite XML parts with lxml, which keeps namespace prefixes: attributes such as `mc:Ignorable` name them."""

from typing import Any

from lxml import etree

from cellnet.xlsx.package import NON_ELEMENT_MARKUP, UTF8_PROLOG, parse_xml
from cellnet.xlsx.strings import get_namespace


def parse_tree(content: bytes) -> Any:
    """Return the root element, without comments, processing instructions or CDATA sections."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    return etree.fromstring(content, parser)


def serialize_tree(root: Any) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)


def normalize_xml(content: bytes) -> bytes:
    """Return equivalent XML in UTF-8, in which every "<" after the prolog opens a tag."""
    prolog = UTF8_PROLOG.match(content)
    is_normalized = prolog and not NON_ELEMENT_MARKUP.search(content, prolog.end())
    return content if is_normalized else serialize_tree(parse_tree(content))


def strip_namespaces(content: bytes) -> bytes:
    """Like `normalize_xml`, but for reading only: the result has no namespace declarations.

    Elements outside the root's namespace are renamed to `foreign`, and attributes in any namespace are dropped.
    """
    parse_xml(content)  # rejects a DTD, or too many tags, before lxml expands or allocates anything
    root = parse_tree(content)
    namespace = get_namespace(root.tag)
    for element in root.iter():
        tag = element.tag.removeprefix(namespace)
        element.tag = "foreign" if tag.startswith("{") else tag
        for name in filter(get_namespace, element.keys()):
            del element.attrib[name]
    etree.cleanup_namespaces(root)
    return serialize_tree(root)
