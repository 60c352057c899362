"""The formulas that validate input cells: on the front sheet, and in each row of the Score and Check sheets."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.columns import ColumnsSheet, has_text
from cellnet.compiler.views.pickers import Picker
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells, Ranges
from cellnet.compiler.worksheet.sheet import Argument, Sheet
from cellnet.data.tabular.parsing import index_booleans
from cellnet.ir.tensor import Tensor, concatenate, to_number_or_zero, variable, where
from cellnet.nn.labels import Label
from cellnet.nn.signature import Signature
from cellnet.nn.tabular import Column, TabularInputLayer
from cellnet.schema import names
from cellnet.schema.status import FieldStatus, InputStatus

_MAX_UNROLLED_CATEGORIES = 10


class ValidationRules(NamedTuple):
    """What an input kind accepts. The conditions are formulas over the front sheet's `inputs` and their `count`."""

    empty_condition: str = "COUNT(inputs)=0"
    invalid_condition: str = "COUNTA(inputs)>COUNT(inputs)"
    blank_status: FieldStatus = FieldStatus.MISSING  # of a blank field that is not imputed
    accepts_booleans: bool = True


class RecordStatus(NamedTuple):
    """The cells that hold the result of validating records. The first axis of each is the record."""

    field_statuses: Cells  # a FieldStatus for each column
    category_indices: Cells  # for each category column, the 1-based index of its value, or 0
    worst_status: Cells
    is_valid: Cells  # 1 if the record gets a prediction
    message: Cells
    is_used: Cells | None = None  # 1 unless the row is empty; None for the form


