"""Convert an image file to the values that a workbook's input cells should hold."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from cellnet.data.images.digits import IMAGE_SIZE, preprocess_digit
from cellnet.data.images.reader import WHITE, read_image, resize_image, to_grayscale
from cellnet.errors import CellnetError
from cellnet.nn.shapes import find_channel_axis, format_shape
from cellnet.nn.signature import InputSpec

_MAX_PIXEL_ART_SIDE = 8
_MAX_BLOCK_DEVIATION = 0.05  # from the mean of a pixel-art block, as a fraction of the image's contrast


def read_pixels(path: Path, spec: InputSpec, grid_shape: tuple[int, int], is_ink: bool) -> np.ndarray:
    """Return the image with `spec.size` values from 0 to `WHITE`: its ink if `is_ink`, else its brightness."""
    image, channel_axis = read_image(path), find_channel_axis(spec.shape)
    if spec.is_mnist and spec.size == IMAGE_SIZE * IMAGE_SIZE:
        return preprocess_digit(image)
    if channel_axis is not None and spec.shape[channel_axis] in (1, 3):
        height, width = (length for axis, length in enumerate(spec.shape) if axis != channel_axis)
        if spec.shape[channel_axis] == 3:
            planes = [image[..., channel % image.shape[2]] for channel in range(3)]
            return np.stack([resize_image(plane, height, width) for plane in planes], channel_axis)
    elif min(grid_shape) > 1 and len(spec.shape) < 3:
        height, width = grid_shape
    elif math.prod(image.shape[:2]) == spec.size:
        height, width = image.shape[:2]
    else:
        raise CellnetError(
            f"{path} is an image, but the input is {format_shape(spec.shape)} numbers",
            "give a .csv or .npy file, or use --set",
        )
    gray = to_grayscale(image)
    return _extract_ink(gray, height, width) if is_ink else resize_image(gray, height, width)


def _extract_ink(gray: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return the ink of a drawing with shape (height, width): 0 for the background, and `WHITE` for the most ink.

    The background is the color along the border. A small grid drawn as blocks has no border, and is dark on light.
    """
    contrast = np.ptp(gray)
    if not contrast:
        return np.zeros((height, width))
    blocks = resize_image(gray, height, width, Image.Resampling.BOX)
    rows, columns = (
        np.arange(length) * count // length for length, count in zip(gray.shape, blocks.shape, strict=True)
    )
    block_deviation = abs(gray - blocks[np.ix_(rows, columns)]).mean() / contrast
    if max(height, width) <= _MAX_PIXEL_ART_SIDE and block_deviation <= _MAX_BLOCK_DEVIATION:
        ink = gray.max() - blocks
    else:
        background = np.median(np.concatenate([gray[0], gray[-1], gray[:, 0], gray[:, -1]]))
        is_dark_on_light = background - gray.min() >= gray.max() - background
        ink = np.maximum(background - blocks if is_dark_on_light else blocks - background, 0)
    return ink * WHITE / (ink.max() or 1)  # a thin stroke covers only part of each cell
