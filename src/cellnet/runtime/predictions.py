"""Read a workbook's prediction, outputs and input status, for given samples or for the input that it holds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellnet.backends.protocol import Engine
from cellnet.formula.address import Area
from cellnet.formula.printer import format_literal
from cellnet.formula.values import CellValue
from cellnet.nn.signature import TabularInput
from cellnet.runtime.input_files import Sample
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.status import InputStatus

_PICKERS = {InputStatus.UNKNOWN_SAMPLE: names.SAMPLE, InputStatus.UNKNOWN_EPOCH: names.EPOCH}


class Prediction(NamedTuple):
    """The results for one sample. The lists are empty if only `cells` were requested."""

    sample: Sample | None
    value: Any  # of the cell `prediction`
    output: list[CellValue]
    scores: list[CellValue]  # the displayed score of each label, or else the output
    further_outputs: dict[str, list[CellValue]]
    status: str | None  # the message of a table model
    problem: str | None  # why there is no prediction
    cells: dict[str, Any]  # the requested cells, by reference

    def to_dict(self, include_cells: bool) -> dict[str, Any]:
        """Return an entry of `results` in the output of `cellnet recalc --json`."""
        value = None if self.problem else self.value
        is_integer = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        fields = {
            "input": self.sample and self.sample.name,
            "prediction": int(value) if value is not None and is_integer else value,
            "output": [None if element == "" else element for element in self.output],
        }
        optional_fields = {
            "scores": not self.problem and self.scores != self.output and self.scores,
            "outputs": not self.problem and self.further_outputs,
            "problem": self.problem,
            "status": self.status,
            "cells": include_cells and self.cells,
        }
        return fields | {key: value for key, value in optional_fields.items() if value}


def get_result_areas(book: Workbook) -> dict[str, Area]:
    """Return the areas of the model's results that the workbook defines, by defined name."""
    result_names = [names.PREDICTION, names.OUTPUT]
    if signature := book.signature:
        result_names += [names.SCORES, names.INPUT_STATUS]
        result_names += [names.get_output_name(output.name) for output in signature.outputs[1:]]
        if isinstance(signature.input, TabularInput):
            result_names.append(names.STATUS)
    return {name: book.get_area(name) for name in result_names if book.has_name(name)}


def get_input_statuses(book: Workbook, results: Mapping[str, np.ndarray], sample_count: int) -> np.ndarray:
    """Return an `InputStatus` for each sample. `results` has the swept values of `get_result_areas`."""
    if names.INPUT_STATUS in results:
        return results[names.INPUT_STATUS]
    if book.signature and names.PREDICTION in results and names.OUTPUT in results:
        from cellnet.schema.migration import infer_input_statuses

        outputs = results[names.OUTPUT].reshape(sample_count, -1)
        return infer_input_statuses(book.signature, results[names.PREDICTION], outputs)
    return np.full(sample_count, InputStatus.OK)


def compute_predictions(
    book: Workbook,
    engine: Engine,
    samples: Sequence[Sample],
    *,
    inputs: Mapping[Area, Any],
    result_areas: Mapping[str, Area],
    requested: Mapping[str, Area],
) -> list[Prediction]:
    """Return a prediction for each sample, whose sweep inputs are `inputs`, or one for the workbook's own input."""
    areas = [*result_areas.values(), *requested.values()]
    if samples and areas:
        columns = engine.sweep_many(inputs, areas)
    else:
        columns = [np.array([engine.get(area)], object) for area in areas]
    results = dict(zip(result_areas, columns, strict=False))
    cells = dict(zip(requested, columns[len(results) :], strict=True))
    statuses = get_input_statuses(book, results, len(samples) or 1)
    further_outputs = book.signature.outputs[1:] if book.signature else ()

    def build_prediction(index: int, sample: Sample | None) -> Prediction:
        values = {name: column[index : index + 1].ravel().tolist() for name, column in results.items()}
        output: list[CellValue] = values.get(names.OUTPUT, [])
        if statuses[index] in _PICKERS:  # the layers have calculated something else
            output = [""] * len(output)
        return Prediction(
            sample=sample,
            value=values.get(names.PREDICTION, [None])[0],
            output=output,
            scores=values.get(names.SCORES, output),
            further_outputs={spec.name: values.get(names.get_output_name(spec.name), []) for spec in further_outputs},
            status=values.get(names.STATUS, [None])[0],
            problem=_describe_problem(book, engine, sample, statuses[index]),
            cells={reference: column[index : index + 1].tolist()[0] for reference, column in cells.items()},
        )

    return [build_prediction(index, sample) for index, sample in enumerate(samples)] or [build_prediction(0, None)]


def _describe_problem(book: Workbook, engine: Engine, sample: Sample | None, status: Any) -> str | None:
    if picker := _PICKERS.get(status):
        return f"{picker} {format_literal(engine.get(book.get_area(picker)))} does not exist"
    if sample and sample.is_blank:
        return "the picture is blank"
    if status not in (InputStatus.EMPTY, InputStatus.INVALID):
        return None
    if isinstance(book.get_input_spec(), TabularInput):
        return "the record is incomplete or invalid"
    return "the input is blank or holds text"
