"""Cell allocation. Views first declare which tensors get cells and where; formulas are emitted afterwards."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cellnet.compiler.codegen.lowering import Allocation, LoweringJob, StepInput, SymbolTable, lower_job
from cellnet.compiler.worksheet.cells import Anchors, Cells
from cellnet.compiler.worksheet.localization import Messages
from cellnet.compiler.worksheet.sheet import FIRST_CONTENT_ROW, Sheet
from cellnet.compiler.worksheet.styles import NOTE, Style
from cellnet.ir.interpreter import Function
from cellnet.ir.ops import Op, ScanBody, ScanSpec
from cellnet.ir.scan import get_result_columns, stack_step_inputs
from cellnet.ir.tensor import Tensor


class Layout:
    """The sheets of a workbook, and the cells of its tensors.

    Cells hold a tensor's elements in row-major order. A multiple of that many cells holds several instances of the
    tensor, such as the steps of a scan or the rows of a scoring sheet.
    """

    def __init__(self, translate: Messages) -> None:
        self.translate = translate
        self.sheets: dict[str, Sheet] = {}
        self.defined_names: dict[str, Cells] = {}
        self._symbols = SymbolTable()
        self._pending_jobs: list[tuple[LoweringJob, Style]] = []
        self._zero_default_tensors: set[Tensor] = set()

    def add_sheet(self, key: str, column_width: int, row_height: int = 20, **fields: object) -> Sheet:
        """Add a sheet whose name, title and note are the messages under `key`, formatted with `fields`."""
        name, title, note = (self.translate(f"{key}.{part}", **fields) for part in ("sheet", "title", "note"))
        self.sheets[name] = Sheet(name, title, note, column_width, row_height)
        return self.sheets[name]

    def bind_tensor(self, tensor: Tensor, cells: Cells, consumer_sheet: Sheet | None = None) -> Cells:
        """Declare that `cells`, which the caller fills, hold `tensor`."""
        assert cells.size % tensor.size == 0
        sheet_name = consumer_sheet.name if consumer_sheet else cells.sheet
        # Contiguous copies, because `take` would copy a strided array on each lookup.
        rows, columns = (indices.flatten().reshape(-1, tensor.size) for indices in (cells.rows, cells.columns))
        self._symbols.allocations[tensor].append(Allocation(Cells(cells.sheet, rows, columns), sheet_name))
        return cells

    def materialize_tensor(
        self,
        tensor: Tensor,
        cells: Cells,
        style: Style,
        consumer_sheet: Sheet | None = None,
        *,
        tile_count: int = 1,
        condition: Cells | None = None,
        defaults_to_zero: bool = False,
    ) -> Cells:
        """Compute `tensor` in `cells`. If it has cells already, these are a copy that `consumer_sheet` reads.

        Where `condition` is not 1, the cells hold empty text, or 0 with `defaults_to_zero`.
        A SCAN node has shape (steps, width), so cells in its shape give each step a row.
        """
        self.bind_tensor(tensor, cells, consumer_sheet)
        if tensor.op is Op.SCAN and len(self._symbols.allocations[tensor]) == 1:
            self._materialize_scan(tensor, cells, style, condition)
            return cells
        if defaults_to_zero:
            self._zero_default_tensors.add(tensor)
        job = LoweringJob(tensor, self._symbols.allocations[tensor][-1].cells, tile_count, condition)
        self._pending_jobs.append((job, style))
        return cells

    def materialize_steps(
        self,
        body: ScanBody,
        inputs: Sequence[Tensor | Cells],
        results: Sequence[tuple[Cells, Style]],
        condition: Cells | None = None,
    ) -> None:
        """Compute one instance of `body` for each step. All steps read the same cells of `body.shared`.

        `inputs` has the values of each of `body.variables`, and `results` the cells of each of `body.results`, with
        the steps along the first axis.
        """
        for variable, values in zip(body.variables, inputs, strict=True):
            if isinstance(values, Cells):
                self.bind_tensor(variable, values)
            else:
                self._symbols.step_inputs[variable] = StepInput(values, instance_count=results[0][0].shape[0])
        for result, (cells, style) in zip(body.results, results, strict=True):
            # LibreOffice Calc evaluates a column of equivalent formulas as one unit, and can then detect a false cycle
            # between the columns of a recurrence (Err:522). With every row anchored, no two formulas are equivalent.
            if (sheet := self.sheets[cells.sheet]).anchors is Anchors.CONSTANT_ROWS:
                sheet.anchors = Anchors.ALL_ROWS
            if result in body.shared:  # it has no instance for each step, and formulas outside the scan may read it
                self.display_tensor(result, cells, style, condition)
            else:
                self.materialize_tensor(result, cells, style, condition=condition)

    def display_tensor(self, tensor: Tensor, cells: Cells, style: Style, condition: Cells | None = None) -> Cells:
        """Compute `tensor` in `cells` that no other formula reads."""
        self._pending_jobs.append((LoweringJob(tensor, cells.reshape(-1, tensor.size), condition=condition), style))
        return cells

    def write_constant(self, tensor: Tensor, cells: Cells, style: Style, values: np.ndarray | None = None) -> Cells:
        """Bind `tensor` to plain numbers: `values`, or by default the value of its constant expression."""
        self.sheets[cells.sheet].write_values(cells, Function([], [tensor])()[0] if values is None else values, style)
        return self.bind_tensor(tensor, cells)

    def link_copies(self, parameter: Tensor, style: Style) -> None:
        """Fill each further binding of a shared parameter with references to its primary cells."""
        for allocation in self._symbols.allocations[parameter][1:]:
            self._pending_jobs.append((LoweringJob(parameter, allocation.cells), style))

    def get_primary_cells(self, tensor: Tensor) -> Cells:
        """Return the first cells that a tensor with one instance was bound to, in the tensor's shape."""
        return self._symbols.allocations[tensor][0].cells.reshape(*tensor.shape)

    def emit_formulas(self) -> None:
        """Lower the pending tensors and write their formulas to the sheets."""
        for sheet in self.sheets.values():
            jobs = [(job, style) for job, style in self._pending_jobs if job.cells.sheet == sheet.name]
            scratch = _ScratchArea(sheet, [job.cells for job, _ in jobs], self.translate("partial_sums"))
            for job, style in jobs:
                for cells, formulas in lower_job(job, self._symbols, sheet.create_placeholders, scratch.allocate_cells):
                    if job.tensor in self._zero_default_tensors:
                        formulas = [formula.removesuffix('"")') + "0)" for formula in formulas]
                    sheet.write_formula_texts(cells, formulas, style)
        self._pending_jobs.clear()

    def _materialize_scan(self, node: Tensor, cells: Cells, style: Style, condition: Cells | None) -> None:
        body, (step_count, width) = node.get_attributes(ScanSpec).body, node.shape
        rows = cells.reshape(-1, width)  # for each step of each instance
        results = [(rows[:, columns], style) for columns in get_result_columns(body)]
        step_condition = condition.reshape(-1)[np.arange(rows.shape[0]) // step_count] if condition else None
        self.materialize_steps(body, stack_step_inputs(node), results, step_condition)


class _ScratchArea:
    """Cells for intermediate results, to the right of all other contents of a sheet."""

    def __init__(self, sheet: Sheet, reserved_cells: list[Cells], title: str) -> None:
        self._sheet, self._reserved_cells, self._title = sheet, reserved_cells, title
        self._next_column_by_row: dict[int, int] = {}

    @cached_property
    def _first_column(self) -> int:
        used_cells = [*self._reserved_cells, *(content.cells for content in self._sheet.contents)]
        column = 2 + max(area.right for area in [*(cells.area for cells in used_cells), *self._sheet.merged_areas])
        self._sheet.write_values(self._sheet.get_cell(FIRST_CONTENT_ROW, column), self._title, NOTE)
        return column

    def allocate_cells(self, formula_cells: Cells, count: int) -> Cells:
        """Allocate `count` unused cells in the row of each formula cell. Returns shape (len(formula_cells), count)."""
        first_columns = []
        for row in formula_cells.rows.tolist():
            first_columns.append(self._next_column_by_row.get(row, self._first_column))
            self._next_column_by_row[row] = first_columns[-1] + count
        columns = np.add.outer(first_columns, np.arange(count))
        return Cells.from_indices(formula_cells.sheet, formula_cells.rows[:, None], columns)
