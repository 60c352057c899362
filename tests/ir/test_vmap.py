import numpy as np
import pytest
from op_cases import OP_CASES, SHAPES, compute_finite_differences, create_variables

from cellnet.ir.autodiff import build_gradients
from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import variable
from cellnet.ir.vmap import vmap

BATCH_SIZE = 5


def apply_vmap(case, batched_names):
    """Return the batched graph of `case`, its variables, and arguments for them."""
    batched, shared, variables = {}, {}, []
    sample_variables = create_variables()
    for name, node in zip("ab", sample_variables, strict=True):
        variables.append(variable(name, (BATCH_SIZE, *node.shape) if name in batched_names else node.shape))
        (batched if name in batched_names else shared)[node] = variables[-1]
    (output,) = vmap([case.build(*sample_variables)], batched, shared)
    rng = np.random.default_rng(0)
    return output, variables, [rng.normal(size=tensor.shape) for tensor in variables]


def run_loop(case, arguments):
    batches = [np.broadcast_to(array, (BATCH_SIZE, *shape)) for array, shape in zip(arguments, SHAPES, strict=True)]
    return np.array([case.reference(a, b) for a, b in zip(*batches, strict=True)])


@pytest.mark.parametrize("batched_names", ["a", "b", "ab"])
@pytest.mark.parametrize("name", OP_CASES)
def test_vmap_matches_loop(name, batched_names):
    output, variables, arguments = apply_vmap(OP_CASES[name], batched_names)
    (actual,) = Function(variables, [output])(*arguments)
    assert actual.shape == output.shape
    assert actual == pytest.approx(run_loop(OP_CASES[name], arguments), abs=1e-12)


@pytest.mark.parametrize("name", ["scan", "scan_without_sequences", "take", "softmax_axis_1"])
def test_gradient_of_shared_input_sums_over_batch(name):
    output, variables, (a, b) = apply_vmap(OP_CASES[name], "a")
    (actual,) = Function(variables, build_gradients(output * output, variables[1:]))(a, b)
    (expected,) = compute_finite_differences(lambda b: (run_loop(OP_CASES[name], [a, b]) ** 2).sum(), [b])
    assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["contraction", "scan"])
def test_nested_vmap_matches_nested_loop(name):
    inner, (a, b), (a_value, b_value) = apply_vmap(OP_CASES[name], "a")
    b_batch = variable("b", (2, 4))
    (outer,) = vmap([inner], {b: b_batch}, {})
    (actual,) = Function([a, b_batch], [outer])(a_value, np.array([b_value, -b_value]))
    assert actual == pytest.approx(np.array([run_loop(OP_CASES[name], [a_value, x]) for x in (b_value, -b_value)]))
