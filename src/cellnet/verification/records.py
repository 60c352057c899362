"""Compare what the form, the scoring sheet and its results display with what the source says they should."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cellnet.backends.protocol import Engine
from cellnet.compiler.worksheet.localization import Messages
from cellnet.formula.address import Area
from cellnet.model.model import Model
from cellnet.model.reference import TOLERANCE
from cellnet.nn.tabular import MISSING, TabularInputLayer
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.status import NO_PREDICTION
from cellnet.verification.comparison import (
    compute_errors,
    describe_mismatch,
    format_value,
    is_correct_prediction,
)

_INVALID_TEXT = "~invalid~"


class _Records(NamedTuple):
    """Input records and what is expected of them. The first axis of each array is the record."""

    cells: np.ndarray  # what is typed into the input cells
    samples: np.ndarray  # the same, as the network takes it
    is_valid: np.ndarray  # whether it gets a prediction
    statuses: np.ndarray  # the text that its status starts with

    def repeat_rows(self, count: int) -> _Records:
        return _Records(*(field[np.arange(count) % len(field)] for field in self))


def compare_form(book: Workbook, model: Model) -> Iterator[str]:
    """Check a table model's form on records that reach every category and every branch of its validation."""
    if isinstance(table := model.network.input, TabularInputLayer):
        records = _generate_boundary_records(table, Messages(model.language))
        areas = [book.get_area(name) for name in (names.OUTPUT, names.PREDICTION, names.STATUS)]
        results = book.sweep_many(book.encode_inputs(records.cells), areas)
        for index, message in _compare_results(model, records, results, areas):
            record = ", ".join(map(format_value, records.cells[index]))
            yield f"the form differs for the record {record:.200}: {message}"


def compare_scoring_sheet(book: Workbook, engine: Engine, model: Model, samples: np.ndarray) -> Iterator[str]:
    """Give each scoring row a record, since each has formulas of its own."""
    layer, input_area = model.network.input, book.get_area(names.ROWS_INPUT)
    cells = layer.to_cell_values(samples)
    is_blank = np.equal(cells, np.array(None)).all(axis=1)
    records = _Records(cells, samples, ~is_blank, np.full(len(cells), "", object))
    if isinstance(layer, TabularInputLayer):
        boundary_records = _generate_boundary_records(layer, Messages(model.language))
        records = _Records(*map(np.concatenate, zip(boundary_records, records, strict=True)))
    records = records.repeat_rows(input_area.shape[0])
    areas = [book.get_area(name) for name in (names.ROWS_OUTPUT, names.ROWS_PREDICTION, names.ROWS_STATUS)]
    engine.set(*book.build_scoring_header())  # its cells are inputs, so a pasted table may have replaced them
    results = engine.sweep_many({input_area: records.cells[None]}, areas)
    for _, message in _compare_results(model, records, results, areas):
        yield f"the scoring sheet differs: {message}"
        return
    if book.has_name(names.RESULTS_ACCURACY):
        yield from _compare_accuracy(book, engine, model, records, np.ravel(results[1]))


def _compare_results(
    model: Model, records: _Records, results: list[np.ndarray], areas: list[Area]
) -> Iterator[tuple[int, str]]:
    """Yield the index of a record and a message for the first wrong output, prediction or status, if there is one.

    An area holds either the result of one record, as on the form, or a row for each record.
    """
    expected = model.network.predict(model.weights, records.samples)
    outputs, predictions, statuses = results[0].reshape(expected.shape), np.ravel(results[1]), np.ravel(results[2])
    is_output_wrong = (compute_errors(outputs, expected) > TOLERANCE) & records.is_valid[:, None]
    is_prediction_wrong = ~np.where(
        records.is_valid,
        is_correct_prediction(model.network.signature.output, predictions, expected),
        [prediction in ("", NO_PREDICTION) for prediction in predictions.tolist()],
    )
    is_status_wrong = ~np.strings.startswith(statuses.astype(str), records.statuses.astype(str))
    if is_output_wrong.any():
        index = int(is_output_wrong.argmax())
        yield index // expected.shape[1], describe_mismatch(areas[0], outputs, expected, index)
    elif is_prediction_wrong.any():
        index = int(is_prediction_wrong.argmax())
        cell = areas[1].get_cell(index % areas[1].size)
        yield index, f"{cell} is {format_value(predictions[index])}, the wrong prediction"
    elif is_status_wrong.any():
        index = int(is_status_wrong.argmax())
        cell = areas[2].get_cell(index % areas[2].size)
        yield index, f"{cell} is {format_value(statuses[index])}, but should be {format_value(records.statuses[index])}"


def _compare_accuracy(
    book: Workbook, engine: Engine, model: Model, records: _Records, predictions: np.ndarray
) -> Iterator[str]:
    """Give the scoring rows true labels of which a known fraction equals `predictions`."""
    labels = np.resize(np.array(model.network.labels, object), len(predictions))
    inputs = {book.get_area(names.ROWS_INPUT): records.cells[None], book.get_area(names.ROWS_ACTUAL): labels[None]}
    area = book.get_area(names.RESULTS_ACCURACY)
    row_counts, accuracies = engine.sweep_many(inputs, [book.get_area(names.RESULTS_ROWS), area])
    has_other_rows = compute_errors(row_counts, np.array([len(labels)]))[0] > 0  # in rows that the user filled down
    if records.is_valid.any() and not has_other_rows:
        expected = np.array([(predictions == labels)[records.is_valid].mean()])
        if compute_errors(accuracies, expected)[0] > TOLERANCE:
            yield f"the accuracy differs: {describe_mismatch(area, accuracies, expected, 0)}"


def _generate_boundary_records(table: TabularInputLayer, translate: Messages) -> _Records:
    """Return records that vary one column of a valid record, followed by valid records that cover all categories."""
    base = table.generate_synthetic_rows(1)[0]
    samples, statuses, is_valid, invalid_columns = [], [], [], {}

    def add_record(index: int, value: float, status_key: str, has_prediction: bool) -> None:
        samples.append(np.where(np.arange(len(base)) == index, value, base))
        statuses.append(f"{translate(f'finding.{status_key}')} {table.columns[index].name}")
        is_valid.append(has_prediction)

    for index, column in enumerate(table.columns):
        if len(table.columns) > 1:  # otherwise the record would be an empty row
            status_key = "filled" if column.may_be_missing else "missing"
            add_record(index, MISSING if column.categories else np.nan, status_key, column.may_be_missing)
        invalid_columns[len(samples)] = index
        add_record(index, base[index], "unknown" if column.categories else "text", False)
        if column.value_range and not column.categories:
            low, high = column.value_range
            margin = max(high - low, abs(high), 1) / 1000
            for value in low - margin, high + margin:
                add_record(index, value, "unusual" if table.has_estimated_ranges else "outside", True)

    for position in range(max(2, *(len(column.categories) for column in table.columns))):
        samples.append(base.copy())
        for index, column in enumerate(table.columns):
            if column.categories:
                samples[-1][index] = position % len(column.categories) + 1
        statuses.append(translate("finding.fine"))
        is_valid.append(True)

    cells = table.to_cell_values(np.array(samples))
    cells[list(invalid_columns), list(invalid_columns.values())] = _INVALID_TEXT
    return _Records(cells, np.array(samples), np.array(is_valid), np.array(statuses, object))
