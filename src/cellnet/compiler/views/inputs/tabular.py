"""A tabular input: a form for one record, and the effect of each field on the prediction."""

from collections.abc import Sequence

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.columns import CONSTANT_STYLE
from cellnet.compiler.views.effects import add_effects_panel, build_effects_sheet
from cellnet.compiler.views.header import estimate_text_width
from cellnet.compiler.views.inputs.base import InputView
from cellnet.compiler.views.outputs.base import OutputView
from cellnet.compiler.views.panels import CONTROL_ROW, FIRST_PANEL_ROW, PANEL_NOTE, Panels
from cellnet.compiler.views.shapes import add_labeled_boxes, write_column_headers
from cellnet.compiler.views.validation import InputValidator, RecordStatus, ValidationRules, highlight_status
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import Tensor, constant, variable
from cellnet.model.model import Model
from cellnet.nn.base import TensorDict
from cellnet.nn.network import LayerTrace
from cellnet.nn.tabular import TabularInputLayer
from cellnet.schema import names
from cellnet.utils.numbers import round_to_cell_precision

_RULES = ValidationRules(
    empty_condition="COUNTBLANK(inputs)=count", invalid_condition="AND(is_valid=0,COUNTBLANK(inputs)<count)"
)
_MAGNITUDE_RECORD_COUNT = 16
_MAX_EFFECT_CELLS = 300_000
_FIRST_TABLE_ROW = FIRST_CONTENT_ROW + 4  # on the Input sheet


class TabularInputView(InputView):
    DEFAULT_ROW_COUNT = 200
    HAS_CHECK_SHEET = True

    is_valid: Cells

    def __init__(self, layout: Layout, model: Model) -> None:
        super().__init__(layout, model)
        network, translate, labels = model.network, layout.translate, self._spec.element_names
        assert isinstance(network.input, TabularInputLayer)
        self._table = table = network.input
        self._baseline_features = variable("baseline", (1, *table.output_shape))
        self.validator = InputValidator(layout, network.signature, _RULES, table)

        form = layout.add_sheet("form", 20, 24, name=network.name, caveat=self._format_caveat())
        self.panels = Panels(form)
        label_width = min(max(110, *map(estimate_text_width, labels)) + 10, 260)
        self.panels.add_panel(translate("form.record"), [label_width, 130, 150], len(labels))
        grid = form.get_grid(FIRST_PANEL_ROW, 1, len(labels), 4)
        inputs = layout.defined_names[names.INPUT] = grid[:, 1]
        form.write_values(grid[:, 0], labels, styles.TEXT.replace(shrink=True))
        (record,) = table.to_cell_values(table.generate_synthetic_rows(1))
        self.validator.columns_sheet.add_input_cells(form, inputs[None], styles.INPUT.replace(size=11), record)
        form.write_values(grid[:, 2], list(map(self._format_hint, range(len(labels)))), PANEL_NOTE.replace(size=9))
        message = layout.defined_names[names.STATUS] = self.panels.merge_rows(CONTROL_ROW)

        self.input_sheet = sheet = layout.add_sheet("prepared", 100)
        sheet.set_widths(1, [200, 100, 100, 24, 240])
        titles = [translate(key) for key in ("records.worst", "records.usable", "prepared.problem")]
        worst_status, self.is_valid, input_status = add_labeled_boxes(sheet, FIRST_CONTENT_ROW, 1, titles, 100)
        titles = [translate(key) for key in ("columns.name", "records.findings", "records.positions")]
        write_column_headers(sheet, _FIRST_TABLE_ROW - 1, 1, titles)
        fields = sheet.get_grid(_FIRST_TABLE_ROW, 1, len(labels), 3)
        sheet.write_formula(fields[:, 0], "name", styles.TEXT, name=self.validator.columns_sheet.names)
        is_category = np.array([bool(column.categories) for column in table.columns])
        status = RecordStatus(fields[:, 1][None], fields[is_category, 2][None], worst_status, self.is_valid, message)
        self.tensor = self.validator.validate_records(inputs[None], status, PANEL_NOTE)
        self.validator.write_input_status(input_status, is_valid=self.is_valid)
        # A conditional format cannot refer to another sheet, so the gap after the panel has an invisible copy.
        statuses = form.write_formula(grid[:, 3], "status", styles.COLOR_ONLY, status=fields[:, 1])
        highlight_status(form, inputs, statuses)
        highlight_status(form, message, statuses.bounding_range)

    def _format_hint(self, index: int) -> str:
        """Return a description of the values that column `index` accepts."""
        column = self._table.columns[index]
        if column.categories:
            return self._translate("form.choices", count=len(column.categories))
        if not column.value_range:
            return ""
        date_range = self.validator.columns_sheet.format_date_range(index)
        return date_range or self._translate("form.span", span=column.value_range)

    def materialize_features(self, features: Tensor) -> None:
        layout, sheet, table = self._layout, self.input_sheet, self._table
        titles = [layout.translate(f"prepared.{key}") for key in ("feature", "fill", "mean", "std", "value", "typical")]
        write_column_headers(sheet, _FIRST_TABLE_ROW - 1, 5, titles)
        grid = sheet.get_grid(_FIRST_TABLE_ROW, 5, len(table.features), len(titles))
        feature_names = table.feature_names
        sheet.write_values(grid[:, 0], feature_names, styles.TEXT.replace(shrink=True))
        is_imputed = [feature.fill is not None for feature in table.features]
        is_scaled = [(feature.mean, feature.std) != (0, 1) for feature in table.features]
        for column, (name, tensor) in enumerate(table.statistics.items(), 1):
            is_used = is_imputed if name == "fill" else is_scaled
            cells = layout.bind_tensor(tensor, grid[:, column])
            sheet.write_values(cells[is_used], Function([], [tensor])()[0][is_used], CONSTANT_STYLE)
        layout.materialize_tensor(features, grid[:, 4], styles.FORMULA)
        baseline_record = constant(np.array([[column.baseline for column in table.columns]]))
        (baseline,) = Function([], list(table.apply([baseline_record], {}).values()))()
        layout.write_constant(self._baseline_features, grid[:, 5], styles.WEIGHT, round_to_cell_precision(baseline))

    def explain_prediction(
        self, trace: Sequence[LayerTrace], parameters: TensorDict, output_view: OutputView
    ) -> list[Sheet]:
        network, table = self._model.network, self._table
        cells_per_record = sum(tensor.size for entry in trace for tensor in entry.intermediates.values())
        if cells_per_record * len(table.columns) > _MAX_EFFECT_CELLS:
            return []
        features = trace[0].output, self._baseline_features
        sheet, effects = build_effects_sheet(self._layout, network, table, parameters, features, output_view)
        outputs = network.predict(self._model.weights, table.generate_synthetic_rows(_MAGNITUDE_RECORD_COUNT))
        magnitude = abs(outputs[:, 0]).max()
        add_effects_panel(self._layout, self.panels, effects, self.validator.columns_sheet, magnitude, self.is_valid)
        return [sheet]
