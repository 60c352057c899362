"""What the workbook pipeline needs from the view of an output kind. The defaults treat an output as plain numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.answer import ClassificationCells
from cellnet.compiler.views.header import estimate_text_width
from cellnet.compiler.views.panels import FIRST_PANEL_ROW, Panels
from cellnet.compiler.views.records import RecordTable, ResultColumns, ScoredRecords
from cellnet.compiler.views.results import ResultsSheet
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import Argument, Sheet
from cellnet.ir.tensor import Tensor, where
from cellnet.nn.base import TensorDict
from cellnet.nn.labels import Label
from cellnet.nn.layers import flatten_samples
from cellnet.nn.network import Network
from cellnet.nn.signature import OutputSpec
from cellnet.schema import names
from cellnet.schema.status import NO_PREDICTION

MAX_LIST_ROWS = 200
MAX_ZOOMED_LIST_ROWS = 16  # the zoom does not shrink to fit more
HEADLINE_STYLE = styles.Style(size=48, bold=True, color=styles.WHITE, fill=styles.NAVY, shrink=True)

type MaterializeColumns = Callable[[str, Tensor], None]  # gives a tensor a column group with a title


class Effects(NamedTuple):
    values: Tensor  # shape (columns, 1)
    description: str
    is_probability: bool = False


class MapColoring(NamedTuple):
    values: Tensor  # shape (points, 1)
    scale: styles.ColorScaleRule  # has three stops
    subject: str | None = None  # the name of the one output that `values` represent, if there are several


class OutputView(ABC):
    """Displays the first output of `network`. `output` is its tensor for the front sheet's input."""

    answer_sheet: Sheet | None = None
    classification: ClassificationCells | None = None
    has_target_column = False  # whether the Score sheet takes the true answers, as `rows_actual`

    def __init__(self, layout: Layout, network: Network, output: Tensor) -> None:
        self._layout, self.network, self._output, self._translate = layout, network, output, layout.translate
        self.spec = network.signature.output

    @abstractmethod
    def add_prediction_panel(self, panels: Panels) -> None:
        """Add the front sheet's panel that holds `prediction`."""

    @staticmethod
    def add_further_panel(layout: Layout, panels: Panels, network: Network, spec: OutputSpec) -> None:
        """Add a front sheet panel for `spec`, an output after the first."""
        labels, title = spec.element_names[:MAX_LIST_ROWS], spec.name
        if len(labels) < spec.size:
            title += " …"
        row_count = min(len(labels), MAX_ZOOMED_LIST_ROWS) * panels.count_rows(22)
        min_width = min(estimate_text_width(title) + 20, 260)
        left = panels.add_panel(title, [estimate_label_width(labels, 40), 90], row_count, min_width)
        values = layout.defined_names[names.get_output_name(spec.name)]
        write_value_list(layout, panels, panels.sheet.get_cell(FIRST_PANEL_ROW, left), labels, values)

    def _format_title(self) -> str:
        title, targets = self._translate("front.answer"), self.spec.targets
        return title if targets[:1] in ((), ("target",)) else f"{title}: {targets[0]}"

    def _write_prediction(self, cell: Cells, formula: str, style: styles.Style, **arguments: Argument) -> None:
        """Define `prediction` as `formula`, or as `NO_PREDICTION` unless the input status is OK."""
        layout = self._layout
        arguments |= {"status": layout.defined_names[names.INPUT_STATUS], "placeholder": NO_PREDICTION}
        layout.sheets[cell.sheet].write_formula(cell, f"IF(status>0,placeholder,{formula})", style, **arguments)
        layout.defined_names[names.PREDICTION] = cell

    def add_result_columns(self, table: RecordTable) -> ResultColumns:
        """Add the visible columns for the records' predictions and outputs."""
        outputs = table.add_visible_group(self._translate("front.answer"), self.spec.element_names, 100)
        return ResultColumns(outputs[:, 0], outputs, styles.PREDICTION.replace(bold=True))

    def score_records(
        self, table: RecordTable, parameters: TensorDict, results: ResultColumns, has_valid_headers: Cells | None = None
    ) -> ScoredRecords:
        """Write the formulas that lead from the inputs of `table` to `results`."""
        status, output = table.add_forward_pass(parameters, results, has_valid_headers)
        return ScoredRecords(table, results, status, self._decode_records(table, results, output, status.is_valid))

    def _decode_records(
        self, table: RecordTable, results: ResultColumns, output: Tensor, is_valid: Cells
    ) -> Cells | None:
        """Write `results.prediction` if it is not an output, and return the cells of the selected labels."""
        return None

    def decode_outputs(self, outputs: np.ndarray) -> list[Label] | None:
        """Return the displayed prediction for each row of `outputs`, or None if predictions are output values."""
        return None

    def add_metrics(self, results_sheet: ResultsSheet, records: ScoredRecords) -> None:  # noqa: B027
        """Add this kind's metrics to the Results sheet, and their columns to the Score sheet."""

    def compute_effects(self, varied_outputs: Tensor, materialize_columns: MaterializeColumns) -> Effects:
        """Return how the prediction differs from that of each of `varied_outputs`, which has a row for each column."""
        differences = flatten_samples(self._output)[:, :1] - flatten_samples(varied_outputs)[:, :1]
        return Effects(differences, self._translate("form.against"))

    def compute_map_coloring(self, outputs: Tensor) -> MapColoring:
        """Return the decision map's value for each row of `outputs`, which has shape (points, size)."""
        scale = styles.make_diverging_scale()
        if self.network.output_activation.bounds == (0, 1):
            scale = styles.make_diverging_scale(0.5, middle=0.5)
        return MapColoring(outputs[:, :1], scale, self.spec.element_names[0] if self.spec.size > 1 else None)

    def compute_map_symbols(self, targets: Tensor) -> Tensor:
        """Return the 1-based index of each sample's symbol on the decision map, with shape (samples, 1)."""
        return where(targets[:, :1] > 0.5, 2, 1)


def estimate_label_width(labels: Sequence[str], min_width: int) -> int:
    return min(max(min_width, *map(estimate_text_width, labels)), 200)


def write_value_list(layout: Layout, panels: Panels, corner: Cells, labels: Sequence[str], values: Cells) -> None:
    """Write `labels` downward from `corner`, each beside its cell of `values` while the input status is OK."""
    sheet, height = panels.sheet, panels.count_rows(22)
    grid = sheet.merge_cells(corner.shift_by(np.arange(len(labels))[:, None] * height, np.arange(2)), height)
    sheet.write_values(grid[:, 0], labels, styles.LABEL)
    arguments = {"status": layout.defined_names[names.INPUT_STATUS], "value": values.reshape(-1)[: len(labels)]}
    sheet.write_formula(grid[:, 1], 'IF(status>0,"",value)', styles.PREDICTION, **arguments)
