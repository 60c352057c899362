"""The spec language: its syntax, its errors and their locations."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EXAMPLES, run_cli

from cellnet import CellnetError
from cellnet.frontends import open_model
from cellnet.frontends.dsl.checker import check_statements
from cellnet.frontends.dsl.diagnostics import SourceText
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.frontends.dsl.resolver import resolve_resources
from cellnet.frontends.dsl.syntax import parse_statements
from cellnet.frontends.options import LoadRequest


def parse_text(text):
    return parse_spec(text, Path("net.cellnet"))


def test_compile_prints_error_location_and_suggestion(working_directory):
    (working_directory / "net.cellnet").write_text("input 4\n\ndense 3 sigmod  # hidden\n")
    assert run_cli("compile", "net.cellnet", status=2).stderr == (
        "error: unknown activation `sigmod`\n"
        " --> net.cellnet:3:9\n"
        "3 | dense 3 sigmod  # hidden\n"
        "  |         ^^^^^^\n"
        "help: did you mean `sigmoid`?\n"
    )


NETWORK = "input 2\ndense 2 softmax\n"


@pytest.mark.parametrize(
    ("text", "location", "expected_message"),
    [
        ("", "1:1", "has no `input`"),
        ("input 4", "1:1", "without an output"),
        ("dense 3", "1:1", "has no input"),
        ("input 4\ndens 3", "2:1", "did you mean `dense`?"),
        ("input 4\ninput 4", "2:1", "the first is on line 1"),
        ("input 0", "1:7", "from 1 to"),
        ("input 5x8x8", "1:7", "up to 4 channels"),
        ("input 3x8x8 mean=[1,2]", "1:18", "2 numbers for 3 channels"),
        ("input 8x8 sees=-1..1", "1:16", "needs a `range`"),
        ("input 64\nconv 2 3", "2:1", "needs an image, but `input` is a vector of 64"),
        ("input 4x4\nconv 2 5x5", "2:1", "does not fit maps of 4x4"),
        ("input 4x4\nconv 2 relu", "2:1", "one kernel size"),
        ("input 4x4\nconv 2 3 softmax", "2:10", "needs a vector"),
        ("input 3x4x4\nconv 2 3 groups=2", "2:17", "must both be divisible by groups=2"),
        ("input 4x4\nconv 1 2 weights=[1,2,3]", "2:18", "need the shape 1x1x2x2"),
        ("input 4x4\nmaxpool 2 padding=2", "2:19", "must be smaller than the window"),
        ("input 300x300\nconv 64 3", "2:1", "the limit is 2,000,000"),
        ("input 4\ndense 3 name=a\ndense 2\nadd a", "4:5", "`dense1` is 2, but `a` is 3"),
        ("input 4\ndense 3 name=stem\ndense 3\nadd stme", "4:5", "did you mean `stem`?"),
        ("input 4\ndense 3 name=a\ndense 3 name=A", "3:14", "already"),
        ("input 4\ndense 3\ndense 2 from=input", "2:1", "nothing reads `dense1`"),
        ("input 4\ndense 6\nreshape 2x2", "3:9", "has 6 values"),
        ("input 4x4\nconv 2 3\ndense 2\ntrain data=mnist in=workbook", "2:1", "dense layers only"),
        ("input 4\ndense 2\nbatchnorm\ntrain data=mnist batch=1", "3:1", "one sample at a time"),
        ("input 4 range=9..1", "1:15", "minimum must be less than the maximum"),
        ("input 4 rnge=0..1", "1:9", "did you mean `range`?"),
        ("input 4 range=", "1:15", "has no value"),
        ("input 4\ndense", "2:1", "incomplete"),
        ("input 4\ndense 2.5", "2:7", "an integer"),
        ("input 4\ndense 1000000000", "2:7", "from 1 to 100,000"),
        ("input 9000\ndense 9000", "2:7", "the limit is 5,000,000"),
        ("input 4\ndeskew\ndense 1", "2:1", "needs an image"),
        ("input 2\ndense 1 weights=[[1,2]\nlabels a b", "2:17", "never closed"),
        ("input 2\ndense 1 weights=[[1],[2]]", "2:17", "transposed"),
        ("input 2\ndense 2 weights=[[1,2],[3]]", "2:24", "this row has 1 number"),
        ("input 2\ndense 1 weights=[1,1e999]", "2:20", "too large"),
        ("input 2\ndense 2 bias=[1,2,3]", "2:14", "3 bias values for 2 neurons"),
        ("input 1\ndense 1 weights=" + "[" * 3000 + "]" * 3000, "2:21", "expected a number"),
        (NETWORK + "labels a b c", "3:8", "3 labels for 2 outputs"),
        (NETWORK + "labels a a", "3:10", "given twice"),
        (NETWORK + 'labels "a b', "3:8", "never closed"),
        (NETWORK + "train epochs=3", "3:1", "has no data"),
        (NETWORK + "train data=mnist lr=1", "3:18", "did you mean `rate`?"),
        (NETWORK + "train data=mnist loss=mse", "3:23", "did you mean `squared_error`?"),
        (NETWORK + "train data=mnist rate=0,5", "3:23", "above 0"),
        (NETWORK + "train data=mnist rate=[1,2]", "3:23", "in=workbook"),
        (NETWORK + "train data=mnist in=workbook dropout=0.1", "3:38", "random numbers"),
        (NETWORK + 'train data=mnist\nweights "w.npz"', "3:1", "both"),
        ("input 2\ndense 2 step\ntrain data=mnist", "2:1", "zero gradient"),
        ("input 2\ndense 2\ntrain data=mnist loss=cross_entropy", "3:23", "needs probabilities"),
        (NETWORK + "sample 1 -> 0", "3:8", "has 1 value, but the input takes 2"),
        (NETWORK + "labels cat dog\nsample 1 2 -> dgo", "4:15", "did you mean `dog`?"),
        ('train\nmodel "absent.onnx"', "1:1", "both `model` and `train`"),
        ('model "absent.onnx"\ndense 2', "2:1", "cannot follow `model`"),
        ('table "absent.csv"\ninput 2', "2:1", "does not go with `table`"),
        (NETWORK + "target price", "3:1", "there is no table"),
        (NETWORK + "network x language=fr", "3:20", "choose from `en`, `de`, `ja`"),
    ],
    ids=lambda value: value[:30],
)
def test_parse_spec_reports_error_with_location(text, location, expected_message):
    with pytest.raises(CellnetError) as error:
        parse_text(text)
    assert f"--> net.cellnet:{location}\n" in str(error.value)
    assert expected_message in str(error.value)


def test_open_model_accepts_bom_crlf_case_and_typographic_characters(working_directory):
    text = (
        "\ufeffNETWORK Digits\r\nInput\t28 × 28 Range = 0 .. 255 \r\n\r\nDense 3 Leaky-ReLU #x\r\nlabels a, “b c”, 007"
    )
    (working_directory / "net.cellnet").write_bytes(text.encode())
    network = open_model(working_directory / "net.cellnet").network
    assert list(map(str, network.layers)) == ["input 28x28 range=0..255", "dense 3 leaky_relu"]
    assert network.labels == ("a", "b c", "007")


def test_parse_spec_reads_multiline_inline_weights_by_neuron():
    weights = parse_text("input 3\ndense 2 weights=[\n [1, 2, 3],  # first\n [4, 5, -6e-1],\n]").inline_weights
    assert weights["dense1.weights"].tolist() == [[1, 2, 3], [4, 5, -0.6]]
    assert weights["dense1.bias"].tolist() == [0, 0]


def test_parse_spec_reads_drawn_samples_as_intensities():
    samples = parse_text('input 2x3 range=0..10\ndense 2\nlabels a b\nsample "#.+" "..X" -> b').samples
    assert np.array_equal(samples.inputs, [[[10, 0, 5], [0, 0, 10]]])
    assert np.array_equal(samples.targets, [[0, 1]])


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from(["xor", "digits", "learn-xor"]), st.data())
def test_parse_spec_locates_errors_in_mutated_specs(name, data):
    text = (EXAMPLES / f"{name}.cellnet").read_text(encoding="utf-8")
    start = data.draw(st.integers(0, len(text)))
    inserted = data.draw(st.text('[]",=#->.x \n019e', max_size=4))
    try:
        assert parse_text(text[:start] + inserted + text[start + data.draw(st.integers(0, 6)) :]).network.output_size
    except CellnetError as error:
        assert "--> net.cellnet:" in str(error)


def test_check_statements_uses_the_resolved_table_without_its_file():
    Path("rows.csv").write_text("a,y\n1,2\n2,5\n3,7\n")
    source = SourceText("net.cellnet", 'table "rows.csv"\ntarget y\ndense 1\ntrain validation=0')
    statements, path = parse_statements(source), Path("net.cellnet")
    table = resolve_resources(statements, LoadRequest(path))
    Path("rows.csv").unlink()
    assert check_statements(source, statements, path, table).splits.train.targets.tolist() == [[2], [5], [7]]
