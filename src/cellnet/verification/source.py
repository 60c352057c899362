"""Load the model that a workbook is verified against, and the samples to compare on."""

from pathlib import Path, PureWindowsPath

from cellnet.data import loading
from cellnet.data.dataset import Dataset
from cellnet.errors import CellnetError
from cellnet.frontends import load_model
from cellnet.frontends.options import IMPORT_OPTIONS
from cellnet.model.model import Model
from cellnet.runtime.workbook import Workbook
from cellnet.schema.source_path import find_source

_RANDOM_SAMPLE_COUNT = 1000
_SOURCE_SUFFIXES = (".cellnet", ".onnx", ".json")


def load_reference_model(book: Workbook, source: Path | None) -> Model:
    """Load `source`, or else the source that the workbook records, which must then be unchanged."""
    manifest = book.manifest
    if manifest is None:
        if source is None:
            message = f"{book.path} was not compiled by cellnet"
            raise CellnetError(message, "name the spec to compare it with: --source net.cellnet")
        return load_model(source, may_train=False)
    path, options = source or _find_recorded_source(book, manifest.source), manifest.options
    if path.suffix.lower() != ".onnx":  # a spec states these itself
        options = {name: value for name, value in options.items() if name not in IMPORT_OPTIONS}
    # Format 1 inferred the signature by other rules, which the workbook's formulas follow.
    signature = manifest.signature if manifest.format_version == 1 else None
    model = load_model(path, options, may_train=False, signature=signature)
    if source is None and model.fingerprint != manifest.fingerprint:
        raise CellnetError(
            f"{path.name} or its weights have changed since {book.path} was compiled",
            "compile it again, or compare it with the changed spec by naming that with --source",
        )
    return model


def load_samples(model: Model, name: str | None) -> Dataset:
    """Load the data set or file `name`. The default is the model's test data, else MNIST if it fits, else random."""
    if name is None and model.test_data is not None:
        return model.test_data
    name = name or ("mnist" if loading.has_mnist_shape(model.network) else "random")
    if name == "random":
        return model.reference.generate_samples(model, _RANDOM_SAMPLE_COUNT)
    return loading.load_test_data(name, Path(), model.network)


def _find_recorded_source(book: Workbook, encoded_path: str) -> Path:
    # A workbook from elsewhere must not make cellnet open just any file, or a network share.
    recorded_path = PureWindowsPath(encoded_path)
    if recorded_path.suffix.lower() not in _SOURCE_SUFFIXES or recorded_path.anchor:
        raise CellnetError(f"{book.path} names {encoded_path} as its source", "confirm that with --source")
    if (path := find_source(encoded_path, book.path)) is None:
        message = f"{book.path} was compiled from {recorded_path.name}, which is not there"
        raise CellnetError(message, "name the spec with --source")
    return path
