"""The syntax tree of a formula."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS, Area
from cellnet.formula.values import CellValue


class Literal(NamedTuple):
    """A number, string, boolean or error. None is an omitted argument."""

    value: CellValue


class ArrayLiteral(NamedTuple):
    rows: tuple[tuple[CellValue, ...], ...]


class Corner(NamedTuple):
    """One end of a reference. `row` is None for entire columns, and `column` for entire rows."""

    row: int | None
    column: int | None
    row_fixed: bool = False
    column_fixed: bool = False


class Reference(NamedTuple):
    sheet: str | None
    first: Corner
    last: Corner | None = None

    def to_area(self, sheet: str) -> Area:
        """Return the referenced rectangle, on `sheet`."""
        first, last = self.first, self.last or self.first
        top, bottom = sorted((first.row or 1, last.row or MAX_ROWS))
        left, right = sorted((first.column or 1, last.column or MAX_COLUMNS))
        return Area(sheet, top, left, bottom, right)


class Name(NamedTuple):
    name: str
    sheet: str | None = None


class TableReference(NamedTuple):
    """A structured reference such as `Sales[[#Data],[Price]]`. `selector` is the text inside the outer brackets."""

    table: str | None
    selector: str


class Unary(NamedTuple):
    operator: str
    operand: Expr


class Binary(NamedTuple):
    """An infix operation. ":", " " and "," are the range, intersection and union operators."""

    operator: str
    left: Expr
    right: Expr


class Call(NamedTuple):
    function: str
    arguments: tuple[Expr, ...]


class Invoke(NamedTuple):
    """A call of a computed function, as in `LAMBDA(x,x+1)(2)`."""

    function: Expr
    arguments: tuple[Expr, ...]


class Placeholder(NamedTuple):
    """A part of a formula template that differs between cells. It is formatted as a `str.format` field."""

    position: int


type Expr = Literal | ArrayLiteral | Reference | Name | TableReference | Unary | Binary | Call | Invoke | Placeholder


def get_children(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Unary(_, operand):
            return (operand,)
        case Binary(_, left, right):
            return left, right
        case Call(_, arguments):
            return arguments
        case Invoke(function, arguments):
            return function, *arguments
    return ()


def walk_tree(expr: Expr) -> Iterator[Expr]:
    """Yield all nodes in pre-order, without recursion."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(get_children(node)))


def map_leaves(expr: Expr, transform: Callable[[Expr], Expr]) -> Expr:
    """Return a copy of `expr` with `transform` applied to each leaf."""
    match expr:
        case Unary(operator, operand):
            return Unary(operator, map_leaves(operand, transform))
        case Binary(operator, left, right):
            return Binary(operator, map_leaves(left, transform), map_leaves(right, transform))
        case Call(function, arguments):
            return Call(function, tuple(map_leaves(argument, transform) for argument in arguments))
        case Invoke(function, arguments):
            return Invoke(
                map_leaves(function, transform), tuple(map_leaves(argument, transform) for argument in arguments)
            )
    return transform(expr)


def flatten_chain(expr: Binary) -> tuple[Expr, list[Binary]]:
    """Return the first operand of a chain such as `a+b+c` and its operations in order, without recursion."""
    operations = [expr]
    while isinstance(left := operations[-1].left, Binary):
        operations.append(left)
    return left, operations[::-1]
