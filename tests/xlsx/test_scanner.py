"""The scanner extracts the same values as an XML parser, from one prototype of each pattern."""

from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellnet.xlsx import scanner
from cellnet.xlsx.package import PartTooLargeError
from cellnet.xlsx.scanner import SheetXmlScanner
from cellnet.xlsx.strings import get_text_runs

CELL_PATH = "sheetData/row/c"
TEXTS = st.text("A1.é<>&\"' ", max_size=3)


def build_sheet(*rows):
    return f"<worksheet><sheetData>{''.join(f'<row>{row}</row>' for row in rows)}</sheetData></worksheet>".encode()


@settings(max_examples=40)
@given(st.lists(st.lists(st.tuples(TEXTS, TEXTS), max_size=4), max_size=3))
def test_scanner_matches_element_tree(rows):
    content = build_sheet(*("".join(f"<c s={quoteattr(s)}><v>{escape(v)}</v></c>" for s, v in row) for row in rows))
    expected = ElementTree.fromstring(content).findall(CELL_PATH)
    cells = SheetXmlScanner(content).find_elements(CELL_PATH)
    assert cells.get_attribute("s").to_strings() == [cell.get("s") for cell in expected]
    assert cells.get_child("v").get_text().to_strings() == [cell.findtext("v") for cell in expected]


def test_scanner_parses_one_prototype_per_pattern():
    row = "".join(f'<c r="A{number}"><v>{number / 8}</v></c>' for number in range(1000))
    cells = SheetXmlScanner(build_sheet(row)).find_elements(CELL_PATH)
    assert len(cells.prototypes) == 2  # the last fragment also has the end tags
    assert cells.get_child("v").get_text().to_tokens().astype(float).tolist() == [n / 8 for n in range(1000)]


def test_elements_read_missing_values_as_empty():
    content = build_sheet('<c r="A1"/><c r="B1" t="b"><v>1</v></c>', '<c r="A2"><f>B1</f></c>')
    cells = SheetXmlScanner(content).find_elements(CELL_PATH)
    assert cells.get_attribute("t").to_tokens().tolist() == [b"", b"b", b""]
    assert cells.get_child("v").get_text().is_present.tolist() == [False, True, False]
    assert cells.find_parents("f").tolist() == [2]
    assert cells[np.array([2, 0])].get_attribute("r").to_strings() == ["A2", "A1"]


def test_join_texts_concatenates_runs_of_each_element():
    items = ["<t>A</t>", "<r><t>B</t></r><r><t>&amp;C</t></r>", "", "<t>D</t>", "<t>E</t>"]
    content = build_sheet("".join(f'<c t="inlineStr"><is>{item}</is></c>' for item in items))
    strings = SheetXmlScanner(content).find_elements(CELL_PATH).get_child("is")
    assert strings.join_texts(get_text_runs) == ["A", "B&C", "", "D", "E"]


def test_scanner_rejects_too_many_cells(monkeypatch):
    monkeypatch.setattr(scanner, "MAX_CELLS", 10)
    with pytest.raises(PartTooLargeError, match="more than 10 cells"):
        SheetXmlScanner(build_sheet('<c r="A1"><v>1</v></c>' * 100))


def test_scanner_rejects_doctype():
    with pytest.raises(ValueError, match="declares a document type"):
        SheetXmlScanner(b'<!DOCTYPE worksheet [<!ENTITY one "1">]>' + build_sheet("<c><v>&one;</v></c>"))
