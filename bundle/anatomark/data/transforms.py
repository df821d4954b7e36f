"""Dictionary transforms from a file to the image that the network takes."""

import math
from pathlib import Path
from typing import Any

import torch
from monai.transforms import Transform

from anatomark import geometry
from anatomark.data.images import as_grey, read_with_header
from anatomark.data.images.header import Header, Spacing, ruler_spacing


class ReadImaged(Transform):
    """Replace `image`, a path or an array, by its grey values (1, [z, ]y, x), and add what its header says.

    That is `size`, `spacing` and the `pixel`'s sides in any unit. A given `spacing_mm` or `ruler` comes before
    the header's. With `keep_pixels`, the values stay in `pixels` when later transforms reduce `image`.
    """

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        source = data["image"]
        path = Path(source) if isinstance(source, str | Path) else None
        if path:
            header, pixels = read_with_header(path)
        else:
            header = Header((pixels := as_grey(source)).shape[::-1])
        if data.get("ruler"):
            header.spacing = ruler_spacing(data["ruler"], header, str(path or "the array"))
        elif data.get("spacing_mm"):
            header.spacing = Spacing(data["spacing_mm"], "user")
        known = {"path": path, "size": list(header.size), "spacing": header.spacing, "pixel": header.pixel}
        return {
            **data,
            **known,
            "image": torch.from_numpy(pixels)[None],
            "pixels": pixels if data.get("keep_pixels") else None,
        }


def pixel_aspect(pixel: list[float] | None, spatial_dims: int) -> torch.Tensor:
    """Each side of a pixel over its shortest. Pixels of unknown spacing count as square."""
    sides = torch.tensor(pixel or [1.0] * spatial_dims)
    return sides / sides.min()


def reduction(size: torch.Tensor, pixel: list[float] | None, working_side: int) -> torch.Tensor:
    """How many pixels to average along each axis."""
    aspect = pixel_aspect(pixel, len(size))
    return ((size * aspect).max() / working_side / aspect).long().clamp_min(1).minimum(size)


class Reduced(Transform):
    """Average `image` down to square pixels and a longest side of at least `working_side`.

    Adds `to_input`, the map back to the input's pixels, and moves `points`, if any, along.
    """

    def __init__(self, working_side: int) -> None:
        self.working_side = working_side

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        size = torch.tensor(data["size"])
        aspect = pixel_aspect(data.get("pixel"), len(size))
        factors = reduction(size, data.get("pixel"), self.working_side)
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
        last = geometry.extent(values[None, None])[0] - 1
        ranks = [(share * last).round().long() for share in self.shares]
        low = values.topk(ranks[0] + 1, largest=False).values[-1]
        high = values.topk(last - ranks[1] + 1).values[-1]
        low, high = low.where(high > low, image.min()), high.where(high > low, image.max())
        return {**data, "image": ((image - low) / (high - low).clamp_min(1e-30)).clamp_(0, 1)}
