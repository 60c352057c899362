"""The .source.json format."""

import json

import pytest
from support import ROOT

from cellnet import CellnetError
from cellnet.model.serialization import SerializedTabularModel

CONTENT = (ROOT / "tests/stored/sklearn-1.source.json").read_bytes()


def test_to_json_preserves_the_fields_of_a_stored_file():
    expected = json.loads(CONTENT)
    actual = json.loads(SerializedTabularModel.from_json(CONTENT, "net.json").to_json())
    for key in "name", "labels", "targets", "columns", "features", "layers", "samples", "outputs":
        assert actual[key] == expected[key]


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"cellnet": 2}, "written by a newer cellnet"),
        *(({key: []}, "not a model as cellnet wrote it") for key in ("layers", "columns", "outputs", "targets")),
    ],
)
def test_from_json_rejects_an_invalid_file(changes, expected_message):
    with pytest.raises(CellnetError, match=expected_message):
        SerializedTabularModel.from_json(json.dumps(json.loads(CONTENT) | changes).encode(), "net.json")
