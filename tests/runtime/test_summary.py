from pathlib import Path

from support import compile_spec_text

import cellnet


def test_repr_shows_the_signature_and_sheets():
    text = 'input 2\ndense 2 softmax weights=[[1, 0], [0, 1]]\nlabels "<b>" dog'
    book = cellnet.load(compile_spec_text(Path(), text))
    assert repr(book).splitlines()[:3] == [
        "<cellnet.Workbook 'net.xlsx'",
        "  input: vector 2 (x1, x2)",
        "  output: classification 2 (<b>, dog)",
    ]
    assert "sheets: Network, " in repr(book)
    assert "classification 2 (&lt;b&gt;, dog)" in book._repr_html_()


def test_repr_of_any_workbook_calculates_nothing(book):
    assert repr(book({"A1": "=A1"}, {"total": "S!$A$1"})).endswith("\n  sheets: S\n  names: total>")
