"""A compiled torch module matches the module."""

from pathlib import Path

import numpy as np
import pytest
from onnx_support import compile_and_load, list_layers, verify_workbook
from support import (
    require_libreoffice,
    require_torch,
)

import cellnet

pytestmark = pytest.mark.slow


def build_torch_modules(torch):
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.depthwise = (
                nn.Conv2d(3, 4, 3, 2, 1),
                nn.Conv2d(4, 4, 3, padding="same", groups=4, dilation=2),
            )
            self.norm, self.gate, self.head = nn.BatchNorm2d(4), nn.Linear(4, 4), nn.Linear(8, 3)

        def forward(self, x):
            x = nn.functional.silu(self.stem(x))
            y = self.norm(nn.functional.hardswish(self.depthwise(x) + x))
            y = y * self.gate(y.mean((2, 3))).sigmoid()[:, :, None, None]
            y = nn.functional.adaptive_avg_pool2d(torch.cat([x, y], 1), 1)
            return self.head(y.view(y.size(0), -1)).log_softmax(1)

    mlp = nn.Linear(6, 9), nn.LayerNorm(9), nn.GELU(), nn.Dropout(), nn.Linear(9, 5), nn.PReLU(5), nn.Linear(5, 2)
    signal = nn.ReflectionPad1d(2), nn.Conv1d(2, 3, 4), nn.LeakyReLU(0.2), nn.MaxPool1d(3, 2, ceil_mode=True)
    decoder = nn.Conv2d(1, 2, 3, 2), nn.ReLU6(), nn.ConvTranspose2d(2, 2, 3, 2, 1, 1), nn.Upsample(scale_factor=2)
    return {
        "mlp": (nn.Sequential(*mlp), (6,)),
        "signal": (nn.Sequential(*signal, nn.AvgPool1d(2, 2, 1), nn.Flatten(), nn.Linear(15, 1)), (2, 15)),
        "decoder": (nn.Sequential(*decoder, nn.InstanceNorm2d(2), nn.Conv2d(2, 1, 1), nn.Sigmoid()), (1, 7, 7)),
        "block": (Block(), (3, 9, 8)),
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["mlp", "signal", "decoder", "block"])
@pytest.mark.parametrize(("opset", "batch"), [(9, 1), (11, None), (17, 4), (20, None)])
def test_torchscript_export_matches_module(name, opset, batch):
    torch = require_torch()
    module, shape = build_torch_modules(torch)[name]
    x = torch.randn(8, *shape)
    module(x)  # moves the running averages
    dynamic_batch = {"input_names": ["x"], "dynamic_axes": {"x": [0]}} if batch is None else {}
    torch.onnx.export(module.eval(), x[: batch or 1], "net.onnx", dynamo=False, opset_version=opset, **dynamic_batch)
    book = cellnet.load(cellnet.compile("net.onnx"))
    assert book.predict(x.numpy()) == pytest.approx(module(x).flatten(1).detach().numpy(), abs=1e-5)


def test_compile_module_applies_scaling_and_labels():
    torch = require_torch()
    module, shape = build_torch_modules(torch)["block"]
    x = torch.rand(3, *shape)
    path = cellnet.compile(module, example_input=x, range=(0, 255), mean=0.5, std=[1, 2, 4], labels=["a b", 'c"', 3])
    assert module.training and path == Path("Block.xlsx")
    expected = module.eval()((x - 0.5) / torch.tensor([1, 2, 4])[:, None, None]).detach().numpy()
    book = cellnet.load(path)
    assert book.predict(x.numpy() * 255) == pytest.approx(expected, abs=1e-5)
    assert book.get("labels").ravel().tolist() == ["a b", 'c"', 3]
    assert list_layers("Block.source.onnx")[:3] == [
        "conv 4 3x3 silu stride=2x2 padding=1x1",
        "conv 4 3x3 linear dilation=2x2 padding=2x2 groups=4",
        "add conv1 hardswish from=conv2",
    ]
    assert b"test_pytorch" not in Path("Block.source.onnx").read_bytes()
    require_libreoffice()
    assert verify_workbook(path, "--engine", "libreoffice", "--limit", 3)
    for example, expected_message in (None, "needs an example"), (torch.zeros(1, 2, 9, 8), "to have 3 channels"):
        with pytest.raises(cellnet.CellnetError, match=expected_message):
            cellnet.compile(module, example_input=example)


def test_torch_upsample_compiles():
    torch = require_torch()
    module = torch.nn.Sequential(torch.nn.Upsample(scale_factor=2), torch.nn.Upsample(size=(18, 22)))
    x = torch.rand(1, 1, 7, 3)
    assert compile_and_load(module, example_input=x).predict(x.numpy()).ravel() == pytest.approx(
        module(x).ravel().numpy()
    )


def test_single_logit_is_displayed_and_cut_as_probability():
    torch = require_torch()
    module = torch.nn.Linear(1, 1)
    module.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    book = compile_and_load(module, example_input=torch.zeros(1, 1), labels=["no", "yes"])
    assert book.sweep({"input": np.array([[0.3], [-0.1]])}, "prediction").tolist() == ["yes", "no"]
    book.set("input", 0.3)
    assert book.get("scores").ravel().tolist() == pytest.approx([0.425557, 0.574443], abs=1e-6)


@pytest.mark.parametrize(
    ("pack_outputs", "expected_names"),
    [
        (lambda y, hidden, x: (y, None, [hidden, x]), ["output_3_1", "output_3_2"]),
        (lambda y, hidden, x: {"y": y, "hidden state": hidden, "x": x}, ["output_hidden_state", "output_x"]),
    ],
)
def test_tuple_and_dict_outputs_are_named_by_index_and_key(pack_outputs, expected_names):
    torch = require_torch()

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)

        def forward(self, x):
            hidden = self.body(x).tanh()
            return pack_outputs(self.head(hidden), hidden, x)

    module, x = Encoder(), torch.rand(1, 3)
    book = compile_and_load(module, example_input=x)
    book.set("input", x[0].tolist())
    hidden = module.body(x).tanh()
    for name, expected in zip(["output", *expected_names], [module.head(hidden), hidden, x], strict=True):
        assert book.get(name).ravel().tolist() == pytest.approx(expected.ravel().tolist(), abs=1e-6)
