"""Determine the shape of one sample, and whether a fixed first axis is a batch axis."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from cellnet.errors import CellnetError
from cellnet.frontends.onnx.nodes import create_unsupported_error, find_unknown_operators
from cellnet.frontends.onnx.tracing import MAX_ELEMENTS, Trace, trace_model
from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import Shape, topological_sort
from cellnet.nn.limits import MAX_WIDTH
from cellnet.nn.shapes import format_shape, squeeze_shape


class GraphInput(NamedTuple):
    name: str
    shape: Shape  # for one sample, including a batch axis of length 1
    dtype: np.dtype


class SampleTrace(NamedTuple):
    trace: Trace
    input_shape: Shape  # of the workbook's input; several graph inputs are concatenated into one vector
    inputs: list[GraphInput]
    batch_size: int  # the number of samples in each call to onnxruntime


def trace_one_sample(model: onnx.ModelProto, path: Path, requested_shape: Shape | None) -> SampleTrace:
    """Trace `model` for one sample. The first axis is the batch, unless it is fixed and the model mixes along it."""
    initializers = {tensor.name for tensor in model.graph.initializer}
    try:
        inputs = [
            _read_input(value, path, requested_shape) for value in model.graph.input if value.name not in initializers
        ]
    except CellnetError:
        if problems := find_unknown_operators(model.graph):
            raise create_unsupported_error(path, problems) from None
        raise
    if not 0 < (size := sum(math.prod(item.shape) for item in inputs)) <= MAX_ELEMENTS:
        raise CellnetError(f"{path} takes {size:,} values; an input has from 1 to {MAX_WIDTH:,} cells")
    trace, batch_size = trace_model(model, path, {item.name: item.shape for item in inputs}), 1
    first_lengths = {item.shape[0] if len(item.shape) > 1 else 1 for item in inputs}
    if len(first_lengths) == 1 and (first_length := first_lengths.pop()) > 1:
        sample_inputs = [item._replace(shape=(1, *item.shape[1:])) for item in inputs]
        if sample_trace := _trace_without_batch(model, path, sample_inputs, trace, first_length):
            trace, inputs, batch_size = sample_trace, sample_inputs, first_length
    if trace.input.size > MAX_WIDTH:
        raise CellnetError(f"{path} takes {trace.input.size:,} values; an input has from 1 to {MAX_WIDTH:,} cells")
    if trace.input not in topological_sort(trace.outputs[:1]):
        raise CellnetError(f"the output of {path} does not depend on its input")
    shape = (squeeze_shape(inputs[0].shape) or (1,)) if len(inputs) == 1 else trace.input.shape
    if requested_shape and math.prod(requested_shape) == trace.input.size and 1 in (len(shape), len(requested_shape)):
        shape = requested_shape  # a model that takes a vector may be given an image
    if requested_shape and squeeze_shape(requested_shape) != squeeze_shape(shape):
        raise CellnetError(f"{path} takes {format_shape(shape)}, not {format_shape(requested_shape)}", "omit the shape")
    return SampleTrace(trace, shape, inputs, batch_size)


def _read_input(value: onnx.ValueInfoProto, path: Path, requested_shape: Shape | None) -> GraphInput:
    """Return the declared input. A dynamic first axis gets length 1, and others come from `requested_shape`."""
    tensor_type, subject = value.type.tensor_type, f"the input `{value.name}` of {path}"
    is_valid_type = tensor_type.elem_type in helper.get_all_tensor_dtypes()
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor_type.elem_type) if is_valid_type else object)
    if dtype.kind not in "fiub" or dtype.isbuiltin != 1:
        raise CellnetError(
            f"{subject} is not a tensor of floats, integers or booleans",
            "for a table with text, pass the fitted scikit-learn pipeline to cellnet.compile",
        )
    lengths = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in tensor_type.shape.dim
    ]
    if lengths[:1] == [None]:
        lengths[0] = 1
    if None in lengths:
        axes = [axis for axis, length in enumerate(lengths) if length != 1]
        if len(squeeze_shape(requested_shape or ())) != len(axes):
            declared = "x".join(str(length or "?") for length in lengths[1:])
            raise CellnetError(f"{subject} is {declared}", "give its shape with --shape, or on an `input` line")
        requested_lengths = dict(zip(axes, squeeze_shape(requested_shape or ()), strict=True))
        lengths = [requested_lengths[axis] if length is None else length for axis, length in enumerate(lengths)]
    if 0 in lengths:
        raise CellnetError(f"{subject} is empty")
    return GraphInput(value.name, tuple(length or 0 for length in lengths), dtype)


def _trace_without_batch(
    model: onnx.ModelProto, path: Path, inputs: list[GraphInput], batch_trace: Trace, batch_size: int
) -> Trace | None:
    """Return the trace for one sample if, on random samples, it gives the same outputs as `batch_trace`."""
    try:
        trace = trace_model(model, path, {item.name: item.shape for item in inputs}, batch_size)
    except CellnetError:
        return None
    if batch_trace.outputs[0].shape[:1] != (batch_size,):
        return None
    for output, batch_output in zip(trace.outputs, batch_trace.outputs, strict=True):
        is_constant = trace.input not in topological_sort([output]) and batch_output.size == output.size
        if not is_constant and batch_output.size != output.size * batch_size:
            return None
    if max(node.size for node in topological_sort(batch_trace.outputs)) > 4 * MAX_ELEMENTS:
        raise CellnetError(f"{path} is too large with its batch of {batch_size:,}", "export it for one sample")
    run_sample, run_batch = (Function([item.input], item.outputs) for item in (trace, batch_trace))
    rng = np.random.default_rng(0)
    for minimum in -1, 0:  # Sqrt and Log need positive values, and Relu needs negative ones
        arrays = [rng.uniform(minimum, 1, (batch_size, math.prod(item.shape))) for item in inputs]
        sample_results = zip(*map(run_sample, np.hstack(arrays)), strict=True)
        for expected, results in zip(run_batch(np.concatenate(arrays, axis=None)), sample_results, strict=True):
            actual = np.ravel(results)
            if not np.allclose(np.resize(expected, actual.size), actual, rtol=1e-9, atol=1e-12, equal_nan=True):
                return None
    return trace
