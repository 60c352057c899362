"""Colors, cell styles and conditional formats."""

from typing import Any, NamedTuple

TEXT_COLOR, MUTED_COLOR, BORDER_COLOR, WHITE = "1F2933", "66727F", "D0D7DE", "FFFFFF"
NAVY, BLUE, ORANGE, GREEN, RED = "1F3A5F", "4F94CD", "F08C3A", "1B7F4B", "C0392B"
BACKGROUND_COLOR = "F1F4F8"
SERIES_COLORS = ("2F6DB5", "E8772E", "2E9E6B", "C0392B", "8E5BB5", "8C6D4F", "D660A8", "66727F")


class Style(NamedTuple):
    size: float = 10
    bold: bool = False
    underline: bool = False
    color: str = TEXT_COLOR
    fill: str | None = None
    number_format: str = "General"
    align: str = "center"
    wrap: bool = False
    shrink: bool = False
    font: str = "Calibri"
    outline: str | None = None  # the color of a thin border
    has_separator: bool = False  # a thick white bottom border, which separates bars
    is_editable: bool = False  # whether the cell is editable on a locked sheet
    bottom_edge_color: str | None = None  # the color of a diagram edge on this border
    right_edge_color: str | None = None

    def replace(self, **changes: Any) -> Style:
        return self._replace(**changes)


class ColorScaleRule(NamedTuple):
    """A color scale as (value, color) stops. The value None takes that end from the cells' values."""

    stops: tuple[tuple[float | None, str], ...]


class ConditionalStyle(NamedTuple):
    """The attributes that a conditional format overrides."""

    color: str | None = None
    fill: str | None = None
    bold: bool = False


def blend_color(color: str, strength: float, background: str = WHITE) -> str:
    """Interpolate from `background` at strength 0 to `color` at strength 1."""
    channels = zip(bytes.fromhex(background), bytes.fromhex(color), strict=True)
    return "".join(f"{round(start + (end - start) * strength):02X}" for start, end in channels)


def make_sequential_scale(low: float | None = None, high: float | None = None, color: str = ORANGE) -> ColorScaleRule:
    return ColorScaleRule(((low, BACKGROUND_COLOR), (high, color)))


def make_diverging_scale(limit: float | None = None, middle: float = 0) -> ColorScaleRule:
    """Return a scale with blue below `middle` and orange above, which color-blind readers can distinguish."""
    low, high = (None, None) if limit is None else (middle - limit, middle + limit)
    return ColorScaleRule(((low, BLUE), (middle, WHITE), (high, ORANGE)))


TITLE = Style(size=17, bold=True, color=NAVY, align="left")
CAPTION = Style(size=11, bold=True, color=NAVY, align="left", shrink=True)
TEXT = Style(align="left")
NOTE = TEXT.replace(color=MUTED_COLOR)
LINK = Style(color="1A5FB4", underline=True, shrink=True)
HEADER = Style(bold=True, color=WHITE, fill=NAVY, wrap=True, outline=WHITE)
LABEL = Style(color=MUTED_COLOR, shrink=True)
CODE = TEXT.replace(font="Courier New")

# Numbers shrink rather than turn into ####.
INPUT = Style(fill="FFF6D6", outline=BORDER_COLOR, shrink=True, is_editable=True)
WEIGHT = Style(fill="E4F3E6", outline=BORDER_COLOR, shrink=True, number_format="0.000")
FORMULA = Style(fill="EDF2FA", outline=BORDER_COLOR, shrink=True, number_format="0.000")
INTEGER = FORMULA.replace(number_format="0")
GENERAL = FORMULA.replace(number_format="General")
# Without shrinking, General rounds to the cell's width and turns scientific as needed, so any magnitude is readable.
# A format with conditions would be more uniform, but Calc drops the minus sign from some.
ANY_MAGNITUDE = {"number_format": "General", "shrink": False}
PREDICTION = FORMULA.replace(**ANY_MAGNITUDE)
PIXEL = FORMULA.replace(size=8, number_format="0.00;-0.00;0", outline=None)
COLOR_ONLY = Style(number_format=";;;")
CHECK_MARK = FORMULA.replace(color=GREEN, bold=True, number_format='"✓";;[Red]"✗"')
CAUTION = ConditionalStyle(color="8A4B00", fill="FFDDA8")
WARNING = ConditionalStyle(color=RED, fill="FDE7E4", bold=True)