class InputValidator:
    def __init__(
        self, layout: Layout, signature: Signature, rules: ValidationRules, table: TabularInputLayer | None = None
    ) -> None:
        self._layout, self._signature, self._rules, self._table = layout, signature, rules, table

    @cached_property
    def columns_sheet(self) -> ColumnsSheet:
        """Added to the workbook on first use: only the validation of records needs it."""
        return ColumnsSheet(self._layout, self._signature, self._table, self._rules.blank_status)

    def write_input_status(
        self, cell: Cells, sample_number: Cells | None = None, epoch: Picker | None = None, **arguments: Argument
    ) -> None:
        """Write the front sheet's `InputStatus` to `cell`. `arguments` are further names in the rules' conditions."""
        rules, inputs = self._rules, self._layout.defined_names[names.INPUT]
        formula = f"IF({rules.empty_condition},{InputStatus.EMPTY},{InputStatus.OK})"
        formula = f"IF({rules.invalid_condition},{InputStatus.INVALID},{formula})"
        arguments |= {"inputs": inputs.bounding_range, "count": inputs.size}
        if sample_number:
            formula = f"IF(sample>0,{InputStatus.OK},IF(sample<0,{InputStatus.UNKNOWN_SAMPLE},{formula}))"
            arguments["sample"] = sample_number
        if epoch:
            formula = f"IF({epoch.format_invalid_condition('epoch')},{InputStatus.UNKNOWN_EPOCH},{formula})"
            arguments["epoch"] = epoch.cell
        self._layout.sheets[cell.sheet].write_formula(cell, formula, styles.INTEGER, **arguments)
        self._layout.defined_names[names.INPUT_STATUS] = cell

    def validate_records(
        self, inputs: Cells, status: RecordStatus, message_style: styles.Style, has_valid_headers: Cells | None = None
    ) -> Tensor:
        """Write the formulas of `status` for `inputs` of shape (records, columns), and return one record's tensor.

        No record is valid while the cell `has_valid_headers` is 0.
        """
        sheet, columns_sheet = self._layout.sheets[status.is_valid.sheet], self.columns_sheet
        is_category = np.array([bool(column.categories) for column in columns_sheet.columns])
        category_indices = iter(status.category_indices[:, index] for index in range(is_category.sum()))
        for index in range(len(is_category)):
            self._validate_field(
                index, inputs[:, index], status, next(category_indices) if is_category[index] else None
            )

        arguments: dict[str, Argument] = {
            "statuses": Ranges(status.field_statuses[:, 0], status.field_statuses[:, -1]),
            "worst": status.worst_status,
            "has_valid_headers": has_valid_headers or 1,
            "messages": columns_sheet.status_messages.bounding_range,
            "header_message": columns_sheet.header_message,
            "names": columns_sheet.names.bounding_range,
        }
        sheet.write_formula(status.worst_status, "MAX(statuses)", styles.INTEGER, status.is_used, **arguments)
        formula = f"IF(worst<{FieldStatus.MISSING},has_valid_headers,0)"
        sheet.write_formula(status.is_valid, formula, styles.INTEGER, status.is_used, **arguments)
        # The message names the first column with the worst status, and counts the other columns that are not OK.
        suffix = 'IF(SUM(statuses)>worst," (+"&COUNTIF(statuses,">0")-1&")","")'
        formula = f'INDEX(messages,worst+1)&IF(worst>0," "&INDEX(names,MATCH(worst,statuses,0))&{suffix},"")'
        if has_valid_headers:
            formula = f"IF(has_valid_headers=1,{formula},header_message)"
        if status.is_used is None:  # an empty form gets no prediction, even if every column is imputed
            formula = f"IF(AND(is_valid=1,{self._rules.empty_condition}),empty_message,{formula})"
            arguments |= {"is_valid": status.is_valid, "inputs": inputs.bounding_range, "count": inputs.size}
            arguments["empty_message"] = self._layout.translate("finding.empty")
        message_sheet = self._layout.sheets[status.message.sheet]
        message_sheet.write_formula(status.message, formula, message_style, status.is_used, **arguments)
        return self._bind_record(inputs, status, is_category)

    def _validate_field(self, index: int, values: Cells, status: RecordStatus, category_index: Cells | None) -> None:
        sheet, columns_sheet = self._layout.sheets[status.is_valid.sheet], self.columns_sheet
        column, arguments = columns_sheet.columns[index], dict[str, Argument](value=values)
        error = FieldStatus.UNKNOWN_CATEGORY if category_index else FieldStatus.NOT_A_NUMBER
        fallback = f'IFERROR(IF(TRIM(value)="",{columns_sheet.blank_statuses[index]},{error}),{error})'
        if category_index:
            lookup = CategoryLookup(column.categories, columns_sheet.categories[index], columns_sheet.category_indices)
            arguments["position"] = lookup.write_indices(sheet, category_index, values, status.is_used)
            formula = f"IF(position>0,{FieldStatus.OK},{fallback})"
        else:
            is_number, number = "ISNUMBER(value)", "value"
            if self._is_boolean_accepted(column):
                is_number, number = "OR(ISNUMBER(value),ISLOGICAL(value))", "N(value)"
            range_check = f"IF(OR({number}<low,{number}>high),{FieldStatus.OUT_OF_RANGE},{FieldStatus.OK})"
            formula = f"IF({is_number},{range_check if column.value_range else FieldStatus.OK},{fallback})"
            arguments["low"], arguments["high"] = columns_sheet.value_ranges[index]
        sheet.write_formula(status.field_statuses[:, index], formula, styles.INTEGER, status.is_used, **arguments)

    def _is_boolean_accepted(self, column: Column) -> bool:
        """TRUE and FALSE count as 1 and 0 in a number column, unless its range excludes both."""
        low, high = column.value_range or (0, 1)
        return self._rules.accepts_booleans and not column.categories and low <= 1 and high >= 0

    def _bind_record(self, inputs: Cells, status: RecordStatus, is_category: np.ndarray) -> Tensor:
        """Return the network's input, with shape (1, *input shape). A category is its 1-based index."""
        if self._table is None:
            record = variable("record", (1, *self._signature.input.shape))
            self._layout.bind_tensor(record, inputs)
            return to_number_or_zero(record)
        parts = []
        for cells in inputs[:, ~is_category], status.category_indices:
            if cells.size:
                parts.append(variable("record", (1, cells.shape[1])))
                self._layout.bind_tensor(parts[-1], cells)
        numbers_first = np.argsort(is_category, kind="stable")
        return self._convert_booleans(concatenate(parts, 1)[:, np.argsort(numbers_first)], status.field_statuses)

    def _convert_booleans(self, record: Tensor, field_statuses: Cells) -> Tensor:
        """Imputation replaces every value that is not a number, so TRUE and FALSE must become numbers before it."""
        columns = self.columns_sheet.columns
        needs_conversion = [column.may_be_missing and self._is_boolean_accepted(column) for column in columns]
        if not any(needs_conversion):
            return record
        statuses = variable("field statuses", record.shape)
        self._layout.bind_tensor(statuses, field_statuses)
        values = [record[:, index : index + 1] for index in range(len(columns))]
        for index in np.flatnonzero(needs_conversion).tolist():
            is_imputed = statuses[:, index : index + 1].equals(int(FieldStatus.IMPUTED))
            values[index] = where(is_imputed, values[index], to_number_or_zero(values[index]))
        return concatenate(values, 1)


