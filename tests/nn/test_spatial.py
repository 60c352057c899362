"""Convolutional and residual networks: their cells against scipy, and their training against PyTorch."""

import re
from contextlib import closing
from pathlib import Path

import numpy as np
import openpyxl
import plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import save_file
from scipy import signal
from support import compile_spec_text, copy_with_edits, require_libreoffice, require_torch, run_cli

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.frontends.dsl.weights import create_training_plan
from cellnet.utils.reporting import Reporter


def compile_with_random_weights(directory, text):
    """Compile the spec `text` with random weights. Returns the workbook's path and the weights."""
    rng, shapes = np.random.default_rng(0), parse_spec(text, Path("net")).network.parameter_shapes
    weights = {
        name: rng.uniform(0 if name.endswith("variance") else -1, 1, shape).round(6) for name, shape in shapes.items()
    }
    np.savez(directory / "w.npz", **weights)
    return compile_spec_text(directory, text + '\nweights "w.npz"'), weights


def convolve_with_scipy(x, weights, name, padding=0, stride=1):
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    maps = [
        [signal.correlate(sample, kernel, "valid", "direct")[0] for kernel in weights[f"{name}.weights"]]
        for sample in padded
    ]
    return np.array(maps)[..., ::stride, ::stride] + weights[f"{name}.bias"][:, None, None]


def pool_with_numpy(x, reduce, size, stride, padding):
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=np.nan)
    return reduce(
        np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride], (4, 5)
    )


def list_formulas(path, sheet):
    cells = openpyxl.load_workbook(path, read_only=True)[sheet].iter_rows(values_only=True)
    return [value for row in cells for value in row if str(value).startswith("=")]


@pytest.mark.slow
@settings(max_examples=25)
@given(st.data())
def test_random_convolution_and_pooling_match_scipy(working_directory, data):
    channels, filters, kernel, stride, pool, pool_stride = (data.draw(st.integers(1, 3)) for _ in range(6))
    padding, pool_padding = data.draw(st.integers(0, 2)), data.draw(st.integers(0, pool - 1))
    kind, reduce = data.draw(st.sampled_from([("maxpool", np.nanmax), ("avgpool", np.nanmean)]))
    path, weights = compile_with_random_weights(
        working_directory,
        f"input {channels}x9x11\nconv {filters} {kernel} tanh stride={stride} padding={padding}\n"
        f"{kind} {pool} stride={pool_stride} padding={pool_padding}",
    )
    x = np.random.default_rng(1).normal(size=(3, channels, 9, 11))
    expected = pool_with_numpy(
        np.tanh(convolve_with_scipy(x, weights, "conv1", padding, stride)), reduce, pool, pool_stride, pool_padding
    )
    assert cellnet.load(path).predict(x) == pytest.approx(expected.reshape(3, -1), abs=1e-12)


RESIDUAL_SPEC = """
input 6x5x3 range=0..255 mean=[0.4, 0.5, 0.6] std=0.25
conv 3 3x3 relu padding=same name=stem
conv 3 1x1
batchnorm
add stem relu
concat input
upsample 2
dropout 0.5
avgpool global name=averages
dense 6 sigmoid
add averages
flatten
dense 2 softmax
"""


@pytest.mark.parametrize("engine", ["cellnet", "libreoffice"])
@pytest.mark.slow
def test_residual_network_matches_scipy_on_color_images(working_directory, engine):
    path, weights = compile_with_random_weights(working_directory, RESIDUAL_SPEC)
    images = np.random.default_rng(1).integers(0, 256, (4, 6, 5, 3))
    x = ((images / 255 - [0.4, 0.5, 0.6]) / 0.25).transpose(0, 3, 1, 2)
    stem = np.maximum(convolve_with_scipy(x, weights, "stem", 1), 0)
    mean, variance, scale, shift = (
        weights[f"batchnorm1.{r}"][:, None, None] for r in ("mean", "variance", "scale", "shift")
    )
    block = np.maximum(
        (convolve_with_scipy(stem, weights, "conv1") - mean) / np.sqrt(variance + 1e-5) * scale + shift + stem, 0
    )
    averages = np.concatenate([block, x], 1).mean((2, 3))
    hidden = (
        plain.run_forward_pass(averages, [(weights["dense1.weights"], weights["dense1.bias"], "sigmoid")]) + averages
    )
    expected = plain.run_forward_pass(hidden, [(weights["dense2.weights"], weights["dense2.bias"], "softmax")])
    book = cellnet.load(path)
    if engine == "cellnet":
        actual = book.predict(images)
        Image.fromarray(images[0].astype(np.uint8)).save("first.png")
        assert f"{expected[0, 0]:.4f}" in run_cli("recalc", path, "--input", "first.png").stdout
    else:
        require_libreoffice()
        with closing(LibreOffice(path, Reporter())) as office:
            (actual,) = office.sweep_many(book.encode_inputs(images), [book.get_area("output")])
    assert actual.reshape(4, 2) == pytest.approx(expected, abs=1e-12)
    assert "passed" in run_cli("verify", path, "--limit", 5).stdout


