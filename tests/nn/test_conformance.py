"""The contract of `Layer`, checked for every registered type and for declared layers of each rank."""

import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from declared_layers import DECLARED_TYPES, register_declared_layers

import cellnet
from cellnet.frontends import load_model, open_model
from cellnet.ir.autodiff import build_gradients
from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import variable
from cellnet.nn.base import LAYER_TYPES, Layer
from cellnet.training.checkpoints import Checkpoint, write_checkpoint

NN_MODULES = [import_module(module.name) for module in pkgutil.iter_modules(cellnet.nn.__path__, "cellnet.nn.")]
SAMPLE_COUNT = 3
SPEC_PATH = Path("net.cellnet")
TABLE_CSV = "a,b,y\n" + "".join(f"{index % 7}.5,{index * index}.25,{3 * index}.5\n" for index in range(20))
TABLE_SPEC = 'table "table.csv"\ntarget y\ndense 1'
ONNX_TEXT = """<ir_version: 8, opset_import: ["": 17]>
g (float[1,2,3] x) => (float[1,2,3] y) <float[3] gain = {1, 2, 3}> {y = LayerNormalization(x, gain)}"""

# Specs by KIND, in addition to each type's EXAMPLE. Statements are in the form that `format_statement` returns.
EXTRA_EXAMPLES = {
    "input": ["input 3 range=-2..6 sees=-1..1 mean=[0.1, 0.2, 0.3] std=0.5\ndense 2 linear"],
    "table": [TABLE_SPEC],
    "unscale": [TABLE_SPEC],
    "custom": ['model "net.onnx"'],
    "rearrange": ["input 2x3\nupsample 2x1\ntanh"],
    "reshape": ["input 6\nreshape 2x3\ndense 2 linear", "input 2x3\nflatten\ndense 2 linear"],
    "activation": ["input 4\nsoftmax", "input 2x3x3\ngelu"],
    "conv": ["input 2x5x5\nconv 2 2x2 tanh stride=2x1 dilation=2x2 padding=1x1 groups=2"],
    "pool": ["input 2x4x4\nmaxpool 2x2", "input 4x5\navgpool 3x3 padding=1x1", "input 2x3x3\navgpool global"],
    "batchnorm": ["input 3\nbatchnorm tanh", "input 2x2x3\nbatchnorm linear"],
    "add": ["input 3\ndense 3 tanh\nadd input sigmoid from=dense1"],
    "concat": ["input 3\ndense 2 tanh\nconcat input from=dense1"],
    "deskew": ["input 4x5\ndeskew\ndense 2 linear"],
    "fold": [f"input 24\nfold {shape} is_squashed=yes\ndense 2 softmax" for shape in ("24", "4x6", "2x2x2x3")],
    "standardize": [f"input 24\nfold {shape}\nstandardize" for shape in ("4x6", "2x3x4", "2x2x2x3")],
    "project": ["input 3x4\nproject 2 relu\ndense 2 softmax"],
}


def list_examples():
    """Return (kind, spec text) pairs. The text is None for a type without an example."""
    examples = []
    for kind, layer_type in (LAYER_TYPES | DECLARED_TYPES).items():
        texts = list(filter(None, [layer_type.EXAMPLE, *EXTRA_EXAMPLES.get(kind, [])])) or [None]
        examples += [pytest.param(kind, text, id=f"{kind}-{index}") for index, text in enumerate(texts)]
    return examples


def write_sources(text):
    SPEC_PATH.write_text(text)
    if "table.csv" in text:
        Path("table.csv").write_text(TABLE_CSV)
    if "net.onnx" in text:
        onnx = pytest.importorskip("onnx")
        onnx.save(onnx.parser.parse_model(ONNX_TEXT), "net.onnx")


def draw_arrays(shapes, seed=0):
    """Return positive values, as variances and pixels require, with few enough digits for a cell."""
    rng = np.random.default_rng(seed)
    return [rng.uniform(0.1, 1, shape).round(6) for shape in shapes]


def add_random_weights(network):
    """Give the spec a weights file, unless its weights are imported. Returns the weights."""
    if not network.parameter_count or "net.onnx" in SPEC_PATH.read_text():
        return load_model(SPEC_PATH).weights
    weights = dict(zip(network.parameter_shapes, draw_arrays(network.parameter_shapes.values()), strict=True))
    np.savez("weights.npz", **weights)
    SPEC_PATH.write_text(SPEC_PATH.read_text() + '\nweights "weights.npz"')
    return weights


