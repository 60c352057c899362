"""Find what a traced graph shows about the meaning of its input and outputs."""

from typing import NamedTuple

import numpy as np

from cellnet.frontends.onnx.batch_axis import SampleTrace
from cellnet.frontends.onnx.nodes import LINEAR_OPERATORS
from cellnet.frontends.onnx.tracing import Operation, Trace, strip_reshapes
from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import Tensor, topological_sort
from cellnet.nn.shapes import find_channel_axis, squeeze_shape
from cellnet.nn.signature import ScoreType

_PROBE_SCALES = (0.1, 1, 10, 1e3, 1e6)
_PROBES_PER_SCALE = 6
_TOLERANCE = 1e-6


class OutputRange(NamedTuple):
    score_type: ScoreType
    is_softmax: bool  # the values, or their exponentials, are a probability distribution


def probe_output_range(trace: Trace, output: Tensor) -> OutputRange:
    """Evaluate `output` on random values of all magnitudes in place of the results of its last linear operations.

    This recognizes a decomposed softmax or a mean of sigmoids, and does not depend on the weights: a logit that
    happens to lie between 0 and 1 is still a logit.
    """
    leaves = {trace.input, *(key for key, item in trace.operations.items() if item.op_type in LINEAR_OPERATORS)}
    variables = [node for node in topological_sort([output], leaves) if node in leaves]
    function, rng = Function(variables, [output]), np.random.default_rng(0)
    rows = []
    with np.errstate(all="ignore"):
        for scale in np.repeat(_PROBE_SCALES, _PROBES_PER_SCALE):
            arrays = [rng.normal(0, scale, variable.shape) for variable in variables]
            for sign in -1, 1:
                rows.append(function(*(np.asarray(sign * array) for array in arrays))[0].ravel())
        values = np.array([row for row in rows if not np.isnan(row).any()], float).reshape(-1, output.size)
        is_probability = bool(values.size and abs(values - 0.5).max() <= 0.5 + _TOLERANCE)
        totals = (values if is_probability else np.exp(values)).sum(axis=1)
    is_softmax = output.size > 1 and bool(variables) and len(totals) > 0 and np.allclose(totals, 1, atol=_TOLERANCE)
    return OutputRange(ScoreType.PROBABILITY if is_probability else ScoreType.LOGIT, is_softmax)


def is_cut_at_one_half(trace: Trace) -> bool:
    """Return whether a further output is a step function of the first one, a single score, with its step at 0.5."""
    score = strip_reshapes(trace.outputs[0])
    for output in trace.outputs[1:]:
        if score.size == output.size == 1 and trace.input not in topological_sort([output], [score]):
            function = Function([score], [output])
            results = [function(np.full(score.shape, value))[0].item() for value in (-1, 0.499, 0.501, 2)]
            if results[0] == results[1] != results[2] == results[3]:
                return True
    return False


def has_image_input(sample: SampleTrace) -> bool:
    """Return whether the input has a channel axis, is read by 2-D windows, or is a vector given a 2-D shape."""
    declared_shape = sample.inputs[0].shape
    if len(sample.input_shape) != 2:
        return find_channel_axis(sample.input_shape) is not None
    is_reshaped = len(sample.inputs) > 1 or len(squeeze_shape(declared_shape)) < 2
    return is_reshaped or len(declared_shape) == 4 or any(map(_has_2d_window, sample.trace.operations.values()))


def _has_2d_window(operation: Operation) -> bool:
    """Keras exports a 1-D convolution as a 2-D one whose kernel has one row."""
    is_convolution = operation.op_type in ("Conv", "ConvTranspose")
    size = operation.arguments["w"].shape[2:] if is_convolution else operation.arguments.get("kernel_shape", ())
    return len(squeeze_shape(tuple(size))) == 2
