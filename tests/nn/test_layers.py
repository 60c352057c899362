"""Compiled dense networks match a numpy reference."""

from contextlib import closing

import numpy as np
import plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compile_spec_text, require_libreoffice

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.utils.reporting import Reporter

LAYERS = st.lists(st.tuples(st.integers(1, 12), st.sampled_from(sorted(plain.ACTIVATIONS))), min_size=1, max_size=4)
SHAPES = st.sampled_from([(1,), (2,), (5,), (29,), (36,), (1, 4), (3, 3), (4, 11)])


def compile_dense_network(directory, shape, sizes, options=""):
    rng, layers, arrays, input_count = np.random.default_rng(0), [], {}, int(np.prod(shape))
    for number, (size, activation) in enumerate(sizes, 1):
        layers.append((rng.normal(size=(size, input_count)).round(6), rng.normal(size=size).round(6), activation))
        arrays[f"dense{number}.weights"], arrays[f"dense{number}.bias"], input_count = *layers[-1][:2], size
    np.savez(directory / "w.npz", **arrays)
    lines = [f"input {'x'.join(map(str, shape))} {options}", *(f"dense {n} {f}" for n, f in sizes), 'weights "w.npz"']
    return compile_spec_text(directory, "\n".join(lines)), layers


@pytest.mark.slow
@settings(max_examples=60)
@given(SHAPES, LAYERS, st.sampled_from([1, 1e3, 1e12, 1e150]), st.booleans())
def test_random_dense_network_matches_numpy(working_directory, shape, sizes, scale, has_range):
    path, layers = compile_dense_network(working_directory, shape, sizes, "range=-2..6" if has_range else "")
    x = np.random.default_rng(1).normal(size=(20, *shape)) * scale
    expected = plain.run_forward_pass((x + 2) / 8 if has_range else x, layers)
    assert cellnet.load(path).predict(x) == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("engine", ["cellnet", pytest.param("libreoffice", marks=pytest.mark.slow)])
def test_activations_do_not_overflow(working_directory, engine):
    if engine == "libreoffice":
        require_libreoffice()
    z = np.array([-1e300, -1e10, -800, -709.9, -30, -0.5, 0, 0.5, 30, 709.9, 800, 1e10, 1e300])
    branches = [f"{name} from=z name=by_{name}" for name in plain.ACTIVATIONS]
    joined = " ".join(f"by_{name}" for name in plain.ACTIVATIONS)
    lines = [f"input {len(z)}", "flatten name=z", *branches, f"concat {joined} from=z"]
    book = cellnet.load(compile_spec_text(working_directory, "\n".join(lines)))
    if engine == "cellnet":
        actual = book.predict([z])
    else:
        with closing(LibreOffice(book.path, Reporter())) as office:
            (actual,) = office.sweep_many(book.encode_inputs([z]), [book.get_area("output")])
    for (name, function), row in zip(plain.ACTIVATIONS.items(), actual.reshape(-1, len(z))[1:], strict=True):
        assert row == pytest.approx(function(z[None])[0], rel=1e-12, abs=1e-12), name


def test_blank_input_cells_count_as_zero(working_directory):
    path, layers = compile_dense_network(working_directory, (3,), [(2, "tanh")], "range=-1..1")
    book = cellnet.load(path)
    book.set("input", [None, 0.5, None])
    assert pytest.approx(plain.run_forward_pass([[0.5, 0.75, 0.5]], layers)) == book.get("output").T


@pytest.mark.slow
def test_layers_wider_than_a_sheet_are_tiled(working_directory):
    path, layers = compile_dense_network(
        working_directory, (17_011,), [(1, "tanh"), (16_500, "sigmoid"), (2, "linear")]
    )
    x = np.random.default_rng(1).normal(size=(3, 17_011)) / 100
    assert cellnet.load(path).predict(x) == pytest.approx(plain.run_forward_pass(x, layers), abs=1e-9)


def test_deskew_matches_scipy_on_degenerate_images(working_directory):
    images = np.zeros((5, 5, 6))
    images[1, 0, 0], images[2, 4], images[3], images[4, :, 5] = 1, 1, 1e100, 0.5
    actual = cellnet.load(compile_spec_text(working_directory, "input 5x6\ndeskew\nlinear")).predict(images)
    assert actual == pytest.approx(np.array([plain.deskew_image(p).ravel() for p in images]), rel=1e-9, abs=1e-9)


@pytest.mark.slow
def test_weights_are_rounded_to_cell_precision(working_directory):
    book = cellnet.load(
        compile_spec_text(working_directory, "input 2\ndense 1 weights=[[0.12345678901234567, 1e-320]]")
    )
    assert book.get("dense1_weights").tolist() == [[0.123456789012346, 0]]
