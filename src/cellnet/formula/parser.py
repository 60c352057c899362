"""Parse formula text into a syntax tree, according to grammar/formula.lark."""

import json
import re
from functools import cache, lru_cache, reduce

from cellnet.errors import CellnetError
from cellnet.formula import tree
from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS, parse_column_letters
from cellnet.formula.automaton import Automaton, UnexpectedTokenError
from cellnet.formula.tree import Corner, Expr, Literal
from cellnet.formula.values import CellError, CellValue
from cellnet.utils.files import get_resource_directory

_CORNER = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)(\d+))?")


class FormulaSyntaxError(CellnetError):
    """The text does not match the formula grammar."""


def parse_formula(text: str) -> Expr:
    """Return the tree of a formula without its leading `=`. Raises FormulaSyntaxError."""
    try:
        return _load_automaton().parse_text(text, _TreeBuilder())
    except UnexpectedTokenError as error:
        cause = f"unexpected `{text[error.offset :]:.20}`" if error.offset < len(text) else "unexpected end of input"
        raise FormulaSyntaxError(f"`{text:.80}` is not a valid formula: {cause}") from None


@lru_cache(256)
def tokenize_formula(text: str) -> tuple[tuple[str, str, int], ...]:
    """Return the terminal name, text and offset of each token. The formula need not be valid."""
    return tuple(_load_automaton().iterate_tokens(text))


def parse_corners(cells: str) -> list[Corner] | None:
    """Return the corners of a reference without its sheet prefix, or None if one is out of bounds, as ZZZ1 is."""
    corners = [_parse_corner(text) for text in cells.split(":")]
    return corners if all(map(_is_on_sheet, corners)) else None


@cache
def _load_automaton() -> Automaton:
    return Automaton(**json.loads((get_resource_directory("grammar") / "formula.json").read_bytes()))


def _parse_sheet_prefix(prefix: str | None) -> str | None:
    if prefix is None:
        return None
    return prefix[1:-2].replace("''", "'") if prefix.startswith("'") else prefix[:-1]


def _parse_corner(text: str) -> Corner:
    match = _CORNER.fullmatch(text)
    assert match
    column_dollar, letters, row_dollar, digits = match.groups()
    row, column = int(digits) if digits else None, parse_column_letters(letters) if letters else None
    return Corner(row, column, bool(row_dollar), bool(column_dollar))


def _is_on_sheet(corner: Corner) -> bool:
    return corner.row != 0 and (corner.row or 1) <= MAX_ROWS and (corner.column or 1) <= MAX_COLUMNS


class _TreeBuilder:
    """The reduction callbacks: `build_NAME` for each rule or alias NAME of the grammar."""

    def build_binary(self, left: Expr, operator: str, right: Expr) -> Expr:
        return tree.Binary(operator.strip() or " ", left, right)

    def build_prefix(self, operator: str, operand: Expr) -> Expr:
        return tree.Unary(operator, operand)

    def build_postfix(self, operand: Expr, operator: str) -> Expr:
        return tree.Unary(operator, operand)

    def build_number(self, digits: str) -> Expr:
        return Literal(float(digits))

    def build_signed_number(self, sign: str | None, digits: str) -> Expr:
        return Literal(float((sign or "") + digits))

    def build_string(self, quoted: str) -> Expr:
        return Literal(quoted[1:-1].replace('""', '"'))

    def build_boolean(self, text: str) -> Expr:
        return Literal(text.upper() == "TRUE")

    def build_error(self, sheet: str | None, code: str, cells: str | None) -> Expr:
        """Drop the `sheet` or `cells` that remain of a deleted reference: Sheet1!#REF! or #REF!A1."""
        return self.build_error_element(code)

    def build_error_element(self, code: str) -> Expr:
        return Literal(CellError(code.upper()))

    def build_reference(self, sheet: str | None, cells: str) -> Expr:
        if (corners := parse_corners(cells)) is None:
            return self.build_name(sheet, cells)
        return tree.Reference(_parse_sheet_prefix(sheet), *corners)

    def build_name(self, sheet: str | None, name: str) -> Expr:
        return tree.Name(name, _parse_sheet_prefix(sheet))

    def build_table(self, text: str) -> Expr:
        table, _, selector = text[:-1].partition("[")
        return tree.TableReference(table or None, selector)

    def build_array(self, *rows: tuple[CellValue, ...]) -> Expr:
        if len(set(map(len, rows))) > 1:
            raise FormulaSyntaxError("the rows of an array constant differ in length")
        return tree.ArrayLiteral(rows)

    def build_row(self, *elements: Literal) -> tuple[CellValue, ...]:
        return tuple(element.value for element in elements)

    def build_call(self, sheet: str | None, name_token: str, arguments: tuple[Expr, ...]) -> Expr:
        if sheet is not None:
            return tree.Invoke(tree.Name(name_token[:-1], _parse_sheet_prefix(sheet)), arguments)
        return tree.Call(name_token[:-1], arguments)

    def build_invoke(self, function: Expr, arguments: tuple[Expr, ...]) -> Expr:
        return tree.Invoke(function, arguments)

    def build_group(self, *members: Expr) -> Expr:
        return reduce(lambda left, right: tree.Binary(",", left, right), members)

    def build_arguments(self, *arguments: Expr | None) -> tuple[Expr, ...]:
        if arguments == (None,):
            return ()
        return tuple(Literal(None) if argument is None else argument for argument in arguments)
