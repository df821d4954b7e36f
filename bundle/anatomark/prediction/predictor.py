"""One image through preprocessing, the network and postprocessing, in an engine or alone."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor
from torch.utils.data import Dataset

from anatomark import files, geometry
from anatomark.data.images import as_spacing
from anatomark.errors import ImageError, plain_errors
from anatomark.networks import Localizer
from anatomark.store import StoredModel

FORMAT = 1
Sample = dict[str, Any]


class Samples:
    """A loader that yields a dataset's samples one by one. It notes unreadable images in `failures`, and goes on."""

    def __init__(self, dataset: Dataset[Sample], skip_unreadable: bool = True) -> None:
        self.dataset, self.skip_unreadable = dataset, skip_unreadable
        self.failures: list[str] = []

    def __iter__(self) -> Iterator[Sample]:
        for index in range(len(self.dataset)):  # type: ignore[arg-type]
            try:
                with plain_errors():
                    sample = self.dataset[index]
            except ImageError as error:
                if not self.skip_unreadable:
                    raise
                if str(error) not in self.failures:
                    self.failures.append(str(error))
            else:
                yield sample


def prepare_sample(sample: Sample, device: Any, non_blocking: bool = False) -> tuple[Tensor, None]:
    """An evaluator's `prepare_batch`. Images differ in size, so each is a batch of its own."""
    return sample["image"][None].to(device, non_blocking=non_blocking), None


class LocateInferer(Inferer):
    """Run the network on one image, and return what it found, on the CPU."""

    def __call__(self, inputs: Tensor, network: Localizer) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: values[0].cpu() for name, values in network.locate(inputs).items()}


class ToInputPixelsd(Transform):
    """Map the points of `pred` back to the pixels of the input, and give each its status."""

    def __call__(self, data: Sample) -> Sample:
        pred = dict(data["pred"])
        for key in ("points", "without_prior"):
            pred[key] = geometry.apply(data["to_input"].double(), pred[key].double())
        flags = zip(geometry.inside(pred["points"], data["size"]).tolist(), pred["hidden"].tolist(), strict=True)
        pred["status"] = ["outside" if not inside else "hidden" if hidden else "ok" for inside, hidden in flags]
        return {**data, "pred": pred}


def as_result(sample: Sample, model: StoredModel) -> dict[str, Any]:
    """The result of a postprocessed sample, as its JSON file holds it."""
    pred = sample["pred"]
    return {
        "format": FORMAT,
        "image": sample["name"],
        "size": sample["size"],
        "spacing_mm": sample["spacing_mm"],
        "spacing_source": sample["spacing_mm"] and "user",
        "fingerprint": model.fingerprint,
        "landmarks": [
            {"name": name, "position": [round(value, 2) for value in point], "status": status}
            for name, point, status in zip(model.anatomy.names, pred["points"].tolist(), pred["status"], strict=True)
        ],
    }


@dataclass
class Predictor:
    """What `anatomark.load` returns: the parts of `inference.json`, to call on one image at a time."""

    stored: StoredModel
    network: Localizer
    preprocessing: Callable[[Sample], Sample]
    inferer: Inferer
    postprocessing: Callable[[Sample], Sample]
    device: str | torch.device

    @property
    def names(self) -> list[str]:
        return self.stored.anatomy.names

    def prepare(self, image: files.PathLike | np.ndarray, spacing: float | Sequence[float] | None = None) -> Sample:
        path = Path(image) if isinstance(image, str | os.PathLike) else None
        with plain_errors():
            given = {"image": path or image, "name": path and path.name, "spacing_mm": as_spacing(spacing)}
            return self.preprocessing(given)

    def __call__(
        self, image: files.PathLike | np.ndarray, spacing: float | Sequence[float] | None = None
    ) -> dict[str, Any]:
        """The result for a file, or for an array (rows, columns[, channels]). `spacing` is in mm, one or (x, y)."""
        sample = self.prepare(image, spacing)
        with torch.no_grad():
            pred = self.inferer(prepare_sample(sample, self.device)[0], self.network)
        return as_result(self.postprocessing({**sample, "pred": pred}), self.stored)
