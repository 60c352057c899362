"""A table with one record in each row: its inputs, its prediction, and in collapsed columns the forward pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.columns import DATE_WIDTH
from cellnet.compiler.views.groups import ColumnGroups
from cellnet.compiler.views.header import estimate_text_width
from cellnet.compiler.views.registry import select_row_tensors
from cellnet.compiler.views.shapes import format_layer_title, list_numbered_layers
from cellnet.compiler.views.validation import InputValidator, RecordStatus, highlight_status
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Anchors, Cells, Ranges
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.errors import CellnetError
from cellnet.formula.address import MAX_COLUMNS
from cellnet.ir.tensor import Tensor, variable
from cellnet.nn.base import TensorDict
from cellnet.nn.network import LayerTrace, Network
from cellnet.schema.limits import MAX_SCORING_CELLS

FIRST_RECORD_ROW = FIRST_CONTENT_ROW + 3

_EXTRA_COLUMN_COUNT = 12  # an estimate for the status, the prediction and the metrics
_INTERMEDIATE_STYLE = styles.FORMULA.replace(number_format="0.000;-0.000;0")


class ResultColumns(NamedTuple):
    """The visible results of the records. The first axis of each array is the record."""

    prediction: Cells
    outputs: Cells
    output_style: styles.Style
    probabilities: Cells | None = None  # if they are calculated from logits


class RecordTable:
    """Allocates column groups from left to right: the inputs, the caller's visible groups, then the forward pass."""

    def __init__(
        self,
        layout: Layout,
        sheet: Sheet,
        network: Network,
        validator: InputValidator,
        row_count: int,
        *,
        is_editable: bool = False,
        first_row: int = FIRST_RECORD_ROW,
    ) -> None:
        _check_size(layout, network, row_count)
        self._layout, self.sheet, self._network, self._validator = layout, sheet, network, validator
        self._rows = first_row + np.arange(row_count)
        sheet.anchors, sheet.frozen_panes = Anchors.OTHER_ROWS, (first_row - 1, 0)
        self.groups = ColumnGroups(sheet, first_row - 2, 1)
        title, labels = layout.translate("role.input"), network.signature.input.element_names
        self.inputs = self.add_visible_group(title, labels, is_editable=is_editable)
        self.input_rows = Ranges(self.inputs[:, 0], self.inputs[:, -1])
        for index in validator.columns_sheet.date_formats:
            column = self.inputs[0, index].area.left
            sheet.widths[column] = max(sheet.widths[column], DATE_WIDTH)

    def add_visible_group(
        self, title: str, labels: Sequence[str], min_width: int = 76, is_editable: bool = False
    ) -> Cells:
        """Add a column for each of `labels`, wide enough for it. Returns shape (records, len(labels))."""
        widths = [max(min(estimate_text_width(label), 260), min_width) for label in labels]
        self.sheet.set_widths(self.groups.next_column, widths)
        return self.groups.add_group(title, labels, self._rows, is_collapsible=False, is_editable=is_editable)

    def add_group(self, title: str, labels: Sequence[str]) -> Cells:
        """Add intermediate columns. Returns shape (records, len(labels))."""
        return self.groups.add_group(title, labels, self._rows)

    def add_column(self, label_key: str) -> Cells:
        """Add one intermediate column. Returns shape (records,)."""
        return self.add_group("", [self._layout.translate(label_key)])[:, 0]

    def materialize_intermediate(self, tensor: Tensor, cells: Cells, is_valid: Cells) -> None:
        # Invalid records get 0, because the Row audit multiplies these columns with MMULT, which fails on empty text.
        self._layout.materialize_tensor(tensor, cells, _INTERMEDIATE_STYLE, condition=is_valid, defaults_to_zero=True)

    def add_forward_pass(
        self, parameters: TensorDict, results: ResultColumns, has_valid_headers: Cells | None = None
    ) -> tuple[RecordStatus, Tensor]:
        """Validate the records and calculate `results.outputs`. Returns their status and the output tensor."""
        sheet, translate, columns = self.sheet, self._layout.translate, self._validator.columns_sheet.columns
        message = self.add_visible_group("", [translate("records.status")], 300)[:, 0]
        labels = [translate(f"records.{key}") for key in ("used", "worst", "usable")]
        summary = self.add_group(translate("records.row"), labels)
        field_statuses = self.add_group(translate("records.findings"), [column.name for column in columns])
        category_indices = self.inputs[:, :0]
        if labels := [column.name for column in columns if column.categories]:
            category_indices = self.add_group(translate("records.positions"), labels)
        is_used, worst_status, is_valid = summary[:, 0], summary[:, 1], summary[:, 2]
        status = RecordStatus(field_statuses, category_indices, worst_status, is_valid, message, is_used)

        formula = f'IF(COUNTBLANK(inputs)<{len(columns)},1,"")'
        sheet.write_formula(is_used, formula, styles.INTEGER, inputs=self.input_rows)
        message_style = styles.GENERAL.replace(align="left")
        record = self._validator.validate_records(self.inputs, status, message_style, has_valid_headers)
        highlight_status(sheet, self.inputs, field_statuses)
        highlight_status(sheet, message, worst_status)
        trace = self._network.trace_layers(record, parameters)
        self._materialize_trace(trace, results, is_valid)
        return status, trace[-1].output

    def _materialize_trace(self, trace: Sequence[LayerTrace], results: ResultColumns, is_valid: Cells) -> None:
        layout, features = self._layout, trace[0].output
        last_result = trace[self._network.last_compute_index].output
        for title, tensor in [(layout.translate("front.seen"), features), *list_intermediate_tensors(layout, trace)]:
            if tensor is last_result:
                continue
            labels, order = list_ordinals(tensor.size), np.arange(tensor.size)
            if tensor is features:
                labels = self._network.input.feature_names or labels
            if tensor is features and trace[1].layer.READS_BY_COLUMN:
                order = order.reshape(self._network.signature.input.shape[::-1]).T.ravel()
            self.materialize_intermediate(tensor, self.add_group(title, labels)[:, order], is_valid)
        layout.materialize_tensor(last_result, results.outputs, results.output_style, condition=is_valid)
        if trace[-1].output is not last_result:
            layout.bind_tensor(trace[-1].output, results.outputs)

    def collapse_intermediates(self, status: RecordStatus) -> None:
        """Collapse all columns after the status message."""
        self.sheet.collapsed_columns = status.message.area.right + 1, self.groups.next_column - 1


