"""The models that an experiment compares, and every measure that each of them offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomark.apps.load import load
from anatomark.errors import plain_errors
from anatomark.geometry.ellipsoids import radius
from anatomark.inference.inferer import LandmarkInferer
from anatomark.inference.predictor import Predictor
from anatomark.io import files
from anatomark.networks.localizer import dropout_layers
from anatomark.transforms.sample import Sample
from anatomark.uncertainty.measures import (
    Activation,
    Combined,
    DropoutSpread,
    EnsembleSpread,
    UncertaintyMeasure,
    spread,
)
from anatomark.uncertainty.verdict import doubt_of
from anatomark.workflow.devices import default_device


@dataclass
class Trial:
    """One model on one image."""

    values: dict[str, np.ndarray]  # each measure at each landmark; `doubt` is one number for the whole image
    points: np.ndarray
    samples: np.ndarray | None
    radii: np.ndarray  # the spread, or else the region's radius
    verdict: str


class Entrant:
    """A model with dropout is sampled, unless it is an ensemble."""

    def __init__(
        self, model: files.PathLike, samples: int | None, device: str | None, trust_model: bool = False
    ) -> None:
        self.predictor: Predictor = load(model, device=device, trust_model=trust_model)
        stored = self.predictor.stored
        self.name = str(model) if isinstance(model, str) and "/" not in model else stored.folder.resolve().name
        self.measures, network = [UncertaintyMeasure(), Activation()], self.predictor.network
        if stored.is_ensemble:
            self.measures += [EnsembleSpread(), Combined(is_ensemble=True)]
        elif dropout_layers(in_torch := stored.network()):
            network = in_torch.to(device or default_device())  # a compiled graph has no dropout
            count = {} if samples is None else {"samples": samples}
            self.measures += [DropoutSpread(**count), Combined(False, **count)]
        # The last measure's prediction serves all. Without the model, images are never mirrored or inverted.
        self.predictor.network, self.predictor.inferer = network, LandmarkInferer(None, self.measures[-1])

    def __call__(self, image: Any, spacing_mm: list[float] | None = None, keep_margins: bool = False) -> Trial:
        given: Sample = {"image": image, "spacing_mm": spacing_mm, "keep_margins": keep_margins}
        with plain_errors():
            sample = self.predictor.run(self.predictor.preprocessing(given))
        prediction, regions = sample["prediction"], sample["own_regions"]
        percent = abs(np.linalg.det(prediction.frame)) ** (1 / len(prediction.frame)) / 100  # of the ROI's side
        values = {"doubt": np.array(doubt_of(prediction))}
        for measure in self.measures:
            values[measure.name] = measure.of(prediction, regions) / (percent if measure.in_pixels else 1)
        radii = radius(regions) if prediction.samples is None else spread(prediction.samples)
        return Trial(values, prediction.points, prediction.samples, radii, sample["verdict"])


def mean_values(trials: Sequence[Trial]) -> dict[str, np.ndarray]:
    return {name: np.mean([trial.values[name] for trial in trials], 0, float) for name in trials[0].values}
