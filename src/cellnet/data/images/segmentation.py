"""Segment one handwritten glyph in a drawing or a photo.

An `intensity` array has shape (height, width): the contrast of each pixel with the background, from 0 to 1.
"""

import numpy as np
from scipy import ndimage

from cellnet.data.images.line_removal import remove_ruled_lines
from cellnet.data.images.reader import resize_image

_MIN_SIZE, _MAX_SIZE = 160, 640  # the working resolution: pixels along the longer side
_MIN_INTENSITY = 0.1  # a lower intensity is background
_MIN_THICK_INTENSITY = 0.35  # a thick region of lower intensity is a shadow
_THIN_WIDTH, _THICK_WIDTH = 1 / 12, 0.3  # the maximum stroke width of a pen and a marker, relative to the image size
_MNIST_STROKE_WIDTH = 0.13  # relative to the digit's size
_MAX_GAP = 4  # the pixels that may be missing within a stroke


def segment_glyph(image: np.ndarray) -> np.ndarray | None:
    """Return the glyph cropped to its bounding box, with foreground 1 and background 0, or None if there is none.

    `image` has shape (height, width, 1 or 3), and values from 0 to 1.
    """
    scale = np.clip(max(image.shape[:2]), _MIN_SIZE, _MAX_SIZE) / max(image.shape[:2])
    height, width = (max(4, round(length * scale)) for length in image.shape[:2])
    channels = np.array([resize_image(image[..., channel], height, width) for channel in range(image.shape[2])])
    background = _find_uniform_background(image)
    if background is None:
        intensity = _compute_photo_intensity(channels)
    else:
        differences = channels - background[:, None, None]
        intensity = abs(differences).max(axis=0)
    mask = _select_glyph_components(remove_ruled_lines(intensity))
    if mask is None or (background is None and _is_shadow(mask, intensity, max(scale, 1))):
        return None
    return _normalize_stroke_width(mask)


