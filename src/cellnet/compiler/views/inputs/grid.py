"""The input kinds that are a grid of numbers: vector, sequence and image."""

from abc import abstractmethod
from collections.abc import Sequence

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views import diagram
from cellnet.compiler.views.header import estimate_text_width
from cellnet.compiler.views.hidden_layers import add_hidden_layer_panels
from cellnet.compiler.views.images import BLACK, get_polarity, shade_image
from cellnet.compiler.views.inputs.base import InputView
from cellnet.compiler.views.outputs.base import OutputView
from cellnet.compiler.views.panels import CONTROL_ROW, FIRST_PANEL_ROW, PANEL_NOTE, Panels
from cellnet.compiler.views.pickers import Picker
from cellnet.compiler.views.samples import SampleCells, build_samples_sheet, get_initial_input
from cellnet.compiler.views.shapes import MAX_LIST_LENGTH, add_labeled_boxes, get_grid_shape, write_ordinals
from cellnet.compiler.views.validation import InputValidator, ValidationRules
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet, ValidationRule
from cellnet.ir.tensor import Tensor, take, to_number_or_zero, variable, where
from cellnet.model.model import Model
from cellnet.nn.base import TensorDict
from cellnet.nn.layers import InputLayer
from cellnet.nn.network import LayerTrace
from cellnet.nn.shapes import find_channel_axis
from cellnet.nn.signature import Polarity, VectorInput
from cellnet.schema import names
from cellnet.schema.status import FieldStatus, InputStatus

_STATUS_KEYS = {InputStatus.EMPTY: "empty", InputStatus.INVALID: "text"}
_PICKER_STATUS_KEYS = {InputStatus.UNKNOWN_SAMPLE: "invalid_sample", InputStatus.UNKNOWN_EPOCH: "invalid_epoch"}
_MIN_PANEL_WIDTH = 200  # in pixels
_MAX_WIDE_COLUMNS = 12  # a grid with more columns gets narrow cells on the Input sheet
_CHANNEL_COLORS = ("C62828", "2E7D32", "1565C0")
_PIXEL_STYLE = styles.INPUT.replace(fill=styles.WHITE, outline="E3E7EB", number_format="General;-General;;@")


