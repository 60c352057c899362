"""Rounding and special values: what a user types must give onnxruntime's result, in cellnet and in LibreOffice."""

import itertools
import re

import numpy as np
import pytest
from onnx_support import build_model, compile_and_load, run_onnxruntime
from support import ROOT, require_libreoffice, run_cli

from cellnet.backends.libreoffice import LibreOffice
from cellnet.ir.precision import get_split_factor, round_significand
from cellnet.utils.reporting import Reporter
from cellnet.verification.comparison import to_numbers

CONSTANTS = {
    **{"zero": 0, "one": 1, "two": 2, "five": 5, "ten": 10, "hundred": 100, "tenth": 0.1, "hundredth": 0.01},
    **{"third": 0.3, "tenths": [0.1, 0.7], "hundredths": [0.01, 0.07], "exponents": [0, 2]},
    "lowest": -np.inf,
    "matrix": [[0.01, 0], [0, 0.1]],
}
CAST_TO_FLOAT = "y = Cast<to=1>(c)"
# Each body calculates y from x. The two columns of x are also a and b.
DECISIONS = {
    **{
        f"{op} {constant}": f"c = {op}(x, {constant}) {CAST_TO_FLOAT}"
        for op in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal")
        for constant in ("tenth", "tenths")
    },
    **{
        f"{op} of product with {constant}": f"p = Mul(x, {constant}) y = {op}(p)"
        for op in ("Floor", "Ceil", "Round")
        for constant in ("hundredth", "hundredths", "hundred")
    },
    "constant on the left": f"c = Greater(tenths, x) {CAST_TO_FLOAT}",
    "Constant node": f"k = Constant<value_float=0.7>() c = LessOrEqual(x, k) {CAST_TO_FLOAT}",
    "folded constant": f"k = Mul(tenth, five) c = Less(x, k) {CAST_TO_FLOAT}",
    "quotient": "p = Div(x, tenth) y = Floor(p)",
    "Cast to integer": "p = Mul(x, hundredth) i = Cast<to=7>(p) y = Cast<to=1>(i)",
    "Cast to bool": f"d = Sub(x, tenths) c = Cast<to=9>(d) {CAST_TO_FLOAT}",
    "Cast to double": "d = Cast<to=11>(x) k = Cast<to=11>(ten) p = Mul(d, k) f = Floor(p) y = Cast<to=1>(f)",
    "Sign": "d = Sub(x, tenth) y = Sign(d)",
    "Sign of Sin": "s = Sin(x) y = Sign(s)",
    "ThresholdedRelu": "y = ThresholdedRelu<alpha=0.7>(x)",
    "ThresholdedRelu with eight digits": "y = ThresholdedRelu<alpha=0.12345678>(x)",
    "Shrink": "y = Shrink<lambd=0.7, bias=0.2>(x)",
    "Binarizer": "y = ai.onnx.ml.Binarizer<threshold=0.7>(x)",
    "Scaler": "s = ai.onnx.ml.Scaler<offset=[0.1, 0.3], scale=[10.0, 100.0]>(x) y = Floor(s)",
    "long chain": "d = Sub(x, tenths) q = Div(d, hundredths) p = Mul(q, tenth) s = Add(p, third) y = Floor(s)",
    "shared operand": "p = Mul(x, hundred) f = Floor(p) g = Ceil(p) y = Add(f, g)",
    "through Relu": "p = Mul(x, hundred) r = Relu(p) y = Floor(r)",
    "sum of inputs": f"s = Add(a, b) c = Greater(s, third) {CAST_TO_FLOAT}",
    "dense": "p = MatMul(x, matrix) y = Floor(p)",
    "equal to the maximum": f"p = Mul(x, third) m = ReduceMax(p) c = Equal(p, m) {CAST_TO_FLOAT}",
    "ArgMax tie": "p = Mul(x, tenths) i = ArgMax<axis=1>(p) y = Cast<to=1>(i)",
}
SPECIAL_VALUES = {
    "Pow": "y = Pow(a, b)",
    "Pow with exponent 0": "y = Pow(x, zero)",
    "Pow with base 0": "y = Pow(zero, x)",
    "Pow with weights": "y = Pow(x, exponents)",
    "saturated Pow": "p = Pow(a, b) y = Tanh(p)",
    "sigmoid": "n = Neg(x) e = Exp(n) s = Add(e, one) y = Div(one, s)",
    "mish": "e = Exp(x) s = Add(e, one) l = Log(s) h = Tanh(l) y = Mul(x, h)",
    "clipped Log": "l = Log(x) n = Neg(l) y = Min(n, hundred)",
    "Exp of Log": "l = Log(x) p = Mul(l, two) y = Exp(p)",
    "clipped quotient": "q = Div(a, b) y = Clip(q, zero, five)",
    "two reciprocals": "r = Reciprocal(x) s = Add(r, hundred) y = Reciprocal(s)",
    "untaken Log": "c = Greater(x, zero) l = Log(x) s = Mul(l, l) y = Where(c, s, x)",
    "comparison with NaN": f"r = Sqrt(x) c = GreaterOrEqual(r, one) {CAST_TO_FLOAT}",
    "ArgMax of masked values": "c = Greater(x, zero) w = Where(c, x, lowest) p = Mul(w, third) i = ArgMax<axis=1>(p) "
    "y = Cast<to=1>(i)",
    "NaN test": "q = Div(a, b) c = Equal(q, q) w = Where(c, q, zero) y = Tanh(w)",
}
DECIMALS = np.concatenate([np.arange(-100, 101) / 100, np.arange(-10, 11) * 50, [0.12345678, 0.12345679]])
DECIMAL_PAIRS = np.vstack(
    [np.column_stack([DECIMALS, DECIMALS]), list(itertools.product([0, 0.1, 0.2, 0.3, 0.7, 1, 2.1, 4.9, 7], repeat=2))]
)
EXTREME_PAIRS = np.array(list(itertools.product([0, 0.5, 1, 2, -2, 3, 2000, -2000], repeat=2)))


