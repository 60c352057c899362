"""A training run as a scan in cells: a row for each sample, with the updated state in the last row of each step."""

from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.groups import ColumnGroups, format_element_names, list_forward_columns
from cellnet.compiler.views.samples import SampleCells
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.localization import Messages
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.errors import CellnetError
from cellnet.formula.address import MAX_COLUMNS, MAX_ROWS
from cellnet.ir.ops import Op
from cellnet.ir.tensor import Tensor
from cellnet.nn.parameter_keys import parse_parameter_key
from cellnet.schema import names
from cellnet.training.metrics import build_correctness
from cellnet.training.step import StateKey, TrainingStep
from cellnet.training.trainer import TrainingPlan

MAX_TRAINING_CELLS = 2_000_000
_INITIAL_STATE_ROW = FIRST_CONTENT_ROW + 2
_INDEX_COLUMN_COUNT = 3  # step, epoch, sample

type _GroupKey = str | StateKey


class RunCells(NamedTuple):
    """The cells of one run. The first axis of each is the samples, in the order of training."""

    sheet: Sheet
    step_numbers: Cells
    inputs: Cells  # normalized
    targets: Cells
    losses: Cells
    metrics: Cells  # 1 for a correct prediction and else 0; in a regression, the mean absolute error
    history: dict[str, Cells]  # by parameter key; starts one row earlier, with the initial values


class _ColumnGroup(NamedTuple):
    """A tensor of the step, and the headers of its columns."""

    key: _GroupKey
    title: str
    labels: list[str]
    tensor: Tensor
    style: styles.Style = styles.FORMULA


def count_training_cells(plan: TrainingPlan) -> int:
    """Return the number of cells in all runs. Raises CellnetError if `plan` is too large, without running it."""
    step, translate = plan.build_step(1), Messages("en")
    sample_width = _INDEX_COLUMN_COUNT + sum(len(group.labels) for group in _list_sample_groups(translate, step, plan))
    update_width = sum(len(group.labels) for group in _list_update_groups(translate, step, plan))
    row_count, run_count = plan.epoch_count * plan.sample_count, len(plan.config.learning_rates)
    cell_count = run_count * (row_count * sample_width + (plan.step_count + 1) * update_width)
    if (width := sample_width + update_width) > MAX_COLUMNS:
        raise CellnetError(
            f"a training step needs {width:,} columns; Excel has {MAX_COLUMNS:,}",
            "use fewer inputs or neurons, or train without in=workbook",
        )
    if cell_count > MAX_TRAINING_CELLS or row_count + _INITIAL_STATE_ROW > MAX_ROWS:
        max_epochs = plan.epoch_count * MAX_TRAINING_CELLS // cell_count
        advice = f"train for at most {max_epochs:,} epochs" if max_epochs else "use fewer samples or neurons"
        if run_count > 1:
            advice += ", with fewer rates"
        raise CellnetError(
            f"training in the workbook needs {cell_count:,} cells; the limit is {MAX_TRAINING_CELLS:,}",
            f"{advice}, use a larger batch, or train without in=workbook",
        )
    return cell_count


def list_backward_tensors(step: TrainingStep) -> list[tuple[int, str, Tensor]]:
    """Return (layer index, "activation" or "z", the gradient of the loss there), from the last layer to the first."""
    locations: dict[Tensor, tuple[int, str]] = {}
    for index in reversed(range(1, len(step.trace))):
        layer_trace = step.trace[index]
        for name in ("activation", "z") if layer_trace.layer.IS_FULLY_CONNECTED else ("activation",):
            gradient = step.gradients[layer_trace.intermediates[name]]
            # Cross-entropy bypasses the last activation, and a linear layer's two gradients are the same node.
            if gradient.op is not Op.BROADCAST:
                locations[gradient] = index, name
    return [(index, name, gradient) for gradient, (index, name) in locations.items()]


def _build_metric_group(translate: Messages, step: TrainingStep, plan: TrainingPlan) -> _ColumnGroup:
    outputs = step.trace[-1].output
    if not plan.reports_accuracy:
        return _ColumnGroup("metric", translate("steps.error"), ["|a − y|"], abs(outputs - step.targets).mean(1))
    correctness = build_correctness(plan.network.signature.output, outputs, step.targets)
    return _ColumnGroup("metric", translate("steps.right"), ["✓ ✗"], correctness, styles.CHECK_MARK)


def _list_sample_groups(translate: Messages, step: TrainingStep, plan: TrainingPlan) -> list[_ColumnGroup]:
    """Return what every row computes: the forward pass and the backward pass."""
    groups = [
        _build_metric_group(translate, step, plan),
        _ColumnGroup("loss", translate("loss"), ["L"], step.losses, styles.FORMULA.replace(number_format="0.0000")),
        _ColumnGroup("target", translate("target"), format_element_names("y", step.targets.shape[1:]), step.targets),
    ]
    for index, name, title, labels in list_forward_columns(translate, step.trace):
        groups.append(_ColumnGroup(f"{index} {name}", title, labels, step.trace[index].intermediates[name]))
    for index, name, gradient in list_backward_tensors(step):
        title = translate("in_layer", number=index, what=translate(f"steps.by_{name}"))
        labels = format_element_names("δ" if name == "z" else "∂L/∂a", gradient.shape[1:])
        groups.append(_ColumnGroup(f"{index} {name} gradient", title, labels, gradient))
    return groups


