"""Dictionary transforms from a file to the image that the network takes."""

import math
from pathlib import Path
from typing import Any

import torch
from monai.transforms import Transform

from anatomark import geometry
from anatomark.data.images import as_grey, read_image


class ReadImaged(Transform):
    """Replace `image`, a path or an array, by its grey values (1, [z, ]y, x), and add its `size`."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        source = data["image"]
        image = torch.from_numpy(read_image(Path(source)) if isinstance(source, str | Path) else as_grey(source))
        return {**data, "image": image[None], "size": list(image.shape[::-1])}


def pixel_aspect(spacing_mm: list[float] | None, spatial_dims: int) -> torch.Tensor:
    """Each side of a pixel over its shortest. Pixels of unknown spacing count as square."""
    sides = torch.tensor(spacing_mm or [1.0] * spatial_dims)
    return sides / sides.min()


def reduction(size: torch.Tensor, spacing_mm: list[float] | None, working_side: int) -> torch.Tensor:
    """How many pixels to average along each axis."""
    aspect = pixel_aspect(spacing_mm, len(size))
    return ((size * aspect).max() / working_side / aspect).long().clamp_min(1).minimum(size)


class Reduced(Transform):
    """Average `image` down to square pixels and a longest side of at least `working_side`.

    Adds `to_input`, the map back to the input's pixels, and moves `points`, if any, along.
    """

    def __init__(self, working_side: int) -> None:
        self.working_side = working_side

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        size = torch.tensor(data["size"])
        aspect = pixel_aspect(data.get("spacing_mm"), len(size))
        factors = reduction(size, data.get("spacing_mm"), self.working_side)
        image, to_input = geometry.reduce(data["image"][None], factors.tolist())
        steps = (aspect * factors).min() / (aspect * factors)
        if steps.min() < 1:
            square = geometry.scaling(steps)
            new_size = [math.floor(n / step) for n, step in zip(geometry.size_of(image), steps.tolist(), strict=True)]
            image, to_input = geometry.resample(image, square, new_size, padding="border"), to_input @ square
        data = {**data, "image": image[0], "to_input": to_input}
        if "points" in data:
            data["points"] = geometry.apply(to_input.inverse(), torch.as_tensor(data["points"], dtype=torch.float32))
        return data


class ScalePercentilesd(Transform):
    """Map two percentiles of `image` to 0 and 1, whatever its bit depth, and clip the rest."""

    def __init__(self, lower: float = 0.5, upper: float = 99.5) -> None:
        self.shares = lower / 100, upper / 100

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        image = data["image"]
        values = image[(slice(None), *[slice(None, None, 4)] * (image.ndim - 1))].flatten()
        low, high = (values.kthvalue(1 + round(share * (len(values) - 1))).values for share in self.shares)
        if high == low:
            low, high = image.aminmax()
        return {**data, "image": ((image - low) / (high - low).clamp_min(1e-30)).clamp_(0, 1)}
