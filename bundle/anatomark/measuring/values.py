"""An anatomy's measurements of a set of points, with intervals carried over from the points' regions."""

import functools
from typing import Any

import numpy as np

from anatomark.data.anatomy import Anatomy
from anatomark.data.formulas import ON_TERMS, Measurement, Term
from anatomark.uncertainty.conformal import gaussian_bound

DRAWS = 2000
RANKS = np.linspace(0, 1, DRAWS)


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Positive where v points clockwise of u on the screen."""
    return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]


def _dot(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", u, v)


def evaluate(term: Term, points: np.ndarray) -> np.ndarray:
    """On points (N, ..., D) in square pixels. `review/assets/measure.js` does the same as points are dragged."""
    kind, parts = term
    if kind in ON_TERMS:
        first, *rest = (evaluate(part, points) for part in parts)
        return first / rest[0] if kind == "ratio" else first - rest[0] if kind == "difference" else sum(rest, first)
    start, line = points[parts[0]], points[parts[-1]] - points[parts[-2]]
    length = np.sqrt(_dot(line, line))
    if kind in ("distance", "forward"):
        return length if kind == "distance" else np.where(line[..., 0] < 0, -length, length)
    if kind == "offset":
        return _cross(start - points[parts[1]], line) / length
    other = points[parts[1]] - start
    angle = np.degrees(np.arccos((_dot(other, line) / (length * np.sqrt(_dot(other, other)))).clip(-1, 1)))
    return angle if kind == "angle" else np.where(_cross(other, line) < 0, -angle, angle)


def _scale(points: np.ndarray, pixel: list[float] | None, anatomy: Anatomy) -> np.ndarray:
    """Per axis, to square pixels that face the way the measurements assume."""
    scale = np.array(pixel or [1.0] * points.shape[1])
    if anatomy.clockwise and len(scale) == 2:
        a, b, c = points[anatomy.clockwise]
        scale[0] *= -1 if _cross(b - a, c - a) < 0 else 1
    return scale


@functools.cache
def _noise(landmarks: int, dims: int) -> np.ndarray:
    """The same standard normal draws for every image, each with its opposite; (N, D, DRAWS)."""
    half = np.random.default_rng(0).standard_normal((landmarks, DRAWS // 2, dims))
    return np.concatenate([half, -half], 1).transpose(0, 2, 1).copy()


def _entry(measurement: Measurement, value: float, draws: np.ndarray | None, level: float) -> dict[str, Any]:
    digits = 4 if measurement.unit == "ratio" else 2
    entry: dict[str, Any] = {"name": measurement.name, "value": round(value, digits), "unit": measurement.unit}
    entry |= {"interval": None, "class": measurement.class_of(entry["value"]), "possible_classes": []}
    if draws is not None:
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], RANKS, np.sort(draws)).tolist()  # np.quantile is slow
        entry["interval"] = [round(min(low, value), digits), round(max(high, value), digits)]
        entry["possible_classes"] = measurement.classes_within(*entry["interval"])
    return entry


def measure(
    anatomy: Anatomy,
    points: np.ndarray,
    spacing_mm: list[float] | None,
    aspect: list[float] | None = None,
    regions: np.ndarray | None = None,
    level: float = 0.95,
) -> list[dict[str, Any]]:
    """Of points (N, D) in pixels. Left out is what rests on a missing point, or is a length with no spacing.

    For an interval, each landmark is taken to be a Gaussian that has `level` of its mass in its region.
    """
    if not anatomy.measurements:
        return []
    scale = _scale(points, spacing_mm or aspect, anatomy)
    # Signs are those of the screen, which a volume does not have.
    facing_known = len(scale) == 2 and np.isfinite(points[anatomy.clockwise]).all()
    points, drawn = points * scale, None
    if regions is not None:
        factors = np.linalg.cholesky(regions * np.outer(scale, scale) / gaussian_bound(len(scale), level))
        # Each coordinate's draws lie together in memory, where NumPy is several times faster.
        drawn = (points[..., None] + factors @ _noise(*points.shape)).transpose(0, 2, 1)
    entries = []
    with np.errstate(all="ignore"):  # two points may coincide
        for each in anatomy.measurements:
            possible = (spacing_mm or each.unit != "mm") and (facing_known or not each.signed)
            if possible and np.isfinite(value := float(evaluate(each.term, points))):
                entries.append(_entry(each, value, None if drawn is None else evaluate(each.term, drawn), level))
    return entries
