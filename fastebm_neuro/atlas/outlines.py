"""Trace smooth outlines of the labels in an image."""

from collections.abc import Iterator
from typing import Any

import numpy as np

# matplotlib's path codes, repeated here so that reading an atlas does not import it
MOVETO = 1
LINETO = 2
CLOSEPOLY = 79
Outline = tuple[np.ndarray, np.ndarray]  # (x, y) of shape (n_points, 2), and path codes (n_points,)


def trace_outline(mask: np.ndarray, sigma: float, tolerance: float, min_points: int) -> Outline:
    """Trace the boundary of a 2D `mask`, in pixels, after a Gaussian blur of `sigma` pixels.

    Contours are simplified to within `tolerance` (at most 1 pixel). Those with no more than
    `min_points` points are dropped.
    """
    from contourpy import contour_generator
    from matplotlib.path import Path
    from scipy.ndimage import gaussian_filter

    blurred = gaussian_filter(np.pad(mask, 1).astype(float), sigma)
    contours: Any = contour_generator(z=blurred).lines(0.5)
    rings = []
    codes = []
    for contour in contours:
        if len(contour) <= min_points:
            continue
        path = Path(contour - 1)  # removes the padding's offset
        path.should_simplify = True
        path.simplify_threshold = tolerance
        ring = np.asarray(path.cleaned(simplify=True).vertices)[:-1]  # without the STOP vertex
        rings.append(ring)
        codes += [MOVETO, *[LINETO] * (len(ring) - 2), CLOSEPOLY]
    return np.vstack([np.empty((0, 2)), *rings]), np.array(codes, np.uint8)


def smooth_labels(labels: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian-weighted mode filter to a 2D label image. Background (0) is unchanged."""
    from scipy.ndimage import gaussian_filter

    best_weights = np.zeros(labels.shape)
    smoothed = labels.copy()
    for label, box in find_bounding_boxes(labels, round(2 * sigma)):
        weights = gaussian_filter((labels[box] == label).astype(float), sigma)
        smoothed[box][(weights > best_weights[box]) & (labels[box] > 0)] = label
        best_weights[box] = np.maximum(best_weights[box], weights)
    return smoothed


def find_bounding_boxes(labels: np.ndarray, margin: int) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """Yield each positive label and its bounding box, padded by `margin` pixels."""
    from scipy.ndimage import find_objects

    for label, box in enumerate(find_objects(labels), 1):
        if box:
            padded = (slice(max(axis.start - margin, 0), axis.stop + margin) for axis in box)
            yield label, tuple(padded)
