import numpy as np
import pytest
from op_cases import OP_CASES, compute_finite_differences, create_variables, generate_arguments

from cellnet.ir.autodiff import build_gradients
from cellnet.ir.composites import gather
from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import variable
from cellnet.nn.activations import ACTIVATIONS


def assert_gradients_match_finite_differences(output, variables):
    arguments = generate_arguments()
    weighted = output * np.random.default_rng(0).normal(size=output.shape)
    function = Function(variables, [weighted])
    expected = compute_finite_differences(lambda *arrays: function(*arrays)[0].sum(), arguments)
    actual = Function(variables, build_gradients(weighted, variables))(*arguments)
    for actual_gradient, expected_gradient in zip(actual, expected, strict=True):
        assert actual_gradient == pytest.approx(expected_gradient, abs=1e-6)


@pytest.mark.parametrize("name", OP_CASES)
def test_op_gradients_match_finite_differences(name):
    variables = create_variables()
    assert_gradients_match_finite_differences(OP_CASES[name].build(*variables), variables)


@pytest.mark.parametrize("name", ["fold", "gather", "repeated_indices", "scan"])
def test_second_derivatives_match_finite_differences(name):
    variables = create_variables()
    output = OP_CASES[name].build(*variables)
    assert_gradients_match_finite_differences(build_gradients(output * output, variables)[1], variables)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_gradients_match_finite_differences(name):
    a, b = variables = create_variables()
    assert_gradients_match_finite_differences(ACTIVATIONS[name].apply(3 * a * b)["activation"], variables)


def test_gradient_descent_trains_only_the_embeddings_that_are_looked_up():
    table, token_ids = variable("table", (4, 2)), variable("token_ids", (3,))
    residuals = gather(table, token_ids) - np.array([[1, 2], [5, 6], [3, 4]])
    (gradient,) = build_gradients(residuals * residuals, [table])
    update = Function([table, token_ids], [table - 0.2 * gradient])
    embeddings = np.full((4, 2), 9.0)
    for _ in range(60):
        (embeddings,) = update(embeddings, np.array([2, 4, 2]))
    assert embeddings == pytest.approx(np.array([[9, 9], [2, 3], [9, 9], [5, 6]]))
