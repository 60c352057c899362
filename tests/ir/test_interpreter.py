import numpy as np
import pytest
from op_cases import OP_CASES, create_variables, generate_arguments

from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import einsum, is_number, to_number_or_zero, variable


@pytest.mark.parametrize("name", OP_CASES)
def test_function_matches_numpy(name):
    variables, arguments = create_variables(), generate_arguments()
    output, expected = OP_CASES[name].build(*variables), OP_CASES[name].reference(*arguments)
    (actual,) = Function(variables, [output])(*arguments)
    assert actual.shape == output.shape == expected.shape
    assert actual == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("subscripts", ["ab,cb->ac", "ab,ac->cb", "abc,acd->dab", "a,b->ba", "ab,ab->"])
def test_einsum_matches_numpy(subscripts):
    lengths = {"a": 2, "b": 3, "c": 4, "d": 5}
    shapes = [tuple(lengths[axis] for axis in axes) for axes in subscripts.split("->")[0].split(",")]
    arrays = [np.random.default_rng(0).normal(size=shape) for shape in shapes]
    variables = [variable("x", shape) for shape in shapes]
    (actual,) = Function(variables, [einsum(subscripts, *variables)])(*arrays)
    assert actual == pytest.approx(np.einsum(subscripts, *arrays))


def test_function_treats_nan_as_blank_cell():
    x = variable("x", (2,))
    numbers, flags = Function([x], [to_number_or_zero(x), is_number(x)])(np.array([np.nan, 3]))
    assert (numbers.tolist(), flags.tolist()) == ([0, 3], [False, True])


def test_in_place_arithmetic_preserves_live_buffers():
    x = variable("x", (2, 2))
    aliased, returned, reused = x + 1, x + 2, x + 3
    outputs = [aliased.reshape(4), aliased * 2, returned, returned * 2, (reused * 2 + reused) * (x > 1)]
    argument = np.array([[0.0, 1], [2, 3]])
    actual = [array.ravel().tolist() for array in Function([x], outputs)(argument)]
    assert actual == [[1, 2, 3, 4], [2, 4, 6, 8], [2, 3, 4, 5], [4, 6, 8, 10], [0, 0, 15, 18]]
    assert argument.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_function_converts_arguments_to_float64(dtype):
    x, y = variable("x", (2,)), variable("y", (2,))
    argument = np.array([1, 200], dtype)
    actual = Function([x, y], [x / 3, y + y])(argument, argument)
    assert [array.tolist() for array in actual] == [[1 / 3, 200 / 3], [2, 400]]
