"""Compile a pattern's syntax tree to a closure that evaluates any block of its cells.

Binding resolves everything that does not depend on values: names, which references are read, and whether a range
in a scalar position is implicitly intersected or evaluated as an array.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cellnet.engine.binding.fusion import ProductSum, RangeOperand, fuse_product_sums
from cellnet.engine.binding.tables import find_enclosing_tables, resolve_table_selector
from cellnet.engine.binding.template import FormulaTemplate
from cellnet.engine.closures import Lambda, invoke_lambda, limit_call_count
from cellnet.engine.frame import EvaluationFrame, Evaluator, FormulaResult, ValuesEvaluator
from cellnet.engine.functions import FUNCTIONS, is_excel_function, normalize_function_name
from cellnet.engine.functions.declaration import SheetFunction
from cellnet.engine.functions.parameters import AggregateArgument, ArrayMode, Form, Parameter, read_aggregate_argument
from cellnet.engine.signals import UnsupportedFormulaError, require_uniform
from cellnet.engine.source import WorkbookSource
from cellnet.engine.storage.keys import Areas, unpack_key
from cellnet.engine.storage.values import OMITTED, Values
from cellnet.formula import tree
from cellnet.formula.parser import FormulaSyntaxError
from cellnet.formula.patterns import parse_pattern
from cellnet.formula.values import CellError, CellValue
from cellnet.xlsx.document import TableEntry

MAX_NESTING = 150  # Excel allows 64 levels of functions; operators and names also count here

_RANGE_OPERATORS = (":", " ", ",")


class BoundFormula(NamedTuple):
    """`evaluate` reads its rows of `operands[i]` and `numbers[i]` as `block.ranges[i]` and `block.numbers[i]`."""

    evaluate: ValuesEvaluator
    operands: list[Areas]
    numbers: list[np.ndarray]
    reads: list[Areas]  # the operands whose values are used, not only their addresses
    computes_references: bool


class _UseSite(NamedTuple):
    """The context in which an expression is bound."""

    template: FormulaTemplate
    form: Form  # the form that its consumer requires
    is_array: bool  # ranges are evaluated as arrays, without implicit intersection
    is_array_formula: bool  # inside an array formula, a defined name or a LAMBDA
    variables: frozenset[str] = frozenset()
    depth: int = 0

    def wrap_evaluator(self, evaluate: Evaluator) -> ValuesEvaluator:
        """Return an evaluator that reads the result of `evaluate` as an array or a scalar, as this site requires."""
        if self.is_array:
            return lambda frame: frame.read_array(evaluate(frame))
        return lambda frame: frame.read_scalar(evaluate(frame))


def bind_template(source: WorkbookSource, template: FormulaTemplate, is_array: bool) -> BoundFormula:
    """Bind `template`, as an array formula if `is_array`. A LAMBDA that is never called evaluates to #CALC!."""
    binder = _Binder(source, int(unpack_key(template.formula_keys[0])[0]))
    site = _UseSite(template, Form.SCALAR, is_array, is_array)
    body, calc_error = site.wrap_evaluator(binder.bind_pattern(site)), Values.from_scalar(CellError.CALC)

    def evaluate(frame: EvaluationFrame) -> Values:
        values = body(frame)
        return calc_error if isinstance(values, Lambda) else values

    return BoundFormula(evaluate, binder.operands, binder.numbers, binder.reads, binder.computes_references)


def _bind_constant(value: CellValue) -> Evaluator:
    values = OMITTED if value is None else Values.from_scalar(value)
    return lambda frame: values


def _bind_unsupported(cause: str) -> Evaluator:
    """Defer the error to evaluation, so that an unsupported expression in an untaken branch is harmless."""

    def raise_error(frame: EvaluationFrame) -> NoReturn:
        raise UnsupportedFormulaError(cause)

    return raise_error


def _normalize_variable(raw_name: str) -> str:
    """Return the name of a LET or LAMBDA variable in lowercase, without the prefix that files add."""
    return re.sub(r"^_xl(pm|op)\.", "", raw_name.lower())


def _is_parenthesized(pattern: str) -> bool:
    """Return whether one pair of parentheses encloses all of `pattern`."""
    text = re.sub(r"\"[^\"]*\"|'[^']*'", "", pattern).strip()
    depths = accumulate({"(": 1, ")": -1}.get(character, 0) for character in text[:-1])
    return text.startswith("(") and all(depths)