def build_arithmetic_model(body, dtype="float", numpy_dtype="f"):
    text = f"g ({dtype}[1,2] x) => (float[1,n] y) {{a, b = Split<axis=1, num_outputs=2>(x) {body}}}"
    return build_model(text, **{name: np.array(value, numpy_dtype) for name, value in CONSTANTS.items()})


def assert_equal_where_finite(actual, expected):
    is_finite = np.isfinite(expected)
    assert is_finite.any()
    numbers = to_numbers(actual).reshape(expected.shape)
    np.testing.assert_allclose(np.where(is_finite, numbers, expected), expected, rtol=1e-5, atol=1e-6)


def combine_bodies(bodies):
    """Return one body whose y concatenates the results of `bodies`."""
    renamed = [re.sub(r"\b([c-wy])\b", rf"\g<1>{index}", body) for index, body in enumerate(bodies)]
    return " ".join(renamed) + f" y = Concat<axis=1>({', '.join(f'y{index}' for index in range(len(renamed)))})"


@pytest.mark.parametrize(("dtype", "bits"), [(np.float32, 24), (np.float16, 11)])
def test_round_significand_equals_cast_including_ties(dtype, bits):
    rng = np.random.default_rng(0)
    representable = (rng.uniform(0.01, 1000, 10_000) * rng.choice([-1, 1], 10_000)).astype(dtype)
    ties = (representable.astype(float) + np.nextafter(representable, dtype(0))) / 2
    values = np.concatenate([ties, rng.uniform(0.01, 1000, 10_000)])
    scaled = values * get_split_factor(bits)
    assert np.array_equal(round_significand(values, bits), values.astype(dtype))
    assert np.array_equal(scaled - (scaled - values), values.astype(dtype))


@pytest.mark.slow
@pytest.mark.parametrize("name", DECISIONS)
def test_discontinuous_operator_matches_onnxruntime_on_typed_decimals(name):
    model = build_arithmetic_model(DECISIONS[name])
    actual = compile_and_load(model).predict(DECIMAL_PAIRS)
    assert_equal_where_finite(actual, run_onnxruntime(model, DECIMAL_PAIRS))


@pytest.mark.parametrize(
    "name", ["GreaterOrEqual tenths", "Equal tenth", "Floor of product with hundred", "long chain"]
)
@pytest.mark.slow
def test_discontinuous_operator_matches_onnxruntime_in_float16(name):
    body = re.sub(r"y = (Floor\(\w\))", r"f = \1 y = Cast<to=1>(f)", DECISIONS[name])
    model = build_arithmetic_model(body, "float16", "e")
    actual = compile_and_load(model).predict(DECIMAL_PAIRS)
    assert_equal_where_finite(actual, run_onnxruntime(model, DECIMAL_PAIRS))


@pytest.mark.parametrize("name", SPECIAL_VALUES)
def test_special_values_match_finite_results_of_onnxruntime(name):
    model = build_arithmetic_model(SPECIAL_VALUES[name])
    actual = compile_and_load(model).sweep({"input": EXTREME_PAIRS}, "output")
    assert_equal_where_finite(actual, run_onnxruntime(model, EXTREME_PAIRS))


def test_quotient_by_negative_zero_remains_an_error():
    model = build_arithmetic_model("n = Neg(a) q = Div(b, n) y = Tanh(q)")
    assert str(compile_and_load(model).sweep({"input": np.array([[0.0, 1]])}, "output").item()) == "#DIV/0!"


def test_quotient_of_two_infinities_remains_an_error():
    model = build_arithmetic_model("e = Exp(a) f = Exp(b) q = Div(e, f) y = Tanh(q)")
    assert str(compile_and_load(model).sweep({"input": np.array([[800.0, 750]])}, "output").item()) == "#NUM!"


@pytest.mark.slow
@pytest.mark.parametrize(("bodies", "samples"), [(DECISIONS, DECIMAL_PAIRS), (SPECIAL_VALUES, EXTREME_PAIRS)])
def test_libreoffice_matches_onnxruntime(bodies, samples):
    require_libreoffice()
    model = build_arithmetic_model(combine_bodies(bodies.values()))
    book = compile_and_load(model)
    engine = LibreOffice(book.path, Reporter())
    try:
        (actual,) = engine.sweep_many(book.encode_inputs(samples), [book.get_area("output")])
    finally:
        engine.close()
    assert_equal_where_finite(actual, run_onnxruntime(model, samples))


@pytest.mark.slow
def test_scoring_sheet_matches_onnxruntime_on_typed_decimals():
    model, samples = build_arithmetic_model(DECISIONS["long chain"]), DECIMAL_PAIRS[100:200]
    book = compile_and_load(model, rows=len(samples))
    assert book.get("check") == "PASS"
    book.set("rows_input", samples)
    assert_equal_where_finite(book.get("rows_output"), run_onnxruntime(model, samples))
    run_cli("verify", "net.xlsx")


def test_verify_accepts_stored_workbook_without_rounding():
    assert "1,000 of 1,000 equal onnxruntime" in run_cli("verify", ROOT / "tests/stored/onnx-rounding-1.xlsx").stdout