class ScoredRecords(NamedTuple):
    table: RecordTable
    results: ResultColumns
    status: RecordStatus
    selection: Cells | None  # the result of `select_labels`, with shape (records, 1) or (records, labels)


def list_ordinals(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def list_intermediate_tensors(layout: Layout, trace: Sequence[LayerTrace]) -> list[tuple[str, Tensor]]:
    """Return the title and the tensor of each column group after the input layer's."""
    titles = {}
    numbers = {entry.layer.name: number for number, entry in list_numbered_layers(trace)}
    for entry in trace[1:]:
        title = format_layer_title(layout, entry.layer, numbers.get(entry.layer.name))
        for name, tensor in select_row_tensors(entry).items():
            titles[tensor] = title if tensor is entry.output else f"{title} ({name})"
    return [(title, tensor) for tensor, title in titles.items()]


def _check_size(layout: Layout, network: Network, row_count: int) -> None:
    signature = network.signature
    trace = network.trace_layers(variable("record", (1, *signature.input.shape)), network.create_parameter_variables())
    intermediate_count = trace[0].output.size + sum(
        tensor.size for _, tensor in list_intermediate_tensors(layout, trace)
    )
    width = 2 * signature.input.size + intermediate_count + _EXTRA_COLUMN_COUNT
    if width + 2 * signature.output.size > MAX_COLUMNS:
        raise CellnetError(f"a record needs over {width:,} columns; Excel has {MAX_COLUMNS:,}", "use --rows 0")
    if width * row_count > MAX_SCORING_CELLS:
        raise CellnetError(
            f"{row_count:,} rows need {width * row_count:,} cells; the limit is {MAX_SCORING_CELLS:,}",
            f"use at most --rows {MAX_SCORING_CELLS // width}; `cellnet recalc -o scored.csv` takes any number of rows",
        )
