"""Rewrite the formula of one scoring row as a formula that counts the mismatching rows of its whole column.

The result needs no array entry. Excel intersects IF, IFERROR, N and MAX inside SUMPRODUCT, so each branch becomes a
product of conditions, and `ISNUMBER(1/condition)` turns an error in one row into FALSE. A row counts only if its
mismatch is established: a program that cannot evaluate the arrays counts none.
"""

from collections.abc import Callable
from functools import cache, reduce

from cellnet.compiler.worksheet.cells import Cells
from cellnet.formula.address import MAX_ROWS
from cellnet.formula.parser import parse_formula
from cellnet.formula.tree import Binary, Call, Corner, Expr, Literal, Name, Reference, Unary, map_leaves, walk_tree

_TOLERANCE = 1e-8  # MMULT adds its terms in another order than SUMPRODUCT
_MAX_BRANCHES = 32
_ELEMENTWISE = {*"ABS INT SQRT EXP LN COS TANH NORMSDIST TRIM EXACT ISNUMBER ISLOGICAL".split()}
_COMPARISONS = {"=", "<>", "<", "<=", ">", ">="}

_parse_template = cache(parse_formula)


class ColumnwiseRewriteError(Exception):
    """The formula has no columnwise equivalent without array entry."""


def _fill_template(template: str, **arguments: Expr) -> Expr:
    return map_leaves(_parse_template(template), lambda leaf: arguments[leaf.name] if isinstance(leaf, Name) else leaf)


def _join_operands(operator: str, operands: list[Expr]) -> Expr:
    return reduce(lambda left, right: Binary(operator, left, right), operands)


def _trap_errors(condition: Expr) -> Expr:
    return _fill_template("ISNUMBER(1/condition)", condition=condition)


def _replace_node(expr: Expr, old: Expr, new: Expr) -> Expr:
    match expr:
        case Call() if expr == old:
            return new
        case Unary(operator, operand):
            return Unary(operator, _replace_node(operand, old, new))
        case Binary(operator, left, right):
            return Binary(operator, _replace_node(left, old, new), _replace_node(right, old, new))
        case Call(function, arguments):
            return Call(function, tuple(_replace_node(argument, old, new) for argument in arguments))
    return expr


def _is_row_reference(expr: Expr) -> bool:
    return isinstance(expr, Reference) and expr.sheet is None and not expr.first.row_fixed


def _get_shape(reference: Reference) -> tuple[int, int]:
    return reference.to_area("").shape


def _split_branch(node: Expr) -> tuple[Expr, Expr, Expr] | None:
    """Return the condition and both results, if `node` selects one of two values."""
    match node:
        case Call("IF", (_, Literal(1), Literal(0))):
            return None  # it is arithmetic on its condition
        case Call("IF", (condition, if_true, if_false)):
            return condition, if_true, if_false
        case Call("MAX" | "MIN" as function, (left, right)):
            return Binary(">=" if function == "MAX" else "<=", left, right), left, right
        case Call("N", (value,)):
            return (
                _fill_template("OR(ISNUMBER(value),ISLOGICAL(value))", value=value),
                _fill_template("1*value", value=value),
                Literal(0.0),
            )
    return None


def _find_first_branch(expr: Expr) -> tuple[Expr, tuple[Expr, Expr, Expr]] | None:
    """Return the outermost branch node whose condition has no branch itself, and its `_split_branch`."""
    for node in walk_tree(expr):
        if branch := _split_branch(node):
            return _find_first_branch(branch[0]) or (node, branch)
    return None


