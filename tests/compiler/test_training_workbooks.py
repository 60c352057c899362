import numpy as np
import openpyxl
import plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from support import compile_spec_text, copy_with_edits, require_libreoffice, run_cli

import cellnet

DIFFERENTIABLE_ACTIVATIONS = sorted(plain.ACTIVATIONS.keys() - {"step"})


def train_marks_in_numpy(book, rate):
    """Return the weights after each step, and each step's loss and correctness, by handwritten backpropagation."""
    w1, w2 = book.get("start_dense1_weights"), book.get("start_dense2_weights")
    b1, b2 = book.get("start_dense1_bias").ravel(), book.get("start_dense2_bias").ravel()
    patterns, labels, history = book.get("Data!G7:O50"), book.get("Data!C7:C50").ravel(), []
    for number in book.get("Steps!C8:C887").ravel().astype(int):
        x, y = patterns[number - 1], np.array([1, 0] if labels[number - 1] == "circle" else [0, 1])
        hidden = expit(w1 @ x + b1)
        output = expit(w2 @ hidden + b2)
        delta2 = (output - y) * output * (1 - output)
        delta1 = w2.T @ delta2 * hidden * (1 - hidden)
        w1, b1 = w1 - rate * np.outer(delta1, x), b1 - rate * delta1
        w2, b2 = w2 - rate * np.outer(delta2, hidden), b2 - rate * delta2
        history.append((w1.ravel(), b1, w2.ravel(), b2, ((output - y) ** 2).sum() / 2, y[output.argmax()]))
    return list(map(np.array, zip(*history, strict=True)))


