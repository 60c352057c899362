"""Read workbooks of format 1, which store neither a signature nor an input status."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cellnet.engine.book import Book
from cellnet.errors import CellnetError
from cellnet.nn.labels import format_label, to_label
from cellnet.nn.shapes import find_channel_axis
from cellnet.nn.signature import LabeledOutput, Signature
from cellnet.schema import names
from cellnet.schema.signature_format import parse_signature
from cellnet.schema.status import NO_PREDICTION, InputStatus

_DRAWN_SAMPLE = re.compile(r'\s*sample\s+"')
_MAX_ABOUT_ROWS = 400


def migrate_signature(manifest_fields: Mapping[str, Any], book: Book) -> Signature:
    """Return the signature that the compiler of format 1 inferred, from the manifest and the named cells."""
    defined_names = {entry.name.lower() for entry in book.document.names}

    def read_labels(name: str) -> list[Any]:
        return list(map(to_label, np.asarray(book.get(name), object).flat)) if name in defined_names else []

    shape, targets = manifest_fields["input_shape"], list(map(format_label, read_labels(names.TARGET_NAMES)))
    input_fields = {
        "kind": "vector" if len(shape) == 1 else "sequence",
        "shape": shape,
        "range": manifest_fields["span"],
        "mnist": manifest_fields["digits"],
        "unstated": manifest_fields.get("unstated", ()),
    }
    if targets:
        input_fields |= {"kind": "tabular", "columns": list(map(format_label, read_labels(names.COLUMN_NAMES)))}
    elif len(shape) == 2 or find_channel_axis(shape) is not None:
        is_ink = manifest_fields["digits"] or _has_drawn_samples(book)
        input_fields |= {"kind": "image", "polarity": "ink" if is_ink else "brightness"}

    size = book.get_area(names.OUTPUT).size if names.OUTPUT in defined_names else 1
    output_fields: dict[str, Any] = {"kind": "regression", "name": names.OUTPUT, "shape": [size], "targets": targets}
    if image_shape := manifest_fields.get("output_picture"):
        output_fields |= {"kind": "image", "shape": image_shape}
    elif labels := read_labels(names.LABELS):  # a single output was cut at 0.5, even if it was a logit
        output_fields |= {"kind": "classification", "labels": labels, "scores": "score", "threshold": None}
    return parse_signature({"inputs": [input_fields], "outputs": [output_fields]})


def _has_drawn_samples(book: Book) -> bool:
    """Return whether the spec, which format 1 lists in the first column of About, draws a sample with characters."""
    try:
        column = book.get_area("weights_unchanged")._replace(left=1, right=1, bottom=_MAX_ABOUT_ROWS)
        return any(_DRAWN_SAMPLE.match(str(line)) for line in book.get(column).flat)
    except CellnetError:  # the sheet has been deleted
        return False


def infer_input_statuses(signature: Signature, predictions: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return an `InputStatus` for each sample, from `predictions` (samples,) and `outputs` (samples, size)."""
    is_invalid = outputs[:, 0].astype(object) == ""
    if not (isinstance(signature.output, LabeledOutput) and NO_PREDICTION in signature.output.labels):
        is_invalid |= predictions.astype(object) == NO_PREDICTION
    return np.where(is_invalid, InputStatus.INVALID, InputStatus.OK)