class ColumnwiseRewriter:
    """`row_count` is the cell with the number of scoring rows. `allocate_indices(n)` gives a column of 1 to n."""

    def __init__(self, sheet: str, first_row: int, row_count: Cells, allocate_indices: Callable[[int], Cells]) -> None:
        self._sheet, self._first_row = sheet, first_row
        self._row_count, self._allocate_indices = row_count.reference._replace(sheet=None), allocate_indices
        self._branch_count = 0
        self._maximum_columns: dict[Expr, Expr] = {}  # by MAX call, the column that holds its result

    def count_mismatches(self, formula: Expr, column: int) -> Expr:
        """Return a formula that counts the rows whose cell in `column` differs from the first row's `formula`."""
        self._branch_count = 0
        actual = self._select_columns(column, column)
        match formula:
            case Call("IF", (is_valid, value, Literal(0))):  # no formula reads an invalid row's intermediate cells
                rows = Binary("*", _trap_errors(self._vectorize_expr(is_valid)), self._find_mismatches(value, actual))
            case _:
                rows = Binary("*", Literal(1.0), self._find_mismatches(formula, actual))
        return Call("SUMPRODUCT", (rows,))

    def count_overwritten(self, column: int, other_column: int) -> Expr:
        """Return a formula that counts the cells in `column` without a formula, where `other_column` is not blank."""
        cells, others = self._select_columns(column, column), self._select_columns(other_column, other_column)
        return _fill_template("IFERROR(SUMPRODUCT(1-ISFORMULA(cells),1-ISBLANK(others)),0)", cells=cells, others=others)

    def _select_columns(self, left: int, right: int) -> Expr:
        """Return a range that grows when rows are filled down, and stays valid after the deletion of the first row."""
        first, last = (
            Reference(self._sheet, Corner(self._first_row, column), Corner(MAX_ROWS, column))
            for column in (left, right)
        )
        return _fill_template("INDEX(first,1):INDEX(last,count)", first=first, last=last, count=self._row_count)

    def _get_indices(self, count: int) -> Expr:
        return self._allocate_indices(count).reference._replace(sheet=None)

    def _sum_rows(self, matrix: Expr, width: int) -> Expr:
        return _fill_template("MMULT(matrix,indices^0)", matrix=matrix, indices=self._get_indices(width))

    def _count_in_rows(self, condition: Expr, cells: Reference) -> Expr:
        return self._sum_rows(Binary("*", Literal(1.0), _trap_errors(condition)), _get_shape(cells)[1])

    def _find_mismatches(self, expr: Expr, actual: Expr) -> Expr:
        """Return an array with 1 for each row in which `actual` is not `expr`, and otherwise 0."""
        match expr:
            case Call("IFERROR", (value, fallback)):
                source = branch[0] if (branch := _split_branch(value)) else value
                return _fill_template(
                    "regular+ISERROR(source)*fallback",
                    regular=self._find_mismatches(value, actual),
                    source=self._vectorize_expr(source),
                    fallback=self._find_mismatches(fallback, actual),
                )
            case Call("MAX", ranges) if all(map(_is_row_reference, ranges)):
                self._maximum_columns[expr] = actual
                greater, equal = (self._count_comparisons(ranges, operator, actual) for operator in ">=")
                return _trap_errors(_fill_template("(greater>0)+(equal=0)", greater=greater, equal=equal))
            case Call("MATCH", (value, Reference() as cells, Literal(0))) if _is_row_reference(cells):
                is_match = _fill_template(
                    "(cells=value)*(COLUMN(columns)-COLUMN(first)+1=actual)",
                    cells=self._vectorize_range(cells),
                    value=self._vectorize_expr(value),
                    columns=cells,
                    first=cells._replace(last=None),
                    actual=actual,
                )
                return _trap_errors(Binary("=", self._count_in_rows(is_match, cells), Literal(0.0)))
            case Binary("&", prefix, _) if _find_first_branch(expr):  # a status message, without its column name
                return _trap_errors(
                    _fill_template("LEFT(actual,LEN(text))<>text", actual=actual, text=self._vectorize_expr(prefix))
                )
            case Literal() | Reference() | Call("INDEX") | Binary("&"):
                return _trap_errors(Binary("<>", actual, self._vectorize_expr(expr)))
        if first_branch := _find_first_branch(expr):
            return self._find_branch_mismatches(expr, *first_branch, actual)
        is_different = _fill_template(
            f"ABS(actual-expected)>{_TOLERANCE:G}*(1+ABS(actual))", actual=actual, expected=self._vectorize_expr(expr)
        )
        return _fill_template("(is_different+ISTEXT(actual))", is_different=_trap_errors(is_different), actual=actual)

    def _count_comparisons(self, ranges: tuple[Expr, ...], operator: str, actual: Expr) -> Expr:
        references = [cells for cells in ranges if isinstance(cells, Reference)]
        return _join_operands(
            "+",
            [
                self._count_in_rows(Binary(operator, self._vectorize_range(cells), actual), cells)
                for cells in references
            ],
        )

    def _find_branch_mismatches(self, expr: Expr, node: Expr, branch: tuple[Expr, Expr, Expr], actual: Expr) -> Expr:
        self._branch_count += 1
        if self._branch_count > _MAX_BRANCHES:
            raise ColumnwiseRewriteError
        condition, *results = branch
        conditions = self._vectorize_condition(condition)
        terms = [
            Binary("*", _trap_errors(mask), self._find_mismatches(_replace_node(expr, node, result), actual))
            for mask, result in zip(conditions, results, strict=True)
        ]
        return _join_operands("+", [*terms])

    def _vectorize_condition(self, condition: Expr) -> tuple[Expr, Expr]:
        """Return the masks of the true and the false rows. A sum within `_TOLERANCE` of its threshold is in neither."""
        has_sum = any(isinstance(node, Call) and node.function.startswith("SUM") for node in walk_tree(condition))
        match condition:
            case Binary(operator, left, right) if has_sum and operator in (">", ">=", "<", "<="):
                larger, smaller = (left, right) if operator.startswith(">") else (right, left)
                difference = self._vectorize_expr(Binary("-", larger, smaller))
                return Binary(">", difference, Literal(_TOLERANCE)), Binary("<", difference, Literal(-_TOLERANCE))
        is_true = self._vectorize_expr(condition)
        return is_true, _fill_template("1*is_true=0", is_true=is_true)

    def _vectorize_range(self, cells: Expr) -> Expr:
        """A range in the formula's row becomes its columns; any other single row stays and is broadcast."""
        if not isinstance(cells, Reference) or _get_shape(cells)[0] > 1:
            raise ColumnwiseRewriteError
        if _is_row_reference(cells):
            area = cells.to_area(self._sheet)
            return self._select_columns(area.left, area.right)
        return cells._replace(sheet=cells.sheet or self._sheet)

    def _vectorize_expr(self, expr: Expr) -> Expr:
        """Return an array expression with the value of `expr` for each row."""
        match expr:
            case Literal():
                return expr
            case Call("MAX") if expr in self._maximum_columns:
                return self._maximum_columns[expr]
            case Reference(last=None):
                return self._vectorize_range(expr)
            case Unary(operator, operand):
                return Unary(operator, self._vectorize_expr(operand))
            case Binary(operator, left, right):
                return Binary(operator, self._vectorize_expr(left), self._vectorize_expr(right))
            case Call(function, arguments) if function in _ELEMENTWISE:
                return Call(function, tuple(map(self._vectorize_expr, arguments)))
            case Call("IF", (Binary(operator) as condition, Literal(1), Literal(0))) if operator in _COMPARISONS:
                return Binary("*", Literal(1.0), self._vectorize_condition_or_error(condition))
            case Call("OR" | "AND" as function, conditions):
                terms = [Binary("*", Literal(1.0), self._vectorize_expr(condition)) for condition in conditions]
                return Binary(">", _join_operands("+" if function == "OR" else "*", [*terms]), Literal(0.0))
            case Call("INDEX", (Reference(sheet=str()) as table, index)):
                indices = self._get_indices(max(_get_shape(table)))
                return Call("LOOKUP", (self._vectorize_expr(index), indices, table))
            case Call("MATCH", (value, Reference(sheet=str()) as table, Literal(0) as mode)):
                return Call("MATCH", (self._vectorize_expr(value), table, mode))
            case Call("COUNTBLANK" | "COUNTA" as function, (Reference() as cells,)):
                template = 'cells=""' if function == "COUNTBLANK" else "1-ISBLANK(cells)"
                return self._count_in_rows(_fill_template(template, cells=self._vectorize_range(cells)), cells)
            case Call("SUM" | "SUMPRODUCT", (*_, Reference() as last) as factors):
                return self._sum_rows(
                    _join_operands("*", list(map(self._vectorize_factor, factors))), _get_shape(last)[1]
                )
        raise ColumnwiseRewriteError

    def _vectorize_condition_or_error(self, condition: Expr) -> Expr:
        """As `_vectorize_condition`, in one array: the rows that are in neither give #DIV/0!."""
        is_true, is_false = self._vectorize_condition(condition)
        if is_true == self._vectorize_expr(condition):
            return is_true
        return _fill_template("is_true/(is_true+is_false)", is_true=is_true, is_false=is_false)

    def _vectorize_factor(self, factor: Expr) -> Expr:
        match factor:
            case Binary("*", Literal(1), Call("EXACT", (value, categories))):
                return _trap_errors(Call("EXACT", (self._vectorize_expr(value), self._vectorize_range(categories))))
        return self._vectorize_range(factor)
