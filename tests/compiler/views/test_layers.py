"""The default view of a layer, and the cells of a network's outputs."""

from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from declared_layers import register_declared_layers
from support import compile_spec_text

from cellnet.compiler.assembly import WorkbookOptions, assemble_workbook
from cellnet.compiler.pipeline import build_draft
from cellnet.compiler.views.registry import LAYER_VIEWS, select_row_tensors, select_sheet_tensors
from cellnet.compiler.worksheet.localization import load_messages
from cellnet.frontends import load_model
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.ir.tensor import variable
from cellnet.nn.base import LAYER_TYPES
from cellnet.nn.signature import Polarity, RegressionOutput

pytestmark = pytest.mark.filterwarnings("ignore:.*untrained")


@pytest.fixture(autouse=True)
def declared_layers(monkeypatch):
    register_declared_layers(monkeypatch)


def test_registered_views_have_a_layer_type_and_a_note():
    assert LAYER_VIEWS.keys() <= LAYER_TYPES.keys()
    assert {f"layer.{kind}" for kind in [*LAYER_VIEWS, "unscale"] if kind != "deskew"} <= load_messages().keys()


@pytest.mark.parametrize(
    ("text", "expected_on_sheet", "expected_in_row"),
    [
        ("input 2\ndense 2 relu", "sum z activation", "activation"),
        ("input 2\ndense 2 gelu", "sum z activation", "z activation"),
        ("input 2\nsoftmax", "largest exp total activation", "largest exp total activation"),
        ("input 3x3\nconv 1 2 padding=1", "padded z activation", "activation"),
        ("input 4\nfold 2x2", "result", "result"),
    ],
)
def test_select_tensors_omits_inputs_and_inlined_tensors(text, expected_on_sheet, expected_in_row):
    network = parse_spec(text, Path("net.cellnet")).network
    *_, entry = network.trace_layers(
        variable("x", (1, *network.input.input_shape)), network.create_parameter_variables()
    )
    assert list(select_sheet_tensors(entry)) == expected_on_sheet.split()
    assert list(select_row_tensors(entry)) == expected_in_row.split()


def test_default_view_labels_blocks_and_rows(working_directory):
    path = compile_spec_text(working_directory, "network n language=de\ninput 12\nfold 2x2x3\nstandardize")
    sheet = openpyxl.load_workbook(path)["Schicht 2"]
    first_column = [cell.value for cell in sheet["A"][4:]]
    assert sheet["A1"].value == "Schicht 2: standardize"
    assert first_column[:6] == ["Eingabe (2x2x3)", "1·1", "1·2", "2·1", "2·2", "scale (2x2x3)"]
    assert {"offset (3)", "Mittelwert (2x2)", "Ergebnis (2x2x3)"} <= set(first_column)
    formulas = [cell.value for row in sheet.iter_rows(min_row=5) for cell in row if str(cell.value).startswith("=")]
    assert max(map(len, formulas)) < 40  # each sum has its own cells


def load_spec_model(text):
    Path("net.cellnet").write_text(text)
    return load_model(Path("net.cellnet"))


def assemble_with_network(model, **changes):
    return assemble_workbook(replace(model, network=replace(model.network, **changes)), WorkbookOptions())


@pytest.mark.parametrize(("polarity", "expected_count"), [(Polarity.BRIGHTNESS, 2), (Polarity.INK, 0)])
def test_why_sheet_shades_only_brightness_from_black_to_white(polarity, expected_count):
    model = load_spec_model("input 3x3\ndense 2 softmax")
    signature = model.network.signature
    layout = assemble_with_network(
        model, signature=signature._replace(input=replace(signature.input, polarity=polarity))
    )
    rules = [rule for _, rule in layout.sheets["Why"].conditional_formats]
    assert rules.count((((None, "000000"), (None, "FFFFFF")),)) == expected_count


@pytest.mark.parametrize(
    ("layer_name", "shape", "expected_sheet", "expected"),
    [("hidden", (4,), "Layer 1", [[1], [0], [3], [0]]), ("grid", (2, 2), "Output", [[1, 0], [3, 0]])],
)
def test_further_output_is_a_named_rectangle(layer_name, shape, expected_sheet, expected):
    model = load_spec_model("input 4\nrelu name=hidden\nreshape 2x2 name=grid\ndense 1 weights=[1, 1, 1, 1]")
    signature = model.network.signature
    signature = signature._replace(outputs=(signature.output, RegressionOutput(shape=shape, name="extra")))
    layout = assemble_with_network(model, signature=signature, output_layers=(layer_name,))
    book = build_draft(layout, model, Path("net.xlsx"))
    book.set("input", [1, -2, 3, -4])
    assert book.get_area("output_extra").sheet == expected_sheet
    assert book.get("output_extra").tolist() == expected
    assert book.get("output") == 4
