"""Lower graph nodes to formulas. A tensor without cells is inlined into the formulas that read it.

A block of cells is lowered at once, to one expression tree: `elements` has, for each cell, the row-major index of an
element of the node. If the cells need different trees, as at the edge of a padded image, the block is split.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from cellnet.compiler.codegen.index_maps import (
    Terms,
    ViewIndexMaps,
    get_axis_terms,
    get_broadcast_elements,
    get_contraction_terms,
    get_reduction_terms,
)
from cellnet.compiler.codegen.rectangles import find_rectangles, has_uniform_offsets, is_vector_range
from cellnet.compiler.worksheet.cells import Cells, Placeholders, Ranges, wrap_in_condition
from cellnet.formula.tree import Binary, Call, Expr, Literal, Placeholder, Unary
from cellnet.ir.composites import sum_into_elements
from cellnet.ir.interpreter import build_kernel
from cellnet.ir.ops import VIEW_OPS, Axis, Op, Rounding, WindowSpec
from cellnet.ir.precision import MAX_SPLIT_OPERAND, get_split_factor
from cellnet.ir.tensor import LOWEST, Tensor, enumerate_elements, unfold, variable

# Excel allows 8,192 characters and 255 arguments. Half of the length is left for the expression around a reduction.
_MAX_REDUCTION_LENGTH, _MAX_ARGUMENTS = 4000, 250
_MAX_REPEATED_LENGTH = 150  # characters; a longer expression that a formula repeats gets a scratch cell


class Allocation(NamedTuple):
    cells: Cells  # (instances, elements)
    consumer_sheet: str  # the sheet whose formulas read this copy instead of the tensor's primary cells


class StepInput(NamedTuple):
    """The values of a variable of a scan body."""

    sequence: Tensor  # (steps, *variable shape)
    instance_count: int  # of the body: one for each step of each instance of the scan


class SymbolTable:
    """Where formulas find the values of tensors."""

    def __init__(self) -> None:
        self.allocations: dict[Tensor, list[Allocation]] = defaultdict(list)  # the first is the primary one
        self.step_inputs: dict[Tensor, StepInput] = {}


class LoweringJob(NamedTuple):
    """A tensor to be computed in cells."""

    tensor: Tensor
    cells: Cells  # (instances, elements)
    tile_count: int = 1  # the number of equal blocks, each of which a user would fill from one formula
    condition: Cells | None = None  # for each instance, a cell that is 1 unless the instance's cells are to be empty


class _DivergenceError(Exception):
    """The cells of a block need different expression trees."""

    def __init__(self, group_ids: np.ndarray) -> None:
        self.group_ids = group_ids  # for each cell; cells with the same id can share a tree


class _Segment(NamedTuple):
    """Consecutive terms of a reduction: one range for each operand, or one scalar for each."""

    operands: tuple[Expr, ...]
    is_range: bool


def lower_job(
    job: LoweringJob,
    symbols: SymbolTable,
    create_placeholders: Callable[[Cells], Placeholders],
    allocate_scratch: Callable[[Cells, int], Cells],
) -> Iterator[tuple[Cells, list[str]]]:
    """Yield the formulas for the job's cells, and for the scratch cells in their rows that these read."""
    instances, elements = np.divmod(np.arange(job.cells.size), job.tensor.size)
    blocks = np.array_split(np.arange(job.cells.size), job.tile_count)[::-1]
    index_maps = ViewIndexMaps()
    while blocks:
        block = blocks.pop()
        formula_cells = job.cells.reshape(-1)[block]
        placeholders = create_placeholders(formula_cells)
        allocate_cells = partial(allocate_scratch, formula_cells)
        lowering = _BlockLowering(job.cells, placeholders, instances[block], symbols, index_maps, allocate_cells)
        try:
            tree = lowering.lower_tensor(job.tensor, elements[block])
        except _DivergenceError as divergence:
            order = np.argsort(divergence.group_ids, kind="stable")
            group_starts = np.flatnonzero(np.diff(divergence.group_ids[order])) + 1
            blocks += np.split(block[order], group_starts)[::-1]
            continue
        condition = placeholders.add_cells(job.condition.reshape(-1)[instances[block]]) if job.condition else None
        for cells, expression in [*lowering.allocate_intermediates(), (formula_cells, tree)]:
            yield cells, placeholders.format_formulas(wrap_in_condition(expression, condition))


