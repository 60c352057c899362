import plain
import pytest
from support import compile_spec_text, require_shared_path, run_cli

import cellnet

XOR = "input 2\ndense 4 tanh\ndense 1 sigmoid\nlabels 0 1\n" + "".join(
    f"sample {a} {b} -> {a ^ b}\n" for a in (0, 1) for b in (0, 1)
)


@pytest.mark.slow
def test_default_config_learns_xor_and_digits(working_directory):
    assert "accuracy: 100.00%" in run_cli("verify", compile_spec_text(working_directory, XOR + "train")).stdout
    book = cellnet.load(
        compile_spec_text(
            working_directory, "input 784\ndense 30 sigmoid\ndense 10 softmax\ntrain data=mnist-small", "d"
        )
    )
    images, labels = plain.load_mnist_test_set()
    assert (book.predict(images / 255).argmax(axis=1) == labels).mean() > 0.92


@pytest.mark.slow
def test_mlp_exceeds_96_5_percent_accuracy_on_mnist(working_directory, monkeypatch):
    monkeypatch.setenv("CELLNET_DATA", str(require_shared_path("data/mnist")))
    text = "input 28x28 range=0..255\ndense 30 sigmoid\ndense 10 softmax\ntrain data=mnist epochs=30 input_dropout=0.1"
    images, labels = plain.load_mnist_test_set()
    assert (
        cellnet.load(compile_spec_text(working_directory, text)).predict(images).argmax(axis=1) == labels
    ).mean() > 0.965


def test_diverging_training_raises_and_writes_no_file(working_directory):
    with pytest.raises(cellnet.CellnetError, match="diverged"):
        compile_spec_text(working_directory, "input 1\ndense 1\nsample 100 -> 1\ntrain optimizer=sgd rate=5")
    assert [path.name for path in working_directory.iterdir()] == ["net.cellnet"]
