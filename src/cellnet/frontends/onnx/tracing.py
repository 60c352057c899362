"""Trace a model's nodes into the tensor graph. Nodes that depend only on constants and shapes are folded."""

import inspect
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from cellnet.errors import CellnetError
from cellnet.frontends.onnx import nodes
from cellnet.frontends.onnx.nonfinite import find_special_values
from cellnet.frontends.onnx.operators import (
    DATA_MOVEMENT,
    ELEMENTWISE,
    OPERATORS,
    WINDOW_ATTRIBUTES,
    UnsupportedNodeError,
)
from cellnet.frontends.onnx.operators.registry import FLOAT16_BITS, FLOAT32_BITS
from cellnet.frontends.onnx.resize import resize_indices
from cellnet.ir.ops import Op
from cellnet.ir.precision import strip_precision, with_precision
from cellnet.ir.tensor import LOWEST, Shape, Tensor, concatenate, constant, variable

MAX_ELEMENTS = 2**25
# On integers these round or wrap around, which cells would not.
_FLOAT_ONLY_OPERATORS = ("Div", "Pow", "Mean", "ReduceMean", "ReduceL2", "Gemm", "Shrink")
_MIN_INTEGER_BYTES = 4  # narrower integers wrap around
# What numpy and the onnx library raise for a node that violates its schema.
_MALFORMED_NODE_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    AssertionError,
    ArithmeticError,
    RuntimeError,
)
_PRECISIONS: dict[int, int] = {onnx.TensorProto.FLOAT: FLOAT32_BITS, onnx.TensorProto.FLOAT16: FLOAT16_BITS}
_PRECISION_READERS = {*ELEMENTWISE, "Scaler", "ArgMax", "ArgMin", "Hardmax"} - {"Dropout"}

type Value = Tensor | np.ndarray


class Operation(NamedTuple):
    """A traced node that depends on the input. Nodes that only reshape are not recorded."""

    node: onnx.NodeProto
    arguments: dict[str, Any]  # its attributes and inputs, by their names in lower case
    inputs: list[Any]  # in order; None for an omitted optional input
    result: Tensor
    precisions: list[int | None]  # of the inputs, in significant bits; None for float64 and integers

    @property
    def op_type(self) -> str:
        return str(self.node.op_type)

    @property
    def sources(self) -> list[Tensor]:
        return [strip_reshapes(x) for x in self.inputs if isinstance(x, Tensor)]


class Trace(NamedTuple):
    input: Tensor  # all graph inputs, flattened and concatenated
    outputs: list[Tensor]
    operations: dict[Tensor, Operation]  # by `strip_reshapes(operation.result)`


def strip_reshapes(tensor: Tensor) -> Tensor:
    while tensor.op is Op.RESHAPE:
        tensor = tensor.inputs[0]
    return tensor


def trace_model(
    model: onnx.ModelProto, path: Path, shapes: Mapping[str, Shape], fixed_batch_size: int | None = None
) -> Trace:
    """Trace `model` for inputs of `shapes`. With `fixed_batch_size`, `shapes` are for one sample of such a batch."""
    tracer = _Tracer(model, shapes, fixed_batch_size)
    problems = [problem for node in model.graph.node if (problem := tracer.visit_node(node))]
    if problems:
        raise nodes.create_unsupported_error(path, problems)
    first, *further = (output.name for output in model.graph.output)
    further_outputs = [_to_tensor(tracer.values.get(name)) for name in further]
    return Trace(tracer.input, [constant(tracer.values[first]), *further_outputs], tracer.operations)


