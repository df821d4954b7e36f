"""Ignite handlers of the trainer that fit the prior and show how training goes."""

import logging
import math
from pathlib import Path

import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedTrainer
from tqdm import tqdm

from anatomark import distributed
from anatomark.errors import InputError
from anatomark.networks import Localizer, first_member
from anatomark.training.data import TrainingSet
from anatomark.training.schedule import Schedule, seed_all
from anatomark.training.views import RandViews
from anatomark.workflow import as_literal, running_parser

log = logging.getLogger(__name__)
MAX_PRIOR_IMAGES = 1000  # more do not change the fit


class FitPrior:
    """When training starts, fit the refiner to the labels of `passes` randomly drawn views of each image.

    With few labels, it keeps the starting model's prior instead, if that is of the same kind and size.
    """

    def __init__(self, network: Localizer, data: TrainingSet, views: RandViews, seed: int, passes: int = 3) -> None:
        self.refiner, self.data, self.views, self.seed, self.passes = network.refiner, data, views, seed, passes
        donor = data.prior_donor
        self.donor = (
            donor if donor and donor.declaration.get("refiner") == as_literal(running_parser(), "refiner") else None
        )
        if self.refiner is not None and self.donor is None:
            data.check_enough_for_prior()

    def attach(self, engine: Engine) -> None:
        if self.refiner is not None and distributed.is_main():  # the other processes are sent it
            engine.add_event_handler(Events.STARTED, self)

    def __call__(self) -> None:
        if self.donor is not None:
            self.refiner.load_state_dict(first_member(self.donor.network()).refiner.state_dict())  # type: ignore[union-attr]
            return
        seed_all(self.seed)
        points, sizes = self.data.squared
        chosen = torch.randperm(len(points))[:MAX_PRIOR_IMAGES].tolist()
        drawn = [[self.views.draw(sizes[i], points[i], final=True)[2] for i in chosen] for _ in range(self.passes)]
        self.refiner.fit(torch.stack([torch.stack(each) for each in drawn]))  # type: ignore[union-attr]


class Progress:
    """A progress bar, and TensorBoard curves of the loss, the learning rate and the validation error."""

    def __init__(self, schedule: Schedule, validator: Engine, unit: str, log_dir: Path) -> None:
        self.schedule, self.validator, self.unit, self.log_dir = schedule, validator, unit, log_dir
        self.loss, self.error, self.tenth = math.nan, "", 0

    def attach(self, engine: Engine) -> None:
        if not distributed.is_main():
            return
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._step)
        engine.add_event_handler(Events.COMPLETED, self._close)
        self.validator.add_event_handler(Events.COMPLETED, self._validated)

    def _open(self) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # purge_step hides what a killed run logged after its last checkpoint.
        self.writer = SummaryWriter(str(self.log_dir), purge_step=self.schedule.step + 1, flush_secs=10)
        layout = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        self.bar = tqdm(total=1.0, initial=self.schedule.progress, bar_format=layout, disable=None, smoothing=0)

    def _step(self, engine: SupervisedTrainer) -> None:
        loss, step = engine.state.output["loss"].item(), self.schedule.step
        if not math.isfinite(loss) and not engine.amp:
            raise InputError(f"the loss is {loss} at step {step}; lower learning_rate")
        self.loss = 0.95 * self.loss + 0.05 * loss if math.isfinite(self.loss) else loss
        self.writer.add_scalar("train/loss", loss, step)
        self.writer.add_scalar("train/learning_rate", engine.optimizer.param_groups[0]["lr"], step)
        status = f"epoch {engine.state.epoch}, loss {self.loss:.3g}{self.error}"
        self.bar.set_postfix_str(status, refresh=False)
        self.bar.update(self.schedule.progress - self.bar.n - 1e-9)
        if self.bar.disable and int(10 * self.schedule.progress) > self.tenth:  # in a log file, a line each tenth
            self.tenth = int(10 * self.schedule.progress)
            log.info("training %3d%%, %s", 100 * self.schedule.progress, status)

    def _validated(self) -> None:
        error = self.validator.state.metrics["mean_error"]
        self.error = f", validation {error:.2f} {self.unit}"
        self.writer.add_scalar(f"validation/mean_error_{self.unit}", error, self.schedule.step)

    def _close(self) -> None:
        self.bar.close()
        self.writer.close()
