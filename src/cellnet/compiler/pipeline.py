"""`compile`: from an opened source to a finished workbook on disk."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellnet.compiler.assembly import WorkbookOptions, assemble_workbook
from cellnet.compiler.cached_values import build_calculated_parts
from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views import steps
from cellnet.compiler.worksheet.writer import write_workbook
from cellnet.engine.source import LoadedSheet
from cellnet.engine.storage.keys import NO_KEYS, pack_key, unpack_key
from cellnet.errors import CellnetError
from cellnet.formula.address import Addresses
from cellnet.formula.patterns import FormulaGroup
from cellnet.frontends.sources import Source
from cellnet.model.model import Model, Origin
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.schema.cell_hashes import CellHasher
from cellnet.schema.checksums import SheetChecksum, create_checksum, serialize_checksums
from cellnet.schema.manifest import Manifest, has_manifest, serialize_manifest
from cellnet.schema.seal import is_seal_intact, seal_parts
from cellnet.schema.source_path import encode_source_path
from cellnet.utils import files
from cellnet.utils.reporting import Reporter
from cellnet.xlsx.document import Document
from cellnet.xlsx.package import pack_parts


class CompiledWorkbook(NamedTuple):
    path: Path
    model: Model
    layout: Layout


def compile_source(source: Source, force: bool, options: WorkbookOptions, reporter: Reporter) -> CompiledWorkbook:
    """Train the model if it needs that, and write its workbook. Without `force`, a user's files are kept."""
    model, path = source.model, source.workbook_path
    _check_destination(path, force)
    if source.would_replace_foreign_file and not force:
        message = f"{model.source_path} was not written by cellnet, so it is kept"
        raise CellnetError(message, "choose another name, or force=True")
    if cell_count := count_training_cells(model):
        reporter.report_info(f"the training steps take {cell_count:,} cells")
    with reporter.track_progress("training") as progress:
        model = model.load_weights(progress)
    model.reference.validate_model(model, reporter)
    for note in model.notes:
        reporter.report_info(note)
    for warning in model.warnings:
        reporter.report_warning(warning)
    layout = assemble_workbook(model, options)
    content = _build_package(layout, model, path)
    _check_destination(path, force)  # training may have taken long enough for someone to save the old workbook
    if source.content is not None:
        files.write_atomic(model.source_path, source.content)
    files.write_atomic(path, content)
    return CompiledWorkbook(path, model, layout)


def count_training_cells(model: Model) -> int:
    """Return the size of the training sheets, or 0 if there are none. Raise an error if it is over the limit."""
    if model.training_plan is None:
        return 0
    with model.annotate_training_errors():
        return steps.count_training_cells(model.training_plan)


def build_draft(layout: Layout, model: Model, path: Path) -> Workbook:
    """Return the workbook in memory, with its manifest but without stored values or checksums."""
    manifest = Manifest(
        source=encode_source_path(model.source_path, path),
        fingerprint=model.fingerprint,
        signature=model.network.signature,
        is_untrained=model.origin is Origin.UNTRAINED,
        options=model.options,
    )
    layout.defined_names = {names.escape_name(name): cells for name, cells in layout.defined_names.items()}
    return Workbook(path, content=write_workbook(layout, model.network.name, serialize_manifest(manifest)))


def _build_package(layout: Layout, model: Model, path: Path) -> bytes:
    draft = build_draft(layout, model, path)
    parts = build_calculated_parts(draft)
    checksums = [_compute_checksum(draft, layout, name) for name in layout.sheets]
    return pack_parts(seal_parts(parts, draft.document.properties | serialize_checksums(checksums)))


def _compute_checksum(draft: Workbook, layout: Layout, name: str) -> SheetChecksum:
    inputs = [content.cells for content in layout.sheets[name].contents if content.style.is_editable]
    input_keys = np.concatenate([NO_KEYS, *(pack_key(0, cells.rows, cells.columns).ravel() for cells in inputs)])
    scoring_rows = range(0)
    if (records := layout.defined_names.get(names.ROWS_INPUT)) and records.sheet == name:
        scoring_rows = range(records.area.top, records.area.bottom + 1)
    sheet = _drop_formulas(draft.read_sheet(name), scoring_rows[1:])  # a checksum has only the first scoring row
    return create_checksum(name, CellHasher().hash_sheet(sheet, name), input_keys, scoring_rows)


def _drop_formulas(sheet: LoadedSheet, rows: range) -> LoadedSheet:
    """Return `sheet` with the formulas in `rows` removed from its groups, so that they are not hashed."""
    _, formula_rows, _ = unpack_key(sheet.formula_keys)
    is_kept = (formula_rows < rows.start) | (formula_rows >= rows.stop)
    groups = []
    for pattern, members, cells, numbers in sheet.groups:
        kept = np.flatnonzero(is_kept[members])
        groups.append(FormulaGroup(pattern, members[kept], Addresses(*(field[kept] for field in cells)), numbers[kept]))
    return sheet._replace(groups=groups)


def _check_destination(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".xlsx":
        raise CellnetError(f"cannot write {path}: a workbook's name ends in .xlsx")
    if not path.parent.is_dir():
        raise CellnetError(f"cannot write {path}: there is no directory {path.parent}")
    files.check_replaceable(path)
    if force or not path.exists():
        return
    content = files.read_bytes(path)
    try:
        document = Document(content, str(path))
        if is_seal_intact(document):
            return
        cause = "has been edited since it was compiled" if has_manifest(document) else "was not written by cellnet"
    except CellnetError:
        cause = "was not written by cellnet"
    raise CellnetError(f"{path} {cause}, so it is kept", "write to another file with -o, or replace it with --force")
