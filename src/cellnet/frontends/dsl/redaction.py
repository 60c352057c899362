"""The text of a spec as a workbook may show it: without comments, directories and `sample` lines."""

from collections.abc import Sequence

from cellnet.frontends.dsl.syntax import Statement, Value, ValueKind
from cellnet.utils.formatting import strip_directories

_FILE_STATEMENTS = ("table", "model", "weights")


def redact_statements(statements: Sequence[Statement]) -> str:
    """Format each statement on one line. The text is rebuilt from tokens, so it cannot contain a comment."""
    return "\n".join(_format_statement(statement) for statement in statements if statement.name != "sample")


def _format_statement(statement: Statement) -> str:
    format_argument = _format_path if statement.name in _FILE_STATEMENTS else _format_value
    options = (
        f"{key.text}={_format_path(value) if key.text.lower() == 'data' else _format_value(value)}"
        for key, value in statement.options
    )
    return " ".join([statement.keyword.text, *map(format_argument, statement.values), *options])


def _format_value(value: Value) -> str:
    return f"[{', '.join(map(_format_value, value.items))}]" if value.kind is ValueKind.LIST else value.span.text


def _format_path(value: Value) -> str:
    return value.span.text.replace(value.text, strip_directories(value.text), 1)
