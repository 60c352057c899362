"""In place of running Excel, every example is checked against the file format's rules and evaluated by IronCalc."""

import math
import re

import pytest
from format_rules import MAIN_NAMESPACE, RULES, WorkbookPackage
from ironcalc_support import load_in_ironcalc
from openpyxl.utils.cell import coordinate_to_tuple
from support import EXAMPLE_NAMES, compile_spec_text, read_parts, write_parts

import cellnet
from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.worksheet import styles, writer
from cellnet.compiler.worksheet.localization import Messages
from cellnet.compiler.worksheet.sheet import Chart, Sheet, ValidationRule

EDGE_CASE_TEXTS = ["=1+1", "<a href='x'>&amp;", " padded ", "_x0041_", "#N/A", "😀" * 100, "\x07"]
EDGE_CASE_SPECS = {
    "text": 'network "a&<b>"\ninput 2\ndense 6 softmax\nlabels '
    + " ".join(f'"{text}"' for text in EDGE_CASE_TEXTS[:6]),
    "wide": "input 1500\ndense 1 relu\ndense 300 softmax",
    "maps": "input 3x5x5\nconv 2 2 padding=1 name=a\nbatchnorm relu\nadd a\navgpool 2\nconv 300 1\nconv 1 2",
    "deep": "input 2\n" + "dense 2 gelu\n" * 25,
}


@pytest.fixture(scope="module", params=[*EXAMPLE_NAMES, *EDGE_CASE_SPECS])
def package(request, example, tmp_path_factory):
    if request.param in EXAMPLE_NAMES:
        return WorkbookPackage(read_parts(example(request.param)))
    with pytest.warns(UserWarning, match="untrained"):
        return WorkbookPackage(
            read_parts(compile_spec_text(tmp_path_factory.mktemp("edge-case"), EDGE_CASE_SPECS[request.param]))
        )


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_compiled_workbook_satisfies_rule(package, rule):
    RULES[rule](package)


@pytest.mark.slow
def test_ironcalc_reproduces_every_cached_value(package):
    model = load_in_ironcalc(package.parts)
    for number, (title, sheet) in enumerate(package.sheets.items()):
        for formula in sheet.iter(MAIN_NAMESPACE + "f"):
            cell, expected = formula.getparent(), formula.getnext().text or ""
            actual = model.get_cell_value(number, *coordinate_to_tuple(cell.get("r")))
            if cell.get("t") == "str":
                is_equal = actual == expected
            else:
                is_equal = isinstance(actual, float | int) and math.isclose(actual, float(expected), abs_tol=1e-9)
            assert is_equal, (title, cell.get("r"), formula.text, expected, actual)


@pytest.fixture(scope="module")
def feature_parts(tmp_path_factory):
    """The parts of a small workbook that uses every feature of the writer."""
    layout = Layout(Messages("en"))
    first, second = Sheet("One", "", "", 60), Sheet("Two more", "", "", 60)
    layout.sheets = {sheet.name: sheet for sheet in (first, second)}
    numbers = layout.defined_names["numbers"] = first.write_values(
        first.get_column_range(5, 1, 3), [0.1 + 0.2, -0.0, 3], styles.INPUT
    )
    doubled = first.write_formula(first.get_column_range(5, 2, 3), "IF(x>1,SUM(x,x),0)", styles.FORMULA, x=numbers)
    first.write_formula(first.merge_box(9, 1, 1, 2), '"a"&x', styles.CHECK_MARK, x=numbers[0])
    first.write_link(first.get_cell(2, 1), "link", second.get_cell(1, 1), styles.LINK)
    texts = second.write_values(second.get_column_range(1, 1, len(EDGE_CASE_TEXTS)), EDGE_CASE_TEXTS, styles.TEXT)
    first.validations += [
        ValidationRule(numbers[0], (0, 9)),
        ValidationRule(numbers[1], (0, 999)),
        ValidationRule(numbers[2], texts),
    ]
    first.add_color_scale(numbers, styles.make_diverging_scale())
    first.add_conditional_style(doubled, "x>1", styles.ConditionalStyle(bold=True), x=doubled)
    second.add_conditional_style(texts, "x=1", styles.ConditionalStyle(fill=styles.BACKGROUND_COLOR), x=texts)
    first.charts.append(Chart("title", first.get_cell(5, 9), "x", numbers, [numbers, doubled], False))
    first.column_groups, first.collapsed_columns, first.is_locked = [(3, 4)], (3, 6), True
    first.widths[1], first.heights[3], second.frozen_panes = 5000, 5000, (1, 1)
    path = tmp_path_factory.mktemp("features") / "book.xlsx"
    path.write_bytes(writer.write_workbook(layout, "title\x07", {"key": "value"}))
    return cellnet.load(path).build_parts()


