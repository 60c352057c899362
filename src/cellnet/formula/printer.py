"""Format a syntax tree as text, with only the parentheses that some spreadsheet application requires."""

from cellnet.formula import tree
from cellnet.formula.address import format_column_letters, quote_sheet_name
from cellnet.formula.tree import Corner, Expr
from cellnet.formula.values import CellValue

_PRECEDENCE = {",": 0, "&": 2, "+": 3, "-": 3, "*": 4, "/": 4, "^": 5, " ": 8, ":": 9}
_PRECEDENCE |= dict.fromkeys(["=", "<>", "<", "<=", ">", ">="], 1)
_PERCENT_PRECEDENCE, _SIGN_PRECEDENCE, _ATOM_PRECEDENCE = 6, 7, 10


def to_text(expr: Expr) -> str:
    """Return the formula without its leading `=`."""
    return _Printer(escape_braces=False).format_operand(expr)


def to_template(expr: Expr) -> str:
    """Return the formula as a `str.format` template, with one field per Placeholder."""
    return _Printer(escape_braces=True).format_operand(expr)


def format_literal(value: CellValue) -> str:
    """Return `value` in formula syntax. None, an omitted argument, is the empty string."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case str():
            return '"' + value.replace('"', '""') + '"'
        case int() | float():
            return repr(float(value) + 0.0).removesuffix(".0").upper()
    return str(value)


def format_corner(corner: Corner) -> str:
    column_prefix, row_prefix = "$" if corner.column_fixed else "", "$" if corner.row_fixed else ""
    column = "" if corner.column is None else column_prefix + format_column_letters(corner.column)
    return column if corner.row is None else f"{column}{row_prefix}{corner.row}"


def format_sheet_prefix(sheet: str | None) -> str:
    return "" if sheet is None else quote_sheet_name(sheet) + "!"


def _get_precedence(expr: Expr) -> int:
    match expr:
        case tree.Binary(operator):
            return _PRECEDENCE[operator]
        case tree.Unary(operator):
            return _PERCENT_PRECEDENCE if operator == "%" else _SIGN_PRECEDENCE
    return _ATOM_PRECEDENCE


class _Printer:
    def __init__(self, escape_braces: bool) -> None:
        self._escapes = str.maketrans({"{": "{{", "}": "}}"} if escape_braces else {})

    def format_operand(self, expr: Expr, min_precedence: int = 1) -> str:
        """Format `expr`, in parentheses if its precedence is below `min_precedence`."""
        text = self._format_node(expr)
        return text if _get_precedence(expr) >= min_precedence else f"({text})"

    def _format_node(self, expr: Expr) -> str:
        match expr:
            case tree.Placeholder(position):
                return f"{{{position}}}"
            case tree.Unary("%", operand):
                return self.format_operand(operand, _PERCENT_PRECEDENCE) + "%"
            case tree.Unary(sign, operand):
                return sign + self.format_operand(operand, _SIGN_PRECEDENCE)
            case tree.Binary():
                return self._format_chain(expr)
            case tree.Call(function, arguments):
                return function + self._format_arguments(arguments)
            case tree.Invoke(function, arguments):
                return self.format_operand(function, _ATOM_PRECEDENCE) + self._format_arguments(arguments)
        return _format_leaf(expr).translate(self._escapes)

    def _format_chain(self, expr: tree.Binary) -> str:
        first, operations = tree.flatten_chain(expr)
        text, left_precedence = self._format_node(first), _get_precedence(first)
        for operator, _, right in operations:
            precedence = _PRECEDENCE[operator]
            # Spreadsheet applications disagree on the associativity of "^".
            if left_precedence < precedence or (operator == "^" and left_precedence == precedence):
                text = f"({text})"
            text, left_precedence = text + operator + self.format_operand(right, precedence + 1), precedence
        return text

    def _format_arguments(self, arguments: tuple[Expr, ...]) -> str:
        return "(" + ",".join(self.format_operand(argument) for argument in arguments) + ")"


def _format_leaf(expr: Expr) -> str:
    match expr:
        case tree.Literal(value):
            return format_literal(value)
        case tree.ArrayLiteral(rows):
            return "{" + ";".join(",".join(map(format_literal, row)) for row in rows) + "}"
        case tree.Reference(sheet, first, last):
            return format_sheet_prefix(sheet) + format_corner(first) + (f":{format_corner(last)}" if last else "")
        case tree.Name(name, sheet):
            return format_sheet_prefix(sheet) + name
        case tree.TableReference(table, selector):
            return f"{table or ''}[{selector}]"
    raise AssertionError(expr)
