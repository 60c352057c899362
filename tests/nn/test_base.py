"""What cellnet derives from a layer's declaration: its registration, its statement and its training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from declared_layers import Fold, Standardize, register_declared_layers
from support import compile_spec_text

import cellnet
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.nn.base import LAYER_TYPES
from cellnet.nn.layers import Dense


@pytest.fixture(autouse=True)
def declared_layers(monkeypatch):
    register_declared_layers(monkeypatch)


def parse_last_layer(text):
    return parse_spec(text, Path("net.cellnet")).network.layers[-1]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("standardize", "standardize"),
        ("standardize axis=-1 epsilon=0.00001", "standardize"),
        ("standardize epsilon=0.5 axis=1 name=norm", "standardize axis=1 epsilon=0.5 name=norm"),
        ("fold 2x6 is-squashed=true", "fold 2x6 is_squashed=yes"),
        ("project 5", "project 5 linear"),
        ("dense 7 relu", "dense 7 relu"),
        ("dropout .25", "dropout 0.25"),
    ],
)
def test_fingerprint_key_is_the_canonical_statement(statement, expected):
    assert parse_last_layer(f"input 3x4\n{statement}").fingerprint_key == expected


@pytest.mark.parametrize(
    ("text", "location", "expected_message"),
    [
        ("input 3x4\nproject", "2:1", "for example `project 2 softmax`"),
        ("input 3x4\nproject 0", "2:9", "from 1 to 100,000"),
        ("input 3x4\nproject 2 rleu", "2:11", "unknown activation `rleu`"),
        ("input 4\nproject 2", "2:1", "`project` needs a matrix"),
        ("input 4\nfold 0x4", "2:6", "expected lengths from 1"),
        ("input 4\nstandardize eps=1", "2:13", "unknown `standardize` option `eps`"),
        ("input 16\nfold 2x2x2x2\nconv 2 1", "3:1", "`conv` needs an image, but `fold1` is 2x2x2x2"),
    ],
)
def test_derived_statement_reports_error_location(text, location, expected_message):
    with pytest.raises(cellnet.CellnetError) as error:
        parse_last_layer(text)
    assert f"net.cellnet:{location}\n" in str(error.value)
    assert expected_message in str(error.value)


def test_registry_rejects_a_kind_of_another_class():
    with pytest.raises(TypeError, match="'dense', which Dense already uses"):

        @dataclass(frozen=True)
        class Impostor(Fold):
            KIND = "dense"

    assert LAYER_TYPES["dense"] is Dense


def test_initialize_parameters_sets_scale_to_one_and_others_to_zero():
    arrays = Standardize("norm", (2,)).initialize_parameters(np.random.default_rng(0))
    assert {name: array.tolist() for name, array in arrays.items()} == {"scale": [1, 1], "offset": [0, 0]}


@pytest.mark.slow
def test_training_fits_the_parameters_of_a_declared_layer(working_directory):
    # Both samples standardize to (-1, 1) or (1, -1), so scale = (2, 3) and offset = (1, -1) fit exactly.
    text = "input 2\nstandardize epsilon=0\nsample 0 1 -> -1 2\nsample 5 1 -> 3 -4"
    text += "\ntrain epochs=300 optimizer=sgd rate=0.2"
    book = cellnet.load(compile_spec_text(working_directory, text))
    assert np.ravel(book.get("standardize1_scale")) == pytest.approx([2, 3], abs=1e-3)
    assert np.ravel(book.get("standardize1_offset")) == pytest.approx([1, -1], abs=1e-3)
