"""Dictionary transforms from a file to the image that the network takes."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from anatomark import geometry
from anatomark.io.images import as_grey, read_with_header
from anatomark.io.images.header import Header, Spacing, for_axes, ruler_spacing
from anatomark.io.images.in_memory import is_in_memory, read_in_memory
from anatomark.transforms.sample import Sample

PERCENTILES = 0.5, 99.5
SAMPLE_EVERY = 4  # pixels along each axis, for percentiles
BLANK = 0.01  # of the range of grey values: a row that varies less shows nothing
KEPT = 0.1, 0.75  # margins are cut off if the share of the longest side that they leave lies between these
ABRUPT = 0.2  # of the row beside a blank margin: if more of it shows something, the margin cuts the picture


class ReadImaged:
    """Replaces `image` by its grey values (1, [z, ]y, x), and adds what its header says.

    It is a path, a file in memory or an array. A sample's own `ruler` or `spacing_mm` counts before the header's.

    Args:
        spatial_dims: 2 or 3. An image with another number of axes is refused.
    """

    def __init__(self, spatial_dims: int = 2) -> None:
        self.spatial_dims = spatial_dims

    def __call__(self, data: Sample) -> Sample:
        source = data["image"]
        path = Path(source) if isinstance(source, str | Path) else None
        name, mark = str(path or data.get("called") or "the array"), None
        if path:
            header, pixels = read_with_header(path, self.spatial_dims)
        elif is_in_memory(source):
            header, pixels, mark = read_in_memory(source, self.spatial_dims, name)
        else:
            pixels = as_grey(source, self.spatial_dims)
            header = replace(data.get("header") or Header(pixels.shape[::-1]))
        if ruler := data.get("ruler"):
            header.spacing = ruler_spacing(ruler, header, name)
        elif spacing_mm := data.get("spacing_mm"):
            header.spacing = Spacing(for_axes(spacing_mm, len(header.size), name), "user")
        known: Sample = {"path": path, "input_hash": mark, "size": list(header.size), "spacing": header.spacing}
        known |= {"pixel": header.pixel, "axes": header.axes, "to_world": header.to_world}
        known |= {"to_input": np.eye(pixels.ndim + 1), "exposed": np.array([[0] * pixels.ndim, header.size]) - 0.5}
        if data.get("keep_pixels"):
            known["pixels"] = pixels
        return {**data, **known, "image": pixels[None]}


def reduction(size: Any, sides: Any, working_side: float) -> Any:
    """Return how many pixels with these sides to average along each axis. It takes arrays or tensors."""
    return (((size * sides).max() / working_side + 1e-4) // sides).clip(min=1).clip(max=size)


def working_grid(size: Any, axes: np.ndarray, working_side: float) -> tuple[np.ndarray, list[int]]:
    """Return the upright grid of an averaged image. A volume is made no finer than needed, to save memory."""
    return geometry.upright(size, axes, working_side if len(size) > 2 else None)


def _limits(image: np.ndarray, percentiles: tuple[float, float] = PERCENTILES) -> np.ndarray:
    low, high = np.percentile(image[np.s_[::SAMPLE_EVERY,] * image.ndim], percentiles, method="nearest")
    return np.array([low, high] if high > low else [image.min(), image.max()])


def _corners(edges: Any) -> np.ndarray:
    """Return the corners of a box, from its two edges along each of x, y[, z]."""
    return np.array(list(itertools.product(*edges)))


def _content(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges (D, 2) of the box that blank margins leave, and those of the exposed field.

    A margin bounds the exposed field if the picture ends at it abruptly, as at a collimator or a blacked-out
    strip. It does not if it is only the even background that the subject's outline touches.
    """
    least = BLANK * np.ptp(_limits(image))
    content = np.array([(-0.5, length - 0.5) for length in reversed(image.shape)])
    exposed = content.copy()
    for axis in range(image.ndim):
        rows = np.moveaxis(image, -1 - axis, 0)
        shows = np.flatnonzero(np.ptp(rows, tuple(range(1, image.ndim))) > least)
        for end, inwards in ((0, 1), (-1, -1)) if len(shows) > 1 else ():
            content[axis, end] = shows[end] - 0.5 * inwards
            differs = np.abs(rows[shows[end + inwards]] - rows[end].mean()) > 2 * least
            if differs.mean() > ABRUPT:
                exposed[axis, end] = content[axis, end]
    return content, exposed


