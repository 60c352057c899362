"""Run all comparisons on a workbook."""

import math
from dataclasses import replace
from functools import cache, partial

from cellnet.backends.protocol import Engine
from cellnet.backends.registry import open_engine
from cellnet.compiler.worksheet.localization import Messages
from cellnet.data import mnist
from cellnet.data.dataset import Dataset
from cellnet.errors import CellnetError
from cellnet.model.model import Model
from cellnet.model.reference import TOLERANCE
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.checksums import read_checksums
from cellnet.utils.files import PathLike, to_path
from cellnet.utils.reporting import Reporter
from cellnet.verification.edits import find_changed_inputs, find_edits
from cellnet.verification.layers import compare_weights
from cellnet.verification.outputs import compare_outputs
from cellnet.verification.records import compare_form, compare_scoring_sheet
from cellnet.verification.report import Report
from cellnet.verification.source import load_reference_model, load_samples
from cellnet.verification.training import compare_training

_DEFAULT_LIMITS = {"formulas": 3}  # by engine; that one takes seconds for each digit


def verify_workbook(
    path: PathLike,
    reporter: Reporter,
    *,
    source: PathLike | None,
    data: PathLike | None,
    limit: int | None,
    engine_name: str,
) -> Report:
    """Compare the workbook's results with its source's, and its compiled cells with their checksums."""
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise CellnetError(f"`limit` must be a positive integer, not {limit!r:.40}")
    book = Workbook(path)
    checksums = read_checksums(book.document)
    if not checksums and book.manifest and book.manifest.format_version > 1:
        raise CellnetError(f"{book.path} has lost its cell checksums", "compile it again")
    model = load_reference_model(book, None if source is None else to_path(source))
    samples = load_samples(model, None if data is None else str(to_path(data)))
    samples = samples.take_first(limit or _DEFAULT_LIMITS.get(engine_name))
    warning = book.build_scaling_error("its accuracy may be far off")
    if warning and samples.attribution == mnist.ATTRIBUTION:
        reporter.report_warning(str(warning))
    row_count = max((len(checksum.scoring_rows) for checksum in checksums), default=0)
    recompile = cache(partial(_compile_in_memory, model, row_count))
    with open_engine(engine_name, book, reporter) as engine:
        try:
            report = _compare_results(book, engine, model, samples)
        except CellnetError as error:  # an edit may have made a formula invalid or circular
            if not (edits := find_edits(book, checksums, recompile)):
                raise
            report = Report(
                samples.name, len(samples.inputs), 0, math.inf, "numpy", TOLERANCE, differences=[error.message]
            )
        else:
            edits = find_edits(book, checksums, recompile)
    if checksums and model.training_plan and not report.passed:
        # With another learning rate or other samples, the workbook trains a network that is not the source's.
        sheet_names = list(map(Messages(model.language), ("training.sheet", "data.sheet")))
        edits += find_changed_inputs(book, [entry for entry in checksums if entry.name in sheet_names], recompile())
    cell_count = sum(checksum.cell_count for checksum in checksums) if checksums else None
    return replace(report, differences=edits + report.differences, cells=cell_count)


def _compile_in_memory(model: Model, row_count: int) -> Workbook:
    from cellnet.compiler.assembly import WorkbookOptions, assemble_workbook
    from cellnet.compiler.pipeline import build_draft

    return build_draft(assemble_workbook(model, WorkbookOptions(row_count)), model, model.source_path)


def _compare_results(book: Workbook, engine: Engine, model: Model, data: Dataset) -> Report:
    plan = model.training_plan
    if plan and book.has_name(names.EPOCH):
        engine.set(book.get_area(names.EPOCH), plan.epoch_count)
    report = compare_outputs(book, engine, model, data)
    if plan:
        max_error, differences = compare_training(book, engine, plan)
        differences += report.differences
        step_count = plan.step_count * len(plan.config.learning_rates)
        report = replace(report, max_error=max(report.max_error, max_error), steps=step_count)
    else:
        differences = [*report.differences, *compare_weights(book, engine, model)]
    differences += compare_form(book, model)
    if book.has_name(names.ROWS_INPUT):
        differences += compare_scoring_sheet(book, engine, model, data.inputs.reshape(len(data.inputs), -1))
    return replace(report, differences=differences)
