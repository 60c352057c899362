"""One step of the main run in detail: the chain rule term by term, checked by a finite difference."""

import math
from collections.abc import Sequence

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.dashboard import SELECTED_ROW_STYLE
from cellnet.compiler.views.groups import format_element_names
from cellnet.compiler.views.pickers import Picker, write_picker_status
from cellnet.compiler.views.shapes import add_labeled_boxes, write_caption, write_column_headers, write_ordinals
from cellnet.compiler.views.steps import RunCells, list_backward_tensors
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells, Ranges
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Tensor
from cellnet.nn.network import LayerTrace
from cellnet.nn.parameter_keys import format_parameter_key
from cellnet.schema import names
from cellnet.training.losses import LOSSES
from cellnet.training.trainer import TrainingPlan

_EPSILON = 1e-5  # the step size of the finite difference
_COLUMN_WIDTH = 104
_NEURON_TABLE_ROW = FIRST_CONTENT_ROW + 13
_PRECISE_FORMULA = styles.FORMULA.replace(number_format="0.000000")
_PRECISE_WEIGHT = styles.WEIGHT.replace(number_format="0.000000")

# These are the message keys of the headers.
_WEIGHT_COLUMNS = ["number", "name", "before", "by_a", "slope", "delta", "factor", "gradient", "after", "up", "down"]
_NEURON_COLUMNS = ["neuron", "z", "a", "target", "by_a", "slope", "delta", "z_up", "a_up", "z_down", "a_down"]
_SELECTION_BOXES = ["step", "member", "weight", "name", "first", "last", "row", "used"]
_CHAIN_RULE_BOXES = ["by_a", "slope", "delta", "factor", "gradient", "before", "after"]
_CHECK_BOXES = ["nudge", "loss_up", "loss_down", "measured", "difference", "agrees"]


def build_one_step_sheet(layout: Layout, plan: TrainingPlan, run: RunCells) -> Sheet:
    builder = _OneStepSheetBuilder(layout, plan, run)
    builder.write_selection()
    builder.write_neuron_table()
    builder.write_weight_table()
    builder.write_gradient_check(builder.write_chain_rule())
    return builder.sheet