def _find_uniform_background(image: np.ndarray) -> np.ndarray | None:
    """Return the background color if it is uniform, as in a drawing or a scan; otherwise None."""
    step = max(1, max(image.shape[:2]) // 200)
    pixels = image[::step, ::step].reshape(-1, image.shape[2])
    # In a tight crop the glyph may cover half, so the background is the lighter part, unless every corner is dark.
    has_dark_corners = image[[0, 0, -1, -1], [0, -1, 0, -1]].max() < 0.5
    sorted_pixels = pixels[np.argsort(pixels.sum(axis=1))]
    background = sorted_pixels[len(sorted_pixels) * (3 if has_dark_corners else 7) // 10]
    distance = abs(pixels - background).max(axis=1)
    is_background, is_shaded = distance < 0.01, (distance > 0.02) & (distance < 0.25 * distance.max())
    return background if is_background.mean() > 0.3 and is_shaded.mean() < 0.1 else None


def _compute_photo_intensity(channels: np.ndarray) -> np.ndarray:
    """Return the intensity of an unevenly lit image of shape (channels, height, width)."""
    channels = ndimage.gaussian_filter(channels, (0, 0.7, 0.7))
    if _is_light_on_dark(channels.mean(axis=0)):
        channels = 1 - channels
    gray = channels.min(axis=0)  # a colored stroke is dark in at least one channel

    # The small window ignores shadows, but detects only the ends of a marker's strokes.
    thin, thick = (_compute_local_contrast(gray, int(max(gray.shape) * width)) for width in (_THIN_WIDTH, _THICK_WIDTH))
    if _estimate_peak(thin) < _MIN_INTENSITY:
        return thick if _estimate_peak(thick) > _MIN_THICK_INTENSITY else thin
    seeds = thin > 0.5 * _estimate_peak(thin)
    if (stroke_intensity := np.median(thick[seeds])) < _MIN_THICK_INTENSITY:
        return thin
    region = ndimage.binary_propagation(seeds, mask=thick > 0.85 * stroke_intensity)
    # A junction of thin strokes can be too thick for the small window.
    return thick if region.sum() > 1.25 * seeds.sum() else np.where(region & ~seeds, thick, thin)


def _apply_black_tophat(gray: np.ndarray, window: int) -> np.ndarray:
    """Return how much darker than its surroundings each feature narrower than `window` is. Edges are extended."""
    interior = slice(window, -window)
    return ndimage.black_tophat(np.pad(gray, window, "edge"), window)[interior, interior]


def _is_light_on_dark(gray: np.ndarray) -> bool:
    """Detect the polarity from the features that contrast with the background. Light on dark needs more evidence."""

    def compute_contrasts(background: np.ndarray, stroke_width: float) -> list[np.ndarray]:
        window = int(max(gray.shape) * stroke_width)
        tophats = {sign: _apply_black_tophat(sign * gray, window) for sign in (-1, 1)}
        return [np.minimum(tophat, sign * (background - gray)).clip(0) for sign, tophat in tophats.items()]

    # Thick strokes contrast with the global background; thin strokes among shadows only with the local one.
    border = np.concatenate([gray[0], gray[-1], gray[:, 0], gray[:, -1]])
    light, dark = compute_contrasts(np.maximum(np.median(border), np.median(gray)), _THICK_WIDTH)
    is_thick = (light > 0.38).mean() > 0.02 or (dark > 0.25).mean() > 0.04  # a highlight has less contrast
    if not is_thick:
        local_median = ndimage.median_filter(resize_image(gray, 56, 56), 11, mode="nearest")
        light, dark = compute_contrasts(resize_image(local_median, *gray.shape), _THIN_WIDTH)
    return bool((light**3).sum() > (dark**3).sum() * (6 if np.median(gray) > 0.6 else 2))


def _compute_local_contrast(gray: np.ndarray, window: int) -> np.ndarray:
    """Return each pixel's darkness as a fraction of the local background's brightness, which cancels shadows."""
    darkness = _apply_black_tophat(gray, window)
    intensity = darkness / np.maximum(gray + darkness, 0.15)
    return (intensity - np.median(intensity)).clip(0)


def _estimate_peak(intensity: np.ndarray) -> float:
    """Return the maximum intensity, ignoring a few outlier pixels."""
    return float(np.partition(intensity.ravel(), -(rank := max(intensity.size // 4000, 4)))[-rank])


def _select_glyph_components(intensity: np.ndarray) -> np.ndarray | None:
    """Return a mask of the connected component with the most mass and its neighbors, or None if there is none."""
    peak = _estimate_peak(intensity)
    is_foreground = intensity > 0.4 * peak
    if peak < max(_MIN_INTENSITY, 12 * float(np.quantile(intensity[~is_foreground], 0.6))):
        return None
    labels, count = ndimage.label(ndimage.maximum_filter(is_foreground, _MAX_GAP))
    component_ids = np.arange(1, count + 1)
    boxes = np.array([[y.start, x.start, y.stop, x.stop] for y, x in ndimage.find_objects(labels)])

    # A frame, or the edge of the paper, lies almost entirely along the image's border.
    is_interior = np.zeros(intensity.shape, bool)
    is_interior[tuple(slice(length // 12, -(length // 12) or None) for length in intensity.shape)] = True
    mass = ndimage.sum_labels(intensity**2, labels, component_ids)
    interior_mass = ndimage.sum_labels(intensity**2 * is_interior, labels, component_ids)
    mass[(interior_mass <= 0.15 * mass) | (ndimage.maximum(intensity, labels, component_ids) <= _MIN_INTENSITY)] = 0
    is_clipped = ((boxes[:, :2] == 0) | (boxes[:, 2:] == intensity.shape)).any(axis=1)
    is_noise = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) < max(intensity.shape) / 40 + _MAX_GAP
    scores = np.where(is_noise, 0, mass) * np.where(is_clipped, 0.1, 1)
    if not scores.any():
        return None

    best_index = int(scores.argmax())
    is_selected = component_ids == best_index + 1
    is_candidate = (mass > 0.04 * mass[best_index]) & (is_clipped[best_index] | ~is_clipped | (mass < mass[best_index]))
    for _ in range(4):
        start, stop = boxes[is_selected, :2].min(axis=0), boxes[is_selected, 2:].max(axis=0)
        distances = np.maximum(boxes[:, :2] - stop, start - boxes[:, 2:]).max(axis=1)
        is_selected |= is_candidate & (distances < 0.25 * (stop - start).max())
    return np.append(False, is_selected)[labels] & is_foreground


def _is_shadow(mask: np.ndarray, intensity: np.ndarray, upscale_factor: float) -> bool:
    """Return whether `mask` has a blurred outline, and is also faint, compact, or clipped by the image's border."""
    outline, peak = mask & ~ndimage.binary_erosion(mask), _estimate_peak(intensity)
    sharpness = np.median(ndimage.gaussian_gradient_magnitude(intensity, 1)[outline]) * upscale_factor / peak
    is_clipped = mask.sum() > mask[1:-1, 1:-1].sum()
    return bool(sharpness < 0.09 and (peak < 0.2 or _crop_mask(mask).mean() > 0.35 or is_clipped))


def _normalize_stroke_width(mask: np.ndarray) -> np.ndarray:
    """Dilate thin strokes to MNIST's width. They would otherwise fade to gray when the image is downsampled."""
    mask = _crop_mask(mask)
    size = max(mask.shape)
    zoom = max(1, _MIN_SIZE // size)
    enlarged = resize_image(mask.astype(float), mask.shape[0] * zoom, mask.shape[1] * zoom)
    mask = np.pad(enlarged > 0.4, size * zoom // 8 + 2)
    # Across a stroke, the mean distance to the background is a quarter of the stroke's width.
    stroke_width = 4 * (ndimage.distance_transform_edt(mask)[mask].mean() - 0.5)
    radius = (_MNIST_STROKE_WIDTH * size * zoom - stroke_width) / (2 * (1 - _MNIST_STROKE_WIDTH))
    return _crop_mask(ndimage.distance_transform_edt(~mask) <= max(radius, 0)).astype(float)


def _crop_mask(mask: np.ndarray) -> np.ndarray:
    return mask[ndimage.find_objects(mask.astype(np.uint8))[0]]
