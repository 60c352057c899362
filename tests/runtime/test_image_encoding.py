"""An image file becomes cell values in the polarity that the signature declares."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from support import EXAMPLES, ROOT, compile_spec_text, run_cli

import cellnet

BLOCKS = {"cross": [[0, 1, 0], [1, 0, 1], [0, 1, 0]], "circle": [[0, 0, 0], [0, 1, 0], [0, 0, 0]]}


@pytest.fixture(scope="module")
def marks_path(tmp_path_factory):
    """The marks example, trained in numpy, which is quicker to compile."""
    text = (
        (EXAMPLES / "marks.cellnet")
        .read_text()
        .replace("in=workbook epochs=20 rate=[0.5, 0.2, 1]", "epochs=300 rate=0.05")
    )
    return compile_spec_text(tmp_path_factory.mktemp("marks"), text)


def predict_image(path, image):
    image.save("image.png")
    (result,) = json.loads(run_cli("recalc", path, "--input", "image.png", "--json").stdout)["results"]
    return result


def draw_mark(label, stroke_width, margin):
    image = Image.new("L", (120, 120), 255)
    canvas, low, high = ImageDraw.Draw(image), margin, 119 - margin
    if label == "circle":
        canvas.ellipse((low, low, high, high), outline=0, width=stroke_width)
    else:
        canvas.line((low, low, high, high), fill=0, width=stroke_width)
        canvas.line((low, high, high, low), fill=0, width=stroke_width)
    return image


@pytest.mark.slow
@pytest.mark.parametrize("label", BLOCKS)
@pytest.mark.parametrize("size", [3, 90, 100])
def test_black_blocks_on_white_are_ink(marks_path, label, size):
    image = Image.fromarray(np.array(BLOCKS[label], np.uint8) * 255).resize((size, size), Image.Resampling.NEAREST)
    assert predict_image(marks_path, image)["prediction"] == label


@pytest.mark.parametrize("label", BLOCKS)
@pytest.mark.parametrize(("stroke_width", "margin"), [(3, 5), (12, 0), (20, 10), (8, 25)])
def test_strokes_are_ink_on_any_background(marks_path, label, stroke_width, margin):
    image = draw_mark(label, stroke_width, margin)
    assert predict_image(marks_path, image)["prediction"] == label
    assert predict_image(marks_path, ImageOps.invert(image))["prediction"] == label


def test_a_blank_page_gets_no_prediction(marks_path):
    assert predict_image(marks_path, Image.new("L", (30, 30), 240))["problem"] == "the picture is blank"


def test_a_photo_keeps_its_brightness():
    path = compile_spec_text(Path(), "input 2x2\ndense 1 weights=[[1, 10, 100, 1000]]")
    assert cellnet.load(path).signature.input.polarity == "brightness"
    image = Image.fromarray(np.array([[255, 255], [0, 255]], np.uint8))
    assert predict_image(path, image)["prediction"] == 1011


def test_a_format_1_workbook_with_drawn_samples_reads_ink():
    Image.fromarray(np.array([[0, 255, 0], [255, 255, 0]], np.uint8)).save("image.png")
    result = run_cli("recalc", ROOT / "tests/stored/layers-1.xlsx", "--input", "image.png", "--get", "input", "--json")
    assert json.loads(result.stdout)["cells"]["input"] == [[9, 0, 9], [0, 0, 9]]
