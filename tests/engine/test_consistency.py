"""Results do not depend on the evaluation path: in a block or one cell at a time, by `sweep` or by `set`."""

from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write_book

import cellnet

ROWS = range(2, 7)
INPUTS, RESULTS = "A2:B6", "C2:F6"

VALUES = st.sampled_from([0, 1, 2, 3, -1, 0.5, 1e308, None, True, False, "a", "2", "A*", "#N/A"])
GRIDS = st.lists(st.lists(VALUES, min_size=2, max_size=2), min_size=len(ROWS), max_size=len(ROWS))

# In these templates, x is a scalar expression and g is a range.
TEMPLATES = """
    x+x x-x x*x x/x x^x -x x&x x=x x<x x>=x EXP(x) ROUND(x,x) LEFT(x,x) ISNUMBER(x) N(x) IF(x,x,x) IFERROR(x,x)
    CHOOSE(x,x,x) _xlfn.IFS(x,x,x,x) _xlfn.SWITCH(x,1,x,x) AND(x,g) MAX(x,g) COUNT(x,g) SUM(g) AVERAGE(g)
    STDEV(g) LARGE(g,x) SUMPRODUCT(g,g) SUMPRODUCT(g*x) SUM(IF(x,g,g)) SUM(g*g) g INDEX(g,x) INDEX(g,x,x)
    SUM(INDEX(g,x,0)) MATCH(x,g,0) MATCH(x,g) VLOOKUP(x,g,x,FALSE) _xlfn.XLOOKUP(x,g,g,x) COUNTIF(g,x)
    SUMIF(g,x,g) SUM(OFFSET($A$2,MOD(x,4),0,2)) INDIRECT("A"&x) ROWS(_xlfn._xlws.FILTER(g,g>x))
    SUM(MMULT(TRANSPOSE(g),g)) _xlfn.CONCAT(g,x) INDEX(_xlfn._xlws.SORT(g),1,1)
    SUM(_xlfn.MAP(g,_xlfn.LAMBDA(v,IF(v>x,v,x)))) _xlfn.LET(v,x,v&v) IF(x,TRIM(x)&x,LEN(x))
    SUMPRODUCT(g,g)+SUMPRODUCT(g,g)+x COUNTBLANK(g) SUMPRODUCT(N(IF(x,g,g))) T(g)
""".split()


@st.composite
def draw_formula(draw, columns, depth=2):
    """Draw a formula that refers to `columns`, in row {r} or the previous row {p}."""
    if depth < 2 and (depth == 0 or draw(st.booleans())):
        column = draw(st.sampled_from(columns))
        return draw(st.sampled_from([f"{column}{{r}}", f"{column}{{r}}", f"{column}{{p}}", "$A$3", "1", "2", "0"]))
    first, last = sorted(draw(st.sampled_from(columns)) for _ in range(2))
    ranges = [f"{first}$2:{first}$6", f"{last}$2:{last}$6", f"{first}{{p}}:{last}{{r}}", f"{first}$2:{first}{{r}}"]
    template = draw(st.sampled_from(TEMPLATES)).replace("_xlfn", "_XLFN").replace("_xlws", "_XLWS")
    parts = {"x": draw_formula(columns, depth - 1).map("({})".format), "g": st.sampled_from(ranges)}
    return "".join(draw(parts[character]) if character in parts else character for character in template)


SHEETS = st.tuples(*(st.tuples(draw_formula("ABCDEF"[:column_count]), st.booleans()) for column_count in range(2, 6)))


def load_book(path, sheet, grid, is_unbatched=False):
    cells = {
        f"{column}{row}": value
        for row, pair in zip(ROWS, grid, strict=True)
        for column, value in zip("AB", pair, strict=True)
    }
    for column, (formula, is_array) in zip("CDEF", sheet, strict=True):
        for row in ROWS:  # spaces give each formula a unique pattern
            padding = " " * row if is_unbatched else ""
            text = "=" + padding + formula.format(r=row, p=row - 1)
            cells[f"{column}{row}"] = f"{{{text}}}" if is_array else text
    return cellnet.load(write_book(path, cells))


def get_outcome(action):
    """Return the values of `action()`, with non-floats as their repr so that True differs from 1."""
    try:
        return [value if type(value) is float else repr(value) for value in action().ravel().tolist()]
    except cellnet.CellnetError:
        return ["unsupported"]


def decode_errors(grid):
    return [[cellnet.CellError.NA if value == "#N/A" else value for value in row] for row in grid]


@pytest.mark.slow
@settings(max_examples=250)
@given(
    SHEETS,
    st.lists(GRIDS, min_size=3, max_size=3),
    st.lists(st.sampled_from(["C4:C5", "D2:E2", "F5:F6", RESULTS]), max_size=3),
)
def test_blocks_single_cells_sweeps_and_edits_agree(working_directory, sheet, grids, partial_reads):
    expected = [
        get_outcome(
            lambda g=grid: load_book(working_directory / "unbatched.xlsx", sheet, g, is_unbatched=True).get(RESULTS)
        )
        for grid in grids
    ]
    book = load_book(working_directory / "block.xlsx", sheet, grids[0])
    sweep_outcome = get_outcome(lambda: book.sweep({INPUTS: list(map(decode_errors, grids))}, RESULTS))
    assert sweep_outcome == pytest.approx(["unsupported"] if ["unsupported"] in expected else list(chain(*expected)))
    assert get_outcome(lambda: book.get(RESULTS)) == pytest.approx(expected[0])

    for grid, values in zip(grids[1:], expected[1:], strict=True):
        for row, pair, reference in zip(ROWS, decode_errors(grid), partial_reads + [None] * len(ROWS), strict=False):
            book.set(f"A{row}:B{row}", pair)
            if reference:
                get_outcome(lambda reference=reference: book.get(reference))
        assert get_outcome(lambda: book.get(RESULTS)) == pytest.approx(values)
