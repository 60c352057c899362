"""Which statements a spec may contain, how often, and in which combinations."""

from collections.abc import Sequence

from cellnet.frontends.dsl.layers import LayerStack
from cellnet.frontends.dsl.readers import build_unknown_error
from cellnet.frontends.dsl.syntax import Statement
from cellnet.nn.activations import ACTIVATIONS

COLUMN_ROLES = {
    "number": "number",
    "numbers": "number",
    "category": "category",
    "categories": "category",
    "target": "target",
}

_UNIQUE_STATEMENTS = ("network", "input", "model", "table", "labels", "weights", "train")
_ALLOWED_AFTER_MODEL = ("network", "input", "labels", "sample", *ACTIVATIONS)


def find_statement(statements: Sequence[Statement], *names: str) -> Statement | None:
    """Return the first statement with one of `names`."""
    return next((statement for statement in statements if statement.name in names), None)


def validate_statements(statements: Sequence[Statement]) -> None:
    """Raise SpecError for a statement that is unknown, repeated or in conflict with another."""
    known_names = (*_UNIQUE_STATEMENTS, "sample", *COLUMN_ROLES, *LayerStack().handlers)
    first_by_name: dict[str, Statement] = {}
    for statement in statements:
        name, keyword = statement.name, statement.keyword
        if name not in known_names:
            raise build_unknown_error(keyword, keyword.text[:40], "statement", known_names)
        if "model" in first_by_name and name not in _ALLOWED_AFTER_MODEL:
            raise keyword.build_error(f"`{name}` cannot follow `model`", "only an activation can")
        first = first_by_name.setdefault(name, statement)
        if first is not statement and name in _UNIQUE_STATEMENTS:
            raise keyword.build_error(f"`{name}` is given twice", f"the first is on line {first.keyword.line}")

    if "table" in first_by_name:
        if conflict := find_statement(statements, "input", "model", "labels", "sample"):
            message = f"`{conflict.name}` does not go with `table`"
            raise conflict.keyword.build_error(message, "the table's columns determine this")
    elif column := find_statement(statements, *COLUMN_ROLES):
        hint = 'add a line such as `table "data.csv"`'
        raise column.keyword.build_error("there is no table with such columns", hint)
    if "model" in first_by_name and (conflict := find_statement(statements, "train", "weights")):
        message = f"the weights come from both `model` and `{conflict.name}`"
        raise conflict.keyword.build_error(message, "remove this line")
    if "weights" in first_by_name and (train := first_by_name.get("train")):
        message = "the weights come from both `train` and `weights`"
        raise train.keyword.build_error(message, "remove one of the two lines")
