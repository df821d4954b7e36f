"""Coordinates and resampling, for 2D and 3D alike.

A point is (x, y[, z]) with the origin at the centre of the first pixel. A `size` has the same
order. Arrays run the other way, (batch, channel, [z, ]y, x), so a network sees an upright picture.
A map is a (D + 1, D + 1) matrix from the pixels of a resampled image to those of its source.

What needs torch is loaded on first use, since predicting a radiograph does without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anatomark.geometry.frames import block_mean, mirroring, pixel_axes, upright
from anatomark.geometry.points import apply, cells_to_pixels, inside, moved, outer, pixels_to_cells

if TYPE_CHECKING:
    from anatomark.geometry.bspline import BSplineWarp
    from anatomark.geometry.maps import (
        affine,
        fit_similarity,
        letterbox,
        robust_similarity,
        rotation,
        scaling,
        undo_similarity,
    )
    from anatomark.geometry.sampling import along_axes, extent, grid, pool, resample, resize, sample, size_of, view_of

__all__ = [
    "BSplineWarp",
    "affine",
    "along_axes",
    "apply",
    "block_mean",
    "cells_to_pixels",
    "extent",
    "fit_similarity",
    "grid",
    "inside",
    "letterbox",
    "mirroring",
    "moved",
    "outer",
    "pixel_axes",
    "pixels_to_cells",
    "pool",
    "resample",
    "resize",
    "robust_similarity",
    "rotation",
    "sample",
    "scaling",
    "size_of",
    "undo_similarity",
    "upright",
    "view_of",
]


def __getattr__(name: str) -> Any:
    for home in ("maps", "sampling", "bspline") if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{home}"), name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
