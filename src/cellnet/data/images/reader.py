"""Read an image file of any common format as an array of brightness values."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cellnet.errors import CellnetError
from cellnet.utils import files

# Pillow's format by suffix. The formats are tried in this order, since trying WebP or TIFF imports every plugin.
IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".gif": "GIF", ".webp": "WEBP"}
IMAGE_FORMATS |= {".tif": "TIFF", ".tiff": "TIFF", ".pgm": "PPM", ".ppm": "PPM", ".pbm": "PPM"}
MAX_PIXELS = 120_000_000
WHITE = 255

_TARGET_SIZE = 1280  # larger images are downsampled towards this side length while they are read


def read_image(path: Path) -> np.ndarray:
    """Return values from 0 to WHITE in shape (height, width, 1 or 3), with EXIF rotation applied and no alpha."""
    content = files.read_bytes(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # about damaged metadata, and the size, which is checked here
            image = Image.open(io.BytesIO(content), formats=list(dict.fromkeys(IMAGE_FORMATS.values())))
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (_TARGET_SIZE, _TARGET_SIZE))
            return _to_array(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError:
        raise CellnetError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels") from None
    except OSError, ValueError, SyntaxError, EOFError:
        hint = "cellnet reads PNG, JPEG, BMP, GIF, WebP, TIFF and PGM"
        raise CellnetError(f"{path} is not a complete image", hint) from None


def _to_array(image: Image.Image) -> np.ndarray:
    factor = max(1, max(image.size) // _TARGET_SIZE)
    if image.mode.startswith(("I", "F")):  # more than 8 bits, which `convert` would clip rather than scale
        values = np.nan_to_num(np.asarray(image.convert("F").reduce(factor)))
        max_value = (1 if values.max() <= 1 else WHITE) if image.mode == "F" else 65535
        return np.clip(values * WHITE / max_value, 0, WHITE)[..., None]
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    pixels = np.atleast_3d(np.asarray(image.convert(mode).reduce(factor), np.float32))
    return _composite_alpha(pixels[..., :3], pixels[..., 3:] / WHITE) if mode == "RGBA" else pixels


def _composite_alpha(colors: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Composite onto white or black: in contrast to opaque strokes, or matching a mostly opaque background."""
    is_light = (colors.min(axis=2, keepdims=True) * alpha).sum() > alpha.sum() * WHITE / 2
    is_mostly_opaque = alpha.mean() > 0.6
    return colors * alpha + (1 - alpha) * (WHITE if is_light == is_mostly_opaque else 0)


def to_grayscale(image: np.ndarray) -> np.ndarray:
    """Convert shape (height, width, 1 or 3) to (height, width)."""
    # With integer weights, a gray image that was saved as RGB keeps its exact values.
    return image[..., 0].astype(float) if image.shape[2] == 1 else image @ np.array([299.0, 587, 114]) / 1000


def resize_image(
    gray: np.ndarray, height: int, width: int, method: Image.Resampling = Image.Resampling.BILINEAR
) -> np.ndarray:
    """Resample a single-channel image to shape (height, width)."""
    if gray.shape == (height, width):
        return gray
    return np.asarray(Image.fromarray(gray.astype(np.float32)).resize((width, height), method), float)
