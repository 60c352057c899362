"""Read the files that determine a spec's shapes, so that the checker needs no I/O."""

from collections.abc import Sequence
from functools import partial

from cellnet.frontends import require_onnx
from cellnet.frontends.dsl import inputs, readers
from cellnet.frontends.dsl.readers import Arguments
from cellnet.frontends.dsl.spec import ResolvedModel
from cellnet.frontends.dsl.statements import find_statement
from cellnet.frontends.dsl.syntax import Statement
from cellnet.frontends.dsl.table import ResolvedTable, TableResolver
from cellnet.frontends.options import LoadRequest


def resolve_resources(statements: Sequence[Statement], request: LoadRequest) -> ResolvedModel | ResolvedTable | None:
    """Return the content of the spec's `table` or `model` file, or None if it has neither."""
    if statement := find_statement(statements, "table"):
        return TableResolver(statement, statements, request).resolve_table()
    if statement := find_statement(statements, "model"):
        return _resolve_model(statement, statements, request)
    return None


def _resolve_model(statement: Statement, statements: Sequence[Statement], request: LoadRequest) -> ResolvedModel:
    (file_name,) = Arguments(statement, 'model "net.onnx"', 1, 1).values
    input_statement = find_statement(statements, "input")
    shape = inputs.parse_optional_shape(input_statement) if input_statement else None
    with require_onnx():
        from cellnet.frontends.onnx.frontend import attach_source
        from cellnet.frontends.onnx.importer import import_model

    imported = import_model(request.path.parent / readers.parse_text(file_name), shape, request)
    return ResolvedModel(
        input_shape=imported.input_shape,
        layers=imported.layers,
        weights=imported.weights,
        evidence=imported.evidence,
        attach_source=partial(attach_source, imported=imported),
    )