class _BlockLowering:
    """Builds the expression tree of one block. `instances` has the instance of each of its cells."""

    def __init__(
        self,
        job_cells: Cells,
        placeholders: Placeholders,
        instances: np.ndarray,
        symbols: SymbolTable,
        index_maps: ViewIndexMaps,
        allocate_cells: Callable[[int], Cells],
    ) -> None:
        self._job_cells, self._placeholders, self._instances = job_cells, placeholders, instances
        self._symbols, self._index_maps, self._allocate_cells = symbols, index_maps, allocate_cells
        self._scratch_formulas: list[tuple[Cells, Expr]] = []
        self._scratch_ranges: list[tuple[Placeholder, list[Expr]]] = []  # not yet allocated
        self._roundings: dict[tuple[Tensor, bytes], Expr] = {}

    def lower_tensor(self, tensor: Tensor, elements: np.ndarray) -> Expr:
        if cells := self._get_cells(tensor, elements):
            return self._placeholders.add_cells(cells)
        return LOWERING_RULES[tensor.op](self, tensor, elements)

    def allocate_intermediates(self) -> list[tuple[Cells, Expr]]:
        """Allocate the scratch ranges that the tree reads, and return all scratch cells with their expressions."""
        intermediates = list(self._scratch_formulas)
        for placeholder, expressions in self._scratch_ranges:
            cells = self._allocate_cells(len(expressions))
            self._placeholders.fill_ranges(placeholder, Ranges(cells[:, 0], cells[:, -1]))
            intermediates += [(cells[:, index], expression) for index, expression in enumerate(expressions)]
        return intermediates

    def lower_operands(self, node: Tensor, elements: np.ndarray) -> tuple[Expr, ...]:
        return tuple(self.lower_tensor(x, get_broadcast_elements(x, node, elements)) for x in node.inputs)

    def lower_view(self, node: Tensor, elements: np.ndarray) -> Expr:
        return self.lower_tensor(*self._resolve_views(node, elements))

    def lower_variable(self, node: Tensor, elements: np.ndarray) -> Expr:
        assert node in self._symbols.step_inputs, f"{node.attributes} has no cells"
        return self.lower_view(node, elements)

    def lower_scan(self, node: Tensor, elements: np.ndarray) -> Expr:
        """Each step reads the cells of the previous one, so a scan is lowered row by row and is never inlined."""
        raise AssertionError(f"{node} has no cells: materialize it, or return it as an output of the enclosing scan")

    def lower_constant(self, node: Tensor, elements: np.ndarray) -> Expr:
        if node.size == 1:
            return Literal(node.value.item())
        return self._placeholders.add_numbers(node.value.ravel()[elements])

    def lower_rounding(self, node: Tensor, elements: np.ndarray) -> Expr:
        if (key := (node, elements.tobytes())) in self._roundings:
            return self._roundings[key]
        rounding, (operand,) = node.get_attributes(Rounding), self.lower_operands(node, elements)
        if self._placeholders.estimate_length(operand) > _MAX_REPEATED_LENGTH:
            cells = self._allocate_cells(1)[:, 0]
            self._scratch_formulas.append((cells, operand))
            operand = self._placeholders.add_cells(cells)
        scaled = Binary("*", operand, Literal(get_split_factor(rounding.bits)))
        rounded: Expr = Binary("-", scaled, Binary("-", scaled, operand))
        if rounding.may_overflow:
            rounded = Call("IF", (Binary(">", Call("ABS", (operand,)), Literal(MAX_SPLIT_OPERAND)), operand, rounded))
        self._roundings[key] = rounded
        return rounded

    def lower_contraction(self, node: Tensor, elements: np.ndarray) -> Expr:
        return self._sum_products(get_contraction_terms(node, elements))

    def lower_sum(self, node: Tensor, elements: np.ndarray) -> Expr:
        return self._sum_products(self._find_factors(*get_reduction_terms(node, elements)))

    def lower_max(self, node: Tensor, elements: np.ndarray) -> Expr:
        segments = self._split_segments([get_reduction_terms(node, elements)], identity=LOWEST)
        arguments = [segment.operands[0] for segment in segments] or [Literal(LOWEST)]
        return self._join_terms("MAX", arguments, lambda terms: Call("MAX", tuple(terms)))

    def lower_argmax(self, node: Tensor, elements: np.ndarray) -> Expr:
        source, terms = get_reduction_terms(node, elements)
        if terms.shape[1] == 2 and self._get_cells(*self._resolve_views(source, terms)) is None:  # a binary decision
            first, second = (self.lower_tensor(source, column) for column in terms.T)
            return Call("IF", (Binary(">", second, first), Literal(2.0), Literal(1.0)))
        vector = self._lower_vector(source, terms)
        return Call("MATCH", (Call("MAX", (vector,)), vector, Literal(0.0)))

    def lower_take(self, node: Tensor, elements: np.ndarray) -> Expr:
        table, indices = node.inputs
        vector = self._lower_vector(*get_axis_terms(table, (node.get_attributes(Axis).axis,), node, elements))
        return Call("INDEX", (vector, self.lower_tensor(indices, get_broadcast_elements(indices, node, elements))))

    def lower_scatter_add(self, node: Tensor, elements: np.ndarray) -> Expr:
        axis = node.get_attributes(Axis).axis
        bin_index = self._placeholders.add_numbers(np.unravel_index(elements, node.shape)[axis] + 1.0)
        operands = [get_axis_terms(source, (axis,), node, elements) for source in node.inputs]
        terms: list[Expr] = []
        for (updates, indices), is_range in self._split_segments(operands, identity=0):
            if is_range:
                terms.append(Call("SUMIF", (indices, bin_index, updates)))
            else:
                terms.append(Call("IF", (Binary("=", indices, bin_index), updates, Literal(0.0))))
        return self._add_terms(terms)

    def lower_fold(self, node: Tensor, elements: np.ndarray) -> Expr:
        unfolded = unfold(variable("indices", node.shape), node.get_attributes(WindowSpec))
        destinations = build_kernel(unfolded)(enumerate_elements(node.shape))
        return self.lower_tensor(sum_into_elements(node.inputs[0], destinations, node.shape), elements)

    def _find_allocation(self, tensor: Tensor) -> Cells | None:
        """Return the cells to read: a copy for this sheet, or else the primary cells, unless the job computes those."""
        allocations = self._symbols.allocations.get(tensor, ())
        if not allocations or allocations[0].cells is self._job_cells:
            return None
        if any(allocation.cells is self._job_cells for allocation in allocations):
            return allocations[0].cells
        local_copies = [allocation for allocation in allocations if allocation.consumer_sheet == self._job_cells.sheet]
        return (local_copies[-1] if local_copies else allocations[0]).cells

    def _get_instances(self, instance_count: int, elements: np.ndarray) -> np.ndarray:
        """Return the instance that each cell reads, of a tensor with `instance_count` instances.

        Instances nest in row-major order: all steps of a scan read the same instance of a tensor outside it.
        """
        instances = self._instances * instance_count // self._job_cells.shape[0]
        return instances.reshape(-1, *(1,) * (elements.ndim - 1))

    def _get_cells(self, tensor: Tensor, elements: np.ndarray) -> Cells | None:
        if (cells := self._find_allocation(tensor)) is None:
            return None
        instance_count, element_count = cells.shape
        if instance_count > 1:
            elements = self._get_instances(instance_count, elements) * element_count + elements
        return Cells(cells.sheet, cells.rows.take(elements), cells.columns.take(elements))

    def _resolve_views(self, tensor: Tensor, elements: np.ndarray) -> Terms:
        """Follow views without cells. Stops at a concatenation only if each formula reads several of its inputs."""
        while self._find_allocation(tensor) is None:
            if tensor in self._symbols.step_inputs:
                sequence, instance_count = self._symbols.step_inputs[tensor]
                steps = self._get_instances(instance_count, elements) % sequence.shape[0]
                tensor, elements = sequence, steps * tensor.size + elements
                continue
            input_index = 0
            if tensor.op is Op.CONCATENATE:
                input_indices = self._index_maps.get_input_indices(tensor, elements).reshape(len(elements), -1)
                if (input_indices != input_indices[0]).any():
                    raise _DivergenceError(np.unique(input_indices, axis=0, return_inverse=True)[1].ravel())
                input_index = input_indices[0, 0]
                if (input_indices != input_index).any():
                    break
            elif tensor.op not in VIEW_OPS:
                break
            tensor, elements = tensor.inputs[input_index], self._index_maps.get_source_elements(tensor, elements)
        return tensor, elements

    def _find_factors(self, tensor: Tensor, elements: np.ndarray) -> list[Terms]:
        """Flatten the products without cells, so that their sum can become a SUMPRODUCT."""
        node, elements = self._resolve_views(tensor, elements)
        if node.op is not Op.MULTIPLY or self._find_allocation(node) is not None:
            return [(node, elements)]
        operands = [(source, get_broadcast_elements(source, node, elements)) for source in node.inputs]
        return [factor for operand in operands for factor in self._find_factors(*operand)]

    def _sum_products(self, factors: list[Terms]) -> Expr:
        function = "SUMPRODUCT" if len(factors) > 1 else "SUM"
        terms = [
            Call(function, operands) if is_range else reduce(partial(Binary, "*"), operands)
            for operands, is_range in self._split_segments(factors, identity=0)
        ]
        return self._add_terms(terms)

    def _add_terms(self, terms: list[Expr]) -> Expr:
        return self._join_terms("SUM", terms or [Literal(0.0)], lambda chunk: reduce(partial(Binary, "+"), chunk))

    def _join_terms(self, function: str, terms: list[Expr], join: Callable[[list[Expr]], Expr]) -> Expr:
        """Return `join(terms)` or, if that is too long, `function` of scratch cells that each join a chunk of them."""
        chunks: list[list[Expr]] = [[]]
        chunk_length = 0
        for term in terms:
            term_length = self._placeholders.estimate_length(term) + 1
            chunk_length += term_length
            if chunks[-1] and (chunk_length > _MAX_REDUCTION_LENGTH or len(chunks[-1]) == _MAX_ARGUMENTS):
                chunks.append([])
                chunk_length = term_length
            chunks[-1].append(term)
        if len(chunks) == 1:
            return join(terms)
        return Call(function, (self._reserve_scratch_range(list(map(join, chunks))),))

    def _reserve_scratch_range(self, expressions: list[Expr]) -> Expr:
        placeholder = self._placeholders.reserve_ranges()
        self._scratch_ranges.append((placeholder, expressions))
        return placeholder

    def _lower_vector(self, tensor: Tensor, elements: np.ndarray) -> Expr:
        """Return the terms as the one-dimensional range that INDEX and MATCH need, in scratch cells if necessary."""
        terms = self._resolve_views(tensor, elements)
        cells = self._get_cells(*terms)
        if cells is not None and is_vector_range(cells):
            return self._split_segments([terms])[0].operands[0]
        return self._reserve_scratch_range([self.lower_tensor(tensor, column) for column in elements.T])

    def _split_segments(self, operands: list[Terms], identity: float | None = None) -> list[_Segment]:
        """Cover the terms with the fewest ranges that suit all operands, and with scalars elsewhere.

        Terms in which an operand is the constant `identity` are omitted.
        """
        operands = [self._resolve_views(*terms) for terms in operands]
        operand_cells = [self._get_cells(*terms) for terms in operands]
        inlined = [terms for terms, cells in zip(operands, operand_cells, strict=True) if cells is None]
        for node, elements in inlined:
            if node.op is Op.CONSTANT and node.size == 1 and node.value.item() == identity:
                return []
            if node.op is Op.CONCATENATE:
                input_indices = self._index_maps.get_input_indices(node, elements[0])
                masks = (input_indices == index for index in np.unique(input_indices))
                groups = ([(tensor, terms[:, mask]) for tensor, terms in operands] for mask in masks)
                return [segment for group in groups for segment in self._split_segments(group, identity)]
        ranges = [cells for cells in operand_cells if cells is not None and has_uniform_offsets(cells)]
        term_count = operands[0][1].shape[1]
        runs = find_rectangles(ranges) if len(ranges) == len(operands) else [(i, i) for i in range(term_count)]
        segments = []
        for first, last in runs:
            if first == last:
                expressions = [self.lower_tensor(tensor, elements[:, first]) for tensor, elements in operands]
            else:
                expressions = [self._placeholders.add_ranges(Ranges(x[:, first], x[:, last])) for x in ranges]
            segments.append(_Segment(tuple(expressions), is_range=first != last))
        return segments


