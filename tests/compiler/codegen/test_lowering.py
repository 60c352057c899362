from pathlib import Path

import numpy as np
import openpyxl
import pytest
from op_cases import OP_CASES, compute_finite_differences, create_variables, generate_arguments
from support import require_libreoffice

import cellnet
from cellnet.backends.registry import open_engine
from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.worksheet import styles
from cellnet.compiler.worksheet.localization import Messages
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.compiler.worksheet.writer import write_workbook
from cellnet.ir.autodiff import build_gradients
from cellnet.ir.composites import gather
from cellnet.ir.ops import Op
from cellnet.ir.scan import scan
from cellnet.ir.tensor import einsum, tanh, topological_sort, variable, zeros
from cellnet.utils.reporting import Reporter

PATH = Path("graph.xlsx")


class GraphWorkbook:
    """A workbook with one sheet, on which tensors are stacked vertically under defined names."""

    def __init__(self):
        self.layout, self.sheet = Layout(Messages("en")), Sheet("S", "", "", 60)
        self.layout.sheets["S"] = self.sheet
        self._next_row, self._scans = 6, set()

    def write_input(self, name, tensor, values):
        self.layout.write_constant(tensor, self._allocate_cells(name, tensor), styles.INPUT, values)

    def write_output(self, name, tensor):
        for node in topological_sort([tensor]):
            if node.op is Op.SCAN and node not in self._scans:
                self._scans.add(node)
                self.layout.materialize_tensor(
                    node, self._allocate_cells(f"steps_{len(self._scans)}", node), styles.FORMULA
                )
        self.layout.materialize_tensor(tensor, self._allocate_cells(name, tensor), styles.FORMULA)

    def save_and_load(self):
        self.layout.emit_formulas()
        PATH.write_bytes(write_workbook(self.layout, "", {}))
        return cellnet.load(PATH)

    def _allocate_cells(self, name, tensor):
        height, width = tensor.size // tensor.shape[-1], tensor.shape[-1]
        cells = self.layout.defined_names[name] = self.sheet.get_grid(self._next_row, 1, height, width)
        self._next_row += height + 1
        return cells


def add_case(workbook, name):
    """Add a case and the gradients of its sum of squares. Returns the expected values by defined name."""
    case, variables, arguments = OP_CASES[name], create_variables(), generate_arguments()
    for suffix, tensor, values in zip("ab", variables, arguments, strict=True):
        workbook.write_input(f"{name}_{suffix}", tensor, values)
    output = case.build(*variables)
    names = [f"{name}_output", f"{name}_gradient_a", f"{name}_gradient_b"]
    for tensor_name, tensor in zip(names, [output, *build_gradients(output * output, variables)], strict=True):
        workbook.write_output(tensor_name, tensor)
    gradients = compute_finite_differences(lambda a, b: (case.reference(a, b) ** 2).sum(), arguments)
    return dict(zip(names, [case.reference(*arguments), *gradients], strict=True))


def read_formulas(book, name):
    area = book.get_area(name)
    rows = openpyxl.load_workbook(PATH)["S"].iter_rows(area.top, area.bottom, area.left, area.right, True)
    return np.array(list(rows))


@pytest.mark.parametrize("name", OP_CASES)
def test_cells_match_numpy_for_op_and_its_gradient(name):
    workbook = GraphWorkbook()
    expected = add_case(workbook, name)
    book = workbook.save_and_load()
    for key, values in expected.items():
        tolerance = 1e-12 if key.endswith("output") else 1e-6
        assert np.ravel(book.get(key)) == pytest.approx(values.ravel(), abs=tolerance, rel=tolerance), key


@pytest.mark.slow
def test_libreoffice_matches_numpy_for_every_op():
    require_libreoffice()
    workbook, expected = GraphWorkbook(), {}
    for name in OP_CASES:
        expected |= add_case(workbook, name)
    expected |= add_embedding(workbook)
    book = workbook.save_and_load()
    with open_engine("libreoffice", book, Reporter()) as engine:
        for key, values in expected.items():
            assert np.ravel(engine.get(book.get_area(key))) == pytest.approx(values.ravel(), abs=1e-6, rel=1e-6), key


def add_embedding(workbook):
    """Add a lookup of three tokens, and the table's gradient. Returns the expected values by defined name."""
    table, token_ids, upstream = variable("table", (4, 2)), variable("ids", (3, 1)), variable("upstream", (3, 1, 2))
    workbook.write_input("embedding_table", table, np.arange(8.0))
    workbook.write_input("token_ids", token_ids, np.array([2.0, 4, 2]))
    workbook.write_input("upstream", upstream, np.array([1.0, 2, 10, 20, 100, 200]))
    embeddings = gather(table, token_ids)
    workbook.write_output("embeddings", embeddings)
    workbook.write_output("table_gradient", build_gradients(embeddings * upstream, [table])[0])
    return {"embeddings": np.array([2, 3, 6, 7, 2, 3]), "table_gradient": np.array([0, 0, 101, 202, 0, 0, 10, 20])}


def test_embedding_lowers_to_index_and_its_gradient_to_sumif():
    workbook = GraphWorkbook()
    expected = add_embedding(workbook)
    book = workbook.save_and_load()
    for key, values in expected.items():
        assert book.get(key).ravel().tolist() == values.tolist()
    assert read_formulas(book, "embeddings")[0, 0] == "=INDEX(A$6:A$9,$A11)"
    assert read_formulas(book, "table_gradient")[1, 0] == "=SUMIF($A$11:$A$13,2,A$15:A$17)"


