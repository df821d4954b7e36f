"""Coordinates and resampling, for 2D and 3D alike.

A point is (x, y[, z]) with the origin at the centre of the first pixel. A `size` has the same
order. Arrays run the other way, (batch, channel, [z, ]y, x), so a network sees an upright picture.
A map is a (D + 1, D + 1) matrix from the pixels of a resampled image to those of its source.
"""

from anatomark.geometry.affine import (
    affine,
    apply,
    cells_to_pixels,
    fit_similarity,
    inside,
    letterbox,
    mirroring,
    pixels_to_cells,
    robust_similarity,
    rotation,
    scaling,
)
from anatomark.geometry.bspline import BSplineWarp
from anatomark.geometry.sampling import (
    along_axes,
    extent,
    grid,
    pool,
    reduce,
    resample,
    resize,
    resize_matrix,
    sample,
    size_of,
)

__all__ = [
    "BSplineWarp",
    "affine",
    "along_axes",
    "apply",
    "cells_to_pixels",
    "extent",
    "fit_similarity",
    "grid",
    "inside",
    "letterbox",
    "mirroring",
    "pixels_to_cells",
    "pool",
    "reduce",
    "resample",
    "resize",
    "resize_matrix",
    "robust_similarity",
    "rotation",
    "sample",
    "scaling",
    "size_of",
]