class CategoryLookup(NamedTuple):
    categories: Sequence[Label]
    category_cells: Cells  # starts with `categories`
    index_cells: Cells  # 1, 2, ..., parallel to `category_cells`

    def write_indices(self, sheet: Sheet, cells: Cells, values: Cells, condition: Cells | None) -> Cells:
        """Write the 1-based index of each of `values` among the categories to `cells`, or 0 if it is not one."""
        categories, count = self.categories, len(self.categories)
        arguments: dict[str, Argument] = {
            "value": values,
            "categories": self.category_cells[:count].bounding_range,
            "indices": self.index_cells[:count].bounding_range,
        }
        if not has_text(categories):  # Calc's EXACT would compare numbers as they are formatted
            search = 'IF(TRIM(value)="",0,MATCH(value,categories,0))'
        elif count > _MAX_UNROLLED_CATEGORIES:  # MATCH would ignore case, and read * and ? as wildcards
            search = "SUMPRODUCT(1*EXACT(value,categories),indices)"  # the `formulas` package evaluates --TRUE to 0
        else:  # more readable, and supported by engines that cannot apply EXACT to a range
            search = "0"
            for number in range(count, 0, -1):
                search = f"IF(EXACT(value,category_{number}),{number},{search})"
                arguments[f"category_{number}"] = self.category_cells[number - 1]
        if booleans := {str(boolean).upper(): index + 1 for boolean, index in index_booleans(categories).items()}:
            # A typed TRUE is a boolean, and a pasted one may be text or 1. `=` ignores case.
            true_index, false_index = booleans.get("TRUE", 0), booleans.get("FALSE", 0)
            # Calc treats a boolean in a cell with the text format as a number.
            is_all_text = all(isinstance(label, str) and label not in ("0", "1") for label in categories)
            if set(categories) <= {0, 1} or is_all_text:
                number_search = f"IF(value=1,{true_index},IF(value=0,{false_index},0))"
                search = f"IF(ISNUMBER(value),{number_search},{search if has_text(categories) else 0})"
            for text, index in booleans.items():
                search = f'IF(value="{text}",{index},{search})'
            search = f"IF(ISLOGICAL(value),IF(value,{true_index},{false_index}),{search})"
        return sheet.write_formula(cells, f"IFERROR({search},0)", styles.INTEGER, condition, **arguments)


def highlight_status(sheet: Sheet, cells: Cells, statuses: Cells | Ranges) -> None:
    """Color `cells` red where their `FieldStatus` prevents a prediction, and amber where it is otherwise not OK."""
    status = "N(status)" if isinstance(statuses, Cells) else "MAX(status)"
    sheet.add_conditional_style(cells, f"{status}>={FieldStatus.MISSING}", styles.WARNING, status=statuses)
    sheet.add_conditional_style(cells, f"{status}>{FieldStatus.OK}", styles.CAUTION, status=statuses)