class _Binder:
    """Binds one template, and collects the operands and numbers that its blocks must provide."""

    def __init__(self, source: WorkbookSource, sheet_index: int) -> None:
        self._source, self._sheet_index = source, sheet_index
        self._bound_names: dict[tuple[str, Form, bool], Evaluator | None] = {}  # None while binding is in progress
        self.operands: list[Areas] = []
        self.numbers: list[np.ndarray] = []
        self.reads: list[Areas] = []
        self.computes_references = False

    def bind_pattern(self, site: _UseSite) -> Evaluator:
        try:
            expr = parse_pattern(site.template.pattern)
        except FormulaSyntaxError:
            return _bind_unsupported("holds a formula that cannot be read")
        return self._bind_expression(expr, site)

    def _bind_expression(self, expr: tree.Expr, site: _UseSite) -> Evaluator:
        if site.depth > MAX_NESTING:
            return _bind_unsupported(f"is nested more than {MAX_NESTING} levels deep")
        site = site._replace(depth=site.depth + 1)
        match expr:
            case tree.Literal(float(index)):
                return self._bind_number(site.template.numbers[:, int(index)])
            case tree.Literal(value):
                return _bind_constant(value)
            case tree.ArrayLiteral(rows):
                array = Values.from_data(rows).reshape(1, len(rows), -1, 1)
                return lambda frame: array
            case tree.Reference():
                return self._bind_reference(expr, site)
            case tree.TableReference(name, selector):
                return self._bind_table(name, selector, site)
            case tree.Name():
                return self._bind_name(expr, site)
            case tree.Unary(operator, operand):
                return self._bind_call(FUNCTIONS["unary " + operator], [operand], site)
            case tree.Binary(","):
                return _bind_unsupported("joins ranges with a comma where cellnet does not support that")
            case tree.Binary(":" | " " as operator, left, right):
                return self._bind_call(FUNCTIONS[operator], [left, right], site)
            case tree.Binary():
                return self._bind_chain(expr, site)
            case tree.Call(raw_name, arguments):
                return self._bind_named_call(raw_name, arguments, site)
            case tree.Invoke(function, arguments):
                return self._bind_invocation(function, arguments, site)
        raise AssertionError(expr)

    def _bind_array(self, expr: tree.Expr, site: _UseSite) -> Evaluator:
        """Bind a value that is stored or passed as an argument, so that a range remains a range."""
        return self._bind_expression(expr, site._replace(form=Form.ARRAY))

    def _bind_number(self, column: np.ndarray) -> Evaluator:
        """Bind a number with one value per cell, or one for all cells."""
        if not np.isfinite(column).all():
            return _bind_unsupported("contains a number that is too large")
        index = len(self.numbers)
        self.numbers.append((column[:1] if (column == column[0]).all() else column).reshape(-1, 1, 1, 1))
        return lambda frame: frame.block.numbers[index]

    def _bind_reference(self, reference: tree.Reference, site: _UseSite) -> Evaluator:
        sheet_index = None if reference.sheet is None else self._source.find_sheet_index(reference.sheet)
        if reference.sheet is None or sheet_index is not None:
            return self._bind_operand(site.template.resolve_reference(reference, sheet_index), site)
        if "[" in reference.sheet:
            return _bind_unsupported("refers to another workbook")
        if ":" in reference.sheet:
            return _bind_unsupported("refers to a range across sheets where cellnet does not support that")
        return _bind_constant(CellError.REF)

    def _bind_table(self, name: str | None, selector: str, site: _UseSite) -> Evaluator:
        if name is not None:
            return self._bind_selector(self._source.find_table(name), selector, site)
        tables = self._source.document.tables
        indices = find_enclosing_tables(tables, site.template.formula_keys)
        selections = {
            index: self._bind_selector(tables[index] if index >= 0 else None, selector, site)
            for index in np.unique(indices).tolist()
        }
        get_index = self._bind_number(indices.astype(float))
        return lambda frame: selections[require_uniform(frame.read_array(get_index(frame)).number)](frame)

    def _bind_selector(self, table: TableEntry | None, selector: str, site: _UseSite) -> Evaluator:
        if table is None or (selection := resolve_table_selector(table, selector, site.template.formula_keys)) is None:
            return _bind_constant(CellError.REF)
        areas, is_outside = selection
        cells = self._bind_operand(areas, site)
        if not is_outside.any():
            return cells
        get_flag, error = self._bind_number(is_outside.astype(float)), Values.from_scalar(CellError.VALUE)
        return lambda frame: error if require_uniform(frame.read_array(get_flag(frame)).number) else cells(frame)

    def _bind_operand(self, areas: Areas, site: _UseSite) -> Evaluator:
        index = len(self.operands)
        self.operands.append(areas)
        if site.form is Form.SCALAR and not site.is_array and (areas.heights * areas.widths).max() > 1:
            # A dependency on the entire range would delay the formula, or create a false cycle.
            corners, is_outside = areas.intersect_implicitly(site.template.formula_keys)
            areas = Areas.from_size(np.where(is_outside, 0, corners), 1, 1)
        if site.form is not Form.ADDRESS:
            self.reads.append(areas)
        return RangeOperand(index)

    def _bind_name(self, name: tree.Name, site: _UseSite) -> Evaluator:
        if name.sheet is None and (variable := _normalize_variable(name.name)) in site.variables:
            return lambda frame: frame.scope[variable]
        if name.sheet not in (None, "[0]") and "[" in str(name.sheet):
            return _bind_unsupported("refers to another workbook")
        sheet = self._sheet_index if name.sheet is None else self._source.find_sheet_index(name.sheet)
        if (formula := self._source.find_definition(name.name, sheet)) is not None:
            return self._bind_definition(name.name, formula, site)
        if self._source.find_table(name.name):
            return self._bind_table(name.name, "", site)
        if name.name.lower().startswith("_xleta."):  # a function passed by its name, as in BYROW(x,SUM)
            parameter, function_name = tree.Name("x"), name.name.partition(".")[2]
            return self._bind_lambda([parameter, tree.Call(function_name, (parameter,))], site)
        return _bind_constant(CellError.NAME)

    def _bind_definition(self, name: str, formula: str, site: _UseSite) -> Evaluator:
        key = formula, site.form, site.is_array
        if key not in self._bound_names:
            self._bound_names[key] = None
            template = FormulaTemplate.from_definition(formula, site.template.formula_keys)
            # Excel evaluates a name as an array formula; only its result is intersected where it is used.
            inner_site = site._replace(template=template, is_array=True, is_array_formula=True, variables=frozenset())
            is_reference = re.fullmatch(r"[^()+*/&^,-]+", formula)
            body = self.bind_pattern(inner_site._replace(is_array=site.is_array) if is_reference else inner_site)
            self._bound_names[key] = body if isinstance(body, RangeOperand) else limit_call_count(body)
        if bound := self._bound_names[key]:
            return bound
        if "LAMBDA(" not in formula.upper():
            return _bind_unsupported(f"uses the name {name}, whose definition is circular")
        return lambda frame: (self._bound_names[key] or _bind_constant(None))(frame)

    def _bind_chain(self, expr: tree.Binary, site: _UseSite) -> Evaluator:
        """Bind a chain such as a+b-c as a loop, so that the recursion limit does not limit its length."""
        first, operations = tree.flatten_chain(expr)
        while any(operation.operator in _RANGE_OPERATORS for operation in operations):
            first, *operations = operations
        names = [operation.operator for operation in operations]
        if site.depth == 1 and names[-1] in "+-" and not _is_parenthesized(site.template.pattern):
            names[-1] = "final " + names[-1]
        term_site = site._replace(form=Form.SCALAR)
        operands = first, *(operation.right for operation in operations)
        terms = [self._bind_expression(operand, term_site) for operand in operands]
        fused = fuse_product_sums(list(zip(["+", *names], terms, strict=True)))
        (_, evaluate_first), *rest = ((name, term_site.wrap_evaluator(term)) for name, term in fused)
        steps = [(FUNCTIONS[name].build_caller(2, site.is_array), term) for name, term in rest]

        def evaluate(frame: EvaluationFrame) -> FormulaResult:
            result: FormulaResult = evaluate_first(frame)
            for apply, right in steps:
                result = apply(frame, result, right(frame))
            return result

        return evaluate

    def _bind_named_call(self, raw_name: str, arguments: Sequence[tree.Expr], site: _UseSite) -> Evaluator:
        name = normalize_function_name(raw_name)
        if name in ("LET", "LAMBDA"):
            return self._bind_let(arguments, site) if name == "LET" else self._bind_lambda(arguments, site)
        if name in FUNCTIONS:
            return self._bind_call(FUNCTIONS[name], arguments, site)
        is_defined_name = self._source.find_definition(raw_name, self._sheet_index) is not None
        if is_defined_name or _normalize_variable(raw_name) in site.variables:
            return self._bind_invocation(tree.Name(raw_name), arguments, site)
        if is_excel_function(raw_name) or self._source.document.has_macros:
            return _bind_unsupported(f"uses the function {name}, which cellnet does not support")
        return _bind_constant(CellError.NAME)

    def _bind_let(self, arguments: Sequence[tree.Expr], site: _UseSite) -> Evaluator:
        names = [_normalize_variable(name.name) for name in arguments[:-1:2] if isinstance(name, tree.Name)]
        if not names or len(arguments) != 2 * len(names) + 1:
            return _bind_unsupported("calls LET without pairs of a name and a value")
        definitions = []
        for name, value in zip(names, arguments[1::2], strict=True):
            definitions.append((name, self._bind_array(value, site)))
            site = site._replace(variables=site.variables | {name})
        body = self._bind_expression(arguments[-1], site)

        def evaluate(frame: EvaluationFrame) -> FormulaResult:
            outer_scope = frame.scope
            try:
                for name, definition in definitions:
                    frame.scope = {**frame.scope, name: definition(frame)}
                return body(frame)
            finally:
                frame.scope = outer_scope

        return evaluate

    def _bind_lambda(self, arguments: Sequence[tree.Expr], site: _UseSite) -> Evaluator:
        raw_names = [name.name for name in arguments[:-1] if isinstance(name, tree.Name)]
        if len(raw_names) != len(arguments) - 1:
            return _bind_unsupported("calls LAMBDA with a parameter that is not a name")
        names = list(map(_normalize_variable, raw_names))
        required_count = sum(not raw_name.lower().startswith("_xlop.") for raw_name in raw_names)
        inner_site = site._replace(is_array=True, is_array_formula=True, variables=site.variables | set(names))
        body = self._bind_array(arguments[-1], inner_site)
        return lambda frame: Lambda(names, required_count, body, frame.scope)

    def _bind_invocation(self, function: tree.Expr, arguments: Sequence[tree.Expr], site: _UseSite) -> Evaluator:
        parts = [self._bind_array(expr, site._replace(is_array=True)) for expr in (function, *arguments)]
        return lambda frame: invoke_lambda(frame, *[part(frame) for part in parts])

    def _bind_call(self, function: SheetFunction, arguments: Sequence[tree.Expr], site: _UseSite) -> Evaluator:
        if not function.accepts_argument_count(count := len(arguments)):
            return _bind_unsupported(f"calls {function.name} with {count} arguments, which cellnet does not support")
        self.computes_references |= function.computes_references
        if function.name == "SUMPRODUCT" and count == 2:
            return self._bind_product_sum(function, arguments, site)
        fetchers = [self._bind_argument(expr, function.get_parameter(i), site) for i, expr in enumerate(arguments)]
        apply = function.build_caller(count, site.is_array, site.form)
        return lambda frame: apply(frame, *[fetch(frame) for fetch in fetchers])

    def _bind_product_sum(self, sumproduct: SheetFunction, arguments: Sequence[tree.Expr], site: _UseSite) -> Evaluator:
        """Bind a SUMPRODUCT of two arguments; if both are references, as a ProductSum that can be fused."""
        left, right = (self._bind_array(expr, site._replace(is_array=True)) for expr in arguments)
        if isinstance(left, RangeOperand) and isinstance(right, RangeOperand):
            return ProductSum((left.index,), (right.index,))
        apply = sumproduct.build_caller(2, site.is_array, site.form)
        return lambda frame: apply(frame, frame.read_range(left(frame)), frame.read_range(right(frame)))

    def _bind_argument(self, expr: tree.Expr, parameter: Parameter, caller: _UseSite) -> Callable[..., Any]:
        if isinstance(expr, tree.Literal) and expr.value is None and parameter.may_be_omitted:
            return lambda frame: None
        inherits_array = caller.is_array if parameter.mode is ArrayMode.INHERIT else caller.is_array_formula
        form = caller.form if parameter.form is Form.BRANCH else parameter.form
        site = caller._replace(form=form, is_array=parameter.mode is ArrayMode.ARRAY or inherits_array)
        if (read := parameter.read) is read_aggregate_argument and len(members := self._expand_union(expr)) > 1:
            parts = [self._bind_argument(member, parameter, caller) for member in members]
            return lambda frame: AggregateArgument.from_parts([read_part(frame) for read_part in parts])
        evaluate = self._bind_expression(expr, site)
        fetch = site.wrap_evaluator(evaluate) if form is Form.SCALAR else evaluate
        if parameter.form is Form.BRANCH:
            return lambda frame: partial(fetch, frame)
        return fetch if read is None else lambda frame: read(frame, fetch(frame))

    def _expand_union(self, expr: tree.Expr) -> list[tree.Expr]:
        """Return the members of a union such as (A1,B2) or of a reference across sheets, or else `[expr]`."""
        members: list[tree.Expr] = []
        pending = [expr]
        while pending:
            match member := pending.pop():
                case tree.Binary(",", left, right):
                    pending += [right, left]
                case tree.Reference(str(prefix)) if ":" in prefix:
                    ends = [i for i in map(self._source.find_sheet_index, prefix.split(":")) if i is not None]
                    names = self._source.sheet_names[min(ends) : max(ends) + 1] if len(ends) == 2 else [prefix]
                    members += [member._replace(sheet=name) for name in names]
                case _:
                    members.append(member)
        return members
