"""Images through the preprocessing, the network and the postprocessing, without an ignite engine."""

import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, overload

import numpy as np
from tqdm import tqdm

from anatomark import distributed, threads
from anatomark.errors import InputError, plain_errors
from anatomark.inference.compiled import Compiled
from anatomark.inference.image_result import ImageResult
from anatomark.inference.inferer import LandmarkInferer, prepare_sample
from anatomark.inference.loader import read_sample
from anatomark.inference.result import Resultd
from anatomark.inference.sample import PredictedSample
from anatomark.io import files
from anatomark.io.images.header import as_spacing, check_ruler
from anatomark.transforms.pipeline import Pipeline, Preprocessing
from anatomark.transforms.sample import Sample

if TYPE_CHECKING:
    from pydicom import Dataset

log = logging.getLogger(__name__)
type Source = files.PathLike | np.ndarray | bytes | bytearray | memoryview | IO[bytes] | Dataset
SpacingOption = float | Sequence[float] | None
GPU_BATCH = 16  # images


def _on_gpu(network: Any) -> bool:
    return not next(network.parameters()).is_cpu


class Job(Protocol):
    """Work on many samples. A `Predictor` runs it, or an evaluator with the handler `WriteResults`."""

    samples: list[Sample]  # those of this process

    def start(self) -> None: ...

    def add(self, sample: PredictedSample) -> None:
        """Several threads may call this at once, and in any order."""

    def finish(self, unreadable: Mapping[str, str]) -> Any:
        """`unreadable` has the message for each image that could not be read, under its path."""

    def close(self) -> None:
        """This is called last, also after an error."""


class SamplePredictor:
    """Leads from a sample to its prediction. The arguments are those of `Predictor`."""

    def __init__(self, network: Any, preprocessing: Any, inferer: Any, postprocessing: Any) -> None:
        self.network, self.inferer = network, inferer
        self.preprocessing, self.postprocessing = Preprocessing(preprocessing), Pipeline(postprocessing)

    def run(self, sample: Sample, network: Any = None) -> PredictedSample:
        """Predict a preprocessed sample."""
        return self.postprocessing({**sample, "pred": self.inferer(prepare_sample(sample)[0], network or self.network)})

    @property
    def batch_size(self) -> int:
        """Only a single 2D network on a GPU gains from a batch."""
        network, inferer = self.network, self.inferer
        able = hasattr(network, "predict_together") and type(inferer) is LandmarkInferer and not inferer.samples
        return GPU_BATCH if able and len(network.input_size) == 2 and _on_gpu(network) else 1

    def _one_by_one[T](
        self, samples: Sequence[Sample], read: Callable[[Sample], Sample | None], then: Callable[[PredictedSample], T]
    ) -> Iterator[list[T]]:
        """A compiled network takes many images with one core for each, which is faster than sharing the cores.

        Volumes are too large for that: only two are in memory at a time.
        """
        small = isinstance(self.network, Compiled) and len(self.network.input_size) == 2
        apart = small and len(samples) >= 2 * threads.cores()
        network, lock = (self.network.on_one_core(), nullcontext()) if apart else (self.network, threading.Lock())

        def predict(given: Sample) -> list[T]:
            if (sample := read(given)) is None:
                return []
            with lock:  # meanwhile, the other thread reads or writes an image
                predicted = self.run(sample, network)
            return [then(predicted)]

        return threads.ahead(predict, samples, threads.cores() if apart else 2)

    def _in_batches[T](
        self, samples: Sequence[Sample], read: Callable[[Sample], Sample | None], then: Callable[[PredictedSample], T]
    ) -> Iterator[list[T]]:
        """Threads read the images and finish the predictions, while this one keeps the device busy."""

        def predicted() -> Iterator[Mapping[str, Any]]:
            ready = filter(None, threads.ahead(read, samples, threads.cores()))
            for batch in itertools.batched(ready, self.batch_size, strict=False):
                found = self.inferer.together([sample["image"] for sample in batch], self.network)
                yield from ({**sample, "pred": pred} for sample, pred in zip(batch, found, strict=True))

        return threads.ahead(lambda sample: [then(self.postprocessing(sample))], predicted(), threads.cores())

    def predict_each[T](
        self, samples: Sequence[Sample], then: Callable[[PredictedSample], T], failures: dict[str, str] | None = None
    ) -> list[T]:
        """Return `then` of each sample's prediction, in order. See `read_sample` for `failures`."""

        def read(given: Sample) -> Sample | None:
            return read_sample(lambda: self.preprocessing(given), given["image"], failures)

        done = (self._in_batches if self.batch_size > 1 else self._one_by_one)(samples, read, then)
        # None hides the bar only where there is no terminal.
        hidden = None if distributed.is_main() and log.isEnabledFor(logging.INFO) else True
        shown = tqdm(done, "predicting", len(samples), leave=False, unit=" images", disable=hidden)
        return [value for values in shown for value in values]

    def run_job(self, job: Job) -> Any:
        failures: dict[str, str] = {}
        try:
            job.start()
            self.predict_each(job.samples, job.add, failures)
            return job.finish(failures)
        finally:
            job.close()


