"""How long training lasts, by the clock or in epochs, and the learning rate along the way."""

import math
import random
import time

import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedTrainer

from anatomark import distributed
from anatomark.errors import check_number

DEFAULT_MINUTES = 10.0
WARM_UP = 0.03  # of the run
LONGEST_STEP = 300  # seconds; a longer one was suspended, and should not use up the run


class Schedule:
    """Training ends after `minutes` or `epochs`, whichever comes first.

    With `decay`, the learning rate rises briefly and then falls linearly to zero at the end.
    """

    def __init__(
        self, minutes: float | None, epochs: int | None, images: int, batch_size: int, seed: int, decay: bool = True
    ) -> None:
        if minutes is not None:
            check_number("minutes", minutes, 0.001)
        if epochs is not None:
            check_number("epochs", epochs, 0, whole=True)
        check_number("batch_size", batch_size, 1, 4096, whole=True)
        self.minutes = DEFAULT_MINUTES if minutes is None and epochs is None else minutes
        self.epochs, self.images, self.batch_size, self.seed, self.decay = epochs, images, batch_size, seed, decay
        self.batch_size *= distributed.processes()  # each takes the given size
        self.epoch_length = math.ceil(images / self.batch_size)
        self.max_epochs = epochs or 10**9
        self.step, self.seconds = 0, 0.0

    @property
    def progress(self) -> float:
        if self.epochs == 0:
            return 1.0
        by_steps = self.step / (self.epochs * self.epoch_length) if self.epochs else 0.0
        return min(1.0, max(by_steps, self.seconds / (60 * self.minutes) if self.minutes else 0.0))

    def state_dict(self) -> dict[str, float]:
        return {"step": self.step, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.step, self.seconds = int(state["step"]), state["seconds"]

    @property
    def rate_share(self) -> float:
        """Of the optimiser's learning rate."""
        return min(0.01 + self.progress / WARM_UP, (1 - self.progress) / (1 - WARM_UP)) if self.decay else 1.0


class FollowSchedule:
    """A handler that keeps the schedule's clock, sets the learning rate by it and ends training."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.clock = schedule, 0.0

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_STARTED, self._before_step)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _start(self, engine: Engine) -> None:
        engine.state.iteration = self.schedule.step
        engine.state.epoch = self.schedule.step // self.schedule.epoch_length
        self.clock = time.monotonic()
        if self.schedule.progress == 1:
            engine.terminate()

    def _before_step(self, engine: SupervisedTrainer) -> None:
        # So that a resumed run draws what an unbroken one would, and no two processes draw alike.
        seed_all(self.schedule.seed, self.schedule.step * distributed.processes() + distributed.rank() + 1)
        for group in engine.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.schedule.rate_share

    def _after_step(self, engine: Engine) -> None:
        before, self.clock = self.clock, time.monotonic()
        self.schedule.step += 1
        # One clock for all processes: by their own, one could stop while another waits for its gradients.
        self.schedule.seconds += distributed.on_main(lambda: min(self.clock - before, LONGEST_STEP))
        if self.schedule.progress == 1:
            engine.terminate()


def seed_all(seed: int, step: int = 0) -> None:
    random.seed(f"{seed} {step}")
    torch.manual_seed(random.getrandbits(32))
