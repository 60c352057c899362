"""`cellnet recalc`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cellnet.backends.registry import open_engine
from cellnet.cli.results import print_predictions
from cellnet.cli.terminal import TerminalReporter, echo
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.nn.signature import TabularInput
from cellnet.runtime.assignments import parse_assignment
from cellnet.runtime.input_files import Sample, get_input_target, is_table, read_samples
from cellnet.runtime.predictions import compute_predictions, get_result_areas
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names

if TYPE_CHECKING:
    from cellnet.runtime.output_file import OutputFile

_CSV_SUFFIXES = (".csv", ".tsv")


class RecalcArguments(NamedTuple):
    book: Path
    inputs: tuple[Path, ...]
    assignments: tuple[str, ...]
    references: tuple[str, ...]
    seed: int | None
    into: str | None
    output: Path | None
    force: bool
    engine: str
    as_json: bool


class _Recalculation:
    def __init__(self, arguments: RecalcArguments) -> None:
        self._arguments, self._reporter = arguments, TerminalReporter()
        self._book = Workbook(arguments.book, arguments.seed)
        self._assignments = [parse_assignment(self._book, text) for text in arguments.assignments]
        self._requested = {reference: self._book.get_area(reference) for reference in arguments.references}

    def run_command(self) -> None:
        arguments, book, output_file = self._arguments, self._book, None
        if book.manifest and book.manifest.is_untrained:
            self._reporter.report_warning("the network is untrained, so its answers mean nothing")
        if arguments.output:
            from cellnet.runtime.output_file import OutputFile

            output_file = OutputFile(arguments.output, arguments.book, arguments.force, self._reporter)
            output_file.check_not_input(arguments.inputs)
        if output_file and arguments.inputs and self._is_scoring(output_file.path):
            self._score_table(output_file)
        else:
            self._predict_samples(output_file)

    def _is_scoring(self, output_path: Path) -> bool:
        arguments = self._arguments
        is_tabular = isinstance(self._book.get_input_spec(), TabularInput)
        takes_rows = arguments.into is None and (is_tabular or self._book.has_name(names.ROWS_INPUT))
        return output_path.suffix.lower() in _CSV_SUFFIXES or (takes_rows and is_table(arguments.inputs[0]))

    def _predict_samples(self, output_file: OutputFile | None) -> None:
        arguments, book, samples = self._arguments, self._book, self._read_samples()
        if output_file:
            self._check_can_save(output_file.path, len(samples))
        shows_model = bool(samples or arguments.as_json or not self._requested)
        result_areas = get_result_areas(book)
        if not shows_model:
            result_areas = {name: area for name, area in result_areas.items() if name == names.INPUT_STATUS}
        inputs: dict[Area, Any] = {}
        with open_engine(arguments.engine, book, self._reporter) as engine:
            for area, value in self._assignments:
                engine.set(area, value)
            if samples:
                inputs = book.encode_inputs(np.array([sample.values for sample in samples]), arguments.into)
            predictions = compute_predictions(
                book, engine, samples, inputs=inputs, result_areas=result_areas, requested=self._requested
            )
        if not shows_model and predictions[0].problem:
            self._reporter.report_warning(f"no prediction: {predictions[0].problem}")
        if output_file:
            for area, values in inputs.items():  # the one sample, and a blank sample picker
                book.set(area, values[0] if area == book.get_input_area(arguments.into) else None)
            with output_file.guard_write() as path:
                book.save(path)
            self._reporter.report_info(f"wrote {output_file.path}")

        if arguments.as_json:
            results = [prediction.to_dict(include_cells=len(predictions) > 1) for prediction in predictions]
            document = {"results": results if result_areas or samples else [], "cells": predictions[-1].cells}
            echo(json.dumps(document, default=str))
        elif result_areas or self._requested:
            print_predictions(predictions, book.signature)
        elif not output_file:
            calculator = book.calculate_all()
            formula_count = calculator.program.formula_count
            calculator.require_results(np.arange(formula_count))
            echo(f"calculated {formula_count:,} formulas; print values with --get, or save them with -o")

    def _read_samples(self) -> list[Sample]:
        if not self._arguments.inputs:
            return []
        book = self._book
        samples = read_samples(self._arguments.inputs, get_input_target(book, self._arguments.into))
        if (spec := book.get_input_spec()) and any(sample.is_from_image for sample in samples):
            if "range" in spec.unstated_scaling and (error := book.build_scaling_error("an image could be misread")):
                raise error
            if warning := book.build_scaling_error("they are taken to be 0 and 1"):
                self._reporter.report_warning(str(warning))
        return samples

    def _score_table(self, output_file: OutputFile) -> None:
        from cellnet.runtime.scoring import column_mapping, csv_writer, sheet_writer

        arguments, book, reporter = self._arguments, self._book, self._reporter
        if len(arguments.inputs) > 1 or not is_table(arguments.inputs[0]):
            message = f"{output_file.path} takes the rows of one .csv or .xlsx table"
            raise CellnetError(message, "use --json for other inputs")
        is_csv = output_file.path.suffix.lower() in _CSV_SUFFIXES
        if not is_csv:
            self._check_can_save(output_file.path, 1)
        table = column_mapping.map_columns(book, arguments.inputs[0], arguments.into)
        if not is_csv:
            book = sheet_writer.fill_scoring_sheet(book, table)
        with output_file.guard_write() as path, open_engine(arguments.engine, book, reporter) as engine:
            for area, value in self._assignments:
                engine.set(area, value)
            if is_csv:
                input_area = book.get_input_area(arguments.into)
                with reporter.track_progress("scoring") as progress:
                    summary = csv_writer.write_scored_csv(
                        book, engine, table, path, input_area=input_area, requested=self._requested, progress=progress
                    )
            else:
                book.save(path)
                summary = sheet_writer.summarize_scoring_sheet(book)
        if summary.refused_count:
            counts = f"{summary.refused_count:,} of {summary.row_count:,}"
            reporter.report_warning(f"{counts} rows have no prediction; {summary.first_refusal}")
        message = f"wrote {output_file.path}: {summary.row_count:,} rows"
        echo(json.dumps(summary.to_dict()) if arguments.as_json else message)

    def _check_can_save(self, output_path: Path, sample_count: int) -> None:
        engine, suffix = self._arguments.engine, self._arguments.book.suffix
        if engine != "cellnet":
            message = f"-o saves the values of cellnet's own engine, not those of {engine}"
            raise CellnetError(message, "leave out -o or --engine")
        if sample_count > 1:
            raise CellnetError(
                f"a saved workbook holds one input, but there are {sample_count}",
                "write the rows of a table to a .csv file, or compile with --rows for a scoring sheet",
            )
        if output_path.suffix.lower() != suffix.lower():
            raise CellnetError(f"cannot write {output_path}: its name must end in {suffix}, like the workbook's")


def run_recalc(arguments: RecalcArguments) -> None:
    _Recalculation(arguments).run_command()
