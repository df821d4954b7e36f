"""The handler that fits the anatomical prior."""

from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor

from anatomark import distributed
from anatomark.networks.ensemble import first_member
from anatomark.training.data import TrainingData
from anatomark.training.schedule import seed_all
from anatomark.transforms.spatial import RandRois
from anatomark.workflow.running import RunningConfig

MAX_IMAGES = 1000  # more do not change the fit
LEAST_IMAGES = 20  # fewer are repeated, with other random changes each time


class FitPrior:
    """When training starts, fits the refiner to the labels in randomly drawn ROIs.

    With few labels it keeps the starting model's refiner, if that is of the same kind and size. With more labels,
    GAFFA keeps all that it has learned, and only fixed kernels are fitted again.

    Args:
        config: the running config, which declares the refiner.
        data: the training images.
        views: draws the ROIs.
        seed: of those draws.
        passes: how many ROIs to draw from each image.
    """

    def __init__(self, config: RunningConfig, data: TrainingData, views: RandRois, seed: int, passes: int = 3) -> None:
        self.data, self.views, self.seed, self.passes = data, views, seed, passes
        self.declared, start = config.literal("network::refiner"), data.start
        alike = start and start.has_landmarks_of(data.anatomy) and start.declaration.get("refiner") == self.declared
        self.start, self.keeps = start if alike else None, bool(alike and data.prior_donor)

    def attach(self, engine: Engine) -> None:
        if self.declared is not None and distributed.is_main():  # the other processes are sent the result
            engine.add_event_handler(Events.STARTED, self)

    def __call__(self, engine: Any) -> None:
        if self.start is not None and (self.keeps or list(engine.network.refiner.parameters())):
            theirs = first_member(self.start.network()).get_submodule("refiner")
            engine.network.refiner.load_state_dict(theirs.state_dict())
        if not self.keeps:
            seed_all(self.seed)
            self._fit(engine.network, *self.data.upright, self.passes)

    def _fit(self, network: Any, points: Tensor, sizes: list[list[int]], passes: int) -> None:
        chosen = torch.randperm(len(points))[:MAX_IMAGES]
        if (counts := points[chosen, :, 0].isfinite().sum(0)).min() < LEAST_IMAGES:
            rare = chosen[points[chosen][:, counts < LEAST_IMAGES, 0].isfinite().any(1)]
            chosen = torch.cat([chosen, rare.repeat(LEAST_IMAGES)[: LEAST_IMAGES - int(counts.min())]])
        images = torch.tensor(sizes)[chosen], points[chosen], torch.ones(len(chosen), dtype=torch.bool)
        network.refiner.fit(torch.stack([self.views.draw(*images)[2] for _ in range(passes)]))
        if self.data.extension is not None:
            self.data.extension.keep_old_prior(network.refiner)

    def include(self, network: Any, points: Tensor, sizes: list[list[int]]) -> None:
        """Fit again, to the labels and these pseudo-labels. A prior that was kept, or that trains, stays as it is."""
        if self.declared is not None and not self.keeps and not list(network.refiner.parameters()):
            own_points, own_sizes = self.data.upright
            self.views.widen_for(len(own_points) + len(points) // 10)  # pseudo-labels vary less than subjects do
            self._fit(network, torch.cat([own_points, points]), own_sizes + sizes, 1)
