from dataclasses import replace

import numpy as np
import plain
import pytest

from cellnet.compiler.assembly import WorkbookOptions, assemble_workbook
from cellnet.compiler.pipeline import build_draft
from cellnet.frontends.dsl.frontend import create_model, parse_spec
from cellnet.frontends.dsl.weights import create_training_plan
from cellnet.training.trainer import TrainingPlan, train_network


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("schedule", ["constant", "linear", "cosine"])
def test_optimizers_and_schedules_match_handwritten_training_loop(working_directory, optimizer, schedule):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(10, 3)), rng.integers(2, size=10)
    np.savez("data.npz", x=x, y=y)
    options = f"optimizer={optimizer} schedule={schedule} epochs=3 batch=4 rate=0.1 weight_decay=0.2 shuffle=no"
    spec = parse_spec(f"input 3\ndense 2 softmax\ntrain data=data.npz {options}", working_directory / "net.cellnet")

    parameters = [create_training_plan(spec).initial_weights["dense1.weights"].copy(), np.zeros(2)]
    means, squares = [0, 0], [0, 0]
    for step, start in enumerate([0, 4, 8] * 3):
        inputs, targets = x[start : start + 4], np.eye(2)[y[start : start + 4]]
        delta = (plain.run_forward_pass(inputs, [(*parameters, "softmax")]) - targets) / len(inputs)
        rate = 0.1 * {"constant": 1, "linear": 1 - step / 9, "cosine": (1 + np.cos(np.pi * step / 9)) / 2}[schedule]
        for i, gradient in enumerate([delta.T @ inputs, delta.sum(axis=0)]):
            means[i] = 0.9 * means[i] + gradient * (0.1 if optimizer == "adam" else 1)
            squares[i] = 0.999 * squares[i] + 0.001 * gradient**2
            adam = means[i] / (1 - 0.9 ** (step + 1)) / (np.sqrt(squares[i] / (1 - 0.999 ** (step + 1))) + 1e-8)
            direction = {"sgd": gradient, "momentum": means[i], "adam": adam}[optimizer]
            parameters[i] = parameters[i] - rate * (direction + (0.2 * parameters[i] if i == 0 else 0))

    trained = create_model(spec).load_weights().weights
    assert trained["dense1.weights"] == pytest.approx(parameters[0], abs=1e-12)
    assert trained["dense1.bias"] == pytest.approx(parameters[1], abs=1e-12)


def test_dropout_zeroes_its_fraction_and_rescales_the_rest(working_directory):
    np.savez("data.npz", x=np.ones((4000, 1)), y=np.zeros(4000))
    text = "input 1\ndense 1 weights=[[3]]\ntrain data=data.npz batch=4000 input_dropout=0.25"
    outputs = next(create_training_plan(parse_spec(text, working_directory / "net.cellnet")).run_steps(0.1)).outputs
    assert set(outputs.flat) == {0, 4}
    assert (outputs == 0).mean() == pytest.approx(0.25, abs=0.02)


def test_shared_weights_get_summed_gradient_and_one_set_of_cells(working_directory):
    text = (
        "input 2\ndense 2 weights=[[1,2],[0,-1]]\ndense 2\nsample 1 2 -> 3 -1\ntrain epochs=1 optimizer=sgd rate=0.01"
    )
    spec = parse_spec(text, working_directory / "net.cellnet")
    model, unshared_plan = create_model(spec), create_training_plan(spec)
    network = replace(model.network, shared_parameters=(("dense2.weights", "dense1.weights"),))
    weights = train_network(TrainingPlan(network, unshared_plan.config, unshared_plan.data, spec.inline_weights), 0.01)

    matrix, x = np.array([[1.0, 2], [0, -1]]), np.array([1, 2])
    residuals = matrix @ matrix @ x - [3, -1]
    gradient = np.outer(residuals, matrix @ x) + np.outer(matrix.T @ residuals, x)
    assert list(weights) == ["dense1.weights", "dense1.bias", "dense2.bias"]
    assert weights["dense1.weights"] == pytest.approx(matrix - 0.01 * gradient)

    model = replace(model, network=network, weights=weights, weight_loader=None)
    book = build_draft(assemble_workbook(model, WorkbookOptions()), model, working_directory / "net.xlsx")
    assert book.get_area("dense2_weights") == book.get_area("dense1_weights")
    book.set("dense1_weights", [[2, 1], [0, 3]])
    layers = [(np.array([[2, 1], [0, 3]]), weights[f"{name}.bias"], "linear") for name in ("dense1", "dense2")]
    assert book.predict([x]) == pytest.approx(plain.run_forward_pass([x], layers))