@pytest.fixture
def marks(example):
    return cellnet.load(example("marks"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "edits", [{}, {"learning_rate": 1.7}, {"Data!H9": 0.3, "Data!C7": "cross", "start_dense2_bias": [-1, 2]}]
)
def test_steps_sheet_matches_handwritten_backpropagation(marks, edits):
    marks.get("loss")
    for reference, value in edits.items():
        marks.set(reference, value)
    *weights, losses, correctness = train_marks_in_numpy(marks, marks.get("learning_rate"))
    for name, expected in zip(["dense1_weights", "dense1_bias", "dense2_weights", "dense2_bias"], weights, strict=True):
        assert marks.get(f"run1_{name}")[1:] == pytest.approx(expected, abs=1e-9)
    assert marks.get("loss").ravel() == pytest.approx(losses.reshape(20, 44).mean(axis=1))
    assert marks.get("accuracy").ravel() == pytest.approx(correctness.reshape(20, 44).mean(axis=1))


@pytest.mark.slow
def test_marks_example_learns_its_samples_and_classifies_noisy_cross(marks):
    noisy_cross = [0.6, 0, 1, 0, 1, 0, 0, 0.3, 1]
    assert noisy_cross not in marks.get("Data!G7:O50").tolist()
    assert marks.sweep({"input": [noisy_cross]}, "prediction").tolist() == ["cross"]
    assert marks.get("Training!B6:D7").tolist() == [[0.5, 0.2, 1], [15, "–", 8]]
    assert marks.sweep({"learning_rate": [0.5, 1]}, "accuracy")[:, -1].tolist() == [[1], [1]]


@pytest.mark.slow
def test_epoch_picker_selects_weights_of_front_sheet(marks):
    w1, b1, w2, b2, _, _ = train_marks_in_numpy(marks, 0.5)
    marks.set("epoch", 3)
    layers = [(w1[131].reshape(3, 9), b1[131], "sigmoid"), (w2[131].reshape(2, 3), b2[131], "sigmoid")]
    assert marks.predict([np.eye(3)]) == pytest.approx(plain.run_forward_pass([np.eye(3)], layers))


@pytest.mark.slow
def test_dashboard_has_one_curve_for_each_learning_rate(example):
    charts = openpyxl.load_workbook(example("learn-xor"))["Training"]._charts
    assert [len(chart.series) for chart in charts] == [2, 2]


@pytest.mark.slow
def test_verify_reports_first_differing_step(example, working_directory):
    copy = copy_with_edits(example("learn-xor"), working_directory / "copy.xlsx", learning_rate=0.51)
    output = run_cli("verify", copy, "--source", example("learn-xor").with_suffix(".cellnet"), status=1).stdout
    assert "run 1 first differs after step 1" in output
    assert "run 2" not in output


@st.composite
def generate_training_specs(draw):
    layers = draw(
        st.lists(st.tuples(st.integers(1, 4), st.sampled_from(DIFFERENTIABLE_ACTIVATIONS)), min_size=1, max_size=3)
    )
    output_count, last_activation = layers[-1]
    final_activation = draw(st.sampled_from(["", "", "softmax", "tanh"]))
    losses = ["squared_error"]
    if (final_activation or last_activation) in ("softmax", "sigmoid"):
        losses.append("cross_entropy")
    options = {
        "loss": losses,
        "optimizer": ["sgd", "momentum", "adam"],
        "batch": [1, 2, 3, 7],
        "schedule": ["constant", "cosine", "linear"],
        "weight_decay": [0, 0.1],
    }
    train = " ".join(f"{key}={draw(st.sampled_from(values))}" for key, values in options.items())
    rows = np.random.default_rng(0).normal(size=(5, 3)).round(2).tolist()
    samples = [f"sample {row} -> {index % max(output_count, 2)}" for index, row in enumerate(rows)]
    lines = [
        "input 3 range=-1..2",
        *(f"dense {size} {activation}" for size, activation in layers),
        final_activation,
        *samples,
    ]
    return "\n".join([*lines, f"train in=workbook epochs=3 rate=0.05 {train}"])


@pytest.mark.slow
@settings(max_examples=40)
@given(generate_training_specs())
def test_random_specs_match_numpy_and_finite_differences(working_directory, text):
    path = compile_spec_text(working_directory, text)
    run_cli("verify", path)
    book = cellnet.load(path)
    count = sum(book.get_area(e.name).size for e in book.document.names if e.name.startswith("start_"))
    selections = {"step": np.full(count, 2), "step_weight": np.arange(count) + 1}
    analytic, numerical = book.sweep_many(selections, ["step_gradient", "step_finite_difference"])
    # At the kink of a rectifier the two sides' slopes differ, and zero biases put dead neurons exactly there.
    assert "relu" in text or analytic == pytest.approx(numerical, abs=1e-6)


@pytest.mark.slow
@settings(max_examples=6)
@given(generate_training_specs())
def test_random_specs_verify_in_libreoffice(working_directory, text):
    require_libreoffice()
    run_cli(
        "verify", compile_spec_text(working_directory, text.replace("epochs=3", "epochs=40")), "--engine", "libreoffice"
    )


def test_compile_reports_and_limits_training_cell_count(working_directory):
    text = "input 2\ndense 1\nsample 1 2 -> 3\ntrain in=workbook epochs="
    (working_directory / "net.cellnet").write_text(text + "10")
    stderr = run_cli("compile", "net.cellnet").stderr
    cells = [cell for row in openpyxl.load_workbook("net.xlsx")["Steps"].iter_rows(7, min_col=1) for cell in row]
    assert f"take {sum(cell.value not in (None, 'start') for cell in cells)} cells" in stderr
    (working_directory / "net.cellnet").write_text(text + "1000000")
    assert "the limit is 2,000,000" in (message := run_cli("compile", "net.cellnet", status=2).stderr)
    assert "train for at most" in message


def load_frozen_network(directory, spec_lines):
    """Return a workbook that trains for two epochs at a rate of 0, so that its outputs follow from its weights."""
    book = cellnet.load(compile_spec_text(directory, f"{spec_lines}\ntrain in=workbook epochs=2 loss=squared_error"))
    book.set("learning_rate", 0)
    return book


def test_regression_reports_mean_error_instead_of_accuracy(working_directory):
    samples = "sample 1 -> 0.2 0.5\nsample 2 -> 0.1 0.3"
    book = load_frozen_network(working_directory, f"input 1\ndense 2 weights=[[0.1],[0.2]]\n{samples}")
    assert not book.has_name("accuracy") and not book.has_name("first_perfect_epoch")
    assert book.get("mean_error").ravel() == pytest.approx([(0.1 + 0.3 + 0.1 + 0.1) / 4] * 2)
    assert book.get("Training!C11") == "Mean absolute error"
    assert book.get("Steps!D5") == "Absolute error"
    book.set("learning_rate", 0.01)
    assert book.get("best_epoch") == 2


@pytest.mark.parametrize(
    ("spec_lines", "expected_accuracy"),
    [
        # Without labels, every output must be within 0.5 of its target.
        ("dense 1 weights=[[1]]\nsample 0.4 -> 0\nsample 0.6 -> 1\nsample 1.4 -> 1\nsample 2 -> 1", 0.75),
        ("dense 2 weights=[[1],[2]]\nsample 0.6 -> 1 1\nsample 1 -> 1 1", 0.5),
        # A classifier follows its decision rule: 2 is beyond the threshold, and a tie selects the first label.
        ("dense 1 weights=[[1]]\nlabels a b\nsample 2 -> b\nsample 0.5 -> a\nsample -1 -> a\nsample 0.4 -> b", 0.75),
    ],
)
def test_accuracy_is_reported_for_classifiers_and_binary_targets(working_directory, spec_lines, expected_accuracy):
    book = load_frozen_network(working_directory, f"input 1\n{spec_lines}")
    assert book.get("accuracy").ravel().tolist() == [expected_accuracy] * 2
    assert not book.has_name("mean_error")
