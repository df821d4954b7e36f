"""One image through preprocessing, the network and postprocessing, in an engine or alone."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from monai.transforms import Transform
from torch import Tensor
from torch.utils.data import Dataset

from anatomark import files
from anatomark.data.images import as_spacing
from anatomark.data.images.header import check_ruler
from anatomark.errors import ImageError, plain_errors
from anatomark.networks import Network
from anatomark.networks.findings import moved
from anatomark.prediction.result import Result, as_result
from anatomark.store import StoredModel
from anatomark.uncertainty.inferers import LocateInferer

Sample = dict[str, Any]
Source = files.PathLike | np.ndarray
Spacing = float | Sequence[float] | None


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


def finished_sample(engine: Engine) -> Sample:
    """The sample that an evaluator has just run, with its `pred`."""
    return {**engine.state.output, **engine.state.batch}  # type: ignore[dict-item]


class ToInputPixelsd(Transform):
    """Map the findings in `pred` back to the pixels of the input."""

    def __call__(self, data: Sample) -> Sample:
        return {**data, "pred": moved(data["pred"], data["to_input"].double())}


@dataclass(kw_only=True)
class Locator:
    """The parts of a config that lead from a sample to its findings, to run without an engine."""

    network: Network
    preprocessing: Callable[[Sample], Sample]
    inferer: LocateInferer
    postprocessing: Callable[[Sample], Sample] = field(default_factory=ToInputPixelsd)
    device: str | torch.device

    def __post_init__(self) -> None:
        self.inferer.check(self.network)

    @torch.no_grad()
    def run(self, sample: Sample) -> Sample:
        """Add the `pred` of a preprocessed sample."""
        pred = self.inferer(prepare_sample(sample, self.device)[0], self.network)
        return self.postprocessing({**sample, "pred": pred})


@dataclass(kw_only=True)
class Predictor(Locator):
    """What `anatomark.load` returns: a stored model, to call on one image at a time."""

    stored: StoredModel

    @property
    def names(self) -> list[str]:
        return self.stored.anatomy.names

    def prepare(self, image: Source, spacing: Spacing = None, ruler: Sequence[float] | None = None) -> Sample:
        path = Path(image) if isinstance(image, str | os.PathLike) else None
        with plain_errors():
            given = {"image": path or image, "name": path and path.name, "spacing_mm": as_spacing(spacing)}
            return self.preprocessing(given | {"ruler": None if ruler is None else check_ruler(ruler)})

    def __call__(self, image: Source, spacing: Spacing = None, ruler: Sequence[float] | None = None) -> Result:
        """The result for a file, or for an array (rows, columns[, channels]).

        `spacing` is in mm, one or (x, y). `ruler` is x1, y1, x2, y2 and the mm between those points.
        """
        return as_result(self.run(self.prepare(image, spacing, ruler)), self.stored)
