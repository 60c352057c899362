"""Excel's limits, which openpyxl does not check. They are enforced before anything is written."""

from cellnet.compiler.worksheet.cells import Cells
from cellnet.errors import CellnetError
from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS, Area

MAX_FORMULA_LENGTH = 8192


def check_extent(area: Area) -> None:
    """Raise CellnetError if `area` extends past the last row or column of a worksheet."""
    for required, limit, unit in (area.bottom, MAX_ROWS, "rows"), (area.right, MAX_COLUMNS, "columns"):
        if required > limit:
            raise CellnetError(
                f"the sheet `{area.sheet}` needs {required:,} {unit}; Excel has {limit:,}", "use a smaller network"
            )


def check_formulas(cells: Cells, formulas: list[str]) -> None:
    """Raise CellnetError if one of `formulas` exceeds MAX_FORMULA_LENGTH."""
    longest = max(formulas, key=len, default="")
    if len(longest) > MAX_FORMULA_LENGTH:
        location = cells.reshape(-1)[formulas.index(longest)].area
        raise CellnetError(
            f"the formula in {location} needs {len(longest):,} characters; Excel allows {MAX_FORMULA_LENGTH:,}",
            "use narrower layers",
        )