class _Tracer:
    def __init__(self, model: onnx.ModelProto, shapes: Mapping[str, Shape], fixed_batch_size: int | None) -> None:
        self._fixed_batch_size = fixed_batch_size
        self._opsets = {_normalize_domain(entry.domain): entry.version for entry in model.opset_import}
        self.values: dict[str, Value] = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        self._types = {t.name: t.data_type for t in model.graph.initializer}
        self._types |= {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
        self._precisions = {name: _PRECISIONS.get(elem_type) for name, elem_type in self._types.items()}
        self._special_values = find_special_values(model.graph, shapes.keys())
        self.operations: dict[Tensor, Operation] = {}
        self.input, start = variable("x", (sum(map(math.prod, shapes.values())),)), 0
        for name, shape in shapes.items():
            part = self.input if len(shapes) == 1 else self.input[start : start + math.prod(shape)]
            self._record_operation(helper.make_node("Slice", [], [name]), {}, [self.input], part)
            self.values[name], start = part.reshape(*shape), start + part.size
        self._used_names = {name for node in model.graph.node for name in node.input}
        self._used_names |= {output.name for output in model.graph.output}

    def visit_node(self, node: onnx.NodeProto) -> nodes.NodeProblem | None:
        """Add the results of `node` to `values`, or return why it cannot be compiled."""
        inputs = [self.values.get(name) for name in node.input]
        is_constant = node.op_type in nodes.SHAPE_READERS or not any(isinstance(x, Tensor) for x in inputs)
        if not nodes.is_supported(node, is_constant):
            return nodes.describe_unknown_operator(node)
        if any(name and name not in self.values for name in node.input):  # depends on an unsupported node
            return None
        try:
            self._adapt_to_one_sample(node, inputs)
            self._infer_types(node, inputs)
            results = self._evaluate_node(node, inputs) if is_constant else self._convert_node(node, inputs)
        except UnsupportedNodeError as reason:
            return node, str(reason)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, *_MALFORMED_NODE_ERRORS) as error:
            return node, "its inputs are invalid: " + str(error).strip().partition("\n")[0][-200:]
        self.values |= zip(node.output, results, strict=False)
        return None

    def _adapt_to_one_sample(self, node: onnx.NodeProto, inputs: list[Any]) -> None:
        is_reshape = node.op_type == "Reshape" and isinstance(inputs[0], Tensor) and isinstance(inputs[1], np.ndarray)
        if is_reshape and inputs[1][:1].tolist() == [self._fixed_batch_size]:
            inputs[1] = np.append(1, inputs[1][1:])

    def _get_schema(self, node: onnx.NodeProto) -> Any:
        domain = _normalize_domain(node.domain)
        return onnx.defs.get_schema(node.op_type, self._opsets[domain], domain)

    def _infer_types(self, node: onnx.NodeProto, inputs: list[Any]) -> None:
        """Record the types of the node's outputs, and check their sizes before anything is allocated."""
        values = {name: x for name, x in zip(node.input, inputs, strict=True) if name}
        types = {name: helper.make_tensor_type_proto(self._types[name], x.shape) for name, x in values.items()}
        data = {
            n: numpy_helper.from_array(x, n) for n, x in values.items() if isinstance(x, np.ndarray) and x.size < 64
        }
        opsets = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        inferred = onnx.shape_inference.infer_node_outputs(
            self._get_schema(node), node, types, data, opset_imports=opsets
        )
        for name in node.output:
            tensor_type = inferred[name].tensor_type if name in inferred else onnx.TypeProto.Tensor()
            self._types[name] = tensor_type.elem_type or self._types[node.input[0]]
            self._precisions[name] = self._infer_precision(node, self._types[name])
            if math.prod(axis.dim_value for axis in tensor_type.shape.dim) > MAX_ELEMENTS:
                raise UnsupportedNodeError(f"its result has more than the limit of {MAX_ELEMENTS:,} values")

    def _infer_precision(self, node: onnx.NodeProto, elem_type: int) -> int | None:
        """Return the significant bits of the result. A cast to float64 or a data movement adds none."""
        bits = _PRECISIONS.get(elem_type)
        is_float = bits is not None or elem_type == onnx.TensorProto.DOUBLE
        if is_float and (node.op_type == "Cast" or node.op_type in DATA_MOVEMENT):
            return min(filter(None, (bits, self._precisions[node.input[0]])), default=None)
        return FLOAT32_BITS if bits else None  # onnxruntime's CPU kernels calculate float16 in float32

    def _evaluate_node(self, node: onnx.NodeProto, inputs: list[Any]) -> list[np.ndarray]:
        feed = {
            name: np.broadcast_to(0.0, x.shape) if isinstance(x, Tensor) else x
            for name, x in zip(node.input, inputs, strict=True)
            if name
        }
        input_values, output_values = (
            [helper.make_empty_tensor_value_info(name) for name in names] for names in (feed, node.output)
        )
        evaluator = ReferenceEvaluator(
            helper.make_graph([node], "node", input_values, output_values), opsets=self._opsets
        )
        with np.errstate(all="ignore"):
            return list(map(np.asarray, evaluator.run(None, feed)))

    def _convert_node(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Tensor]:
        arguments: dict[str, Any] = {}
        if node.op_type in DATA_MOVEMENT:
            results = self._convert_data_movement(node, inputs)
        else:
            self._check_types(node)
            inputs = [_to_cell_values(x) if isinstance(x, np.ndarray) else x for x in inputs]
            arguments, result = self._apply_converter(node, inputs)
            results = [result]
        if missing := [name for name in node.output[len(results) :] if name and name in self._used_names]:
            raise UnsupportedNodeError(f"its further output `{missing[0]}` is not supported")
        for result in results:
            if not result.size and self._used_names & set(node.output):
                raise UnsupportedNodeError("its result is empty")
            self._record_operation(node, arguments, inputs, result)
        return results

    def _record_operation(
        self, node: onnx.NodeProto, arguments: dict[str, Any], inputs: list[Any], result: Tensor
    ) -> None:
        if strip_reshapes(result) is not self.input:
            precisions = [self._precisions.get(name) for name in node.input]
            self.operations.setdefault(strip_reshapes(result), Operation(node, arguments, inputs, result, precisions))

    def _check_types(self, node: onnx.NodeProto) -> None:
        dtype = helper.tensor_dtype_to_np_dtype(self._types[node.input[0]])
        is_inexact = dtype.kind in "iu" and (
            dtype.itemsize < _MIN_INTEGER_BYTES or node.op_type in _FLOAT_ONLY_OPERATORS
        )
        if is_inexact and node.op_type != "Cast":
            raise UnsupportedNodeError(f"cells cannot reproduce {dtype} arithmetic")

    def _apply_converter(self, node: onnx.NodeProto, inputs: list[Any]) -> tuple[dict[str, Any], Tensor]:
        """Return the arguments of the node's converter, by name, and its result."""
        converter, schema = OPERATORS[node.op_type], self._get_schema(node)
        parameters = inspect.signature(converter).parameters
        defaults = {
            name: nodes.get_attribute_value(a.default_value)
            for name, a in schema.attributes.items()
            if a.default_value.type
        }
        arguments = {}
        for name, value in (defaults | nodes.get_attributes(node)).items():
            if name.lower() in parameters or (name in WINDOW_ATTRIBUTES and "window_attributes" in parameters):
                is_float_list = isinstance(value, list) and all(isinstance(item, float) for item in value)
                arguments[name.lower()] = _to_cell_values(np.array(value)) if is_float_list and value else value
            elif value != defaults.get(name):
                raise UnsupportedNodeError(f"its attribute {name}={value} is not supported")
        named_inputs, operands = (
            _name_inputs(schema, values) for values in (inputs, self._add_precisions(node, inputs))
        )
        count = sum(parameter.kind is parameter.POSITIONAL_ONLY for parameter in parameters.values())
        keywords = {name: value for name, value in operands[count:] if value is not None}
        result = strip_precision(converter(*(value for _, value in operands[:count]), **arguments | keywords))
        if strip_reshapes(result) not in self.operations:
            result = self._special_values.refine_result(node, result)
        optional_inputs = {name: x for name, x in named_inputs[count:] if x is not None}
        return dict(named_inputs[:count]) | arguments | optional_inputs, result

    def _add_precisions(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        """Annotate `inputs` with their precision. A scalar constant needs none: a literal keeps all its digits."""
        return [
            with_precision(constant(x), self._precisions[name])
            if node.op_type in _PRECISION_READERS and (isinstance(x, Tensor) or np.size(x) > 1)
            else x
            for name, x in zip(node.input, inputs, strict=True)
        ]

    def _convert_data_movement(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Tensor]:
        """Evaluate `node` on 1-based element indices, where 0 marks padding, and gather those elements."""
        x, *parameters = inputs
        if not isinstance(x, Tensor) or any(isinstance(other, Tensor) for other in parameters):
            raise UnsupportedNodeError("only its first input may depend on the sample")
        fill_value = nodes.get_attributes(node).get("extrapolation_value", 0.0)
        if node.op_type == "Pad" and len(parameters) > 1 and parameters[1] is not None:
            fill_value, parameters[1] = parameters[1].item(), np.zeros(())
        results, indices = [], np.arange(1.0, x.size + 1).reshape(x.shape)
        is_resize = node.op_type == "Resize"
        for moved_indices in (
            [resize_indices(node, indices, parameters)]
            if is_resize
            else self._evaluate_node(node, [indices, *parameters])
        ):
            index, source = np.rint(moved_indices).astype(int).ravel(), x.reshape(-1)
            if not index.all():
                source = concatenate([constant(_to_cell_values(np.array(fill_value))).reshape(1), source], 0)[index]
            elif not np.array_equal(index, np.arange(1, x.size + 1)):
                source = source[index - 1]
            results.append(source.reshape(*moved_indices.shape))
        return results


def _to_tensor(value: Value | None) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.size and np.isfinite(value).all()):
        raise CellnetError("it is not a tensor of finite numbers")
    return constant(value)


def _normalize_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _name_inputs(schema: Any, inputs: list[Any]) -> list[tuple[str, Any]]:
    is_variadic = schema.inputs[0].option == schema.FormalParameterOption.Variadic
    names = (formal.name.lower() for formal in schema.inputs)
    return list(zip(names, [inputs] if is_variadic else inputs, strict=False))


def _to_cell_values(array: np.ndarray) -> np.ndarray:
    """Return `array` as float64. A scalar infinity is a bound, so the largest cell value replaces it."""
    numbers = array.astype(float)
    if np.isnan(numbers).any() or (numbers.size > 1 and np.isinf(numbers).any()):
        raise UnsupportedNodeError("it has a NaN or infinite weight, which no cell can hold")
    return np.asarray(numbers.clip(LOWEST, -LOWEST))
