"""Fusing a random graph of operators into layers preserves its result."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import cellnet
from cellnet.frontends import open_model

GRAPH_COUNT = int(os.environ.get("CELLNET_FUZZ_CASES", 40_000)) // 1000
UNARY_OPERATORS = [
    "Relu",
    "Sigmoid",
    "Tanh",
    "Neg",
    "Abs",
    "Softsign",
    "LeakyRelu",
    "Erf",
    "Identity",
    "HardSwish",
    "Softplus",
]


class RandomGraph:
    def __init__(self, seed):
        self.rng, self.nodes, self.weights = np.random.default_rng(seed), [], []
        self.shapes = {"x": self.choose_item([(1, 6), (1, 2, 4, 3), (1, 3, 4), (1, 1, 4, 4), (1, 1), (2, 3)])}
        builders = [
            self.add_unary,
            self.add_unary,
            self.add_binary,
            self.add_join,
            self.add_reshape,
            self.add_matmul,
            self.add_spatial,
            self.add_axis_operator,
        ]
        for _ in range(self.rng.integers(1, 12)):
            names = list(self.shapes)
            name = names[-1] if self.rng.random() < 0.8 else self.choose_item(names)
            self.choose_item(builders)(name, self.shapes[name])

    def choose_item(self, choices):
        return choices[self.rng.integers(len(choices))]

    def add_constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add_weight(self, *shape, low=-1):
        return self.add_constant(self.rng.uniform(low, 1, shape).astype("f"))

    def add_node(self, op_type, inputs, shape, **attributes):
        self.nodes.append(helper.make_node(op_type, inputs, [name := f"v{len(self.nodes)}"], **attributes))
        self.shapes[name] = tuple(map(int, shape))

    def add_unary(self, x, shape):
        self.add_node(self.choose_item(UNARY_OPERATORS), [x], shape)

    def add_binary(self, x, shape):
        other = self.add_weight(
            *self.choose_item([(), shape[-1:], shape, [self.choose_item([1, length]) for length in shape]])
        )
        self.add_node(
            self.choose_item(["Add", "Add", "Mul", "Sub", "Max"]), [x, other][:: self.choose_item([1, -1])], shape
        )

    def add_join(self, x, shape):
        other, axis = (
            self.choose_item([name for name in self.shapes if self.shapes[name] == shape]),
            self.choose_item(range(len(shape))),
        )
        if self.rng.random() < 0.3:
            self.add_node("Concat", [x, other], np.multiply(shape, 1 + (np.arange(len(shape)) == axis)), axis=axis)
        else:
            self.add_node(self.choose_item(["Add", "Mul", "Sum"]), [x, other], shape)

    def add_reshape(self, x, shape):
        order, size = self.rng.permutation(len(shape)).tolist(), np.prod(shape)
        if self.rng.random() < 0.4:
            self.add_node("Transpose", [x], np.take(shape, order), perm=order)
        else:
            new_shape = self.choose_item([(1, size), (size, 1), (1, size, 1, 1), (1, 1, size), np.take(shape, order)])
            self.add_node("Reshape", [x, self.add_constant(np.array(new_shape))], new_shape)

    def add_matmul(self, x, shape):
        width = self.choose_item([1, 3, 4])
        if len(shape) == 2 and self.rng.random() < 0.5:
            trans_a = self.choose_item([0, 1])
            inputs = [x, self.add_weight(width, shape[1 - trans_a]), self.add_weight(*self.choose_item([(), (width,)]))]
            self.add_node("Gemm", inputs, (shape[trans_a], width), transA=trans_a, transB=1, alpha=0.5, beta=2.0)
        else:
            self.add_node("MatMul", [x, self.add_weight(shape[-1], width)], (*shape[:-1], width))

    def add_spatial(self, x, shape):
        rank, channels = len(shape) - 2, shape[1]
        window_attributes = {"kernel_shape": [2] * rank, "pads": [self.choose_item([0, 1])] * rank + [1] * rank}
        output_size = np.add(shape[2:], window_attributes["pads"][:rank])
        match self.rng.integers(4) if rank else 0:
            case 0:
                self.add_node("BatchNormalization", [x, *(self.add_weight(channels, low=0.1) for _ in range(4))], shape)
            case 1:
                self.add_node(
                    "Conv",
                    [x, self.add_weight(2, channels, *[2] * rank)],
                    (shape[0], 2, *output_size),
                    **window_attributes,
                )
            case 2:
                self.add_node(
                    self.choose_item(["MaxPool", "AveragePool"]), [x], (*shape[:2], *output_size), **window_attributes
                )
            case 3:
                self.add_node(self.choose_item(["GlobalMaxPool", "GlobalAveragePool"]), [x], (*shape[:2], *[1] * rank))

    def add_axis_operator(self, x, shape):
        axis = self.choose_item(range(len(shape)))
        if self.rng.random() < 0.6:
            self.add_node(self.choose_item(["Softmax", "LogSoftmax"]), [x], shape, axis=axis)
        else:
            self.add_node(
                self.choose_item(["ReduceMean", "ReduceMax"]), [x], (*shape[:axis], 1, *shape[axis + 1 :]), axes=[axis]
            )

    def build_model(self):
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shapes[name])
            for name in ("x", list(self.shapes)[-1])
        )
        graph = helper.make_graph(self.nodes, "random", [x], [y], self.weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def run_unoptimized(model, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(GRAPH_COUNT))
def test_fused_random_graph_matches_onnxruntime(seed):
    graph = RandomGraph(seed)
    model, x = graph.build_model(), graph.rng.normal(size=graph.shapes["x"]).astype("f")
    (expected,) = run_unoptimized(model, x)
    book = cellnet.load(cellnet.compile(model, "net.xlsx", rows=seed % 2))
    actual = book.predict(x.reshape(-1, book.get_area("input").size))
    assert actual.ravel() == pytest.approx(expected.ravel(), rel=1e-4, abs=1e-4)
    assert not seed % 2 or book.get("check") == "PASS"


@pytest.mark.parametrize("seed", range(GRAPH_COUNT // 2))
def test_any_value_of_random_graph_can_be_an_output(seed):
    graph = RandomGraph(seed)
    model, x = graph.build_model(), graph.rng.normal(size=graph.shapes["x"]).astype("f")
    del model.graph.output[:]
    for name in graph.rng.permutation(list(graph.shapes))[:3].tolist():
        model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, graph.shapes[name]))
    imported = open_model(Path("net.onnx"), content=model.SerializeToString())
    expected = dict(zip((output.name for output in model.graph.output), run_unoptimized(model, x), strict=True))
    outputs = imported.network.signature.outputs
    names = [model.graph.output[0].name, *(output.name for output in outputs[1:])]
    assert len(names) + len(imported.warnings) == len(expected)  # an output that mixes the batch is omitted
    actual = imported.network.predict_all(imported.weights, x.reshape(-1, imported.network.input.size))
    for name, values in zip(names, actual, strict=True):
        assert values.ravel() == pytest.approx(expected[name].ravel(), rel=1e-4, abs=1e-4)
