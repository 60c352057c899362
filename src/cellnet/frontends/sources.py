"""Open whatever `compile` accepts. A model in memory is serialized to a file beside its workbook, for `verify`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cellnet.errors import CellnetError, suggest_choice
from cellnet.frontends import open_model
from cellnet.frontends.options import Options, parse_options
from cellnet.model.model import Model, Origin
from cellnet.nn.identifiers import CategoryCounts, check_identifiers
from cellnet.nn.signature import Signature, TabularInput
from cellnet.utils import files

# These occur at the start of a source file that cellnet wrote. In ONNX it is the field `producer_name`.
_FILE_MARKERS = (b"\x12\x07cellnet", b'{"cellnet":')


class Source(NamedTuple):
    model: Model  # before `load_weights`
    workbook_path: Path
    content: bytes | None = None  # to be written to the model's `source_path`

    @property
    def would_replace_foreign_file(self) -> bool:
        path = self.model.source_path
        if self.content is None or not path.exists():
            return False
        prefix = files.read_bytes(path)[:32]
        return not any(marker in prefix for marker in _FILE_MARKERS)


def open_source(
    source: Any,
    output: Path | None,
    options: Mapping[str, object],
    *,
    example_input: Any = None,
    data: Any = None,
    target: Any = None,
    allow_identifiers: Any = None,
) -> Source:
    """Open a path or a model in memory for compilation.

    Identifier columns are refused here, and not in `open_model`, which `verify` also uses.
    """
    libraries = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    for value, keyword, library in (
        (example_input, "example_input", "torch"),
        (data, "data", "sklearn"),
        (target, "target", "sklearn"),
    ):
        if value is not None and library not in libraries:
            raise CellnetError(f"`{keyword}` is only for a model of {library}")
    parsed_options = parse_options(options)  # an invalid option is reported before a slow export
    allowed_names = _parse_column_names(allow_identifiers)
    if isinstance(source, str | os.PathLike):
        path, content = Path(source), None
        workbook_path = output or Path(path.stem + ".xlsx")
    else:
        workbook_path = output or Path(type(source).__name__ + ".xlsx")
        if "sklearn" in libraries:
            suffix, content = ".json", _serialize_sklearn(source, data, target, parsed_options, allowed_names)
        else:
            suffix, content = ".onnx", _serialize_onnx(source, "torch" in libraries, example_input)
        path = workbook_path.parent / f"{workbook_path.stem}.source{suffix}"
    model = open_model(path, parsed_options.to_strings(), content=content)
    allowed_columns = _resolve_columns(allowed_names, model.network.signature, model.category_counts)
    allowed_columns += model.allowed_identifiers
    check_identifiers(model.category_counts, allowed_columns, is_spec=model.origin is not Origin.IMPORTED)
    return Source(model, workbook_path, content)


def _parse_column_names(names: Any) -> list[str]:
    if names is None:
        return []
    items = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(item, str) for item in items):
        raise CellnetError(f"`allow_identifiers` takes column names, not {names!r:.60}")
    return items


def _resolve_columns(items: list[str], signature: Signature, counts: Iterable[CategoryCounts]) -> tuple[str, ...]:
    """Validate `allow_identifiers`. Each item is a column name, or several names separated by commas."""
    columns = signature.input.columns if isinstance(signature.input, TabularInput) else ()
    valid_names = [*columns, *signature.output.targets, *(entry.column for entry in counts)]
    resolved = [name for item in items for name in ([item] if item in valid_names else map(str.strip, item.split(",")))]
    for name in resolved:
        if name not in valid_names:
            message = f"`allow_identifiers` names `{name}`, which is not a column of the model"
            raise CellnetError(message, suggest_choice(name, valid_names))
    return tuple(resolved)


def _serialize_sklearn(estimator: Any, data: Any, target: Any, options: Options, allowed_names: list[str]) -> bytes:
    from cellnet.frontends.sklearn.frontend import declare_sklearn_network, rename_columns
    from cellnet.frontends.sklearn.importer import import_estimator

    model = rename_columns(import_estimator(estimator, data, target), options)
    signature = declare_sklearn_network(model).signature
    allowed_columns = _resolve_columns(allowed_names, signature, model.category_counts)
    return model._replace(allowed_identifiers=allowed_columns).to_json()


def _serialize_onnx(source: Any, is_torch: bool, example_input: Any) -> bytes:
    if is_torch and callable(source):
        from cellnet.frontends.pytorch import export_module

        source = export_module(source, example_input)
    if type(source).__name__ != "ModelProto":
        raise CellnetError(
            f"cannot compile a {type(source).__name__}",
            "give the path of a spec or an ONNX file, an ONNX model, a torch module or a fitted scikit-learn model",
        )
    copy = type(source)()
    copy.CopyFrom(source)
    copy.producer_name = "cellnet"
    return bytes(copy.SerializeToString())
