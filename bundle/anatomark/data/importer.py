"""From a folder of images and label files to a checked dataset."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from anatomark import files
from anatomark.data import dataset
from anatomark.data.anatomy import Anatomy, anatomy_for, fold, load_anatomy, shipped_names
from anatomark.data.images import as_spacing, find_images, read_image
from anatomark.data.labels import Record, read_labels
from anatomark.data.matching import ImageIndex
from anatomark.errors import ImageError, IncompleteBatch, InputError, listing

log = logging.getLogger(__name__)


def _split_in(name: str) -> str | None:
    """The split that a name such as `Test1Data`, `val` or `train_senior.csv` stands for."""
    found = re.match(r"(train)(?:ing)?|(val)(?:id|idation)?|(test\d*)(?:ing)?", name.casefold())
    if not found or not re.match(r"(data|set)?([\W_]|$)", name.casefold()[found.end() :]):
        return None
    return "training" if found[1] else "validation" if found[2] else found[3]


def _points(record: Record, anatomy: Anatomy, size: tuple[int, ...]) -> np.ndarray:
    points = np.full((len(anatomy.names), 2), np.nan)
    seen = set()
    for name, (x, y) in record.points:
        index = anatomy.index(name)
        if index is None:
            raise InputError(f"{name!r} is not a landmark of the anatomy {anatomy.name!r}")
        if index in seen:
            raise InputError(f"{record.image} has the landmark {name!r} twice")
        if min(x, y) < -0.5 or x > size[0] or y > size[1] or x == y == 0:
            raise InputError(
                f"{name!r} at ({x:g}, {y:g}) is not on {record.image}, which is {size[0]} x {size[1]} pixels; "
                "leave the cells of a missing point empty"
            )
        seen.add(index)
        points[index] = x, y
    if np.isfinite(points).any() and np.nanmax(points) <= 1:
        raise InputError(f"the points of {record.image} all lie between 0 and 1; give them in pixels")
    return points


def _agreed(records: list[Record], field: str) -> object:
    values = [getattr(record, field) for record in records if getattr(record, field) is not None]
    if any(value != values[0] for value in values):
        raise InputError(f"the label files disagree on the {field} of {records[0].image}: {values}")
    return values[0] if values else None


def _case(image: Path, records: list[Record], anatomy: Anatomy, spacing: list[float] | None) -> dataset.Case:
    size = read_image(image).shape[::-1]
    rated = []
    for record in records:
        try:
            rated.append(_points(record, anatomy, size))
        except InputError as error:
            raise InputError(f"{record.where}: {error}") from None
    mean = np.ma.masked_invalid(rated).mean(0).filled(np.nan)
    own = _agreed(records, "spacing_mm")
    subject = _agreed(records, "subject")
    return dataset.Case(image, mean, own if isinstance(own, list) else spacing, str(subject) if subject else None)


def _split(image: Path, root: Path, rated: dict[Path, Record]) -> str:
    """From a `split` column, else the image's folder, else the label file's name."""
    if given := _agreed(list(rated.values()), "split"):
        if split := _split_in(str(given)):
            return split
        raise InputError(f"{next(iter(rated.values())).where}: the split {given!r} is not train, validation or test")
    names = [*image.relative_to(root).parts[:-1], *(source.name for source in rated)]
    return next(filter(None, map(_split_in, names)), "training")


def _by_image(
    sources: dict[Path, list[Record]], index: ImageIndex, average: bool, problems: list[str]
) -> dict[Path, dict[Path, Record]]:
    """For each image, the record that each label file has of it."""
    rated: dict[Path, dict[Path, Record]] = {}
    for source, records in sources.items():
        absent = []
        for record in records:
            try:
                image = index.find(record.image)
            except InputError as error:
                problems.append(f"{record.where}: {error}")
                continue
            if image is None:
                absent.append(record.image)
            elif (first := rated.setdefault(image, {}).setdefault(source, record)) is not record:
                problems.append(f"{record.where}: labels {image.name} again, after {first.where}")
            elif len(rated[image]) > 1 and not average:
                both = " and ".join(map(str, rated[image]))
                raise InputError(f"{both} both label {image.name}; pass --average to take the raters' mean")
        if len(absent) == len(records):
            raise InputError(f"{source}: none of its images, such as {absent[0]!r}, is in the image folder")
        if absent:
            log.warning("%s: passed over %d labels with no image, such as %s", source, len(absent), absent[0])
    return rated


def import_labels(
    images: files.PathLike,
    labels: files.PathLike | Sequence[files.PathLike],
    out: files.PathLike,
    *,
    spacing: float | Sequence[float] | None = None,
    anatomy: files.PathLike | None = None,
    average: bool = False,
    overwrite: bool = False,
) -> dataset.Dataset:
    """Write `out/dataset.json`, which points at the images where they are.

    `labels` are CSV tables or ISBI label folders. `average` takes the mean where several of them
    label one image. `spacing` holds for the images that the labels give none for.
    """
    root, set_spacing = Path(images), as_spacing(spacing)
    files.refuse_existing([Path(out) / dataset.FILE], overwrite)
    found, _ = find_images(root)
    if not found:
        raise InputError(f"{root}: holds no PNG, JPEG, BMP or TIFF images")
    paths = [labels] if not isinstance(labels, Sequence) or isinstance(labels, str) else labels
    sources = {Path(path): read_labels(Path(path)) for path in paths}
    spelled: dict[str, str] = {}
    for name, _ in (point for records in sources.values() for record in records for point in record.points):
        spelled.setdefault(fold(name), name)
    chosen = anatomy_for(list(spelled.values())) if anatomy is None else load_anatomy(anatomy)
    if unknown := [repr(name) for name in spelled.values() if chosen.index(name) is None]:
        raise InputError(f"the labels have names that the anatomy {anatomy} does not know:{listing(unknown)}")

    problems: list[str] = []
    unreadable: list[str] = []
    splits: dict[str, list[dataset.Case]] = {}
    rated = _by_image(sources, ImageIndex(found, root), average, problems)
    for image, records in sorted(rated.items()):
        try:
            case = _case(image, list(records.values()), chosen, set_spacing)
            if np.isfinite(case.points).any():
                splits.setdefault(_split(image, root, records), []).append(case)
        except InputError as error:
            (unreadable if isinstance(error, ImageError) else problems).append(str(error))
    if problems or not splits:
        reasons = problems + unreadable or ["no image has a labelled point"]
        raise InputError(f"nothing was written, because:{listing(reasons)}")
    if len(splits) == 1 and not any(record.split for records in sources.values() for record in records):
        splits = {"training": next(iter(splits.values()))}  # a name splits nothing unless others differ from it

    made = dataset.Dataset(chosen, splits)
    made.save(Path(out))
    _summarise(made, len(found) - len(unreadable), Path(out))
    if unreadable:
        raise IncompleteBatch(unreadable)
    return made


def _summarise(made: dataset.Dataset, readable: int, out: Path) -> None:
    cases = made.select("all")
    sizes = ", ".join(f"{len(members)} {name}" for name, members in made.splits.items())
    log.info("%s: %s images; %d landmarks (%s)", out, sizes, len(made.anatomy.names), made.anatomy.name)
    if all(name.isdigit() for name in made.anatomy.names):
        log.info(
            "The landmarks are only numbered. To name them, pass --anatomy: %s or a file.", ", ".join(shipped_names())
        )
    counts = np.isfinite([case.points[:, 0] for case in cases]).sum(0)
    if rare := [f"{name!r}: {n}" for name, n in zip(made.anatomy.names, counts, strict=True) if 2 * n < len(cases)]:
        log.warning("Fewer than half of the images label these; check their spelling:%s", listing(rare))
    for count, what in (
        (readable - len(cases), "images have no labels and were left out"),
        (sum(int(np.isnan(case.points[:, 0]).sum()) for case in cases), "labels are missing and will be masked"),
        (sum(case.spacing_mm is None for case in cases), "images have no spacing (see --spacing)"),
    ):
        if count:
            log.warning("%d %s", count, what)