@pytest.mark.slow
def test_convolution_formula_references_patch_and_kernel(working_directory):
    path, weights = compile_with_random_weights(working_directory, "input 2x6x6\nconv 2 3x3 relu\nmaxpool 2\ndense 2")
    book, x = cellnet.load(path), np.arange(72.0).reshape(2, 6, 6)
    book.set("input", x.ravel())
    first = next(formula for formula in list_formulas(path, "Layer 1") if "SUMPRODUCT" in formula)
    displayed = re.fullmatch(r"=SUMPRODUCT\((.*),(.*)\)\+SUMPRODUCT\((.*),(.*)\)\+\$B\$\d+", first).groups()
    values = [book.get(f"Layer 1!{cells}") for cells in displayed]
    kernels = weights["conv1.weights"][0]
    assert np.array_equal(values, [x[0, :3, :3], kernels[0], x[1, :3, :3], kernels[1]])
    assert any(re.fullmatch(r"=MAX\(\w+:\w+\)", formula) for formula in list_formulas(path, "Layer 2"))


@pytest.mark.slow
def test_sum_over_formula_length_limit_is_split(working_directory):
    path, weights = compile_with_random_weights(working_directory, "input 3x3\nconv 400 2x2 tanh\nconv 2 2x2")
    x = np.random.default_rng(1).normal(size=(2, 1, 3, 3))
    expected = convolve_with_scipy(np.tanh(convolve_with_scipy(x, weights, "conv1")), weights, "conv2")
    assert cellnet.load(path).predict(x) == pytest.approx(expected.reshape(2, -1), abs=1e-9)
    formulas = list_formulas(path, "Layer 2")
    assert max(map(len, formulas)) <= 8192 < sum(len(formula) for formula in formulas if "SUMPRODUCT" in formula) / 2


@pytest.mark.slow
def test_maximum_over_255_arguments_is_split(working_directory):
    onnx = pytest.importorskip("onnx")
    text = "g (float[1,1,600] x) => (float[1,1,1] y) {y = MaxPool<kernel_shape=[300], dilations=[2], strides=[9]>(x)}"
    path = cellnet.compile(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 13]>' + text), "net.xlsx")
    x = np.random.default_rng(1).normal(size=(9, 600))
    assert cellnet.load(path).predict(x).ravel().tolist() == x[:, ::2].max(axis=1).tolist()
    assert max(formula.count(",") for formula in list_formulas(path, "Layer 1")) < 255


@pytest.mark.slow
def test_verify_reports_edited_kernel(working_directory):
    path, _ = compile_with_random_weights(working_directory, "input 6x6\nconv 2 3x3 relu\nmaxpool 2\ndense 2")
    report = run_cli(
        "verify", copy_with_edits(path, working_directory / "edited.xlsx", conv1_weights=9), status=1
    ).stdout
    assert "the first difference is in conv1" in report and "source's value of conv1.weights" in report


CONV_SPEC = """
input 2x7x7
conv 4 3x3 padding=1 groups=2
batchnorm relu name=stem
conv 4 2x2 tanh dilation=2 padding=1
add stem
maxpool 3 stride=2 padding=1
avgpool 2 stride=1
dense 3 softmax
"""


