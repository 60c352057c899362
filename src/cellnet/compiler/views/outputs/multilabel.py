"""A multi-label output: the labels that reach the threshold, joined into one text."""

from itertools import compress

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.header import estimate_text_width
from cellnet.compiler.views.outputs.base import HEADLINE_STYLE, Effects, MapColoring, MaterializeColumns
from cellnet.compiler.views.outputs.labeled import LabeledOutputView
from cellnet.compiler.views.panels import FIRST_PANEL_ROW, PANEL_NOTE, Panels
from cellnet.compiler.views.records import RecordTable, ResultColumns, ScoredRecords
from cellnet.compiler.views.results import COUNT_STYLE, ResultsSheet, extend_to_last_row
from cellnet.compiler.views.shapes import write_caption, write_column_headers
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.ir.tensor import Tensor
from cellnet.nn.labels import Label
from cellnet.nn.network import Network
from cellnet.nn.signature import DEFAULT_THRESHOLD, LABEL_SEPARATOR
from cellnet.schema import names

_TEXT_STYLE = styles.GENERAL.replace(align="left")
_SELECTED_STYLE = styles.ConditionalStyle(fill=styles.blend_color(styles.ORANGE, 0.4), bold=True)


class MultilabelView(LabeledOutputView):
    def __init__(self, layout: Layout, network: Network, output: Tensor) -> None:
        super().__init__(layout, network, output)
        sheet = self.answer_sheet
        titles = [layout.translate(f"answer.{key}") for key in ("selected", "joined")]
        write_column_headers(sheet, FIRST_CONTENT_ROW, 4, titles)
        sheet.set_widths(5, [self._estimate_prediction_width()])
        self._selection = layout.defined_names[names.SCORES].shift_by(column_offset=1)
        layout.materialize_tensor(self.spec.select_labels(self._scores), self._selection, styles.INTEGER)
        self._prediction = self._join_labels(sheet, self._selection.shift_by(column_offset=1), self._selection)

    @property
    def _threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.spec.threshold is None else self.spec.threshold

    def _describe_threshold(self) -> str:
        return self._translate("answer.multilabel", threshold=self._threshold)

    def _join_labels(self, sheet: Sheet, cells: Cells, selection: Cells, condition: Cells | None = None) -> Cells:
        """Accumulate the selected labels along the last axis of `cells`, and return the cells with the full text.

        Excel 2016 lacks TEXTJOIN, and one formula for all labels could exceed the length limit.
        """
        for index, label in enumerate(self._label_cells):
            formula = 'IF(selected=1,IF(previous="",label&"",previous&separator&label),previous)'
            sheet.write_formula(
                cells[..., index],
                formula if index else 'IF(selected=1,label&"","")',
                _TEXT_STYLE,
                condition,
                selected=selection[..., index],
                previous=cells[..., index - 1],
                label=label,
                separator=LABEL_SEPARATOR,
            )
        return cells[..., -1]

    def add_prediction_panel(self, panels: Panels) -> None:
        sheet, headline_rows, note_rows = panels.sheet, panels.count_rows(88), panels.count_rows(40)
        row_count = headline_rows + note_rows + self._count_bar_rows(panels)
        left = panels.add_panel(self._translate("front.answer"), [*self._list_bar_widths(), 26], row_count)
        style = HEADLINE_STYLE.replace(size=16, shrink=False, wrap=True)
        self._write_prediction(panels.merge_rows(FIRST_PANEL_ROW, headline_rows), "text", style, text=self._prediction)
        status = self._layout.defined_names[names.INPUT_STATUS]
        sheet.write_formula(
            panels.merge_rows(FIRST_PANEL_ROW + headline_rows, note_rows),
            "IF(AND(status=0,SUM(selection)=0),none,rule)",
            PANEL_NOTE.replace(shrink=False, wrap=True),
            status=status,
            selection=self._selection.bounding_range,
            none=self._translate("front.no_labels", threshold=self._threshold),
            rule=self._describe_threshold(),
        )
        scores = self._add_bars(panels, sheet.get_cell(FIRST_PANEL_ROW + headline_rows + note_rows, left))
        marks = sheet.merge_cells(scores.shift_by(column_offset=1), panels.count_rows(22))
        style = styles.Style(bold=True, color=styles.GREEN, number_format='"✓";;')
        sheet.write_formula(
            marks, "IF(status>0,0,selected)", style, status=status, selected=self._selection[: marks.size]
        )

    def _estimate_prediction_width(self) -> int:
        return min(max(100, estimate_text_width(LABEL_SEPARATOR.join(self._label_texts)) + 20), 300)

    def _decode_records(self, table: RecordTable, results: ResultColumns, output: Tensor, is_valid: Cells) -> Cells:
        sheet, scores = table.sheet, self._materialize_scores(table, results, output, is_valid)
        selection = table.add_group(self._translate("answer.selected"), self._label_texts)
        self._layout.materialize_tensor(self.spec.select_labels(scores), selection, styles.INTEGER, condition=is_valid)
        partial_texts = table.add_group(self._translate("answer.joined"), self._label_texts)
        texts = self._join_labels(sheet, partial_texts, selection, is_valid)
        sheet.write_formula(results.prediction, "text", _TEXT_STYLE.replace(bold=True), is_valid, text=texts)
        score_cells = results.probabilities or results.outputs
        sheet.add_conditional_style(score_cells, "selected=1", _SELECTED_STYLE, selected=selection)
        return selection

    def decode_outputs(self, outputs: np.ndarray) -> list[Label]:
        return [LABEL_SEPARATOR.join(compress(self._label_texts, row)) for row in self.spec.predict_labels(outputs)]

    def add_metrics(self, results_sheet: ResultsSheet, records: ScoredRecords) -> None:
        """Count the records that get each label."""
        assert records.selection
        sheet, row = results_sheet.sheet, results_sheet.last_row + 2
        write_caption(sheet, row, 1, self._translate("results.label_counts"))
        grid = sheet.get_grid(row + 1, 1, len(self._label_texts), 2)
        sheet.write_formula(grid[:, 0], "label", styles.TEXT.replace(shrink=True), label=self._label_cells)
        for index, cell in enumerate(grid[:, 1]):
            sheet.write_formula(cell, "SUM(marks)", COUNT_STYLE, marks=extend_to_last_row(records.selection[:, index]))
        self._layout.defined_names[names.RESULTS_LABEL_COUNTS] = grid[:, 1]

    def compute_effects(self, varied_outputs: Tensor, materialize_columns: MaterializeColumns) -> Effects:
        top_index = self._scores.argmax(1)
        return self._compute_label_effects(top_index, varied_outputs, materialize_columns, "form.against_top")

    def compute_map_coloring(self, outputs: Tensor) -> MapColoring:
        scale = styles.make_diverging_scale(0.5, middle=self._threshold)
        return MapColoring(self.spec.compute_scores(outputs)[:, :1], scale, self._label_texts[0])
