"""What is known of an image before its pixels are decoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomark.errors import ImageError, InputError, check_number

MAX_PIXELS = 80_000_000
TOO_LARGE = f"has more than the limit of {MAX_PIXELS // 10**6} million pixels"
SEVERAL = "holds several pictures or a volume; save each picture as a file of its own"


@dataclass
class Spacing:
    mm: list[float]  # per pixel, along (x, y)
    source: str
    magnification: str = "unknown"  # "corrected" for the patient's plane, or "uncorrected" for the detector's


@dataclass
class Header:
    size: tuple[int, ...]  # as a viewer shows it
    spacing: Spacing | None = None
    aspect: list[float] | None = None  # a pixel's sides in any unit, where only their ratio is known
    exif_orientation: int = 1  # that ITK, and so 3D Slicer, leaves unapplied

    def __post_init__(self) -> None:
        if np.prod(self.size, dtype=float) > MAX_PIXELS:
            raise ValueError(TOO_LARGE)

    @property
    def spacing_mm(self) -> list[float] | None:
        return self.spacing.mm if self.spacing else None

    @property
    def pixel(self) -> list[float] | None:
        return self.spacing_mm or self.aspect


def as_spacing(spacing: float | Sequence[float] | None, spatial_dims: int = 2) -> list[float] | None:
    """Millimetres per pixel along (x, y), from one value or one for each axis."""
    if spacing is None:
        return None
    values: list[Any] = list(spacing) if isinstance(spacing, list | tuple | np.ndarray) else [spacing]
    if len(values) not in (1, spatial_dims):
        raise InputError(f"a spacing is one value, or one for each of {spatial_dims} axes, not {spacing!r}")
    for value in values:
        check_number("the spacing in millimetres per pixel", value, 0.001, 10)
    if max(values) > 10 * min(values):
        raise InputError(f"the spacing {spacing!r} is more than ten times larger along one axis than another")
    return [float(value) for value in values] * (spatial_dims // len(values))


def plausible(values: Any) -> list[float] | None:
    """A header's two values as a spacing; None where they are absent, zero or impossible."""
    try:
        x, y = values
        return as_spacing([round(float(x), 7), round(float(y), 7)])
    except (ValueError, TypeError):
        return None


def stated(values: Any) -> list[float] | None:
    """As `plausible`. Converters write 1 x 1 mm where they have no spacing, and no detector has such pixels."""
    return None if (mm := plausible(values)) == [1, 1] else mm


def check_ruler(ruler: Any) -> list[float]:
    """x1, y1, x2, y2 and the millimetres between those two points."""
    if not isinstance(ruler, list | tuple) or len(ruler) != 5:
        raise InputError(f"a ruler is x1, y1, x2, y2 and the millimetres between them, not {ruler!r}")
    for value in ruler[:4]:
        check_number("a ruler's point", value, -0.5)
    check_number("a ruler's length in millimetres", ruler[4], 0.1)
    if np.hypot(ruler[0] - ruler[2], ruler[1] - ruler[3]) < 10:
        raise InputError("a ruler's two points must be at least 10 pixels apart")
    return [float(value) for value in ruler]


def ruler_spacing(ruler: list[float], header: Header, image: str) -> Spacing:
    """The header's pixel, or a square one, at the scale that the ruler gives."""
    ends, pixel = np.reshape(ruler[:4], (2, 2)), np.array(header.pixel or [1.0, 1.0])
    mm = plausible(pixel * ruler[4] / np.linalg.norm((ends[0] - ends[1]) * pixel))
    if (ends > header.size).any() or mm is None:
        raise ImageError(f"{image}: the ruler {ruler} does not fit its {header.size[0]} x {header.size[1]} pixels")
    return Spacing(mm, "ruler", "corrected")
