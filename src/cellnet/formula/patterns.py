"""Group formulas by pattern: their text with placeholders instead of cell addresses and numbers.

A workbook has many formulas but few patterns, so the parser runs once per pattern and all other work is vectorized.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from cellnet.errors import CellnetError
from cellnet.formula.address import Addresses, is_on_sheet, parse_addresses
from cellnet.formula.parser import FormulaSyntaxError, parse_formula
from cellnet.formula.printer import format_corner, format_literal
from cellnet.formula.spans import Spans, compute_offsets, concatenate_ranges, find_unique
from cellnet.formula.tree import Corner, Expr, Literal, Reference, walk_tree

MAX_PLACEHOLDERS = 2**26

_SEPARATOR, _CELL, _NUMBER = "\0", "\1", "\2"  # invalid in XML, so no formula contains them
_PLACEHOLDER = re.compile(f"[{_CELL}{_NUMBER}]")

# Normalized text has 0 for every digit, and A for every capital letter except the E of exponents.
_NORMALIZATION = bytes.maketrans(b"123456789BCDFGHIJKLMNOPQRSTUVWXYZ", b"0" * 9 + b"A" * 24)
_TOKEN = re.compile(
    rb"""
    (?=[$A-Za-z0."'{\[]) (?:
        "[^"\x00]*+"? | '[^'\x00]*+'?                               # skipped: strings and quoted sheet names,
      | \{ (?:"[^"\x00]*+"|[^}"\x00])*+                             # array constants,
      | \[ (?:\[(?:'[^\x00]|[^\]'\x00])*+\]?|'[^\x00]|[^\[\]'\x00])*+   # table selectors,
      | (?<![\w.$]) \$?0++:\$?0+                                    # and entire rows
      | (?<![\w.$\\?\x80-\xff]) (?:                                 # extracted, unless inside a name:
          ( \$?[A-Za-z]{1,3}\$?0{1,7} ) (?![\w.(!\[\x80-\xff])      # group 1, a cell address
        | ( (?>0+\.?0*|\.0+)(?:[Ee][+-]?0++)? ) (?![\w.!]) )        # group 2, a number
    )""",
    re.VERBOSE,
)


class FormulaGroup(NamedTuple):
    """The formulas that share one pattern. The arrays of `cells` and `numbers` have shape (members, placeholders)."""

    pattern: str
    members: np.ndarray
    cells: Addresses
    numbers: np.ndarray


def group_by_pattern(formulas: Sequence[str]) -> list[FormulaGroup]:
    """Return one group per pattern, in order of first occurrence. `members` are indices into `formulas`."""
    if not formulas:
        return []
    texts, _, text_indices = find_unique(formulas)  # shared formulas repeat their text
    text = _SEPARATOR.join([*texts, ""]).encode(errors="surrogatepass")
    cells, numbers = _find_tokens(text)
    addresses = parse_addresses(cells.to_bytes_array())
    if not (is_cell := is_on_sheet(addresses.rows, addresses.columns)).all():  # ZZZ1 is a name
        cells, addresses = cells.take(is_cell), addresses.take(is_cell)
    values = numbers.to_bytes_array().astype(float)

    patterns, _, group_of_text = find_unique(_insert_placeholders(text, cells, numbers).split(_SEPARATOR.encode())[:-1])
    group_sizes = np.bincount(group_of_text[text_indices])
    memberships = np.split(np.argsort(group_of_text[text_indices], kind="stable"), np.cumsum(group_sizes)[:-1])

    def iterate_token_indices(placeholder: str) -> Iterator[np.ndarray]:
        """Yield each group's indices into all tokens of one kind, with shape (members, placeholders)."""
        token_counts = np.array([pattern.count(placeholder.encode()) for pattern in patterns])
        if token_counts @ group_sizes > MAX_PLACEHOLDERS:  # a shared formula adds tokens but no file size
            raise CellnetError(f"a sheet's formulas exceed the limit of {MAX_PLACEHOLDERS:,} addresses or numbers")
        starts = compute_offsets(token_counts[group_of_text])
        for members, token_count in zip(memberships, token_counts, strict=True):
            yield starts[text_indices[members], None] + np.arange(token_count)

    group_cells = map(addresses.take, iterate_token_indices(_CELL))
    group_numbers = map(values.take, iterate_token_indices(_NUMBER))
    decoded_patterns = (pattern.decode(errors="surrogatepass") for pattern in patterns)
    return list(map(FormulaGroup, decoded_patterns, memberships, group_cells, group_numbers, strict=True))


def _find_tokens(text: bytes) -> tuple[Spans, Spans]:
    """Return the spans of the candidate cell addresses and of the numbers in `text`.

    Formulas with equal normalized text have their tokens at equal offsets, so each such text is scanned once.
    """
    unique_texts, _, inverse_indices = find_unique(text.translate(_NORMALIZATION).split(_SEPARATOR.encode())[:-1])
    lengths = np.array(list(map(len, unique_texts))) + 1
    unique_starts, formula_starts = compute_offsets(lengths), compute_offsets(lengths[inverse_indices])
    matches = _TOKEN.finditer(_SEPARATOR.encode().join(unique_texts))
    tokens = np.array([(match.lastindex or 0, *match.span()) for match in matches], np.int32).reshape(-1, 3)

    def expand_tokens(regex_group: int) -> Spans:
        starts, stops = tokens[tokens[:, 0] == regex_group, 1:].T
        first_tokens = starts.searchsorted(unique_starts)
        token_counts = np.diff(first_tokens, append=len(starts))[inverse_indices]
        token_indices = concatenate_ranges(first_tokens[inverse_indices], token_counts)
        shifts = np.repeat((formula_starts - unique_starts[inverse_indices]).astype(np.int32), token_counts)
        return Spans(text, starts.take(token_indices) + shifts, stops.take(token_indices) + shifts)

    return expand_tokens(regex_group=1), expand_tokens(regex_group=2)


def _insert_placeholders(text: bytes, cells: Spans, numbers: Spans) -> bytes:
    """Return `text` with each token replaced by a one-byte placeholder."""
    characters, toggles = np.frombuffer(text, np.uint8).copy(), np.zeros(len(text), bool)
    toggles[0] = True  # each True switches between keeping and dropping characters
    for placeholder, tokens in (_CELL, cells), (_NUMBER, numbers):
        characters[tokens.starts] = ord(placeholder)
        toggles[tokens.starts + 1] = True
        toggles[tokens.stops] ^= True
    return characters[np.logical_xor.accumulate(toggles, out=toggles)].tobytes()


@lru_cache(maxsize=4096)
def parse_pattern(pattern: str) -> Expr:
    """Return the tree of `pattern`. Cell placeholder `k` becomes the cell A`k+1`, and number placeholder `k`, `k`."""
    rows, numbers = count(1), count()
    text = _PLACEHOLDER.sub(lambda match: f"A{next(rows)}" if match[0] == _CELL else str(next(numbers)), pattern)
    if not _has_only_placeholders(expr := parse_formula(text), next(rows), next(numbers)):
        raise FormulaSyntaxError(f"`{format_pattern(pattern)}` is not a valid formula")
    return expr


def _has_only_placeholders(expr: Expr, row_limit: int, number_count: int) -> bool:
    """Return whether the cells and numbers of `expr` are the extracted ones. In malformed `1.5:2` they are not."""
    nodes = list(walk_tree(expr))
    numbers = [node.value for node in nodes if isinstance(node, Literal) and isinstance(node.value, float)]
    corners = [corner for node in nodes if isinstance(node, Reference) for corner in (node.first, node.last) if corner]
    rows = [corner.row for corner in corners if corner.row and corner.column]
    return numbers == list(range(number_count)) and all(a < b for a, b in pairwise([*rows, row_limit]))


def fill_pattern(pattern: str, cells: Addresses, numbers: np.ndarray) -> str:
    """Return the text of one formula. `cells` and `numbers` are one member's rows of a FormulaGroup's arrays."""
    corners = map(Corner, *(field.tolist() for field in cells), strict=True)
    replacements = {_CELL: map(format_corner, corners), _NUMBER: map(format_literal, numbers.tolist())}
    return _PLACEHOLDER.sub(lambda match: next(replacements[match[0]]), pattern)


def format_pattern(pattern: str) -> str:
    """Return `pattern` for display, with "range", "cell" and "n" as its placeholders."""
    return "=" + pattern.replace(f"{_CELL}:{_CELL}", "range").replace(_CELL, "cell").replace(_NUMBER, "n")