class Predictor(SamplePredictor):
    """What `anatomark.load` returns: a stored model, to call on an image or on a list of them.

    Args:
        network: a torch network, or its compiled form.
        preprocessing: the transforms from a file to the network's image.
        inferer: runs the network.
        postprocessing: the transforms from its prediction to the result. One of them must be a `Resultd`.
    """

    def __init__(self, network: Any, preprocessing: Any, inferer: Any, postprocessing: Any) -> None:
        super().__init__(network, preprocessing, inferer, postprocessing)
        if not (found := [each for each in self.postprocessing.transforms if isinstance(each, Resultd)]):
            raise InputError("the postprocessing must make the result with anatomark.inference.Resultd")
        self.stored, self.measure = found[0].model, found[0].measure

    @property
    def names(self) -> list[str]:
        return self.stored.anatomy.names

    @staticmethod
    def _given(image: Source, spacing: SpacingOption, ruler: Sequence[float] | None, called: str) -> Sample:
        source = Path(image) if isinstance(image, str | os.PathLike) else image
        checked = None if ruler is None else check_ruler(ruler)
        return {"image": source, "called": called, "spacing_mm": as_spacing(spacing), "ruler": checked}

    def prepare(self, image: Source, spacing: SpacingOption = None, ruler: Sequence[float] | None = None) -> Sample:
        with plain_errors():
            return self.preprocessing(self._given(image, spacing, ruler, "the image"))

    def _result(self, sample: PredictedSample) -> ImageResult:
        return ImageResult(sample["result"], self.stored.anatomy)

    @overload
    def __call__(
        self, image: Source, spacing: SpacingOption = None, ruler: Sequence[float] | None = None
    ) -> ImageResult: ...

    @overload
    def __call__(self, image: list[Any] | tuple[Any, ...], spacing: SpacingOption = None) -> list[ImageResult]: ...

    def __call__(self, image: Any, spacing: SpacingOption = None, ruler: Sequence[float] | None = None) -> Any:
        """Return an image's result, or for a list of images a list of results. A list uses all cores.

        Args:
            image: a file or a DICOM series' folder; a file as bytes, a file object or a pydicom dataset; or an array
                ([slices, ]rows, columns[, channels]).
            spacing: in millimetres per pixel, as one number or as (x, y[, z]).
            ruler: x1, y1, x2, y2 in pixels, and the millimetres between those two points.
        """
        is_list = isinstance(image, list | tuple) and not (image and isinstance(image[0], list | tuple))  # not rows
        if not is_list:
            return self._result(self.run(self.prepare(image, spacing, ruler)))
        if ruler is not None:
            raise InputError("a ruler is for one image, not for a list")
        samples = [self._given(each, spacing, None, f"the image at index {index}") for index, each in enumerate(image)]
        return self.predict_each(samples, self._result)
