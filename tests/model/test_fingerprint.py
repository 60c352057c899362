"""What a model's fingerprint depends on."""

from pathlib import Path

import pytest

from cellnet.frontends import load_model

SPEC = "input 2\ndense 1 sigmoid weights=[[1, 2]]\nlabels no yes"


def compute_fingerprint(text):
    Path("net.cellnet").write_text(text)
    return load_model(Path("net.cellnet")).fingerprint


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("input 2", "network renamed\nINPUT  2  # comment", False),
        ("input 2", "input 2 mean=1", True),
        ("[1, 2]", "[1, 3]", True),
        ("sigmoid", "tanh", True),
        ("no yes", "yes no", True),
    ],
)
def test_fingerprint_covers_layers_weights_and_labels_but_not_layout(old, new, is_changed):
    assert (compute_fingerprint(SPEC.replace(old, new)) != compute_fingerprint(SPEC)) == is_changed
