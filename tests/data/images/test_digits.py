import json

import drawings
import numpy as np
import plain
import pytest
from PIL import Image, ImageOps
from support import compile_spec_text, require_shared_path, run_cli

import cellnet
from cellnet.data.images.digits import preprocess_digit
from cellnet.data.images.reader import read_image

IMAGES, LABELS = plain.load_mnist_test_set()


def run_recalc(book, *inputs):
    return json.loads(run_cli("recalc", book, "--json", "--input", *inputs).stdout)["results"]


@pytest.mark.slow
def test_recalc_classifies_paint_drawings(example):
    results = run_recalc(example("digits"), require_shared_path("digits"))
    assert [result["prediction"] for result in results] == list(range(10))


@pytest.mark.slow
def test_recalc_classifies_synthetic_photos_and_drawings(example, working_directory):
    rng = np.random.default_rng(7)
    for index in range(150):
        image = drawings.draw_digit(IMAGES[7000 + index], drawings.KINDS[index % len(drawings.KINDS)], rng)
        drawings.save_image(image, working_directory / f"{index:03}", rng)
    predictions = np.array([result["prediction"] for result in run_recalc(example("digits"), working_directory)])
    assert (predictions == LABELS[7000:7150]).mean() >= 0.93


def to_photo(glyph):
    pixels = drawings.simulate_photo(1 - np.array(glyph)[..., None] / 255 * [0.85, 0.8, 0.4], np.random.default_rng(0))
    return Image.fromarray((pixels.clip(0, 1) * 255).astype(np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        ImageOps.invert,
        lambda glyph: glyph,
        lambda glyph: ImageOps.expand(ImageOps.expand(ImageOps.expand(glyph, 60), 4, 255), 8),
        lambda glyph: to_photo(ImageOps.expand(glyph, 8)),
        lambda glyph: to_photo(ImageOps.expand(glyph, 30)).resize((40, 48)),
        lambda glyph: ImageOps.invert(to_photo(ImageOps.expand(glyph, 50))),
    ],
    ids=["tight", "tight-on-black", "framed", "close-up", "tiny-photo", "thick-chalk"],
)
def test_recalc_classifies_thick_strokes_and_tight_crops(example, working_directory, transform):
    for index, image in enumerate(IMAGES[7200:7220]):
        glyph = Image.fromarray(image).resize((224, 224), Image.BICUBIC).point(lambda value: 255 * (value > 110))
        transform(glyph.crop(glyph.getbbox())).save(f"{index:02}.png")
    predictions = np.array([result["prediction"] for result in run_recalc(example("digits"), working_directory)])
    assert (predictions == LABELS[7200:7220]).sum() >= 18


@pytest.mark.slow
def test_preprocess_digit_keeps_mnist_images_unchanged():
    assert all(np.array_equal(preprocess_digit(image[..., None].astype(float)), image) for image in IMAGES)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.convert("RGB"),
        lambda image: image.convert("P"),
        ImageOps.invert,
        lambda image: Image.fromarray(np.array(image, np.uint16) * 257),
        lambda image: Image.merge("LA", [Image.new("L", image.size, 0), image]),
        lambda image: Image.merge("LA", [Image.new("L", image.size, 255), image]),
    ],
)
def test_preprocess_digit_is_independent_of_image_mode(working_directory, convert):
    convert(Image.fromarray(IMAGES[3])).save("digit.png")
    assert preprocess_digit(read_image(working_directory / "digit.png")) == pytest.approx(IMAGES[3], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["paint", "transparent", "photo", "squared"])
def test_recalc_reports_blank_image(example, working_directory, kind):
    rng = np.random.default_rng(0)
    path = drawings.save_image(drawings.draw_digit(None, kind, rng), working_directory / "blank", rng)
    (result,) = run_recalc(example("digits"), path)
    assert (result["prediction"], result["problem"]) == (None, "the picture is blank")


def test_recalc_only_resizes_and_scales_images_for_other_models(working_directory):
    book = compile_spec_text(working_directory, "input 2x2 range=-1..1\nlinear")
    Image.fromarray(np.array([[255, 255], [51, 0]], np.uint8)).save("small.png")
    Image.new("RGB", (40, 30), (51, 51, 51)).save("large.png")
    small, large = run_recalc(book, "small.png", "large.png")
    assert small["output"] + large["output"] == pytest.approx([1, 1, 0.2, 0] + [0.2] * 4)


@pytest.mark.slow
def test_recalc_does_not_preprocess_arrays_or_csv_grids(example, working_directory):
    np.save("one.npy", IMAGES[1])
    np.save("two.npy", IMAGES[2:4].reshape(2, 784))
    lines = (";".join(str(value or "") for value in row) for row in IMAGES[4])
    (working_directory / "grid.csv").write_text("\n".join(lines))
    results = run_recalc(example("digits"), "one.npy", "two.npy", "grid.csv")
    assert [result["input"] for result in results] == ["one.npy", "two.npy[1]", "two.npy[2]", "grid.csv"]
    expected = cellnet.load(example("digits")).predict(IMAGES[1:5])
    assert np.array([result["output"] for result in results]) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n\0\0", b"plain text"])
def test_recalc_rejects_invalid_image(example, working_directory, content):
    (working_directory / "x.png").write_bytes(content)
    assert "x.png is not a complete image" in run_cli("recalc", example("digits"), "--input", "x.png", status=2).stderr
