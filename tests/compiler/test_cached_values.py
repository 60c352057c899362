import openpyxl

from cellnet.compiler import cached_values
from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.localization import Messages
from cellnet.compiler.worksheet.writer import write_workbook
from cellnet.runtime.workbook import Workbook
from cellnet.xlsx.package import pack_parts

RESULTS = {"=1": 1, "=1=1": True, '="1"': "1", "=0": 0, "=1=2": False, '="<row ä"': "<row ä", "=1/0": "#DIV/0!"}


def test_each_formula_gets_its_own_value_and_type_across_chunks(working_directory, monkeypatch):
    monkeypatch.setattr(cached_values, "_CHUNK_SIZE", 1)
    layout = Layout(Messages("en"))
    sheet = layout.add_sheet("audit", 70)
    grid = sheet.get_grid(1, 1, len(RESULTS), 3)
    sheet.write_values(grid[:, 1], "><f>1</f>", styles.TEXT)
    for column in 2, 0:
        sheet.write_formula_texts(grid[:, column], list(RESULTS), styles.TEXT)
    path = working_directory / "book.xlsx"
    draft = Workbook(path, content=write_workbook(layout, "title", {}))
    path.write_bytes(pack_parts(cached_values.build_calculated_parts(draft)))
    actual = list(openpyxl.load_workbook(path, data_only=True).active.values)
    assert repr(actual) == repr([(value, "><f>1</f>", value) for value in RESULTS.values()])