def create_variables(network, layer):
    """Return the layer's inputs and parameters as variables."""
    x = variable("x", (SAMPLE_COUNT, *network.input.input_shape))
    entry = network.trace_layers(x, network.create_parameter_variables())[network.layers.index(layer)]
    return [variable("input", tensor.shape) for tensor in entry.inputs], entry.parameters


def assert_shapes(network, layer):
    inputs, parameters = create_variables(network, layer)
    for apply_layer in layer.apply, layer.apply_in_training:
        tensors = apply_layer(inputs, parameters)
        assert set(layer.STAGES) <= set(tensors)
        variables = [*inputs, *parameters.values()]
        *_, output = Function(variables, list(tensors.values()))(*draw_arrays(tensor.shape for tensor in variables))
        assert output.shape == (SAMPLE_COUNT, *layer.output_shape)
    initial_values = layer.initialize_parameters(np.random.default_rng(0))
    assert {name: array.shape for name, array in initial_values.items()} == layer.parameter_shapes


def assert_gradients(network, layer):
    """Compare the derivative along a random direction of each input and parameter with a central difference."""
    inputs, parameters = create_variables(network, layer)
    variables, step = [*inputs, *parameters.values()], 1e-6
    arrays, directions = (draw_arrays((tensor.shape for tensor in variables), seed) for seed in (0, 1))
    for apply_layer in layer.apply, layer.apply_in_training:
        *_, output = apply_layer(inputs, parameters).values()
        weighted = output * np.random.default_rng(2).normal(size=output.shape)
        evaluate_output = Function(variables, [weighted])
        gradients = Function(variables, build_gradients(weighted, variables))(*arrays)
        for index, (gradient, direction) in enumerate(zip(gradients, directions, strict=True)):
            above, below = (
                evaluate_output(*arrays[:index], arrays[index] + offset * direction, *arrays[index + 1 :])[0].sum()
                for offset in (step, -step)
            )
            assert (gradient * direction).sum() == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-7)


def assert_cells_match_numpy(network, layer):
    weights = add_random_weights(network)
    path = cellnet.compile(SPEC_PATH, "net.xlsx", rows=2)
    book = cellnet.load(path)
    (samples,) = draw_arrays([(SAMPLE_COUNT, *network.input.input_shape)])
    assert book.predict(samples) == pytest.approx(network.predict(weights, samples), rel=1e-9, abs=1e-9)
    book.set("input", samples[0].ravel())
    stages = [(network.layers.index(layer), name) for name in layer.STAGES]
    for name, expected in zip(layer.STAGES, network.evaluate_stages(weights, samples[:1], stages), strict=True):
        actual = [value for value in np.ravel(book.get(f"{layer.name}_{name}")) if isinstance(value, float)]
        assert actual == pytest.approx(expected.ravel(), rel=1e-9, abs=1e-9), name
    assert cellnet.verify(path, limit=5)  # includes the scoring rows


def assert_serialization(network, layer):
    """The weights file and the formatted statements restore the model, with the same fingerprint."""
    text = SPEC_PATH.read_text()
    weights = add_random_weights(network)
    original = load_model(SPEC_PATH)
    if '"' not in text:  # a layer that comes from a file has no statement
        statements = "\n".join(map(str, network.layers))
        assert statements == text or text == layer.EXAMPLE
        SPEC_PATH.write_text(SPEC_PATH.read_text().replace(text, statements))
    write_checkpoint(Path("weights.npz"), Checkpoint(original.weights, original.fingerprint))
    restored = load_model(SPEC_PATH)
    assert restored.fingerprint == original.fingerprint
    assert restored.weights.keys() == weights.keys() == network.parameter_shapes.keys()
    assert all(np.array_equal(restored.weights[key], weights[key]) for key in weights)


ASSERTIONS = [
    assert_shapes,
    assert_gradients,
    pytest.param(assert_cells_match_numpy, marks=pytest.mark.slow),
    assert_serialization,
]


@pytest.mark.parametrize("assert_property", ASSERTIONS)
@pytest.mark.parametrize(("kind", "text"), list_examples())
def test_layer_conforms_to_contract(kind, text, assert_property, monkeypatch):
    assert text, f"the layer type `{kind}` has no EXAMPLE"
    register_declared_layers(monkeypatch)
    write_sources(text)
    network = open_model(SPEC_PATH).network
    assert_property(network, next(layer for layer in network.layers if type(layer) is LAYER_TYPES[kind]))


def test_every_public_concrete_layer_class_is_registered():
    classes = {
        cls for module in NN_MODULES for name, cls in inspect.getmembers(module, inspect.isclass) if name[0] != "_"
    }
    assert {cls for cls in classes if issubclass(cls, Layer) and not inspect.isabstract(cls)} == set(
        LAYER_TYPES.values()
    )
