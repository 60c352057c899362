import numpy as np
import pytest
from op_cases import compute_finite_differences

from cellnet.ir.autodiff import build_gradients
from cellnet.ir.interpreter import Function
from cellnet.ir.scan import scan
from cellnet.ir.tensor import tanh, variable, zeros


def test_nested_scan_matches_nested_loop_and_its_gradient():
    grid, weight = variable("grid", (3, 2)), variable("weight", ())

    def apply_inner_step(carry, slices):
        return [tanh(carry[0] * weight + slices[0])], []

    def apply_outer_step(carry, slices):
        return [weight * scan(apply_inner_step, carry, slices).final_carry[0]], []

    def run_loops(grid, weight):
        state = 0
        for first, second in grid:
            state = weight * np.tanh(np.tanh(state * weight + first) * weight + second)
        return state

    (state,) = scan(apply_outer_step, [zeros(())], [grid]).final_carry
    arguments = [np.random.default_rng(0).normal(size=(3, 2)), np.array(0.7)]
    actual = Function([grid, weight], [state, *build_gradients(state, [grid, weight])])(*arguments)
    expected = [run_loops(*arguments), *compute_finite_differences(run_loops, arguments)]
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert actual_array == pytest.approx(expected_array, abs=1e-8)


@pytest.mark.parametrize(("lengths", "length"), [((2, 3), None), ((2,), 3), ((), None), ((), 0)])
def test_scan_rejects_invalid_step_count(lengths, length):
    with pytest.raises(ValueError, match="one positive number of steps"):
        scan(lambda carry, _: (carry, []), [zeros((1,))], [zeros((n,)) for n in lengths], length=length)


def test_scan_rejects_carry_that_changes_shape():
    with pytest.raises(ValueError, match="must have the shapes of the carry"):
        scan(lambda carry, slices: ([carry[0] + slices[0]], []), [zeros((1,))], [variable("x", (3, 2))])
