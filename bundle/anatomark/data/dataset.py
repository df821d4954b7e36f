"""A dataset: a folder whose `dataset.json` lists labelled images in MONAI's datalist form."""

import hashlib
import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from anatomark import files
from anatomark.data.anatomy import Anatomy, fold, load_anatomy
from anatomark.data.images import as_spacing
from anatomark.errors import InputError

FORMAT = 1
FILE = "dataset.json"
MIN_LABELS = 3  # images that must label a landmark, or a pair, for a prior to be fitted
MAX_VALIDATION = 100  # images; more would slow training and tell little more


@dataclass(eq=False)
class Case:
    """One labelled image."""

    image: Path
    points: np.ndarray  # (N, D) in pixels; NaN where a label is missing
    spacing_mm: list[float] | None = None
    subject: str | None = None

    @property
    def group(self) -> str:
        """What a split must keep on one side."""
        return f"image {self.image}" if self.subject is None else f"subject {fold(self.subject)}"


@dataclass
class Dataset:
    anatomy: Anatomy
    splits: dict[str, list[Case]]  # "training", "validation", and any whose name starts with "test"

    def __post_init__(self) -> None:
        self.splits = {name: cases for name, cases in self.splits.items() if cases}
        sides: dict[str, str] = {}
        for name, cases in self.splits.items():
            for case in cases:
                for group in (case.group, f"image {case.image}"):
                    other = sides.setdefault(group, name)
                    if other != name and not (other.startswith("test") and name.startswith("test")):
                        raise InputError(f"{group} is in both {other} and {name}; keep it on one side")

    def select(self, split: str | None = None) -> list[Case]:
        """One split, or "all". By default the test images, or all where there are none."""
        if split not in (None, "all", *self.splits):
            raise InputError(f"the dataset has no split {split!r}; choose from all, {', '.join(self.splits)}")
        tests = [name for name in self.splits if name.startswith("test")]
        names = list(self.splits) if split == "all" else [split] if split else tests or list(self.splits)
        return [case for name in names for case in self.splits[name]]

    def for_training(self, share: float, seed: int) -> tuple[list[Case], list[Case]]:
        """Training and validation cases. Unless the dataset names the latter, hold out whole subjects."""
        if "training" not in self.splits:
            raise InputError(f"the dataset has no training images, only {', '.join(self.splits)}")
        cases = self.splits["training"]
        if "validation" in self.splits:
            return cases, self.splits["validation"]
        groups: dict[str, list[Case]] = {}
        for case in cases:
            groups.setdefault(case.group, []).append(case)
        labelled = sum(np.isfinite(case.points[:, 0]).astype(int) for case in cases)
        held: list[Case] = []
        for group in random.Random(seed).sample(list(groups.values()), len(groups)):
            left = labelled - sum(np.isfinite(case.points[:, 0]).astype(int) for case in group)
            spared = np.all(left >= np.minimum(labelled, MIN_LABELS))  # a rare landmark's labels are needed to train
            if spared and len(held) + len(group) <= min(share * len(cases) + 1e-9, MAX_VALIDATION):
                held, labelled = held + group, left
        return [case for case in cases if case not in held], held

    def signature(self) -> str:
        """Changes with any image's content, label, spacing, subject or split, but not with where the files lie."""
        described = [
            (name, files.digest(case.image), case.points.tolist(), case.spacing_mm, case.subject)
            for name, cases in self.splits.items()
            for case in cases
        ]
        return hashlib.sha256(repr((self.anatomy.content, described)).encode()).hexdigest()

    def save(self, folder: Path) -> None:
        content: dict[str, Any] = {"format": FORMAT, "anatomy": self.anatomy.content}
        for name, cases in self.splits.items():
            content[name] = [_entry(case, folder.resolve()) for case in cases]
        files.write_json(folder / FILE, content)


def _entry(case: Case, folder: Path) -> dict[str, Any]:
    image = case.image.parent.resolve() / case.image.name
    return {
        "image": Path(os.path.relpath(image, folder) if image.anchor == folder.anchor else image).as_posix(),
        "points": [point.round(4).tolist() if np.isfinite(point).all() else None for point in case.points],
        "spacing_mm": case.spacing_mm,
        "subject": case.subject,
    }


def _case(entry: Any, folder: Path, landmarks: int) -> Case:
    if not isinstance(entry, dict) or not isinstance(entry.get("image"), str) or "points" not in entry:
        raise ValueError('needs an "image" and its "points"')
    if unknown := [key for key in entry if key.lower().startswith("spacing") and key != "spacing_mm"]:
        raise ValueError(f'has the key "{unknown[0]}"; call it "spacing_mm"')
    given = [point for point in entry["points"] if point is not None]
    if len(entry["points"]) != landmarks or not given or any(np.shape(point) != (2,) for point in given):
        raise ValueError(f"needs {landmarks} points, each [x, y] or null, and not all null")
    points = np.array([point or [None, None] for point in entry["points"]], dtype=float)
    points[~np.isfinite(points).all(-1)] = np.nan
    subject = None if entry.get("subject") in (None, "") else str(entry["subject"])
    return Case(Path(os.path.normpath(folder / entry["image"])), points, as_spacing(entry.get("spacing_mm")), subject)


def load_dataset(source: files.PathLike) -> Dataset:
    path = Path(source) if Path(source).is_file() else Path(source) / FILE
    if not path.is_file():
        raise InputError(f"{source}: is not a dataset, as it has no {FILE}; `anatomark import` makes one")
    content = files.read_json(path)
    if not isinstance(content, dict) or "anatomy" not in content:
        raise InputError(f'{path}: has no "anatomy" (a list of names is enough)')
    files.check_format(path, content.get("format", FORMAT), FORMAT)
    given = content["anatomy"]
    anatomy = load_anatomy(given) if isinstance(given, str) else Anatomy(given, path)
    folder = path.parent.resolve()
    splits: dict[str, list[Case]] = {}
    for name, entries in content.items():
        if name in ("training", "validation") or name.startswith("test"):
            if not isinstance(entries, list):
                raise InputError(f'{path}: "{name}" must be a list of images')
            for number, entry in enumerate(entries, 1):
                try:
                    splits.setdefault(name, []).append(_case(entry, folder, len(anatomy.names)))
                except (ValueError, TypeError) as error:
                    raise InputError(f"{path}: entry {number} of {name}: {error}") from error
    if not splits:
        raise InputError(f'{path}: lists no images under "training", "validation" or "test"')
    return Dataset(anatomy, splits)