class _OneStepSheetBuilder:
    def __init__(self, layout: Layout, plan: TrainingPlan, run: RunCells) -> None:
        self._layout, self._plan, self._run, self._step = layout, plan, run, plan.build_step(1)
        self.sheet = layout.add_sheet("one_step", _COLUMN_WIDTH)
        layer_sizes = [layer_trace.output.size for layer_trace in self._step.trace]
        # The first row of each layer, and the row after the last layer.
        self._layer_rows = (_NEURON_TABLE_ROW + 2 + np.cumsum([0, *layer_sizes])).tolist()
        self._first_weight_row = self._layer_rows[-1] + 3
        self._write_table_header(_NEURON_TABLE_ROW, "neurons", _NEURON_COLUMNS)
        self._write_table_header(self._first_weight_row - 2, "weights", _WEIGHT_COLUMNS)
        self._selection = self._add_boxes(FIRST_CONTENT_ROW, "choose", _SELECTION_BOXES)
        self._selected_weight = self._selection["used"]

    def write_selection(self) -> None:
        """Write the pickers for the step, the sample within its batch and the weight, and the rows that they select."""
        layout, sheet, boxes = self._layout, self.sheet, self._selection
        maxima = {
            "step": self._plan.step_count,
            "member": self._plan.batch_size,
            "weight": self._plan.network.parameter_count,
        }
        pickers = {key: Picker(boxes[key], 1, maximum, 1) for key, maximum in maxima.items()}
        for picker in pickers.values():
            picker.write_cell(layout, styles.INPUT.replace(bold=True))
        step, member, weight = (picker.format_value(key) for key, picker in pickers.items())
        row = f"first+{member}-1"
        formulas = {
            "first": f"MATCH({step},steps,0)",
            "last": f"MATCH({step},steps,1)",
            "row": f"IF({row}>last,NA(),{row})",  # an epoch's last step may have fewer samples
            "used": weight,
        }
        for key, formula in formulas.items():
            sheet.write_formula(
                boxes[key], formula, styles.INTEGER, steps=self._run.step_numbers.bounding_range, **boxes
            )
        status = write_picker_status(layout, sheet.get_cell(FIRST_CONTENT_ROW, 5), [boxes["row"], boxes["used"]])
        layout.defined_names |= {
            names.STEP: boxes["step"],
            names.STEP_WEIGHT: boxes["weight"],
            names.STEP_STATUS: status,
        }
        self._write_lookup(boxes["name"], self._get_weight_cells("name"), self._selected_weight, styles.GENERAL)

    def write_neuron_table(self) -> None:
        layout, sheet, step, last_index = self._layout, self.sheet, self._step, len(self._step.trace) - 1
        input_names = format_element_names("x", (step.inputs.size,))
        sheet.write_values(self._get_neuron_cells(0, "neuron"), input_names, styles.LABEL)
        inputs = layout.bind_tensor(step.trace[0].output, self._get_neuron_cells(0, "a"))
        targets = layout.bind_tensor(step.targets, self._get_neuron_cells(last_index, "target"))
        self._write_lookup(inputs, self._run.inputs, self._selection["row"], styles.FORMULA)
        self._write_lookup(targets, self._run.targets, self._selection["row"], styles.FORMULA)
        self._materialize_forward_pass(step.trace, "", styles.FORMULA)

        columns, materialized = {"activation": "by_a", "z": "delta"}, set()
        for index, name, gradient in list_backward_tensors(step):
            layout.materialize_tensor(gradient, self._get_neuron_cells(index, columns[name]), _PRECISE_FORMULA)
            materialized.add((index, name))
        for index, layer_trace in enumerate(step.trace[1:], 1):
            labels = [self._translate("neuron", layer=index, neuron=i + 1) for i in range(layer_trace.output.size)]
            sheet.write_values(self._get_neuron_cells(index, "neuron"), labels, styles.LABEL)
            # The gradient of the cross-entropy bypasses the last activation.
            is_bypassed = index == last_index and self._plan.config.loss == "cross_entropy"
            for name, column in columns.items():
                if is_bypassed and name == "activation":
                    self._display_term(index, column, None)
                elif (index, name) not in materialized:
                    self._display_term(index, column, step.gradients[layer_trace.intermediates[name]])
            derivative, z = layer_trace.layer.output_activation.derivative, layer_trace.intermediates["z"]
            slope = (
                None if derivative is None or is_bypassed else derivative(z, layer_trace.output).broadcast_to(z.shape)
            )
            self._display_term(index, "slope", slope)

    def write_weight_table(self) -> None:
        sheet, numbers = self.sheet, self._get_weight_cells("number")
        write_ordinals(sheet, numbers)
        for index, layer_trace in enumerate(self._step.trace):
            for name, parameter in layer_trace.parameters.items():
                self._write_parameter_rows(index, name, parameter)
        sheet.add_conditional_style(
            numbers[:, None].shift_by(column_offset=np.arange(2)),
            "number=selected",
            SELECTED_ROW_STYLE,
            number=numbers[:, None].shift_by(column_offset=np.zeros(2, int)),
            selected=self._selected_weight,
        )

    def write_chain_rule(self) -> Cells:
        """Show the selected weight's row of the table, and return the cell of its gradient."""
        boxes = self._add_boxes(FIRST_CONTENT_ROW + 4, "chain", _CHAIN_RULE_BOXES)
        for key, box in boxes.items():
            style = _PRECISE_FORMULA.replace(bold=key == "gradient")
            self._write_lookup(box, self._get_weight_cells(key), self._selected_weight, style)
        self._layout.defined_names[names.STEP_GRADIENT] = boxes["gradient"]
        return boxes["gradient"]

    def write_gradient_check(self, gradient: Cells) -> None:
        """Compare `gradient` with a central difference, from two more forward passes with the weight perturbed."""
        sheet, boxes = self.sheet, self._add_boxes(FIRST_CONTENT_ROW + 8, "check", _CHECK_BOXES)
        sheet.write_values(boxes["nudge"], _EPSILON, styles.INPUT.replace(number_format="0.00000"))
        arguments = boxes | {key: self._get_weight_cells(key) for key in ("number", "before")}
        arguments |= {"selected": self._selected_weight, "gradient": gradient}
        loss_style = styles.FORMULA.replace(number_format="0.000000000")
        for direction, sign in ("up", "+"), ("down", "-"):
            formula = f"IF(number=selected,before{sign}nudge,before)"
            sheet.write_formula(self._get_weight_cells(direction), formula, _PRECISE_FORMULA, **arguments)
            self._layout.materialize_tensor(
                self._build_perturbed_loss(direction), boxes[f"loss_{direction}"], loss_style
            )
        for key, formula, style in (
            ("measured", "(loss_up-loss_down)/(2*nudge)", _PRECISE_FORMULA.replace(bold=True)),
            ("difference", "measured-gradient", styles.FORMULA.replace(number_format="0.0E+00")),
            ("agrees", "IF(ABS(difference)<=0.000001*MAX(1,ABS(gradient)),1,0)", styles.CHECK_MARK),
        ):
            sheet.write_formula(boxes[key], formula, style, **arguments)
        self._layout.defined_names[names.STEP_FINITE_DIFFERENCE] = boxes["measured"]

    def _write_parameter_rows(self, layer_index: int, name: str, parameter: Tensor) -> None:
        sheet, key = self.sheet, format_parameter_key(self._step.trace[layer_index].layer.name, name)
        cells = {column: self._split_by_parameter(column)[key] for column in _WEIGHT_COLUMNS}
        element_names = format_element_names(name[0], parameter.shape)
        titles = [self._translate("parameter", layer=layer_index, name=element_name) for element_name in element_names]
        sheet.write_values(cells["name"], titles, styles.LABEL)
        self._layout.bind_tensor(parameter, cells["before"])
        self._write_lookup(cells["before"], self._run.history[key], self._selection["first"], _PRECISE_WEIGHT)
        self._write_lookup(cells["after"], self._run.history[key][1:], self._selection["last"], _PRECISE_WEIGHT)
        indices = np.indices(parameter.shape)  # of the neuron and, for weights, of its input
        for column in "by_a", "slope", "delta":
            terms = self._get_neuron_cells(layer_index, column)[indices[0]]
            sheet.write_formula(cells[column], "term", _PRECISE_FORMULA, term=terms)
        if name == "weights":
            inputs = self._get_neuron_cells(layer_index - 1, "a")[indices[1]]
            sheet.write_formula(cells["factor"], "input", _PRECISE_FORMULA, input=inputs)
        else:
            sheet.write_values(cells["factor"], 1, styles.LABEL)
        self._layout.display_tensor(self._step.gradients[parameter], cells["gradient"], _PRECISE_FORMULA)

    def _build_perturbed_loss(self, direction: str) -> Tensor:
        """Add a forward pass with the weights in the column `direction`, and return its loss."""
        parameters = self._plan.network.create_parameter_variables()
        for key, cells in self._split_by_parameter(direction).items():
            self._layout.bind_tensor(parameters[key], cells)
        trace = self._plan.network.trace_layers(self._step.inputs, parameters)
        self._layout.bind_tensor(trace[0].output, self._get_neuron_cells(0, "a"))
        self._materialize_forward_pass(trace, f"_{direction}", _PRECISE_FORMULA)
        return LOSSES[self._plan.config.loss](trace[-1], self._step.targets)

    def _materialize_forward_pass(self, trace: Sequence[LayerTrace], column_suffix: str, style: styles.Style) -> None:
        layout = self._layout
        for index, layer_trace in enumerate(trace[1:], 1):
            # The z of a bare activation layer is the previous layer's output, which has cells already.
            write_z = layout.materialize_tensor if layer_trace.layer.IS_FULLY_CONNECTED else layout.display_tensor
            write_z(layer_trace.intermediates["z"], self._get_neuron_cells(index, f"z{column_suffix}"), style)
            layout.materialize_tensor(layer_trace.output, self._get_neuron_cells(index, f"a{column_suffix}"), style)

    def _display_term(self, layer_index: int, column: str, term: Tensor | None) -> None:
        cells = self._get_neuron_cells(layer_index, column)
        if term is None:
            self.sheet.write_values(cells, "–", styles.LABEL)
        else:
            self._layout.display_tensor(term, cells, _PRECISE_FORMULA)

    def _translate(self, key: str, **fields: object) -> str:
        return self._layout.translate(f"one_step.{key}", **fields)

    def _get_neuron_cells(self, layer_index: int, column: str) -> Cells:
        first_row, end_row = self._layer_rows[layer_index : layer_index + 2]
        return self.sheet.get_column_range(first_row, 1 + _NEURON_COLUMNS.index(column), end_row - first_row)

    def _get_weight_cells(self, column: str) -> Cells:
        row_count = self._plan.network.parameter_count
        return self.sheet.get_column_range(self._first_weight_row, 1 + _WEIGHT_COLUMNS.index(column), row_count)

    def _split_by_parameter(self, column: str) -> dict[str, Cells]:
        """Return a column of the weight table by parameter key, each part in its parameter's shape."""
        cells, start, parts = self._get_weight_cells(column), 0, {}
        for key, shape in self._plan.network.parameter_shapes.items():
            parts[key] = cells[start : start + math.prod(shape)].reshape(*shape)
            start += parts[key].size
        return parts

    def _write_table_header(self, row: int, title_key: str, columns: Sequence[str]) -> None:
        write_caption(self.sheet, row, 1, self._translate(title_key))
        write_column_headers(self.sheet, row + 1, 1, [self._translate(f"column.{key}") for key in columns])

    def _add_boxes(self, row: int, title_key: str, keys: Sequence[str]) -> dict[str, Cells]:
        write_caption(self.sheet, row, 1, self._translate(title_key))
        labels = [self._translate(f"column.{key}") for key in keys]
        return dict(zip(keys, add_labeled_boxes(self.sheet, row + 1, 1, labels, _COLUMN_WIDTH), strict=True))

    def _write_lookup(self, cells: Cells, columns: Cells, row: Cells, style: styles.Style) -> None:
        self.sheet.write_formula(cells, "INDEX(column,row)", style, column=Ranges(columns[0], columns[-1]), row=row)
