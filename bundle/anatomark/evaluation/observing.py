"""Predictions on held-out labels, which a calibration is fitted to."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.data import Dataset
from monai.transforms import Compose
from tqdm import tqdm

from anatomark import distributed
from anatomark.data.dataset import Case, subject_numbers
from anatomark.evaluation.occlusion import FILLINGS, Occlude
from anatomark.prediction.predictor import Locator, Sample, Samples
from anatomark.store import StoredModel, image_mark
from anatomark.uncertainty.calibration import LEVEL, Calibration, Observations, in_view

log = logging.getLogger(__name__)
COVERED_COPIES = 40  # images that are also shown with covers, to calibrate hidden landmarks
COVERS = list(FILLINGS)  # kinds that training never draws too, as a clinic's covers are not ours


def unseen_by(model: StoredModel, cases: Sequence[Case], everyone: Iterable[Case]) -> list[Case]:
    """The cases of whose subjects the model was trained on no image in `everyone`."""
    groups = {case.group for case in cases}
    trained = {case.group for case in everyone if case.group in groups and image_mark(case.image) in model.seen}
    return [case for case in cases if case.group not in trained]


def _covered(case: Case, number: int) -> dict[str, Any]:
    """Covers from a twelfth of the labels, each to one of its nearest."""
    rng, known = np.random.default_rng(number), case.points[np.isfinite(case.points).all(-1)]
    starts = rng.choice(known, 1 + len(known) // 12, replace=False)
    segments = [np.stack([a, rng.choice(known[np.linalg.norm(known - a, axis=1).argsort()[:4]])]) for a in starts]
    return {"segments": segments, "kind": COVERS[number % len(COVERS)], "seed": [number]}


def observe(locator: Locator, cases: Sequence[Case], covered: int = 0) -> list[Sample]:
    """Predict each case, and a covered copy of the first `covered`. Keeps all of a sample but its pixels."""
    items = [
        {"image": case.image, "spacing_mm": case.spacing_mm, "labels": case.points, "case": case, "segments": []}
        for case in cases
    ]
    items += [item | _covered(case, n) for n, (item, case) in enumerate(zip(items[:covered], cases, strict=False))]
    loader = Samples(
        Dataset(mine := distributed.share(items), Compose([Occlude(), locator.preprocessing])), skip_unreadable=False
    )
    bar = tqdm(
        loader, "predicting", len(mine), leave=False, unit=" images", disable=None if distributed.is_main() else True
    )
    samples = distributed.gathered([locator.run(sample) | {"image": None} for sample in bar])
    return [sample | {"case": item["case"]} for sample, item in zip(samples, items, strict=True)]


def as_observations(samples: Sequence[Sample]) -> Observations:
    found = {
        key: np.stack([s["pred"][key] for s in samples]) for key in ("points", "scatter", "frame", "hidden", "focus")
    }
    offsets = np.stack([sample["labels"] for sample in samples]) - found["points"]
    return Observations(
        offsets=offsets @ np.linalg.inv(found["frame"]).mT,
        scatter=in_view(found),
        hidden=found["hidden"],
        focus=found["focus"],
        altered=np.array([bool(sample["segments"]) for sample in samples]),
        subjects=subject_numbers(sample["case"] for sample in samples),
    )


def calibration_of(samples: Sequence[Sample], name: str, out_of_fold: bool = False) -> Calibration:
    """Fit to observed samples, and say what it can claim."""
    made = Calibration()
    if samples:
        made = Calibration.fit(as_observations(samples), name, samples[0]["pred"]["measure"].samples, out_of_fold)
        made.marks = sorted({image_mark(sample["case"].image) for sample in samples})
    if shortfall := made.shortfall(LEVEL, made.samples):
        log.warning("%s. Its regions claim no such coverage until `anatomark calibrate` gets more.", shortfall)
    else:
        log.info("Calibrated the regions on %d held-out images.", made.images)
    return made


@dataclass
class Calibrator:
    """Calibrates a model that is being trained, on the images that training holds out."""

    locator: Locator
    cases: list[Case]
    name: str

    def __call__(self) -> Calibration:
        self.locator.network.eval()
        return calibration_of(observe(self.locator, self.cases, COVERED_COPIES), self.name)
