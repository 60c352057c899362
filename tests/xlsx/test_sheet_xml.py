"""All equivalent serializations of a worksheet give the same cells, and invalid ones are reported."""

import re

import pytest
from support import read_parts, write_book_with_row_xml, write_parts

import cellnet
from cellnet import CellError, CellnetError

PART = "xl/worksheets/sheet1.xml"
MAIN_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
ROWS = (
    '<row r="1"><c r="A1" s="0" t="n"><v>1.5</v></c><c r="B1" s="0" t="n"><v>-2E3</v></c>'
    '<c r="C1" s="0" t="b"><v>1</v></c><c r="D1" s="0" t="n"><v></v></c><c r="E1" s="0" t="e"><v>#N/A</v></c></row>'
    '<row r="2"><c r="A2"><f t="shared" si="0" ref="A2:B2">A1*2</f><v>9</v></c><c r="B2"><f t="shared" si="0"/></c>'
    '<c r="C2"><f>IF(A1&lt;2,"é\'1"&amp;"&gt;")</f></c><c r="D2"><f>IF(A1&lt;1,"é\'2"&amp;"&gt;")</f></c></row>'
    '<row r="3"><c r="A3" t="inlineStr"><is><t>A1</t></is></c><c r="B3" t="inlineStr"><is><t>B&#13;2</t></is></c>'
    '<c r="C3" t="inlineStr"><is><r><t>x</t></r><r><t>_x0041_</t></r><rPh sb="0" eb="1"><t>y</t></rPh></is></c>'
    '<c r="D3" t="d"><v>1900-03-01T12:00:00</v></c><c r="E3" t="str"><v>7</v></c></row>'
)
EXPECTED_VALUES = [
    [1.5, -2000, True, None, CellError.NA],
    [3, -4000, "é'1>", False, None],
    ["A1", "B\r2", "xA", 61.5, "7"],
]
IGNORED_CELL = '<c r="E2"><v>8</v></c>'


def add_prefix(xml):
    return re.sub(r"<(/?)(?=\w)", r"<\1x1:", xml).replace("xmlns=", "xmlns:x1=")


def add_local_prefixes(xml):
    """The second row declares a prefix, and a cell of the third uses one that its own row declares."""
    xml = xml.replace('<row r="2">', f'<y:row xmlns:y="{MAIN_NAMESPACE}" r="2">').replace(
        '</row><row r="3">', "</y:row><row>"
    )
    return xml.replace("<row>", '<row xmlns:z="other">').replace('<c r="E3"', '<c z:t="b" r="E3"')


XML_VARIANTS = {
    "plain": str,
    "declared": lambda xml: '\ufeff<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n' + xml + "\n",
    "utf-16": lambda xml: ('<?xml version="1.0" encoding="UTF-16"?>' + xml).encode("utf-16"),
    "latin-1": lambda xml: ('<?xml version="1.0" encoding="ISO-8859-1"?>' + xml).encode("latin-1"),
    "prefixed": add_prefix,
    "local prefixes": add_local_prefixes,
    "strict": lambda xml: xml.replace(MAIN_NAMESPACE, "http://purl.oclc.org/ooxml/spreadsheetml/main"),
    "apostrophes": lambda xml: re.sub(r'(\w)="([^"]*)"', r"\1 = '\2'", xml),
    "attribute order": lambda xml: re.sub(r'<c (r="\w+")([^>]*)>', r"<c\2 \1 >", xml),
    "indented": lambda xml: re.sub(r"(<c |<row |</c>)", r"\r\n\t\1", xml).replace('<c r="B', '<c\n r="B'),
    "no addresses": lambda xml: re.sub(r' r="\w+"', "", xml),
    "some addresses": lambda xml: re.sub(r' r="(2|[ACD]\d)"', "", xml),
    "references": lambda xml: xml.replace("1.5", "&#49;.5").replace('"B1"', '"&#x42;1"').replace('"b"', '"&#98;"'),
    "bare brackets": lambda xml: xml.replace("&gt;", ">").replace("<row ", "<row note='>\"' "),
    "padded numbers": lambda xml: xml.replace(">1.5<", f">\n{' ' * 40}+1.50 <"),
    "comments": lambda xml: xml.replace("</row>", f"<!--{IGNORED_CELL}--></row>").replace("1.5", "1<!-- -->.5"),
    "instructions": lambda xml: xml.replace("</row>", f"<?note {IGNORED_CELL}?></row>"),
    "cdata": lambda xml: xml.replace("A1&lt;2", "<![CDATA[A1<2]]>"),
    "extensions": lambda xml: xml.replace(
        "</sheetData>", f'</sheetData><extLst><ext xmlns="x">{IGNORED_CELL}</ext></extLst>'
    ),
    "prefixed with comment": lambda xml: add_prefix(xml).replace("1.5", "1<!-- -->.5"),
    "foreign children with comment": lambda xml: xml.replace("<v>1.5", '<!-- --><v xmlns="other">3</v><v>1.5'),
    "foreign children": lambda xml: xml.replace("<v>1.5", '<v xmlns="other">3</v><v>1.5'),
}


def write_variant(path, transform):
    parts = read_parts(write_book_with_row_xml(path, ROWS))
    return write_parts(path, parts | {PART: transform(parts[PART].decode())})


@pytest.mark.parametrize("variant", XML_VARIANTS)
def test_load_reads_same_cells_from_every_xml_variant(working_directory, variant):
    actual = cellnet.load(write_variant(working_directory / "a.xlsx", XML_VARIANTS[variant])).get("A1:E3").tolist()
    assert actual == EXPECTED_VALUES and actual[0][2] is True


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("</row>", "", "mismatched tag: line 1, column"),
        ('r="B1"', 'r="1B"', "cell 1B is not on the sheet"),
        ('r="B1"', 'r="B1:C1"', "cell B1:C1 is not on the sheet"),
        ("-2E3", "NaN", "cell B1 holds no finite number"),
        ("-2E3", "2,5", "2,5"),
        ('t="b"', 't="s"', "type 's' cannot hold '1'"),
        ('si="0"/', 'si="1"/', "shared formula 1 is missing"),
        ("<f>", '<f t="array" ref="A2:">', "'A2:' is not a range"),
        ("A1*2", "A1*\1", "not well-formed"),
        ("A1*2", "A1&2", "not well-formed"),
    ],
)
def test_load_reports_cause_of_invalid_sheet_xml(working_directory, old, new, expected_message):
    with pytest.raises(CellnetError, match=f"sheet1.xml.*{expected_message}"):
        cellnet.load(write_variant(working_directory / "a.xlsx", lambda xml: xml.replace(old, new))).get("A1")
