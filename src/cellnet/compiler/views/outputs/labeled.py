"""What the output kinds with labels share: the table of scores on the Answer sheet, and a bar for each label."""

from abc import abstractmethod

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.columns import CONSTANT_STYLE
from cellnet.compiler.views.header import estimate_text_width
from cellnet.compiler.views.outputs.base import (
    MAX_LIST_ROWS,
    MAX_ZOOMED_LIST_ROWS,
    Effects,
    MaterializeColumns,
    OutputView,
    estimate_label_width,
)
from cellnet.compiler.views.panels import Panels
from cellnet.compiler.views.records import RecordTable, ResultColumns
from cellnet.compiler.views.shapes import write_column_headers
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Tensor, create_index_vector, take, variable, where
from cellnet.nn.labels import format_label
from cellnet.nn.network import Network
from cellnet.nn.signature import LabeledOutput, ScoreType
from cellnet.schema import names

SUBTITLE_STYLE = styles.Style(size=13, fill="DCE6F4", color=styles.NAVY, shrink=True)

_BAR_CELLS = 25
_PROBABILITY_STYLE = styles.FORMULA.replace(number_format="0.0%")


class LabeledOutputView(OutputView):
    """The constructor adds the Answer sheet, with the number, the label and the score of each label."""

    spec: LabeledOutput
    answer_sheet: Sheet

    def __init__(self, layout: Layout, network: Network, output: Tensor) -> None:
        super().__init__(layout, network, output)
        translate, labels = layout.translate, self.spec.labels
        self._label_texts = list(map(format_label, labels))
        self._has_converted_logits = self.spec.score_type is ScoreType.LOGIT and self.spec.has_probabilities
        self._score_title = translate("records.probability" if self.spec.has_probabilities else "answer.score")
        self.answer_sheet = sheet = layout.add_sheet("answer", 96)
        sheet.frozen_panes = FIRST_CONTENT_ROW, 0
        sheet.note = self._describe_threshold() or sheet.note
        write_column_headers(sheet, FIRST_CONTENT_ROW, 1, [translate("number"), translate("label"), self._score_title])
        grid = sheet.get_grid(FIRST_CONTENT_ROW + 1, 1, len(labels), 3)
        self._label_numbers, self._scores = create_index_vector(len(labels)), self.spec.compute_scores(output)
        layout.write_constant(self._label_numbers, grid[:, 0], styles.LABEL)
        self._label_cells = layout.defined_names[names.LABELS] = sheet.write_values(grid[:, 1], labels, CONSTANT_STYLE)
        layout.defined_names[names.SCORES] = layout.materialize_tensor(self._scores, grid[:, 2], styles.FORMULA)

    @abstractmethod
    def _describe_threshold(self) -> str | None:
        """Return the decision rule as a sentence, or None if the highest score wins."""

    def _mask_scores(self) -> Tensor:
        """Return the scores, or zeros unless the input status is OK."""
        status = variable("input status", ())
        self._layout.bind_tensor(status, self._layout.defined_names[names.INPUT_STATUS])
        return where(status > 0, 0, self._scores)

    def _list_bar_widths(self) -> list[int]:
        label_width = estimate_label_width(self._label_texts, 60) * 6 // 5  # the font is larger than the default
        return [label_width, *[5] * _BAR_CELLS, 54]

    def _count_bar_rows(self, panels: Panels) -> int:
        return min(len(self._label_texts), MAX_ZOOMED_LIST_ROWS) * panels.count_rows(22)

    def _add_bars(self, panels: Panels, corner: Cells) -> Cells:
        """Add a label, a bar and a score for each label, downward from `corner`. Returns the cells of the scores."""
        sheet, height, count = panels.sheet, panels.count_rows(22), min(len(self._label_texts), MAX_LIST_ROWS)
        grid = sheet.merge_cells(corner.shift_by(np.arange(count)[:, None] * height, np.arange(_BAR_CELLS + 2)), height)
        bars, scores = grid[:, 1:-1], grid[:, -1]
        label_style = styles.Style(size=12, bold=True, shrink=True)
        sheet.write_formula(grid[:, 0], "label", label_style, label=self._label_cells[:count])
        style, low, high = styles.Style(align="right", shrink=True, number_format="0.0%"), "0", "1"
        if not self.spec.has_probabilities:
            style, low, high = style.replace(**styles.ANY_MAGNITUDE), "MIN(scores,0)", "MAX(scores,0)"
        self._layout.display_tensor(self._mask_scores()[:, :count], scores, style)
        # Bars are rows of narrow cells, because Google Sheets has no data bars.
        sheet.write_values(bars, None, styles.Style(fill=styles.BACKGROUND_COLOR, has_separator=True))
        sheet.add_conditional_style(
            bars,
            f"(score-{low})*{_BAR_CELLS}>({high}-{low})*(COLUMN()-COLUMN(start)+0.5)",
            styles.ConditionalStyle(fill=styles.ORANGE),
            score=grid[:, [-1] * _BAR_CELLS],
            scores=scores.bounding_range,
            start=bars[0, 0],
        )
        return scores

    def _estimate_prediction_width(self) -> int:
        return max(100, *map(estimate_text_width, self._label_texts))

    def add_result_columns(self, table: RecordTable) -> ResultColumns:
        spec, translate = self.spec, self._translate
        title = "" if spec.threshold is None else translate("records.threshold", threshold=spec.threshold)
        width = self._estimate_prediction_width()
        prediction = table.add_visible_group(title, [translate("front.answer")], width)[:, 0]
        if self._has_converted_logits:
            probabilities = table.add_visible_group(self._score_title, self._label_texts)
            logits = table.add_visible_group(translate("records.logit"), spec.element_names)
            return ResultColumns(prediction, logits, styles.PREDICTION, probabilities)
        outputs = table.add_visible_group(self._score_title, spec.element_names)
        return ResultColumns(prediction, outputs, _PROBABILITY_STYLE if spec.has_probabilities else styles.PREDICTION)

    def _materialize_scores(
        self, table: RecordTable, results: ResultColumns, output: Tensor, is_valid: Cells
    ) -> Tensor:
        """Return the records' scores, which get their own columns unless they are the outputs."""
        scores = self.spec.compute_scores(output)
        if results.probabilities:
            self._layout.materialize_tensor(scores, results.probabilities, _PROBABILITY_STYLE, condition=is_valid)
        elif scores.size != output.size:
            table.materialize_intermediate(scores, table.add_group(self._score_title, self._label_texts), is_valid)
        return scores

    def _compute_label_effects(
        self, label_index: Tensor, varied_outputs: Tensor, materialize_columns: MaterializeColumns, message_key: str
    ) -> Effects:
        """Return the effects on the score of the label at `label_index`. `message_key` describes a probability's."""
        varied_scores = self.spec.compute_scores(varied_outputs)
        if self._has_converted_logits or varied_scores.size != varied_outputs.size:
            materialize_columns(self._score_title, varied_scores)
        differences = take(self._scores, label_index, 1) - take(varied_scores, label_index, 1)
        is_probability = self.spec.has_probabilities
        return Effects(differences, self._translate(message_key if is_probability else "form.against"), is_probability)