class GridInputView(InputView):
    """Input cells with an optional sample picker above them."""

    def __init__(self, layout: Layout, model: Model) -> None:
        super().__init__(layout, model)
        network = model.network
        assert isinstance(network.input, InputLayer)
        self._input_layer = network.input
        self._grid_shape = self._choose_grid_shape()
        layers = [layer for layer in network.layers if "weights" in layer.parameter_shapes or layer is network.input]
        sizes = " → ".join("×".join(map(str, layer.output_shape)) for layer in layers)
        self._sheet = sheet = layout.add_sheet(
            "front", 20, self._choose_row_height(), name=network.name, sizes=sizes[:120], caveat=self._format_caveat()
        )
        self.panels = Panels(sheet)
        grid, style = self._add_input_panel()
        layout.defined_names[names.INPUT] = sheet.write_values(grid, get_initial_input(model), style)
        self.samples = build_samples_sheet(layout, model)
        if plan := model.training_plan:
            self.epoch_picker = Picker(self._add_control(1, "epoch"), 0, plan.epoch_count, plan.epoch_count)
            layout.defined_names[names.EPOCH] = self.epoch_picker.write_cell(layout, styles.INPUT)

        self.input_sheet = self._add_input_sheet()
        titles = [layout.translate("input.problem"), layout.translate("input.picked")]
        status, self._sample_number = add_labeled_boxes(self.input_sheet, FIRST_CONTENT_ROW, 1, titles, 240)
        values = variable("grid", (1, *self._spec.shape))
        layout.bind_tensor(values, grid)
        self.tensor = to_number_or_zero(values)
        if self.samples:
            self.tensor = self._add_sample_picker(self.samples, self.tensor)
        else:
            self.input_sheet.write_values(self._sample_number, 0, styles.LABEL)
        self.validator = InputValidator(layout, network.signature, self._get_validation_rules())
        self.validator.write_input_status(status, self._sample_number if self.samples else None, self.epoch_picker)

    @abstractmethod
    def _add_input_panel(self) -> tuple[Cells, styles.Style]:
        """Return the input cells, with the grid's shape, and their style."""

    def _choose_grid_shape(self) -> tuple[int, int]:
        return get_grid_shape(self._spec.shape)

    def _choose_row_height(self) -> int:
        return 22

    def _get_validation_rules(self) -> ValidationRules:
        return ValidationRules()

    def _add_control(self, row_offset: int, label_key: str) -> Cells:
        """Return a labeled cell above the input panel."""
        sheet, row = self._sheet, CONTROL_ROW + row_offset
        sheet.heights[row] = 22
        label_columns = sheet.count_columns(1, 44)
        label = sheet.merge_box(row, 1, width=label_columns)
        sheet.write_values(label, self._translate(label_key), styles.LABEL.replace(align="left"))
        width = min(self.panels.column_count - label_columns, sheet.count_columns(1 + label_columns, 240))
        return sheet.merge_box(row, 1 + label_columns, width=width)

    def _add_input_sheet(self) -> Sheet:
        layer, scaling = self._input_layer, ""
        if layer.value_range:
            scaling = self._translate("input.scaled", span=layer.value_range, sees=layer.sees or (0, 1))
        if layer.mean or layer.std:
            scaling += self._translate("input.standardised")
        column_width = 30 if self._grid_shape[1] > _MAX_WIDE_COLUMNS else 64
        sheet = self._layout.add_sheet("input", column_width, scaling=scaling)
        sheet.heights[FIRST_CONTENT_ROW + 2] = 10
        return sheet

    def _add_sample_picker(self, samples: SampleCells, typed_input: Tensor) -> Tensor:
        """Return the selected sample, or `typed_input`. The sample number is 0 for none, and -1 if it is unknown."""
        layout, picker = self._layout, self._add_control(0, "front.sample")
        layout.defined_names[names.SAMPLE] = self._sheet.write_values(
            picker, self._translate("samples.none"), styles.INPUT
        )
        self._sheet.validations.append(ValidationRule(picker, samples.names))
        by_name = "IF(INDEX(names,MATCH(picker,names,0))=picker,MATCH(picker,names,0)-1,-1)"  # MATCH reads wildcards
        by_number = "IF(picker=0,0,MATCH(picker,numbers,0))"
        formula = f'IFERROR(IF(ISNUMBER(picker),{by_number},IF(TRIM(picker)="",0,{by_name})),-1)'
        ranges = {"names": samples.names.bounding_range, "numbers": samples.numbers.bounding_range}
        self.input_sheet.write_formula(self._sample_number, formula, styles.INTEGER, picker=picker, **ranges)
        number, inputs = variable("sample", ()), variable("samples", (samples.inputs.shape[0], *self._spec.shape))
        layout.bind_tensor(number, self._sample_number)
        layout.bind_tensor(inputs, samples.inputs)
        return where(number.equals(0), typed_input, take(inputs, number, axis=0))

    def materialize_features(self, features: Tensor) -> None:
        cells = self.input_sheet.get_grid(FIRST_CONTENT_ROW + 3, 1, *self._grid_shape)
        style = styles.PIXEL if cells.shape[1] > _MAX_WIDE_COLUMNS else styles.FORMULA
        self._layout.materialize_tensor(features, cells, style)

    def explain_prediction(
        self, trace: Sequence[LayerTrace], parameters: TensorDict, output_view: OutputView
    ) -> list[Sheet]:
        network, computing_layers = self._model.network, [entry for entry in trace if entry.stages]
        if network.is_dense_chain and diagram.is_drawable(computing_layers):
            diagram.add_diagram_panel(self._layout, self.panels, computing_layers)
            return []
        preprocessed = trace[1] if trace[1].layer.IS_PREPROCESSING else trace[0]
        if self.samples or preprocessed is not trace[0]:
            self._add_feature_panel(preprocessed.output)
        add_hidden_layer_panels(self._layout, self.panels, trace[: network.last_compute_index])
        return []

    def _add_feature_panel(self, features: Tensor) -> None:
        is_list = self._grid_shape[1] == 1
        cells = self._display_features(
            features, 60 if is_list else 14, styles.FORMULA if is_list else styles.COLOR_ONLY
        )
        self._sheet.add_color_scale(cells, styles.make_diverging_scale())

    def _display_features(self, features: Tensor, column_width: int, style: styles.Style) -> Cells:
        height, width = self._grid_shape
        left = self.panels.add_panel(self._translate("front.seen"), [column_width] * width, height, 130)
        return self._layout.display_tensor(features, self._sheet.get_grid(FIRST_PANEL_ROW, left, height, width), style)

    def add_status_message(self) -> None:
        layout, cell = self._layout, self.panels.merge_rows(CONTROL_ROW)
        keys = _STATUS_KEYS | _PICKER_STATUS_KEYS if self.samples else _STATUS_KEYS
        formula = "IF(number>0,sample,fine)" if self.samples else "fine"
        for status, key in keys.items():
            formula = f"IF(status={status},{key},{formula})"
        messages = {key: layout.translate(f"status.{key}") for key in ("sample", "fine", *keys.values())}
        arguments = {"status": layout.defined_names[names.INPUT_STATUS], "number": self._sample_number}
        layout.defined_names[names.STATUS] = self._sheet.write_formula(
            cell, formula, PANEL_NOTE, **arguments, **messages
        )
        self._sheet.add_conditional_style(cell, "AND(cell<>sample,cell<>fine)", styles.WARNING, cell=cell, **messages)

    def _highlight_text(self, grid: Cells) -> Cells:
        self._sheet.add_conditional_style(grid, "ISTEXT(cell)", styles.WARNING, cell=grid)
        return grid


