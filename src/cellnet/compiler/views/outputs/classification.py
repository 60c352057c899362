"""A classification output: the predicted label, the runner-up, and the accuracy of the scored records."""

import math

import numpy as np

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.answer import ClassificationCells
from cellnet.compiler.views.columns import add_drop_down
from cellnet.compiler.views.outputs.base import HEADLINE_STYLE, Effects, MapColoring, MaterializeColumns
from cellnet.compiler.views.outputs.labeled import SUBTITLE_STYLE, LabeledOutputView
from cellnet.compiler.views.panels import FIRST_PANEL_ROW, PANEL_NOTE, Panels
from cellnet.compiler.views.records import RecordTable, ResultColumns, ScoredRecords
from cellnet.compiler.views.results import COUNT_STYLE, ResultsSheet, extend_to_last_row
from cellnet.compiler.views.shapes import (
    MAX_CONFUSION_CLASSES,
    allocate_confusion_matrix,
    write_caption,
    write_column_headers,
)
from cellnet.compiler.views.validation import CategoryLookup
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW
from cellnet.ir.tensor import Tensor, variable, where
from cellnet.nn.labels import Label
from cellnet.nn.network import Network
from cellnet.nn.signature import DEFAULT_THRESHOLD, ClassificationOutput
from cellnet.schema import names

_MAX_BARS = 16  # more labels get a heat map
_HEAT_MAP_COLUMNS, _MAX_HEAT_MAP_ROWS = 10, 20


