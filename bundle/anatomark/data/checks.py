"""What `import` checks in a record's points before they become labels."""

from collections import Counter
from pathlib import Path

import numpy as np

from anatomark.data.anatomy import Anatomy
from anatomark.data.images import to_world
from anatomark.data.images.header import describe_size
from anatomark.data.labels import Record

OFF_PLANE = 2.0  # millimetres, or pixels where those are larger: a click in Slicer lands within the image's one slice
CLEARLY = 3  # times closer to the usual layout


def in_pixels(record: Record, image: Path, faults: list[str]) -> list[tuple[str, list[float]]]:
    if not record.in_world or not record.points:
        return record.points
    matrix = to_world(image)
    offsets = np.array([point for _, point in record.points]) - matrix[:, -1]
    pixels = np.linalg.lstsq(matrix[:, :-1], offsets.T, rcond=None)[0].T
    away = np.linalg.norm(pixels @ matrix[:, :-1].T - offsets, axis=1)
    if away.max() > OFF_PLANE * max(1, np.linalg.norm(matrix[:, :-1], axis=0).max()):
        faults.append(
            f"its points lie up to {away.max():.0f} mm off the plane of {image.name}; were they placed on a volume?"
        )
        return []
    return [(name, pixel) for (name, _), pixel in zip(record.points, pixels.round(4).tolist(), strict=True)]


def by_name(
    record: Record, named: list[tuple[str, list[float]]], anatomy: Anatomy, dims: int, faults: list[str]
) -> np.ndarray:
    """(N, D) in the anatomy's order. Neither of two points with one name is kept, and none with an unknown name."""
    points, counts = np.full((len(anatomy.names), dims), np.nan), Counter(anatomy.index(name) for name, _ in named)
    if any(len(point) != dims for _, point in named):
        cause = "is a volume, and its points have no z" if dims > 2 else "is a 2D image, and its points have a z"
        faults.append(f"{Path(record.image).name} {cause}")
        return points
    for index, (name, point) in {anatomy.index(name): (name, point) for name, point in named}.items():
        if index is not None and counts[index] > 1:
            times = "twice" if counts[index] == 2 else f"{counts[index]} times"
            faults.append(f"{Path(record.image).name} has the landmark {name!r} {times}")
        elif index is not None:
            points[index] = point
    return points


def _off(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return (points < -0.5).any(1) | (points > size).any(1) | (points == 0).all(1)


def on_image(points: np.ndarray, image: Path, size: tuple[int, ...], anatomy: Anatomy, faults: list[str]) -> np.ndarray:
    """Without the points that cannot be on an image of this size."""
    off = _off(points, size)
    if np.isfinite(points).any() and np.nanmax(points) <= 1:
        faults.append(f"the points of {image.name} all lie between 0 and 1; give them in pixels")
        return points * np.nan
    swapped = len(size) == 2 and off.any() and not _off(points[:, ::-1], size).any()
    hint = "x and y look swapped" if swapped else "leave the cells of a missing point empty"
    if len(size) > 2:
        hint = "a table holds voxel indices, and a Slicer file millimetres in the LPS or RAS that it names"
    for index in np.flatnonzero(off)[: 1 if swapped else None]:
        place = ", ".join(f"{value:g}" for value in points[index])
        faults.append(
            f"{anatomy.names[index]!r} at ({place}) is not on {image.name}, which is {describe_size(size)}; {hint}"
        )
    return np.where((off | swapped)[:, None], np.nan, points)


def _standard(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(0)
    return centred / max(float(np.linalg.norm(centred)), 1e-9)


def usual_layout(shapes: list[np.ndarray], anatomy: Anatomy) -> np.ndarray | None:
    """The anatomy's, or else the median of the images that label most landmarks. Volumes are stored any way round."""
    if any(shape.shape[1] != 2 for shape in shapes):
        return None
    if anatomy.layout is not None or not shapes:
        return None if anatomy.layout is None else np.array(anatomy.layout, float)
    stacked = np.stack(shapes)
    known = np.isfinite(stacked[..., 0])
    common = 2 * known.sum(0) > len(shapes)
    whole = stacked[known[:, common].all(1)][:, common]
    if len(whole) < 3 or common.sum() < 3:
        return None
    layout = np.full(stacked.shape[1:], np.nan)
    layout[common] = np.median([_standard(shape) for shape in whole], axis=0)
    return layout


def looks_swapped(points: np.ndarray, layout: np.ndarray | None) -> bool:
    """With x and y exchanged, the points resemble the usual layout far better."""
    if layout is None or (known := np.isfinite(points + layout).all(1)).sum() < 3:
        return False
    given, swapped = (np.linalg.norm(_standard(p[known]) - _standard(layout[known])) for p in (points, points[:, ::-1]))
    return bool(given > 0.7 and CLEARLY * swapped < given)
