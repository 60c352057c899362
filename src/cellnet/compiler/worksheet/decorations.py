"""Convert a sheet's merged cells, conditional formats, data validations and charts to openpyxl objects."""

from typing import Any

from openpyxl.chart import Reference, ScatterChart, Series
from openpyxl.chart.shapes import GraphicalProperties
from openpyxl.drawing.line import LineProperties
from openpyxl.formatting.rule import ColorScale, FormatObject, Rule
from openpyxl.styles import Color, Font, PatternFill
from openpyxl.styles.differential import DifferentialStyle
from openpyxl.utils import absolute_coordinate
from openpyxl.worksheet.cell_range import MultiCellRange
from openpyxl.worksheet.datavalidation import DataValidation

from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import Chart, Sheet, ValidationRule
from cellnet.compiler.worksheet.styles import BORDER_COLOR, SERIES_COLORS, ColorScaleRule, ConditionalStyle
from cellnet.formula.address import Area
from cellnet.formula.printer import to_text

_MAX_INLINE_LIST_LENGTH = 255  # Excel's limit, in characters


def add_decorations(worksheet: Any, sheet: Sheet) -> None:
    """Add everything in `sheet` except its cells and geometry to the openpyxl `worksheet`."""
    worksheet.merged_cells = MultiCellRange(" ".join(area.cells for area in sheet.merged_areas))
    for area, rule in sheet.conditional_formats:
        worksheet.conditional_formatting.add(area.cells, _build_conditional_format(rule, area))
    for validation in sheet.validations:
        worksheet.data_validations.append(_build_validation(validation))
    for chart in sheet.charts:
        worksheet.add_chart(_build_chart(worksheet, chart), chart.anchor.area.cells)


def _build_scale_stops(scale: ColorScaleRule, area: Area) -> list[FormatObject]:
    """Return the value of each stop. A diverging scale without limits is symmetric, so that 0 stays neutral."""
    cells = absolute_coordinate(area.cells)
    limit = f"MAX(MAX({cells}),-MIN({cells}),1E-99)/2"  # halved, so that one outlier does not desaturate the rest
    if len(scale.stops) == 3:
        low, high = FormatObject("formula", "-" + limit), FormatObject("formula", limit)
    else:
        low, high = FormatObject("min"), FormatObject("max")
    return [
        FormatObject("num", value) if value is not None else low if index == 0 else high
        for index, (value, _) in enumerate(scale.stops)
    ]


def _build_conditional_format(rule: ColorScaleRule | tuple[str, ConditionalStyle], area: Area) -> Rule:
    if isinstance(rule, ColorScaleRule):
        colors = [Color("FF" + color) for _, color in rule.stops]
        return Rule("colorScale", colorScale=ColorScale(_build_scale_stops(rule, area), colors))
    condition, style = rule
    font = Font(color=style.color and "FF" + style.color, b=style.bold)
    fill = PatternFill(bgColor="FF" + style.fill) if style.fill else None
    return Rule("expression", formula=[condition], dxf=DifferentialStyle(font=font, fill=fill))


def _build_validation(rule: ValidationRule) -> DataValidation:
    options: dict[str, Any] = {"sqref": rule.cells.area.cells, "allow_blank": True, "showErrorMessage": True}
    if isinstance(rule.allowed, Cells):
        return DataValidation(type="list", formula1=to_text(rule.allowed.reference), **options)
    low, high = rule.allowed
    items = ",".join(map(str, range(low, min(high, low + _MAX_INLINE_LIST_LENGTH) + 1)))
    if len(items) <= _MAX_INLINE_LIST_LENGTH:
        return DataValidation(type="list", formula1=f'"{items}"', **options)
    return DataValidation(type="whole", operator="between", formula1=str(low), formula2=str(high), **options)


def _build_chart(worksheet: Any, chart: Chart) -> ScatterChart:
    def to_reference(cells: Cells, header_rows: int = 0) -> Reference:
        _, top, left, bottom, right = cells.area
        return Reference(worksheet, left, top - header_rows, right, bottom)

    plot: Any = ScatterChart(scatterStyle="lineMarker", varyColors=False)
    plot.title, plot.x_axis.title, plot.width, plot.height = chart.title, chart.x_title, 16, 7.2
    plot.legend.overlay = plot.title.overlay = plot.x_axis.title.overlay = plot.roundedCorners = False
    plot.x_axis.delete = plot.y_axis.delete = False  # openpyxl's default hides the axes in Excel
    plot.x_axis.axPos = "b"
    plot.x_axis.scaling.min, plot.x_axis.scaling.max, plot.x_axis.majorGridlines = 0, chart.x.size, None
    plot.y_axis.scaling.min, plot.y_axis.scaling.max = 0, 1 if chart.is_fraction else None
    plot.y_axis.majorGridlines.spPr = GraphicalProperties(ln=LineProperties(solidFill=BORDER_COLOR))
    for cells, color in zip(chart.series, SERIES_COLORS, strict=False):
        series = Series(to_reference(cells, header_rows=1), to_reference(chart.x), title_from_data=True)
        series.marker.symbol, series.smooth = "none", False
        series.graphicalProperties.line.solidFill, series.graphicalProperties.line.width = color, 24_000
        plot.series.append(series)
    return plot
