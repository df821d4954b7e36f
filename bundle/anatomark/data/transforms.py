"""Dictionary transforms from a file to the image that the network takes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from anatomark import geometry
from anatomark.data.images import as_grey, read_with_header
from anatomark.data.images.header import Header, Spacing, for_axes, ruler_spacing

PERCENTILES = 0.5, 99.5
SAMPLE_EVERY = 4  # pixels along each axis, for percentiles
BLANK = 0.01  # of the range of grey values: a row that varies less shows nothing
MOSTLY = 0.75  # margins are cut off if they leave less than this share of the longest side


class ReadImaged:
    """Replace `image`, a path or an array, by its grey values (1, [z, ]y, x), and add what its header says.

    That is `size`, `spacing`, the `pixel`'s sides in any unit, its `axes`, and a volume's `to_world`. An array may
    bring its file's `header`. A given `spacing_mm` or `ruler` comes before the header's. With `keep_pixels`, the
    values stay in `pixels` when later transforms reduce `image`.
    """

    def __init__(self, spatial_dims: int = 2) -> None:
        self.spatial_dims = spatial_dims

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        source = data["image"]
        path = Path(source) if isinstance(source, str | Path) else None
        if path:
            header, pixels = read_with_header(path, self.spatial_dims)
        else:
            pixels = as_grey(source, self.spatial_dims)
            header = replace(data.get("header") or Header(pixels.shape[::-1]))
        name = str(path or "the array")
        if data.get("ruler"):
            header.spacing = ruler_spacing(data["ruler"], header, name)
        elif data.get("spacing_mm"):
            header.spacing = Spacing(for_axes(data["spacing_mm"], len(header.size), name), "user")
        known: dict[str, Any] = {"path": path, "size": list(header.size), "spacing": header.spacing}
        known |= {"pixel": header.pixel, "axes": header.axes, "to_world": header.to_world}
        return {**data, **known, "image": pixels[None], "pixels": pixels if data.get("keep_pixels") else None}


def reduction(size: Any, sides: Any, working_side: int) -> Any:
    """How many pixels of these sides to average along each axis; of arrays or tensors."""
    return (((size * sides).max() / working_side + 1e-4) // sides).clip(min=1).clip(max=size)


def working_grid(size: Any, axes: np.ndarray, working_side: int) -> tuple[np.ndarray, list[int]]:
    """For an image that is averaged down. A volume left twice as fine as need be would take eight times the memory."""
    return geometry.upright(size, axes, working_side if len(size) > 2 else None)


def _limits(image: np.ndarray, percentiles: tuple[float, float] = PERCENTILES) -> np.ndarray:
    low, high = np.percentile(image[np.s_[::SAMPLE_EVERY,] * image.ndim], percentiles, method="nearest")
    return np.array([low, high] if high > low else [image.min(), image.max()])


def _content(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel, and the number of pixels, that are not part of a blank margin, along x, y[, z]."""
    least, bounds = BLANK * np.ptp(_limits(image)), []
    for axis in reversed(range(image.ndim)):
        shows = np.flatnonzero(np.ptp(image, tuple(a for a in range(image.ndim) if a != axis)) > least)
        bounds.append((shows[0], shows[-1] + 1 - shows[0]) if len(shows) else (0, image.shape[axis]))
    first, count = np.array(bounds).T
    return first, count


class Reduced:
    """Average `image` down to upright, square pixels and a longest side of at least `working_side`.

    Wide blank margins are left out, so that padding costs no resolution. Adds `to_input`, the map back to the
    input's pixels, and moves `points`, if any, along.
    """

    def __init__(self, working_side: int) -> None:
        self.working_side = working_side

    def _blocks(self, pixels: np.ndarray, axes: np.ndarray, start: Any, size: Any) -> tuple[np.ndarray, np.ndarray]:
        factors = reduction(size, np.linalg.norm(axes, axis=0), self.working_side).astype(int)
        # What fills no block is dropped on the same side of the subject, whichever way an axis is stored.
        backwards = axes[np.abs(axes).argmax(0), np.arange(len(axes))] < 0
        return geometry.block_mean(pixels, factors, start + backwards * (size % factors), size // factors)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        pixels, size, axes = data["image"][0], np.array(data["size"]), data["axes"]
        image, to_input = self._blocks(pixels, axes, 0 * size, size)
        (first, count), factors = _content(image), to_input.diagonal()[:-1].astype(int)
        sides = np.linalg.norm(axes, axis=0)
        if 0.1 < (count * factors * sides).max() / (size * sides).max() < MOSTLY:
            start = (geometry.apply(to_input, first[None] - 0.5)[0] + 0.5).round().astype(int)
            image, to_input = self._blocks(pixels, axes, start, count * factors)
        to_blocks, new_size = working_grid(image.shape[::-1], axes @ to_input[:-1, :-1], self.working_side)
        if not np.allclose(to_blocks, np.eye(len(to_blocks))):
            image, to_input = _resampled(image, to_blocks, new_size), to_input @ to_blocks
        data = {**data, "image": image[None], "to_input": to_input}
        if "points" in data:
            data["points"] = geometry.apply(np.linalg.inv(to_input), np.asarray(data["points"], float))
        return data


def _resampled(image: np.ndarray, matrix: np.ndarray, size: list[int]) -> np.ndarray:
    """The corners that an oblique volume leaves empty get its darkest value."""
    import torch  # slow to import, and square pixels do not need it

    low, oblique = image.min(), (np.abs(matrix[:-1, :-1]) > 1e-4).sum() > image.ndim
    source = torch.from_numpy(image - low)[None, None]
    padding = "zeros" if oblique else "border"
    return geometry.resample(source, torch.from_numpy(matrix), size, padding=padding)[0, 0].numpy() + low


class ScalePercentilesd:
    """Map two percentiles of `image` to 0 and 1, whatever its bit depth, and clip the rest."""

    def __init__(self, lower: float = PERCENTILES[0], upper: float = PERCENTILES[1]) -> None:
        self.percentiles = lower, upper

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        low, high = _limits(data["image"][0], self.percentiles)
        return {**data, "image": ((data["image"] - low) / max(high - low, np.float32(1e-30))).clip(0, 1)}
