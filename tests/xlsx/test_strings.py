"""The `_xHHHH_` escapes and the rich text runs of SpreadsheetML strings."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellnet.xlsx.strings import escape_xstring, read_rich_text, unescape_xstring


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("tab\tand\nnewline é😀", "tab\tand\nnewline é😀"),
        ("a\0b\r", "a_x0000_b_x000D_"),
        ("\ud800\uffff", "_xD800__xFFFF_"),
        ("_x0041_", "_x005F_x0041_"),
        ("_x0041\r", "_x005F_x0041_x000D_"),
        ("_x41_ _xGGGG_ _x0041", "_x41_ _xGGGG_ _x0041"),
    ],
    ids=ascii,
)
def test_escape_xstring_escapes_invalid_characters_and_literal_escapes(text, escaped):
    assert escape_xstring(text) == escaped
    assert unescape_xstring(escaped) == text


@given(st.lists(st.sampled_from(["_", "x", "_x0041", "005F", "\0", "\r", "é"])).map("".join))
def test_unescape_xstring_inverts_escape_xstring(text):
    assert unescape_xstring(escape_xstring(text)) == text


@pytest.mark.parametrize("declaration", ["", ' xmlns="http://purl.oclc.org/ooxml/spreadsheetml/main"'])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", ""),
        ("<t> a_x000a_</t>", " a\n"),
        ("<r><rPr><b/></rPr><t>a</t></r><r><t/></r><r><t>b</t></r>", "ab"),
        ("<t>漢字</t><rPh><t>カンジ</t></rPh>", "漢字"),
    ],
)
def test_read_rich_text_joins_runs_without_phonetics(declaration, content, expected):
    assert read_rich_text(ElementTree.fromstring(f"<si{declaration}>{content}</si>")) == expected
