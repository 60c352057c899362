"""The training dashboard: the editable learning rates, and each epoch's loss and metric as a table and as charts."""

from collections.abc import Sequence

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.pickers import Picker
from cellnet.compiler.views.shapes import write_ordinals
from cellnet.compiler.views.steps import RunCells
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.cells import Cells, Ranges
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Chart
from cellnet.schema import names
from cellnet.training.trainer import TrainingPlan

SELECTED_ROW_STYLE = styles.ConditionalStyle(fill="FFF6D6", bold=True)

_TABLE_HEADER_ROW = FIRST_CONTENT_ROW + 7
_CHART_ROW_COUNT = 14
_COLUMN_WIDTH, _LABEL_WIDTH = 78, 200


class Dashboard:
    def __init__(self, layout: Layout, plan: TrainingPlan) -> None:
        self._layout, self._plan = layout, plan
        self.sheet = sheet = layout.add_sheet("training", _COLUMN_WIDTH)
        sheet.widths[1] = _LABEL_WIDTH
        rates = plan.config.learning_rates
        titles = [layout.translate("training.run", number=index + 1) for index in range(len(rates))]
        sheet.write_values(sheet.get_row_range(FIRST_CONTENT_ROW, 2, len(rates)), titles, styles.HEADER)
        rate_cells = self._add_labeled_row(1, "rate", len(rates))
        self.learning_rates = list(sheet.write_values(rate_cells, rates, styles.INPUT.replace(bold=True)))
        layout.defined_names[names.LEARNING_RATE] = self.learning_rates[0]

    def write_results(self, runs: Sequence[RunCells], epoch_picker: Picker) -> Cells:
        """Write the table and the charts. Returns the cell with the selected epoch's row in a run's history."""
        layout, sheet = self._layout, self.sheet
        sheet.write_values(
            sheet.merge_box(_TABLE_HEADER_ROW - 1, 1, height=2), layout.translate("epoch"), styles.HEADER
        )
        epochs = write_ordinals(sheet, sheet.get_column_range(_TABLE_HEADER_ROW + 1, 1, self._plan.epoch_count))
        layout.defined_names[names.LOSS] = self._add_curves(0, "loss", [run.losses for run in runs], epochs)[:, 0]
        self._add_metric([run.metrics for run in runs], epochs)

        selected_epoch = self._add_labeled_row(3, "training.shown")
        sheet.write_formula(selected_epoch, epoch_picker.format_value("cell"), styles.INTEGER, cell=epoch_picker.cell)
        link_cell = sheet.get_cell(FIRST_CONTENT_ROW + 3, 3)
        sheet.write_link(link_cell, layout.translate("training.change"), epoch_picker.cell, styles.LINK)
        sheet.add_conditional_style(epochs, "epoch=selected", SELECTED_ROW_STYLE, epoch=epochs, selected=selected_epoch)
        formula = f"epoch*{self._plan.sample_count}+1"
        return sheet.write_formula(
            self._add_labeled_row(4, "training.row"), formula, styles.INTEGER, epoch=selected_epoch
        )

    def _add_labeled_row(self, row_offset: int, message_key: str, width: int = 1) -> Cells:
        row, label = FIRST_CONTENT_ROW + row_offset, self._layout.translate(message_key)
        self.sheet.write_values(self.sheet.get_cell(row, 1), label, styles.TEXT.replace(shrink=True))
        return self.sheet.get_row_range(row, 2, width)

    def _add_metric(self, sample_metrics: list[Cells], epochs: Cells) -> None:
        """Add the curves of the metric, and each run's first epoch with full accuracy or with the lowest error."""
        if self._plan.reports_accuracy:
            table = self._add_curves(1, "accuracy", sample_metrics, epochs)
            style = styles.ConditionalStyle(styles.GREEN, bold=True)
            self.sheet.add_conditional_style(table, "cell=1", style, cell=table)
            cells, optimum = self._add_labeled_row(2, "training.perfect", len(sample_metrics)), "1"
            self._layout.defined_names |= {names.ACCURACY: table[:, 0], names.FIRST_PERFECT_EPOCH: cells[0]}
        else:
            run_count = len(sample_metrics)
            self.sheet.set_widths(2 + run_count, [max(_COLUMN_WIDTH, _LABEL_WIDTH // run_count)] * run_count)
            table = self._add_curves(1, "training.mean_error", sample_metrics, epochs)
            cells, optimum = self._add_labeled_row(2, "training.best_epoch", len(sample_metrics)), "MIN(curve)"
            self._layout.defined_names |= {names.MEAN_ERROR: table[:, 0], names.BEST_EPOCH: cells[0]}
        formula = f'IFERROR(MATCH({optimum},curve,0),"–")'
        self.sheet.write_formula(cells, formula, styles.INTEGER.replace(bold=True), curve=Ranges(table[0], table[-1]))

    def _add_curves(self, chart_index: int, message_key: str, sample_values: list[Cells], epochs: Cells) -> Cells:
        """Tabulate and chart each run's mean of `sample_values` by epoch. Returns cells of shape (epochs, runs).

        Each sample's value is the one just before the step that trains on it.
        """
        sheet, title, run_count = self.sheet, self._layout.translate(message_key), len(sample_values)
        is_fraction, first_column = message_key == "accuracy", 2 + chart_index * run_count
        header_style = styles.HEADER.replace(bold=False, wrap=False, shrink=True)
        style = styles.FORMULA.replace(number_format="0%" if is_fraction else "0.0000")
        sheet.write_values(sheet.merge_box(_TABLE_HEADER_ROW - 1, first_column, width=run_count), title, styles.HEADER)
        table = sheet.get_grid(_TABLE_HEADER_ROW + 1, first_column, epochs.size, run_count)
        curves = [table[:, index] for index in range(run_count)]
        for curve, values, rate in zip(curves, sample_values, self.learning_rates, strict=True):
            by_epoch = values.reshape(epochs.size, -1)
            sheet.write_formula(curve[0].shift_by(row_offset=-1), '"η = "&rate', header_style, rate=rate)
            sheet.write_formula(curve, "AVERAGE(rows)", style, rows=Ranges(by_epoch[:, 0], by_epoch[:, -1]))
        anchor = sheet.get_cell(FIRST_CONTENT_ROW + _CHART_ROW_COUNT * chart_index, 2 * run_count + 3)
        sheet.charts.append(Chart(title, anchor, self._layout.translate("epoch"), epochs, curves, is_fraction))
        return table
