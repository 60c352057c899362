"""ONNX's own test cases for every operator that cellnet supports, each run through a saved workbook."""

import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support import ROOT

import cellnet
from cellnet.frontends.onnx.operators import DATA_MOVEMENT, OPERATORS

pytestmark = pytest.mark.slow
SUPPORTED_OPERATORS = {*OPERATORS, *DATA_MOVEMENT}


def collect_float_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        nodes, first = case.model.graph.node, next(iter(case.data_sets[0][0]), None)
        if (
            len(nodes) == 1
            and nodes[0].op_type in SUPPORTED_OPERATORS
            and getattr(first, "dtype", None) in (np.float32, float)
        ):
            yield case


def convert_to_single_input(case):
    """Return the model with its other inputs as initializers, and the value of its first input."""
    model, (x, *other_inputs) = onnx.ModelProto(), case.data_sets[0][0]
    model.CopyFrom(case.model)
    for declared, value in zip(model.graph.input[1:], other_inputs, strict=True):
        model.graph.initializer.append(
            value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
        )
        model.graph.initializer[-1].name = declared.name
    del model.graph.input[1:]
    model.ir_version = max(model.ir_version, 4)  # from this version, initializers need not be graph inputs
    return model, np.asarray(x)


def run_case(case, directory):
    model, x = convert_to_single_input(case)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about omitted outputs and scaling
            book = cellnet.load(cellnet.compile(model, directory / "node.xlsx"))
            actual = book.predict(x.reshape(-1, book.get_area("input").size))
    except cellnet.CellnetError as error:
        is_named = re.search(
            rf"{model.graph.node[0].op_type} `|the input `.* is empty|cannot hold NaN or infinity", str(error)
        )
        return "refused" if is_named else f"refused without a name: {error}"
    expected = np.ravel(case.data_sets[0][1][0]).astype(float)
    # Where ONNX has NaN or infinity, a cell must show an error or saturate.
    numbers = np.array([value if isinstance(value, float) and abs(value) < 1e300 else np.nan for value in actual.flat])
    is_equal = numbers.size == expected.size and np.allclose(
        numbers, np.where(np.isfinite(expected), expected, np.nan), case.rtol, 1e-5, equal_nan=True
    )
    return "passed" if is_equal else "wrong"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return {case.name: run_case(case, tmp_path_factory.mktemp("node")) for case in collect_float_cases()}


def test_each_case_passes_or_is_refused_with_node_name(outcomes):
    assert {name: result for name, result in outcomes.items() if result not in ("passed", "refused")} == {}


def test_docs_list_operators_and_case_counts(outcomes):
    page, counts = (ROOT / "docs/import.md").read_text(encoding="utf-8"), Counter(outcomes.values())
    assert set(re.findall(r"\w+", page)) >= SUPPORTED_OPERATORS
    version, passed, refused = re.search(r"onnx (\d+\.\d+)\D+\d+\D+(\d+) pass and (\d+) are refused", page).groups()
    if onnx.__version__.startswith(version + "."):
        assert counts == {"passed": int(passed), "refused": int(refused)}
    assert counts["passed"] > 3 * counts["refused"]