def _list_update_groups(translate: Messages, step: TrainingStep, plan: TrainingPlan) -> list[_ColumnGroup]:
    """Return what the last row of a step computes: the learning rate, the mean gradients, and `step.next_state`."""
    layer_indices = {layer.name: index for index, layer in enumerate(plan.network.layers)}

    def build_group(key: StateKey, tensor: Tensor) -> _ColumnGroup:
        (layer_name, name), kind = parse_parameter_key(key[0]), key[1] or "new"
        description = translate(f"steps.{kind}", what=translate(f"role.{name}"))
        title = translate("in_layer", number=layer_indices[layer_name], what=description)
        labels = format_element_names(f"∂L/∂{name[0]}" if kind == "gradient" else name[0], tensor.shape)
        return _ColumnGroup(key, title, labels, tensor, styles.WEIGHT if kind == "new" else styles.FORMULA)

    groups = []
    if plan.config.schedule != "constant":
        groups.append(_ColumnGroup("rate", translate("rate"), ["η"], step.learning_rate))
    # With plain SGD on single samples, the update formula itself shows the gradient: delta times input.
    if plan.batch_size > 1 or plan.config.optimizer != "sgd":
        groups += [build_group((key, "gradient"), tensor) for key, tensor in step.mean_gradients.items()]
    return groups + [build_group(key, tensor) for key, tensor in step.next_state.items()]


def build_steps_sheet(
    layout: Layout,
    plan: TrainingPlan,
    run_number: int,
    *,
    learning_rate: Cells,
    initial_weights: dict[str, Cells],
    samples: SampleCells,
) -> RunCells:
    builder = _StepsSheetBuilder(layout, plan, run_number)
    builder.materialize_steps(learning_rate, samples)
    history = builder.write_initial_state(initial_weights)
    for key, cells in history.items():
        layout.defined_names[names.get_history_name(run_number, *parse_parameter_key(key))] = cells
    columns = builder.columns
    return RunCells(
        builder.sheet,
        builder.step_numbers,
        inputs=columns["0 seen"],
        targets=columns["target"],
        losses=columns["loss"],
        metrics=columns["metric"],
        history=history,
    )


class _StepsSheetBuilder:
    def __init__(self, layout: Layout, plan: TrainingPlan, run_number: int) -> None:
        self._layout, self._plan, self._step = layout, plan, plan.build_step(1)
        translate, suffix = layout.translate, f" {run_number}" if run_number > 1 else ""
        self.sheet = sheet = layout.add_sheet("steps", 58, suffix=suffix, number=run_number)
        sheet.frozen_panes = FIRST_CONTENT_ROW + 1, _INDEX_COLUMN_COUNT + 2

        epochs, batches = zip(*plan.iterate_batches(), strict=True)
        self._batch_sizes = np.array(list(map(len, batches)))
        self._sample_order = np.concatenate(batches)
        self._rows = _INITIAL_STATE_ROW + 1 + np.arange(len(self._sample_order))
        table = ColumnGroups(sheet, FIRST_CONTENT_ROW, 1)
        index_cells = table.add_group("", [translate(key) for key in ("step", "epoch", "front.sample")], self._rows)
        steps_and_epochs = np.column_stack([np.arange(len(batches)) + 1, epochs]).repeat(self._batch_sizes, axis=0)
        sheet.write_values(index_cells, np.column_stack([steps_and_epochs, self._sample_order + 1]), styles.LABEL)
        label_cell = sheet.merge_box(_INITIAL_STATE_ROW, 1, width=_INDEX_COLUMN_COUNT)
        sheet.write_values(label_cell, translate("steps.start"), styles.LABEL)
        self.step_numbers = index_cells[:, 0]

        groups = _list_sample_groups(translate, self._step, plan) + _list_update_groups(translate, self._step, plan)
        self.columns = {group.key: table.add_group(group.title, group.labels, self._rows) for group in groups}

    def materialize_steps(self, learning_rate: Cells, samples: SampleCells) -> None:
        """Lower the scan. The smaller last batch of an epoch needs a second body, which shares the state's columns."""
        layout, plan = self._layout, self._plan
        assert samples.targets is not None
        for batch_size in np.unique(self._batch_sizes).tolist():
            step = plan.build_step(batch_size)
            last_rows = (_INITIAL_STATE_ROW + np.cumsum(self._batch_sizes))[self._batch_sizes == batch_size]
            rows = last_rows[:, None] + np.arange(1 - batch_size, 1)
            sample_indices = self._sample_order[rows - self._rows[0]]
            carry = [self._get_cells(key, last_rows - batch_size) for key in step.state]
            step_numbers = self.step_numbers[last_rows - self._rows[0]]
            slices = [samples.inputs[sample_indices], samples.targets[sample_indices], step_numbers]

            groups = [(group, rows) for group in _list_sample_groups(layout.translate, step, plan)]
            groups += [(group, last_rows) for group in _list_update_groups(layout.translate, step, plan)]
            body = step.to_scan_body([group.tensor for group, _ in groups if group.key not in step.state])
            results = [(self._get_cells(group.key, group_rows), group.style) for group, group_rows in groups]
            layout.bind_tensor(step.base_rate, learning_rate)
            layout.materialize_steps(body, carry + slices, results)

    def write_initial_state(self, initial_weights: dict[str, Cells]) -> dict[str, Cells]:
        """Fill the row above the first step, and return each parameter's columns from that row down."""
        for key, state_name in self._step.state:
            cells = self._get_cells((key, state_name), np.array(_INITIAL_STATE_ROW))
            if state_name:
                self.sheet.write_values(cells, 0, styles.FORMULA.replace(fill=None))
            else:
                self.sheet.write_formula(cells, "weight", styles.WEIGHT, weight=initial_weights[key])
        return {key: self._get_cells((key, None), np.append(_INITIAL_STATE_ROW, self._rows)) for key in initial_weights}

    def _get_cells(self, key: _GroupKey, rows: np.ndarray) -> Cells:
        return Cells.from_indices(self.sheet.name, rows[..., None], self.columns[key].columns[0])
