"""Color scales that display cells as an image of the signature's polarity."""

from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.nn.signature import ImageInput, Polarity, Signature

BLACK = "000000"

_INK_COLOR = "202020"


def get_polarity(signature: Signature) -> Polarity:
    """Return the polarity of the model's images. An output image has that of the input image."""
    return signature.input.polarity if isinstance(signature.input, ImageInput) else Polarity.BRIGHTNESS


def shade_image(
    sheet: Sheet, cells: Cells, polarity: Polarity, value_range: tuple[float, float] | None, color: str | None = None
) -> None:
    """Shade `cells` dark on white for INK, and from black to white for BRIGHTNESS, with contrasting numbers.

    Without a `value_range`, the scale spans the cells' values. `color` replaces the color of the maximum.
    """
    low, high = value_range or (None, None)
    midpoint = f"{sum(value_range) / 2:g}" if value_range else "(MIN(cells)+MAX(cells))/2"
    if polarity is Polarity.INK:
        stops = (low, styles.WHITE), (high, color or _INK_COLOR)
        is_dark = f"N(cell)>{midpoint}"
    else:
        stops = (low, BLACK), (high, color or styles.WHITE)
        is_dark = "ISNUMBER(cell)" if color else f"N(cell)<{midpoint}"
    sheet.add_color_scale(cells, styles.ColorScaleRule(stops))
    light_text = styles.ConditionalStyle(color=styles.WHITE)
    sheet.add_conditional_style(cells, is_dark, light_text, cell=cells, cells=cells.bounding_range)
