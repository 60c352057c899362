import json

import pytest
from support import ROOT

import cellnet
from cellnet.nn import signature as specs
from cellnet.schema.signature_format import parse_signature, serialize_signature

INPUTS = [
    specs.VectorInput(shape=(2,), columns=("a b", "ü"), value_range=(0.0, 2.5)),
    specs.SequenceInput(shape=(6, 8), unstated_scaling=("range",)),
    specs.ImageInput(shape=(28, 28), polarity=specs.Polarity.INK, is_mnist=True),
    specs.TabularInput(shape=(1,), columns=("island",)),
]
OUTPUTS = (
    specs.ClassificationOutput(shape=(1,), labels=(False, "yes"), score_type=specs.ScoreType.LOGIT, threshold=0.3),
    specs.MultilabelOutput(shape=(2,), name="tags", labels=(1.0, 2.0), score_type=specs.ScoreType.PROBABILITY),
    specs.RegressionOutput(shape=(2,), name="size", targets=("width", "height")),
    specs.ImageOutput(shape=(3, 4), name="mask"),
)


@pytest.mark.parametrize("input_spec", INPUTS, ids=lambda spec: spec.KIND)
def test_signature_survives_json(input_spec):
    signature = specs.Signature(input_spec, OUTPUTS)
    assert parse_signature(json.loads(json.dumps(serialize_signature(signature)))) == signature


@pytest.mark.parametrize(
    ("name", "input_kind", "output_kind"),
    [
        ("format-1", "vector", "classification"),
        ("layers-1", "image", "classification"),
        ("table-1", "tabular", "regression"),
        ("sklearn-1", "tabular", "regression"),
    ],
)
def test_format_1_is_migrated_to_a_signature(name, input_kind, output_kind):
    book = cellnet.load(ROOT / f"tests/stored/{name}.xlsx")
    assert book.manifest.format_version == 1
    assert (input_kind, output_kind) == (book.signature.input.KIND, book.signature.output.KIND)
    assert book.signature.input.size == book.get_area("input").size
    assert book.signature.output.size == book.get_area("output").size


def test_format_2_stores_the_signature():
    signature = cellnet.load(ROOT / "tests/stored/outputs-2.xlsx").signature
    assert signature.input.columns == ("width", "height")
    assert (signature.output.labels, signature.output.score_type, signature.output.threshold) == (
        ("no", "yes"),
        "logit",
        0.3,
    )
    assert [(output.name, output.shape) for output in signature.outputs[1:]] == [("doubled", (2,))]
