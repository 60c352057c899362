"""Input cells for an integer. A value out of range gives #N/A and a message; it is never clamped."""

from typing import NamedTuple

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import ValidationRule


class Picker(NamedTuple):
    cell: Cells
    minimum: int
    maximum: int
    default: int  # the initial value, and the meaning of a blank

    def write_cell(self, layout: Layout, style: styles.Style) -> Cells:
        sheet = layout.sheets[self.cell.sheet]
        sheet.write_values(self.cell, self.default, style)
        sheet.validations.append(ValidationRule(self.cell, (self.minimum, self.maximum)))
        sheet.add_conditional_style(
            self.cell, self.format_invalid_condition("picker"), styles.WARNING, picker=self.cell
        )
        return self.cell

    def format_invalid_condition(self, name: str) -> str:
        """Return a condition over `name`, which denotes the cell. Data validation does not reject pasted values."""
        is_out_of_range = f"OR({name}<{self.minimum},{name}>{self.maximum},{name}<>INT({name}))"
        return f"IF(ISNUMBER({name}),{is_out_of_range},COUNTA({name})>0)"

    def format_value(self, name: str) -> str:
        """Return a formula over `name` that gives the selected number, or #N/A."""
        return f"IF({self.format_invalid_condition(name)},NA(),IF(ISNUMBER({name}),{name},{self.default}))"


def write_picker_status(layout: Layout, cell: Cells, values: list[Cells]) -> Cells:
    """Write a formula that shows a message while any of `values`, which derive from pickers, is not a number."""
    arguments = {f"value_{index}": value for index, value in enumerate(values)}
    return layout.sheets[cell.sheet].write_formula(
        cell,
        f'IF(COUNT({",".join(arguments)})={len(arguments)},"",message)',
        styles.TEXT.replace(bold=True, color=styles.RED),
        message=layout.translate("status.invalid_choice"),
        **arguments,
    )