def _within(corners: np.ndarray, size: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the first pixel and the size of the part of an image that these corners span."""
    start, end = (np.array([corners.min(0), corners.max(0)]) + 0.5).round().astype(int)
    start = start.clip(0, np.subtract(size, 1))
    return start, (np.minimum(end, size) - start).clip(1)


class Downsampled:
    """Averages `image` down to upright, square pixels, and finds its exposed field.

    Wide blank margins are left out, so that padding costs no resolution, unless the sample says `keep_margins`.
    `points` and `to_input` follow the image.

    Args:
        working_side: the least length of the longest side afterwards, in pixels. A smaller image is not enlarged.
    """

    def __init__(self, working_side: int) -> None:
        self.working_side = working_side

    def _reduce(self, pixels: np.ndarray, axes: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Downsample the part of the image that the upright box round these corners holds."""
        (start, size), sides = _within(box, pixels.shape[::-1]), np.linalg.norm(axes, axis=0)
        side = self.working_side * max(1, (size * sides).max() / np.ptp(box @ axes.T, 0).max())
        factors = reduction(size, sides, side).astype(int)
        # What fills no block is dropped on the same side of the subject, whichever way an axis is stored.
        backwards = axes[np.abs(axes).argmax(0), np.arange(len(axes))] < 0
        image, to_input = geometry.block_mean(pixels, factors, start + backwards * (size % factors), size // factors)
        to_blocks, new_size = working_grid(size // factors, axes * factors, side)
        if np.allclose(to_blocks, np.eye(len(to_blocks))):
            return image, to_input
        first, kept = _within(geometry.apply(np.linalg.inv(to_input @ to_blocks), box), new_size)
        to_blocks[:-1, -1] += to_blocks[:-1, :-1] @ first
        return _resampled(image, to_blocks, kept.tolist()), to_input @ to_blocks

    def __call__(self, data: Sample) -> Sample:
        pixels = data["image"][0]
        earlier = data.get("to_input", np.eye(pixels.ndim + 1))
        axes, whole = data["axes"] @ earlier[:-1, :-1], _corners([(-0.5, n - 0.5) for n in pixels.shape[::-1]])
        image, to_input = self._reduce(pixels, axes, whole)
        content, exposed = _content(image)
        field = geometry.apply(earlier, geometry.apply(to_input, _corners(exposed)).clip(whole[0], whole[-1]))
        if not data.get("keep_margins") and KEPT[0] < np.ptp(content, 1).max() / max(image.shape) < KEPT[1]:
            image, to_input = self._reduce(pixels, axes, geometry.apply(to_input, _corners(content)))
        data = {**data, "image": image[None], "to_input": earlier @ to_input}
        data["exposed"] = np.array([field.min(0), field.max(0)])
        if "points" in data:
            data["points"] = geometry.apply(np.linalg.inv(to_input), np.asarray(data["points"], float))
        return data


def _resampled(image: np.ndarray, matrix: np.ndarray, size: list[int]) -> np.ndarray:
    """Interpolate linearly. The corners that an oblique volume leaves empty get its darkest value."""
    import SimpleITK as sitk  # slow to import, and square pixels do not need it

    transform = sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist())
    oblique = bool((np.abs(matrix[:-1, :-1]) > 1e-4).sum() > image.ndim)
    # The last row of a straight grid may lie just beyond the image, and repeats its edge.
    source = sitk.GetImageFromArray(image if oblique else np.pad(image, 1, "edge"), isVector=False)
    source.SetOrigin([0.0 if oblique else -1.0] * image.ndim)
    outside: dict[str, Any] = {"defaultPixelValue": float(image.min()), "useNearestNeighborExtrapolator": not oblique}
    return sitk.GetArrayFromImage(sitk.Resample(source, size, transform, sitk.sitkLinear, **outside))


class ScalePercentilesd:
    """Maps two percentiles of `image` to 0 and 1, whatever its bit depth, and clips the rest.

    Args:
        lower: the percentile that becomes 0.
        upper: the percentile that becomes 1.
    """

    def __init__(self, lower: float = PERCENTILES[0], upper: float = PERCENTILES[1]) -> None:
        self.percentiles = lower, upper

    def __call__(self, data: Sample) -> Sample:
        low, high = _limits(data["image"][0], self.percentiles)
        return {**data, "image": ((data["image"] - low) / max(high - low, np.float32(1e-30))).clip(0, 1)}
