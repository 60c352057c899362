"""Preprocess a digit as in MNIST: light on black, scaled to fit 20x20 pixels, and centered by mass in 28x28."""

import numpy as np
from PIL import Image

from cellnet.data.images.reader import WHITE, resize_image, to_grayscale

IMAGE_SIZE, _DIGIT_SIZE = 28, 20
_CENTER = 14


def preprocess_digit(image: np.ndarray) -> np.ndarray:
    """Convert an image of shape (height, width, 1 or 3) to shape (28, 28). A blank image gives all zeros."""
    gray = to_grayscale(image)
    for candidate in gray, WHITE - gray:
        if _is_preprocessed(candidate):
            return candidate
    from cellnet.data.images.segmentation import segment_glyph

    glyph = segment_glyph(image / WHITE)
    return np.zeros((IMAGE_SIZE, IMAGE_SIZE)) if glyph is None else _center_glyph(_scale_glyph(glyph))


def _compute_center_of_mass(intensity: np.ndarray) -> np.ndarray:
    return (np.indices(intensity.shape) * intensity).sum(axis=(1, 2)) / intensity.sum()


def _is_preprocessed(gray: np.ndarray) -> bool:
    if gray.shape != (IMAGE_SIZE, IMAGE_SIZE) or gray.max() < WHITE / 2:
        return False
    extent = max(np.ptp(indices) + 1 for indices in np.nonzero(gray))
    return bool(-4 <= extent - _DIGIT_SIZE <= 2 and abs(_compute_center_of_mass(gray) - _CENTER).max() <= 1)


def _scale_glyph(glyph: np.ndarray) -> np.ndarray:
    height, width = (max(1, round(length * _DIGIT_SIZE / max(glyph.shape))) for length in glyph.shape)
    resized = resize_image(glyph, height, width, Image.Resampling.LANCZOS).clip(0, 1)
    return np.round(resized * WHITE / resized.max())


def _center_glyph(glyph: np.ndarray) -> np.ndarray:
    offset = np.round(_CENTER - _compute_center_of_mass(glyph))
    top, left = np.clip(offset, 0, IMAGE_SIZE - np.array(glyph.shape)).astype(int)
    image = np.zeros((IMAGE_SIZE, IMAGE_SIZE))
    image[top : top + glyph.shape[0], left : left + glyph.shape[1]] = glyph
    return image
