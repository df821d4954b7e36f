"""The verb `superimpose`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anatomark.anatomy.definition import Anatomy
from anatomark.anatomy.measurements import facing
from anatomark.apps.load import load
from anatomark.apps.superimpose.changes import Visit, changes, rigid_fit, shape_difference
from anatomark.apps.superimpose.page import TABLES, change_tables, plot_tracings
from anatomark.errors import InputError
from anatomark.inference.predictor import Predictor
from anatomark.io import files
from anatomark.io.corrections import read_entries
from anatomark.io.images import image_mark
from anatomark.io.images.dicom import patient_of
from anatomark.io.labels.results import usable_points
from anatomark.io.outputs import Outputs
from anatomark.reporting.tables import Paper

log = logging.getLogger(__name__)
FORMAT = 1
OTHER_SHAPE = 0.06  # of the shapes' radius; 95% of the pairs of ISBI's Test1 differ by more
OVERRULE = "If they are of one subject, pass --same-subject"


def _visit(predictor: Predictor, image: Path, spacing: Any, corrected: dict[str, Any]) -> tuple[Visit, Any]:
    """A point that a person moved keeps the model's region, since people differ about as much."""
    anatomy, entry = predictor.stored.anatomy, corrected.get(image_mark(image) if image.exists() else "")
    sample = predictor.run(predictor.prepare(image, (entry and entry["spacing_mm"]) or spacing))
    result, dims = sample["result"], len(sample["size"])
    if result["verdict"] == "reject":
        raise InputError(f"{image}: is rejected. {result['reasons'][0]}")
    if result["spacing_mm"] is None:
        raise InputError(f"{image}: has no spacing, so growth cannot be told from magnification; pass --spacing")
    reviewed = entry if entry and entry["landmarks"] else result
    usable = {anatomy.index(name): point for name, point in usable_points(reviewed).items()}
    if lacking := [anatomy.names[index] for index in anatomy.reference if index not in usable]:
        raise InputError(f"{image}: does not show {lacking[0]}, which the superimposition rests on")
    points, axes = np.array([usable.get(n, [np.nan] * dims) for n in range(len(anatomy.names))]), sample["axes"]
    return Visit(points @ axes.T, axes @ sample["regions"] @ axes.T), result


def _check_reference(anatomy: Anatomy, dims: int) -> None:
    if len(anatomy.reference) < dims:
        raise InputError(
            f"the anatomy {anatomy.name} needs a `reference` of at least {dims} stable landmarks (see --anatomy)"
        )


def _check_one_subject(images: list[Path], first: Visit, second: Visit) -> None:
    patients = [patient_of(image) for image in images]
    if differing := [key for key in patients[0].keys() & patients[1].keys() if patients[0][key] != patients[1][key]]:
        raise InputError(
            f"{images[0]} and {images[1]} seem to be of two subjects: their {min(differing)} differs. {OVERRULE}"
        )
    if (difference := shape_difference(first.points, second.points)) > OTHER_SHAPE:
        cause = f"their shapes differ by {difference:.0%}, apart from size"
        raise InputError(f"{images[0]} and {images[1]} seem to be of two subjects: {cause}. {OVERRULE}")


def _cautions(results: list[Any]) -> list[str]:
    lines = [f"{each['image']}: {' '.join(each['reasons'])}" for each in results if each["verdict"] != "accept"]
    if not all(landmark["region"]["coverage"] for each in results for landmark in each["landmarks"]):
        lines.append("Some regions claim no coverage, so their intervals are only a best guess.")
    if {each["magnification"] for each in results} != {"corrected"}:
        lines.append("The lengths hold only if both images have the same magnification.")
    return lines


def superimpose(
    first: files.PathLike,
    second: files.PathLike,
    model: files.PathLike,
    out: files.PathLike | None = None,
    *,
    spacing: float | Sequence[float] | None = None,
    corrections: files.PathLike | Sequence[files.PathLike] = (),
    anatomy: files.PathLike | None = None,
    coverage: float | None = None,
    same_subject: bool = False,
    overwrite: bool = False,
    trust_model: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """Lay the second image's points on the first's by the anatomy's `reference`, and table each change.

    Returns what `changes.json` holds. `same_subject` overrules the signs that the images are of two subjects.
    """
    images, folder = [Path(first), Path(second)], Path(out or files.free_folder(Path("runs/changes")))
    paper, summary = Paper(folder, "changes", TABLES), folder / "changes.json"
    outputs = Outputs([summary, *paper.paths], overwrite)
    predictor = load(model, anatomy=anatomy, coverage=coverage, trust_model=trust_model, device=device)
    own, level = predictor.stored.anatomy, predictor.stored.coverage
    _check_reference(own, predictor.stored.spatial_dims)
    corrected = {
        entry.get("input_hash"): entry for *_, entry in read_entries(list(map(Path, files.several(corrections))))
    }
    (before, earlier), (after, later) = (_visit(predictor, image, spacing, corrected) for image in images)
    if corrections and not corrected.keys() & {earlier["input_hash"], later["input_hash"]}:
        raise InputError(f"the corrections are of neither {first} nor {second}")
    mirror = facing(before.points, own) * facing(after.points, own)
    after = Visit(after.points * mirror, after.regions * np.outer(mirror, mirror))
    if not same_subject:
        _check_one_subject(images, before, after)

    names, reference = files.distinct_names(images), [own.names[index] for index in own.reference]
    report: dict[str, Any] = {"format": FORMAT, "images": names, "reference": reference, "coverage": level}
    report |= {"spatial_dims": len(mirror), "cautions": _cautions([earlier, later])} | changes(
        own, before, after, level
    )
    lines = [
        f"{names[1]} is laid on {names[0]} by {', '.join(reference)}.",
        "A change is beyond noise if the doubt about the points does not explain it.",
        f"Up to {1 - level:.0%} of the rows may be so by chance.",
        *report["cautions"],
    ]
    tables, (turn, shift) = change_tables(report), rigid_fit(after.points[own.reference], before.points[own.reference])
    with outputs.writing():
        picture = plot_tracings(own, names, [before.points, after.points @ turn + shift])
        paper.write("Changes", lines, tables, {"Superimposition": files.as_png(picture)})
        files.write_json(summary, report)
    print(*(table.as_text() for table in tables if table.rows), "\n".join(lines), sep="\n\n")
    log.info("Open %s for the picture.", paper.page)
    return report
