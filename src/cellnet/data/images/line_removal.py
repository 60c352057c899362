"""Remove the lines of squared or ruled paper: straight lines that span the whole image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

_MAX_SLOPE = 0.36  # about 20 degrees
_SAMPLE_COUNT = 48  # the columns at which each candidate line is sampled
_MIN_LINE_COUNT = 3
_MIN_INTENSITY = 0.03


def remove_ruled_lines(intensity: np.ndarray) -> np.ndarray:
    """Return `intensity`, of shape (height, width) with background 0, without horizontal and vertical lines."""
    lines = np.maximum(_detect_horizontal_lines(intensity), _detect_horizontal_lines(intensity.T).T)
    if not lines.any():
        return intensity
    # Lines vary along their length and are darker at intersections, so a stroke on a line must be clearly stronger.
    strokes = np.where(intensity > 1.9 * lines + _MIN_INTENSITY * (lines > 0), intensity, 0)
    # The threshold cuts faint strokes where they cross a line. A morphological closing reconnects them.
    closed = ndimage.grey_closing(strokes, max(5, max(intensity.shape) // 50))
    connections = np.minimum(closed, intensity)
    reconnected = np.maximum(strokes, connections)
    return np.where(lines > 0, reconnected, strokes)


def _detect_horizontal_lines(intensity: np.ndarray) -> np.ndarray:
    """Return the intensity of the near-horizontal line through each pixel, or 0, in shape (height, width).

    Each line may have a different slope, because of a photo's perspective.
    """
    height, width = intensity.shape
    margin = int(_MAX_SLOPE * width) + 2
    dilated = ndimage.maximum_filter1d(intensity, 3, axis=0)
    padded = np.pad(dilated, ((margin, margin), (0, 0)), constant_values=np.nan)
    sample_columns = np.linspace(0, width - 1, _SAMPLE_COUNT).astype(int)
    intercepts = np.arange(margin // 2 + 1, height + margin * 3 // 2 - 1)  # a line's row at the center column

    def compute_rows(line_intercepts: np.ndarray, slope: float, columns: np.ndarray) -> np.ndarray:
        return line_intercepts[:, None] + np.round(slope * (columns - width / 2)).astype(int)

    # In each sampled column, the lines of one slope cross a contiguous window of rows.
    windows = sliding_window_view(np.ascontiguousarray(padded[:, sample_columns].T), len(intercepts), axis=1)
    lines = np.zeros(padded.shape)
    for slope in np.linspace(-_MAX_SLOPE, _MAX_SLOPE, max(3, int(_MAX_SLOPE * width)) | 1):
        samples = windows[np.arange(_SAMPLE_COUNT), compute_rows(intercepts[:1], slope, sample_columns)[0]]
        background_counts = (samples <= _MIN_INTENSITY).sum(axis=0, dtype=np.int8)
        counts = background_counts + (samples > _MIN_INTENSITY).sum(axis=0, dtype=np.int8)  # excludes the padding
        if not len(candidates := np.flatnonzero((counts >= _SAMPLE_COUNT // 6) & (background_counts <= counts // 8))):
            continue
        ordered = np.sort(samples[:, candidates], axis=0)
        octiles, medians = (ordered[counts[candidates] // divisor, np.arange(len(candidates))] for divisor in (8, 2))
        if (is_uniform := octiles > 0.4 * medians).any():
            indices = compute_rows(intercepts[candidates[is_uniform]], slope, np.arange(width)), np.arange(width)
            previous, line_intensities = lines[indices], medians[is_uniform, None]
            lines[indices] = np.maximum(previous, line_intensities)
    lines = lines[margin:-margin]
    _, line_count = ndimage.label(is_line := lines[:, width // 2] > 0)
    # The bars of a tightly cropped 3 or 5 also span the image, but they are few, and thick or of full intensity.
    is_thin = is_line.sum() < line_count * (8 + height / 40)
    if not is_thin or line_count < (_MIN_LINE_COUNT if lines.max() < 0.7 * intensity.max() else 2 * _MIN_LINE_COUNT):
        return np.zeros(intensity.shape)
    return ndimage.maximum_filter1d(lines, 3, axis=0)
