from pathlib import Path

import numpy as np
import pytest
from declared_layers import register_declared_layers
from support import compile_spec_text, run_cli

import cellnet
from cellnet.nn.activations import ACTIVATIONS
from cellnet.nn.layers import Dense
from cellnet.training.checkpoints import read_weights

XOR = "input 2\ndense 4 tanh\ndense 1 sigmoid\nlabels 0 1\n" + "".join(
    f"sample {a} {b} -> {a ^ b}\n" for a in (0, 1) for b in (0, 1)
)


@pytest.mark.slow
def test_compile_retrains_only_when_fingerprint_changes(working_directory):
    def is_retrained(text):
        (working_directory / "net.cellnet").write_text(text)
        return "training 10/10" in run_cli("compile", "net.cellnet").stderr

    assert is_retrained(XOR + "train epochs=10")
    first_checkpoint = (working_directory / "net.weights.npz").read_bytes()
    assert not is_retrained("network other language=de  # renamed\n" + XOR + "train  epochs=10 seed=0")
    assert "is up to date" in run_cli("train", "net.cellnet").stdout
    assert is_retrained(XOR + "train epochs=10 seed=1")
    assert (working_directory / "net.weights.npz").read_bytes() != first_checkpoint
    assert is_retrained(XOR + "train epochs=10")
    assert (working_directory / "net.weights.npz").read_bytes() == first_checkpoint
    assert is_retrained(XOR.replace("1 1 -> 0", "1 1 -> 1") + "train epochs=10")


def test_compile_preserves_foreign_weights_file(working_directory):
    np.savez("net.weights.npz", mine=np.ones(3))
    original_content = (working_directory / "net.weights.npz").read_bytes()
    (working_directory / "net.cellnet").write_text(XOR + "train epochs=1")
    assert "will not replace it" in run_cli("compile", "net.cellnet", "--force", status=2).stderr
    assert (working_directory / "net.weights.npz").read_bytes() == original_content


@pytest.mark.parametrize(
    ("weights", "expected_message"),
    [
        (np.ones((3, 2)), "transpose it"),
        (np.full((2, 3), np.nan), r"holds nan at \[0, 0\]"),
        (np.array([{}], object), "not numbers"),
    ],
)
def test_read_weights_reports_invalid_array(working_directory, weights, expected_message):
    np.savez("w.npz", **{"dense1.weights": weights, "dense1.bias": np.zeros(2)})
    with pytest.raises(cellnet.CellnetError, match=expected_message):
        compile_spec_text(working_directory, 'input 3\ndense 2\nweights "w.npz"')


def test_read_weights_matches_state_dict_modules_in_file_order(working_directory):
    np.savez("w.npz", **{"z.weight": [[1, 2]], "z.bias": [3], "a.weight": [[10]], "a.bias": [1]})
    book = cellnet.load(compile_spec_text(working_directory, 'input 2\ndense 1\ndense 1\nweights "w.npz"'))
    assert book.predict([[1, 1]]).tolist() == [[61]]


def test_read_weights_rejects_surplus_parameter_of_any_registered_kind(monkeypatch):
    register_declared_layers(monkeypatch)
    layers, path = [Dense("dense1", (2,), size=1, activation=ACTIVATIONS["linear"])], Path("net.npz")
    arrays = {"dense1.weights": [[1, 2]], "dense1.bias": [3], "input.mean": [0], "project_notes": [0]}
    np.savez(path, **arrays)
    assert list(read_weights(path, layers, ())) == ["dense1.weights", "dense1.bias"]
    np.savez(path, **arrays, **{"project1.weights": [[1]]})
    with pytest.raises(cellnet.CellnetError, match=r"`project1\.weights`, which is no parameter"):
        read_weights(path, layers, ())