class VectorInputView(GridInputView):
    """A list of labeled values, or a grid if there are many and they have no names."""

    _spec: VectorInput

    def _choose_grid_shape(self) -> tuple[int, int]:
        return (self._spec.size, 1) if self._spec.columns else super()._choose_grid_shape()

    def _add_input_panel(self) -> tuple[Cells, styles.Style]:
        sheet, (height, width), title = self._sheet, self._grid_shape, self._translate("front.type")
        if width > 1:
            left = self.panels.add_panel(
                title, [30 if width > _MAX_WIDE_COLUMNS else 48] * width, height, _MIN_PANEL_WIDTH
            )
            return self._highlight_text(sheet.get_grid(FIRST_PANEL_ROW, left, height, width)), styles.INPUT
        labels = self._spec.element_names
        label_width = min(max(60, *map(estimate_text_width, labels)), 260)
        left = self.panels.add_panel(title, [label_width, 90], min(height, MAX_LIST_LENGTH), _MIN_PANEL_WIDTH)
        sheet.write_values(sheet.get_column_range(FIRST_PANEL_ROW, left, height), labels, styles.LABEL)
        return self._highlight_text(sheet.get_grid(FIRST_PANEL_ROW, left + 1, height, 1)), styles.INPUT


class SequenceInputView(GridInputView):
    """A grid of numbers with numbered rows and labeled columns."""

    def _add_input_panel(self) -> tuple[Cells, styles.Style]:
        sheet, (height, width) = self._sheet, self._grid_shape
        widths = [44, *[56] * width]
        left = self.panels.add_panel(self._translate("front.type"), widths, height + 1, _MIN_PANEL_WIDTH)
        grid = sheet.get_grid(FIRST_PANEL_ROW + 1, left + 1, height, width)
        write_ordinals(sheet, grid[0].shift_by(row_offset=-1))
        write_ordinals(sheet, grid[:, 0].shift_by(column_offset=-1))
        return self._highlight_text(grid), styles.INPUT.replace(**styles.ANY_MAGNITUDE)


class ImageInputView(GridInputView):
    """A cell for each pixel, shaded by the image's polarity."""

    @property
    def _polarity(self) -> Polarity:
        return get_polarity(self._model.network.signature)

    def _format_caveat(self) -> str:
        return self._translate("front.unscaled") if "range" in self._spec.unstated_scaling else super()._format_caveat()

    def _choose_row_height(self) -> int:
        return min(max(448 // max(self._grid_shape), 10), 44)

    def _get_validation_rules(self) -> ValidationRules:
        rules = ValidationRules(blank_status=FieldStatus.OK, accepts_booleans=False)
        if self._polarity is Polarity.INK:  # a drawing without ink is empty, but a black photo is not
            return rules._replace(empty_condition="AND(MAX(inputs)=0,MIN(inputs)=0)")
        return rules

    def _add_input_panel(self) -> tuple[Cells, styles.Style]:
        sheet, (height, width), shape = self._sheet, self._grid_shape, self._spec.shape
        left = self.panels.add_panel(
            self._translate("front.type"), [sheet.row_height] * width, height, _MIN_PANEL_WIDTH
        )
        grid = self._highlight_text(sheet.get_grid(FIRST_PANEL_ROW, left, height, width))
        value_range = self._spec.value_range or (0, 1)
        if find_channel_axis(shape) == 0 and shape[0] == len(_CHANNEL_COLORS):  # the planes lie one below another
            for plane, color in zip(grid.reshape(*shape), _CHANNEL_COLORS, strict=True):
                shade_image(sheet, plane, self._polarity, value_range, color)
        else:
            shade_image(sheet, grid, self._polarity, value_range)
        style = _PIXEL_STYLE.replace(size=6 if sheet.row_height < 24 else 10)
        if self._polarity is Polarity.BRIGHTNESS:  # a blank cell counts as 0, but color scales skip it
            style = style.replace(fill=BLACK, outline=None)
        return grid, style

    def materialize_features(self, features: Tensor) -> None:
        super().materialize_features(features)
        if self._grid_shape[1] <= _MAX_WIDE_COLUMNS:
            self.input_sheet.row_height = 40
        self._shade_features(self.input_sheet, self._layout.get_primary_cells(features))

    def _add_feature_panel(self, features: Tensor) -> None:
        self._shade_features(self._sheet, self._display_features(features, self._sheet.row_height, styles.COLOR_ONLY))

    def _shade_features(self, sheet: Sheet, cells: Cells) -> None:
        shade_image(sheet, cells, self._polarity, None if self._input_layer.is_rescaled else (0, 1))
