"""A picker that holds an invalid value gives a message and no result."""

from contextlib import closing

import pytest
from support import require_libreoffice

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.utils.reporting import Reporter

pytestmark = pytest.mark.slow


def is_number(value):
    return isinstance(value, float)


@pytest.fixture(params=["cellnet", "libreoffice"])
def evaluate_picker(request, example):
    """Return a function that sets one picker of learn-xor, reads named cells, and clears the picker."""
    book = cellnet.load(example("learn-xor"))

    def create_evaluator(engine):
        def evaluate_picker(picker, value, *names):
            engine.set(book.get_area(picker), value)
            values = [engine.get(book.get_area(name)) for name in names]
            engine.set(book.get_area(picker), None)
            return values

        return evaluate_picker

    if request.param == "cellnet":
        yield create_evaluator(book)
    else:
        require_libreoffice()
        with closing(LibreOffice(example("learn-xor"), Reporter())) as office:
            yield create_evaluator(office)


def test_pickers_accept_only_their_range(evaluate_picker):
    for value in 99, 5, -1, 1.5, "No. 9", "*", "No*":
        prediction, status, output = evaluate_picker("sample", value, "prediction", "status", "output")
        assert (prediction, is_number(output)) == ("?", False) and status.startswith("There is no such sample"), value
    for value in None, 0, " ", "none: read my input":
        assert evaluate_picker("sample", value, "status") == ["For the values that you typed."]
    assert evaluate_picker("sample", 4, "status") == ["For the sample; your input is not read."]

    for value in 101, -1, 2.5, "last":
        prediction, status, output = evaluate_picker("epoch", value, "prediction", "status", "output")
        assert (prediction, is_number(output)) == ("?", False) and status.startswith("There is no such epoch"), value
    assert (
        evaluate_picker("epoch", None, "output")
        == evaluate_picker("epoch", 100, "output")
        != evaluate_picker("epoch", 0, "output")
    )

    for picker, status_name, result_name in (
        ("neuron", "neuron_status", "Why!C7"),
        ("step", "step_status", "step_gradient"),
        ("step_weight", "step_status", "step_gradient"),
    ):
        for value in 9999, 0, 1.5, "one":
            status, result = evaluate_picker(picker, value, status_name, result_name)
            assert status.startswith("No result") and not is_number(result), (picker, value)
        status, result = evaluate_picker(picker, 2, status_name, result_name)
        assert status == "" and is_number(result)