class ClassificationView(LabeledOutputView):
    spec: ClassificationOutput
    classification: ClassificationCells
    has_target_column = True

    def __init__(self, layout: Layout, network: Network, output: Tensor) -> None:
        super().__init__(layout, network, output)
        sheet, score_cells = self.answer_sheet, layout.defined_names[names.SCORES]
        write_column_headers(sheet, FIRST_CONTENT_ROW, 4, [layout.translate("answer.rest")])
        titles = [layout.translate(f"answer.{key}") for key in ("predicted", "below", "runner_up")]
        write_column_headers(sheet, FIRST_CONTENT_ROW, 6, titles)
        predicted_cell, bound_cell, runner_up_cell = sheet.get_row_range(FIRST_CONTENT_ROW + 1, 6, 3)

        predicted_index, lower_bound = self.spec.select_labels(self._scores), variable("lower bound", ())
        other_scores = where(self._label_numbers.equals(predicted_index), lower_bound, self._scores)
        runner_up_index = other_scores.argmax(1)
        sheet.write_formula(bound_cell, "MIN(scores)-1", styles.FORMULA, scores=score_cells.bounding_range)
        layout.bind_tensor(lower_bound, bound_cell)
        layout.materialize_tensor(other_scores, score_cells.shift_by(column_offset=1), styles.FORMULA)
        layout.materialize_tensor(predicted_index, predicted_cell, styles.INTEGER)
        layout.materialize_tensor(runner_up_index, runner_up_cell, styles.INTEGER)
        self._predicted_cell, self._runner_up_cell = predicted_cell, runner_up_cell
        self.classification = ClassificationCells(self._label_numbers, predicted_index)

    def _describe_threshold(self) -> str | None:
        if self.spec.threshold is None:
            return None
        return self._translate("answer.threshold", label=self._label_texts[1], threshold=self.spec.threshold)

    def add_prediction_panel(self, panels: Panels) -> None:
        sheet, label_count = panels.sheet, len(self._label_texts)
        headline_rows, subtitle_rows = panels.count_rows(88), panels.count_rows(30)
        widths, score_rows = self._list_bar_widths(), self._count_bar_rows(panels)
        if label_count > _MAX_BARS:
            widths = [26] * _HEAT_MAP_COLUMNS
            score_rows = min(math.ceil(label_count / _HEAT_MAP_COLUMNS), _MAX_HEAT_MAP_ROWS)
        left = panels.add_panel(self._format_title(), widths, headline_rows + subtitle_rows + score_rows)
        labels = self._label_cells.bounding_range
        headline = panels.merge_rows(FIRST_PANEL_ROW, headline_rows)
        self._write_prediction(
            headline, "INDEX(labels,number)", HEADLINE_STYLE, labels=labels, number=self._predicted_cell
        )
        sheet.write_formula(
            panels.merge_rows(FIRST_PANEL_ROW + headline_rows, subtitle_rows),
            'IF(status>0,"",prefix&INDEX(labels,number))',
            SUBTITLE_STYLE,
            status=self._layout.defined_names[names.INPUT_STATUS],
            prefix=self._translate("front.runner_up"),
            labels=labels,
            number=self._runner_up_cell,
        )
        row = FIRST_PANEL_ROW + headline_rows + subtitle_rows
        if label_count > _MAX_BARS:
            self._add_heat_map(
                panels, sheet.get_grid(row, left, score_rows, _HEAT_MAP_COLUMNS).reshape(-1)[:label_count]
            )
        else:
            self._add_bars(panels, sheet.get_cell(row, left))
        if description := self._describe_threshold():
            cell = panels.merge_rows(row + score_rows, panels.count_rows(40))
            sheet.write_values(cell, description, PANEL_NOTE.replace(shrink=False, wrap=True))

    def _add_heat_map(self, panels: Panels, cells: Cells) -> None:
        style = styles.PIXEL.replace(size=7, outline=styles.BORDER_COLOR)
        self._layout.display_tensor(self._mask_scores()[:, : cells.size], cells, style)
        scale = styles.make_sequential_scale(0, 1) if self.spec.has_probabilities else styles.make_diverging_scale()
        panels.sheet.add_color_scale(cells, scale)

    def _decode_records(self, table: RecordTable, results: ResultColumns, output: Tensor, is_valid: Cells) -> Cells:
        scores = self._materialize_scores(table, results, output, is_valid)
        if self.spec.threshold is None:  # the Row audit needs each row's maximum to recalculate an argmax
            table.materialize_intermediate(scores.max(1), table.add_column("records.best"), is_valid)
        indices = table.add_column("answer.predicted")
        self._layout.materialize_tensor(self.spec.select_labels(scores), indices, styles.INTEGER, condition=is_valid)
        style, labels = styles.GENERAL.replace(bold=True), self._label_cells.bounding_range
        table.sheet.write_formula(
            results.prediction, "INDEX(labels,number)", style, is_valid, labels=labels, number=indices
        )
        return indices

    def decode_outputs(self, outputs: np.ndarray) -> list[Label]:
        return [self.spec.labels[index] for index in self.spec.predict_classes(outputs)]

    def add_metrics(self, results_sheet: ResultsSheet, records: ScoredRecords) -> None:
        assert records.selection
        table, is_valid, labels = records.table, records.status.is_valid, self._label_cells
        sheet, targets = table.sheet, self._layout.defined_names[names.ROWS_ACTUAL]
        add_drop_down(sheet, targets, None, styles.INPUT, self.spec.labels, labels)
        true_indices, is_correct, pairs = map(table.add_column, ("score.position", "steps.right", "score.pair"))
        lookup = CategoryLookup(self.spec.labels, labels, labels.shift_by(column_offset=-1))
        lookup.write_indices(sheet, true_indices, targets, is_valid)
        arguments = {"actual": true_indices, "predicted": records.selection, "target": targets}
        for cells, formula in (is_correct, "IF(actual=predicted,1,0)"), (pairs, f"actual*{labels.size}+predicted"):
            sheet.write_formula(cells, f'IF(actual>0,{formula},"")', styles.INTEGER, is_valid, **arguments)
        sheet.add_conditional_style(targets, 'AND(ISNUMBER(actual),actual=0,target<>"")', styles.WARNING, **arguments)

        marks = extend_to_last_row(is_correct)
        count = results_sheet.add_metric("judged", "COUNT(marks)", COUNT_STYLE, marks=marks)
        style = styles.FORMULA.replace(bold=True, number_format="0.00%")
        results_sheet.add_metric("accuracy", 'IF(count>0,SUM(marks)/count,"")', style, count=count, marks=marks)
        if labels.size <= MAX_CONFUSION_CLASSES:
            self._add_confusion_matrix(results_sheet, pairs)

    def _add_confusion_matrix(self, results_sheet: ResultsSheet, pairs: Cells) -> None:
        """`pairs` holds true index * label count + predicted index for each record."""
        sheet, row, labels = results_sheet.sheet, results_sheet.last_row + 2, self._label_cells
        write_caption(sheet, row, 1, self._translate("results.confusion"))
        *headers, matrix = allocate_confusion_matrix(sheet, row + 1, 2, labels.size)
        for cells in headers:
            sheet.write_formula(cells, "label", styles.HEADER.replace(wrap=False, shrink=True), label=labels)
        true_indices, predicted_indices = np.indices(matrix.shape) + 1
        codes = true_indices * labels.size + predicted_indices
        sheet.write_formula(matrix, "COUNTIF(pairs,code)", COUNT_STYLE, pairs=extend_to_last_row(pairs), code=codes)
        sheet.add_color_scale(matrix, styles.make_sequential_scale(0, None, styles.BLUE))
        self._layout.defined_names[names.RESULTS_CONFUSION] = matrix

    def compute_effects(self, varied_outputs: Tensor, materialize_columns: MaterializeColumns) -> Effects:
        predicted_index = self.classification.predicted_index
        return self._compute_label_effects(predicted_index, varied_outputs, materialize_columns, "form.against_share")

    def compute_map_coloring(self, outputs: Tensor) -> MapColoring:
        """With two labels, the neutral color is the decision boundary. With more, each label has a color."""
        spec, scores, label_count = self.spec, self.spec.compute_scores(outputs), len(self.spec.labels)
        if label_count > 2:
            stops = (1, styles.BLUE), ((1 + label_count) / 2, "9BD3A8"), (label_count, styles.ORANGE)
            return MapColoring(spec.select_labels(scores), styles.ColorScaleRule(stops))
        if spec.size == 2 and spec.threshold is None:
            scale = styles.make_diverging_scale(1 if spec.has_probabilities else None)
            return MapColoring(scores[:, 1:] - scores[:, :1], scale)
        threshold = DEFAULT_THRESHOLD if spec.threshold is None else spec.threshold
        return MapColoring(scores[:, 1:], styles.make_diverging_scale(0.5, middle=threshold))

    def compute_map_symbols(self, targets: Tensor) -> Tensor:
        return targets.argmax(1) if self.spec.size > 1 else super().compute_map_symbols(targets)
