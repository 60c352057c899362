"""`Document` reads the workbook-level parts."""

import openpyxl
from openpyxl.chart import BarChart

from cellnet.xlsx.document import Document


def test_read_cells_returns_no_cells_for_chart_sheet(working_directory):
    workbook = openpyxl.Workbook()
    workbook.create_chartsheet("Chart").add_chart(BarChart())
    workbook.save(path := working_directory / "chart.xlsx")
    document = Document(path.read_bytes(), path.name)
    cells = document.read_cells(1)
    assert document.sheets[1] == ("Chart", None)
    assert (cells.rows.size, cells.numbers.size, cells.formulas, cells.hidden_rows) == (0, 0, [], [])
