"""`open_engine` selects an engine by name."""

import pytest

from cellnet import CellnetError
from cellnet.backends.registry import open_engine
from cellnet.utils.reporting import Reporter


def test_open_engine_rejects_unknown_name(book):
    with pytest.raises(CellnetError, match=r"unknown engine `libre`\n.*did you mean `libreoffice`"):
        open_engine("libre", book({"A1": 1}), Reporter())


@pytest.mark.parametrize("name", ["cellnet", pytest.param("formulas", marks=pytest.mark.slow)])
def test_open_engine_yields_engine_that_calculates_edits(book, name):
    workbook = book({"A1": 1, "B1": "=A1*2"})
    input_area, output_area = workbook.get_area("A1"), workbook.get_area("B1")
    with open_engine(name, workbook, Reporter()) as engine:
        engine.set(input_area, 21)
        assert engine.get(output_area) == 42
        assert engine.sweep_many({input_area: [3, 4]}, [output_area])[0].tolist() == [6, 8]