def test_long_sum_is_split_over_scratch_cells():
    x, values, workbook = variable("x", (600,)), np.linspace(-1, 2, 600), GraphWorkbook()
    workbook.write_input("terms", x, values)
    workbook.write_output("total", tanh(x).sum(0))
    book = workbook.save_and_load()
    assert book.get("total") == pytest.approx(np.tanh(values).sum())
    assert read_formulas(book, "total").tolist() == [["=SUM(WD8:WF8)"]]


def test_copies_of_shared_parameter_reference_its_primary_cells():
    weights, workbook = variable("weights", (2,)), GraphWorkbook()
    workbook.write_input("weights", weights, np.array([3.0, 4]))
    workbook.layout.bind_tensor(weights, workbook.sheet.get_row_range(20, 1, 2))
    workbook.layout.link_copies(weights, styles.FORMULA)
    workbook.write_output("doubled", weights * 2)
    book = workbook.save_and_load()
    book.set("weights", [5, 6])
    assert book.get("A20:B20").tolist() == [[5, 6]]
    assert book.get("doubled").tolist() == [[10, 12]]


def run_rnn_in_numpy(inputs, input_weights, recurrent_weights, bias):
    states = [np.zeros(len(bias))]
    for x in inputs:
        states.append(np.tanh(input_weights @ x + recurrent_weights @ states[-1] + bias))
    return np.array(states[1:])


def test_rnn_lowers_to_one_sheet_with_a_row_for_each_step_and_its_weights_once():
    shapes = {"inputs": (10, 3), "input_weights": (4, 3), "recurrent_weights": (4, 4), "bias": (4,)}
    rng, workbook = np.random.default_rng(0), GraphWorkbook()
    arguments = [rng.normal(size=shape).round(2) / 2 for shape in shapes.values()]
    inputs, input_weights, recurrent_weights, bias = variables = [variable(*item) for item in shapes.items()]
    for name, tensor, values in zip(shapes, variables, arguments, strict=True):
        workbook.write_input(name, tensor, values)

    def apply_step(carry, slices):
        z = einsum("ni,i->n", input_weights, slices[0]) + einsum("ni,i->n", recurrent_weights, carry[0]) + bias
        return [tanh(z)], []

    (last_state,) = scan(apply_step, [zeros((4,))], [inputs]).final_carry
    workbook.write_output("last_state", last_state)
    book = workbook.save_and_load()
    assert book.get("steps_1") == pytest.approx(run_rnn_in_numpy(*arguments), abs=1e-12)
    (sheet,) = openpyxl.load_workbook(PATH).worksheets
    data_types = [cell.data_type for row in sheet.iter_rows() for cell in row if cell.value is not None]
    assert (data_types.count("n"), data_types.count("f")) == (30 + 32, 10 * 4 + 4)  # inputs, weights; states, output
    last_formula = read_formulas(book, "steps_1")[-1, 0].replace("$", "")
    assert last_formula == "=TANH(SUMPRODUCT(A17:C17,A15:C15)+SUMPRODUCT(A22:D22,A37:D37)+A27)"

    gradient_workbook = GraphWorkbook()
    for name, tensor, values in zip(shapes, variables, arguments, strict=True):
        gradient_workbook.write_input(name, tensor, values)
    for name, gradient in zip(shapes, build_gradients(last_state, variables), strict=True):
        gradient_workbook.write_output(f"{name}_gradient", gradient)
    book = gradient_workbook.save_and_load()
    expected = compute_finite_differences(lambda *arrays: run_rnn_in_numpy(*arrays)[-1].sum(), arguments)
    for name, gradient in zip(shapes, expected, strict=True):
        assert book.get(f"{name}_gradient").ravel() == pytest.approx(gradient.ravel(), abs=1e-8)


def test_nested_scan_lowers_to_one_conditional_row_for_each_sample():
    grid, weight, workbook = variable("grid", (3, 2)), variable("weight", (1,)), GraphWorkbook()
    layout, sheet, samples = workbook.layout, workbook.sheet, np.random.default_rng(0).normal(size=(4, 6))

    def apply_inner_step(carry, slices):
        return [tanh(carry[0] * weight + slices[0])], []

    def apply_outer_step(carry, slices):
        inner = scan(apply_inner_step, carry, slices)
        return [weight * inner.final_carry[0]], [inner.node]

    workbook.write_input("weight", weight, np.array([0.5]))
    layout.write_constant(grid, sheet.get_grid(10, 1, 4, 6), styles.INPUT, samples)
    is_valid = sheet.write_values(sheet.get_column_range(10, 7, 4), [1, 1, 0, 1], styles.INPUT)
    outer = scan(apply_outer_step, [zeros((1,))], [grid])
    layout.materialize_tensor(outer.node, sheet.get_grid(10, 8, 4, 9), styles.FORMULA, condition=is_valid)
    layout.display_tensor(outer.final_carry[0], sheet.get_column_range(10, 20, 4), styles.FORMULA, is_valid)

    states = np.zeros(4)
    for first, second in samples.T.reshape(3, 2, 4):
        states = 0.5 * np.tanh(np.tanh(states * 0.5 + first) * 0.5 + second)
    book = workbook.save_and_load()
    assert book.get("T10:T13").ravel().tolist() == pytest.approx([states[0], states[1], "", states[3]])
    assert set(book.get("H12:P12").flat) == {""}