def test_write_workbook_preserves_text_and_digits(feature_parts, working_directory):
    book = cellnet.load(write_parts(working_directory / "book.xlsx", feature_parts))
    assert book.get("'Two more'!A1:A7").ravel().tolist() == EDGE_CASE_TEXTS
    assert book.get("numbers").ravel().tolist() == [0.30000000000000004, 0, 3]


TYPES, WORKBOOK, STYLES, CHART = "[Content_Types].xml", "xl/workbook.xml", "xl/styles.xml", "xl/charts/chart1.xml"
SHEET, FORMULA = "xl/worksheets/sheet1.xml", r"SUM\(A5,A5\)"
MUTATIONS = [
    ("content_types", TYPES, "drawingml.chart", "drawing"),
    ("content_types", TYPES, "/xl/styles.xml", "/xl/other.xml"),
    ("relationships", SHEET, 'r:id="rId1"', 'r:id="rId9"'),
    ("relationships", "xl/_rels/workbook.xml.rels", "styles.xml", "other.xml"),
    ("element_order", SHEET, "(<mergeCells.*</mergeCells>)(.*)(<pageMargins)", r"\2\1\3"),
    ("element_order", CHART, "(<max [^>]*>)(<min [^>]*>)", r"\2\1"),
    ("list_counts", SHEET, "<hyperlink [^>]*>", ""),
    ("list_counts", SHEET, '<mergeCells count="1"', '<mergeCells count="2"'),
    ("document_properties", "docProps/custom.xml", ">value<", f">{'v' * 256}<"),
    *[("sheet_names", WORKBOOK, '"One"', f'"{name}"') for name in ("a/b", "History", "'a", "two MORE", "a" * 32)],
    *[("defined_names", WORKBOOK, '"numbers"', f'"{name}"') for name in ("fc1", "R1C1", "true", "a b", "1a")],
    ("defined_names", WORKBOOK, "One!", "Gone!"),
    ("row_and_cell_order", SHEET, '<c r="B5"', '<c r="A5"'),
    ("row_and_cell_order", SHEET, '<c r="B5"', '<c r="B6"'),
    ("row_and_cell_order", SHEET, '<row r="3"', '<row r="2"'),
    ("row_and_cell_order", SHEET, ' ht="[^"]*"', ' ht="410"'),
    ("row_and_cell_order", SHEET, "A1:B9", "A1:A9"),
    ("cell_value_types", SHEET, ' t="str"', ""),
    ("cell_value_types", SHEET, ' t="str"', ' t="e"'),
    ("cell_value_types", SHEET, ' t="inlineStr"', ' t="str"'),
    ("cell_value_types", SHEET, "<v>3</v>", "<v>inf</v>"),
    ("cell_value_types", SHEET, ">link<", f">{'x' * 32_768}<"),
    ("style_references", SHEET, ' s="1"', ' s="99"'),
    ("style_references", STYLES, 'fillId="0"', 'fillId="99"'),
    ("number_formats", STYLES, 'formatCode="0.000"', 'formatCode="0 kg"'),
    ("number_formats", STYLES, 'formatCode="0.000"', 'formatCode="0;0;0;0;0"'),
    ("number_formats", STYLES, 'numFmtId="165"', 'numFmtId="164"'),
    ("number_formats", STYLES, '<xf numFmtId="164"', '<xf numFmtId="200"'),
    ("column_ranges", SHEET, 'max="3"', 'max="4"'),
    ("column_ranges", SHEET, 'width="255"', 'width="256"'),
    ("outline_levels", SHEET, ' outlineLevelCol="2"', ""),
    ("outline_levels", SHEET, ' collapsed="1"', ""),
    ("merged_cells", SHEET, "</mergeCells>", '<mergeCell ref="B8:B9"/></mergeCells>'),
    ("panes_and_selections", SHEET, '<selection pane="bottomLeft"', '<selection pane="bottomRight"'),
    ("panes_and_selections", SHEET, 'activeCell="A4"', 'activeCell="B4"'),
    ("panes_and_selections", SHEET, 'topLeftCell="A5"', 'topLeftCell="A4"'),
    ("sheet_protection", STYLES, 'locked="0"', 'locked="1"'),
    ("sheet_protection", SHEET, "<sheetProtection", '<sheetProtection password="CC1A"'),
    ("hyperlinks", SHEET, "location=\"'Two more'", 'location="Two more'),
    ("validations", SHEET, "0,1,2", "0," * 128),
    ("validations", SHEET, r"\$A\$7</formula1>", "$B$7</formula1>"),
    ("validations", SHEET, '<dataValidation sqref="A6"', '<dataValidation sqref="A5"'),
    ("validations", SHEET, "<formula2>999</formula2>", ""),
    ("conditional_formats", SHEET, 'priority="2"', 'priority="1"'),
    ("conditional_formats", SHEET, 'dxfId="0"', 'dxfId="9"'),
    ("conditional_formats", SHEET, "<formula>", "<formula>'Two more'!"),
    ("conditional_formats", SHEET, r"MIN\(\$A\$5", "MIN(A$5"),
    ("conditional_formats", SHEET, '<cfvo type="num"[^>]*>', ""),
    ("google_sheets_formats", STYLES, "<border([ >])", r'<border diagonalUp="1"\1'),
    ("google_sheets_formats", STYLES, "</dxf>", '<numFmt numFmtId="300" formatCode="0.0"/></dxf>'),
    ("google_sheets_formats", SHEET, "<formula>", "<formula>numbers+"),
    ("charts", CHART, "(<legendPos [^>]*>)<overlay [^>]*>", r"\1"),
    ("charts", CHART, "'One'!", "'Gone'!"),
    ("charts", CHART, '<idx val="1"', '<idx val="0"'),
    ("charts", CHART, '<crossAx val="10"', '<crossAx val="30"'),
    ("charts", CHART, '<axPos val="b"', '<axPos val="l"'),
    ("charts", CHART, '<max val="3"', '<max val="0"'),
    ("formulas", SHEET, FORMULA, "EXP(1,2)"),
    ("formulas", SHEET, FORMULA, "SUM()"),
    ("formulas", SHEET, FORMULA, "SUM(" + "1," * 255 + "1)"),
    ("formulas", SHEET, FORMULA, "ABS(" * 64 + "1" + ")" * 64),
    ("formulas", SHEET, FORMULA, f'"{"x" * 256}"'),
    ("formulas", SHEET, FORMULA, "1000000000+" * 750 + "1"),
    ("formulas", SHEET, FORMULA, "A1+" * 2100 + "1"),
    ("formulas", SHEET, FORMULA, "Gone!A1"),
    ("formulas", SHEET, FORMULA, "undefined"),
    ("formulas", SHEET, "<f>", "<f>="),
]


@pytest.mark.parametrize("rule", RULES)
def test_rule_rejects_mutated_workbook(feature_parts, rule):
    RULES[rule](WorkbookPackage(feature_parts))
    mutations = [mutation for rule_name, *mutation in MUTATIONS if rule_name == rule]
    assert mutations
    for part, pattern, replacement in mutations:
        mutated, count = re.subn(pattern, replacement, feature_parts[part].decode(), count=1)
        assert count, pattern
        with pytest.raises(AssertionError):
            RULES[rule](WorkbookPackage(feature_parts | {part: mutated.encode()}))
            print("not caught:", pattern, replacement)
