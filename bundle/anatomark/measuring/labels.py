"""Measurements of labels: a reviewer's corrections, any label files, or a dataset."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anatomark import files
from anatomark.data import checks
from anatomark.data.anatomy import Anatomy, load_anatomy
from anatomark.data.dataset import FILE, load_dataset
from anatomark.data.images import as_spacing
from anatomark.data.images.header import for_axes
from anatomark.data.labels import Record, read_labels
from anatomark.data.matching import choose_anatomy
from anatomark.errors import InputError, listing
from anatomark.measuring import table
from anatomark.measuring.values import measure

log = logging.getLogger(__name__)


def _from_dataset(path: Path) -> list[Record]:
    data = load_dataset(path)
    records = []
    for case in data.select("all"):
        points = list(zip(data.anatomy.names, case.points.tolist(), strict=True))
        records.append(
            Record(case.image.name, str(path), points, case.spacing_mm, aspect=case.aspect, anatomy=data.anatomy)
        )
    return records


def measure_labels(
    labels: files.PathLike | Sequence[files.PathLike],
    out: files.PathLike,
    *,
    anatomy: files.PathLike | None = None,
    spacing: float | Sequence[float] | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Write a CSV with a row of measurements for each labelled image, and return them. Labels have no intervals."""
    files.refuse_existing([Path(out)], overwrite)
    problems: list[str] = []
    records: list[Record] = []
    for path in map(Path, files.several(labels)):
        records += _from_dataset(path) if path.name == FILE or (path / FILE).is_file() else read_labels(path, problems)
    if any(record.in_world for record in records):
        problems.append("Slicer's points need their images: `anatomark import` them, and measure the dataset")
    if problems or not any(record.points for record in records):
        raise InputError(f"nothing was written, because:{listing(problems or ['no image has a labelled point'])}")
    chosen = choose_anatomy(records, None if anatomy is None else load_anatomy(anatomy), problems)
    if not chosen.measurements:
        raise InputError(f"the anatomy {chosen.name} declares no measurements; pass --anatomy cephalometric, or a file")
    dims = max(len(point) for record in records for _, point in record.points)
    rows = [_row(record, chosen, dims, as_spacing(spacing), problems) for record in records]
    if problems:
        raise InputError(f"nothing was written, because:{listing(problems)}")
    header = ["image", *table.spacing_headings(dims), "magnification", *table.headings(chosen, intervals=False)]
    cells = (
        [
            row["image"],
            *(row["spacing_mm"] or [None] * dims),
            row["magnification"],
            *table.cells(chosen, row["measurements"], False),
        ]
        for row in rows
    )
    files.write_csv(Path(out), [header, *cells])
    if unknown := sum(row["spacing_mm"] is None for row in rows):
        log.warning("%d image(s) have no spacing, and so no lengths (see --spacing).", unknown)
    log.info("Wrote the measurements of %d image(s) to %s.", len(rows), out)
    return rows


def _row(
    record: Record, anatomy: Anatomy, dims: int, spacing: list[float] | None, problems: list[str]
) -> dict[str, Any]:
    faults = list(record.faults)
    points, mm = checks.by_name(record, record.points, anatomy, dims, faults), record.spacing_mm or spacing
    mm = mm and for_axes(mm, dims, record.where)
    problems += [f"{record.where}: {fault}" for fault in faults]
    return {
        "image": Path(record.image).name if record.named_after_image else record.image,
        "spacing_mm": mm,
        "magnification": mm and record.magnification,
        "measurements": measure(anatomy, points, mm, record.aspect),
    }