def create_torch_model(torch):
    nn = torch.nn

    class TorchModel(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.stem = nn.Conv2d(2, 4, 3, padding=1, groups=2), nn.BatchNorm2d(4)
            self.second, self.head = nn.Conv2d(4, 4, 2, dilation=2, padding=1), nn.Linear(36, 3)

        def forward(self, x):
            stem = self.stem(self.first(x)).relu()
            maps = nn.functional.max_pool2d(self.second(stem).tanh() + stem, 3, 2, 1)
            return self.head(nn.functional.avg_pool2d(maps, 2, 1).flatten(1))

    torch.manual_seed(0)
    return TorchModel().double()


@pytest.mark.slow
def test_training_steps_match_pytorch(working_directory):
    torch = require_torch()
    torch_model, rng = create_torch_model(torch), np.random.default_rng(0)
    x, y = rng.normal(size=(20, 2, 7, 7)), rng.integers(0, 3, 20)
    np.savez("data.npz", x=x, y=y)
    train = 'train data="data.npz" epochs=2 batch=8 optimizer=momentum schedule=constant shuffle=no'
    plan = create_training_plan(parse_spec(CONV_SPEC + train, working_directory / "net.cellnet"))
    names = dict(zip(plan.initial_weights, [
        *("first.weight", "first.bias", "stem.running_mean", "stem.running_var", "stem.weight", "stem.bias"),
        *("second.weight", "second.bias", "head.weight", "head.bias"),
    ], strict=True))  # fmt: skip
    plan.initial_weights = {key: torch_model.state_dict()[torch_key].numpy().copy() for key, torch_key in names.items()}
    optimizer = torch.optim.SGD(torch_model.parameters(), 0.05, 0.9)
    for result in plan.run_steps(0.05):
        optimizer.zero_grad()
        scores = torch_model(torch.tensor(x[result.sample_indices]))
        torch.nn.functional.cross_entropy(scores, torch.tensor(y[result.sample_indices])).backward()
        optimizer.step()
    for key, torch_key in names.items():
        assert result.weights[key] == pytest.approx(torch_model.state_dict()[torch_key].numpy(), abs=1e-12), key


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.slow
def test_safetensors_weights_reproduce_pytorch_outputs(working_directory, precision):
    torch = require_torch()
    from safetensors.torch import save_file

    torch_model, x = create_torch_model(torch), torch.randn(5, 2, 7, 7, dtype=torch.float64)
    torch_model(x)  # updates the running averages
    save_file(torch_model.eval().to(getattr(torch, precision)).state_dict(), "w.safetensors")
    book = cellnet.load(compile_spec_text(working_directory, CONV_SPEC + 'weights "w.safetensors"'))
    assert book.predict(x.numpy()) == pytest.approx(torch_model.double()(x).softmax(1).detach().numpy(), abs=1e-12)


@pytest.mark.slow
def test_safetensors_modules_of_equal_shape_match_by_number_or_name(working_directory):
    one, two = np.array([[1.0, 2], [3, 4]]), np.array([[0.0, 1], [1, 0]])
    text, expected = 'input 2\ndense 2 {}\ndense 2\nweights "w.safetensors"', [[7, 3]]
    save_file({"net.2.weight": one, "net.10.weight": two}, "w.safetensors")
    assert cellnet.load(compile_spec_text(working_directory, text.format(""))).predict([[1, 1]]).tolist() == expected
    save_file({"encoder.weight": one, "decoder.weight": two}, "w.safetensors")
    assert (
        cellnet.load(compile_spec_text(working_directory, text.format("name=encoder"))).predict([[1, 1]]).tolist()
        == expected
    )
    with pytest.raises(cellnet.CellnetError, match="could be any of decoder, encoder"):
        compile_spec_text(working_directory, text.format(""))
    Path("w.safetensors").write_bytes(Path("w.safetensors").read_bytes()[:-3])
    with pytest.raises(cellnet.CellnetError, match="not a complete"):
        compile_spec_text(working_directory, text.format(""))


def test_dropout_masks_in_training_only(working_directory):
    text = "input 400\ndropout 0.25\ndense 1 weights=" + str([1] * 400) + "\nsample " + "1 " * 400 + "-> 0\n"
    plan = create_training_plan(parse_spec(text + "train epochs=200", working_directory / "net.cellnet"))
    sums = np.array([result.outputs.item() for result in plan.run_steps(0)])
    assert (sums.mean(), sums.std()) == pytest.approx((400, np.sqrt(400 * 0.25 / 0.75)), abs=2.5)
    assert cellnet.load(compile_spec_text(working_directory, text)).get("output") == 400


@pytest.mark.slow
def test_lenet_reaches_mnist_test_accuracy(example):
    images, labels = plain.load_mnist_test_set()
    assert (cellnet.load(example("lenet")).predict(images).argmax(1) == labels).mean() >= 0.992


@pytest.mark.slow
def test_autoencoder_reconstructs_its_input(example):
    images = plain.load_mnist_test_set()[0][:500] / 255
    reconstructed = cellnet.load(example("autoencoder")).predict(images * 255).reshape(images.shape)
    assert np.mean((reconstructed - images) ** 2) < images.var(axis=0).mean() / 3
    displayed = run_cli(
        "recalc", example("autoencoder"), "--input", example("autoencoder").with_name("digit.png")
    ).stdout
    assert [line.count("|") for line in displayed.splitlines()] == [4] * 14