# (block, a node that the block does not read from cells, elements) -> expression
type LoweringRule = Callable[[_BlockLowering, Tensor, np.ndarray], Expr]


def _use_operator(operator: str) -> LoweringRule:
    return lambda block, node, elements: Binary(operator, *block.lower_operands(node, elements))


def _use_function(name: str) -> LoweringRule:
    return lambda block, node, elements: Call(name, block.lower_operands(node, elements))


LOWERING_RULES: dict[Op, LoweringRule] = {
    Op.VARIABLE: _BlockLowering.lower_variable,
    Op.CONSTANT: _BlockLowering.lower_constant,
    Op.ADD: _use_operator("+"),
    Op.SUBTRACT: _use_operator("-"),
    Op.MULTIPLY: _use_operator("*"),
    Op.DIVIDE: _use_operator("/"),
    Op.POWER: _use_operator("^"),
    Op.NEGATE: lambda block, node, elements: Unary("-", *block.lower_operands(node, elements)),
    Op.ABS: _use_function("ABS"),
    Op.FLOOR: _use_function("INT"),
    Op.ROUND_SIGNIFICAND: _BlockLowering.lower_rounding,
    Op.SQRT: _use_function("SQRT"),
    Op.EXP: _use_function("EXP"),
    Op.LOG: _use_function("LN"),
    Op.SIN: _use_function("SIN"),
    Op.COS: _use_function("COS"),
    Op.TANH: _use_function("TANH"),
    Op.NORMAL_CDF: _use_function("NORMSDIST"),
    Op.MAXIMUM: _use_function("MAX"),
    Op.MINIMUM: _use_function("MIN"),
    Op.GREATER: _use_operator(">"),
    Op.LESS: _use_operator("<"),
    Op.EQUAL: _use_operator("="),
    Op.WHERE: _use_function("IF"),
    Op.NUMBER_OR_ZERO: _use_function("N"),
    Op.IS_NUMBER: _use_function("ISNUMBER"),
    Op.CONTRACT: _BlockLowering.lower_contraction,
    Op.SUM: _BlockLowering.lower_sum,
    Op.MAX: _BlockLowering.lower_max,
    Op.ARGMAX: _BlockLowering.lower_argmax,
    Op.TAKE: _BlockLowering.lower_take,
    Op.SCATTER_ADD: _BlockLowering.lower_scatter_add,
    Op.FOLD: _BlockLowering.lower_fold,
    Op.SCAN: _BlockLowering.lower_scan,
    **dict.fromkeys([*VIEW_OPS, Op.CONCATENATE], _BlockLowering.lower_view),
}
