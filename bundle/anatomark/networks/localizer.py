"""The one module that goes from an image to its points."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from anatomark import geometry
from anatomark.networks.findings import Findings, as_tensor, moved, pooled
from anatomark.networks.heatmaps import Heatmaps
from anatomark.networks.reading import Belief, Reading, Refiner

MOST_LOOKS = 4
ALIGNED_WITHIN = 0.04  # of the view's longest side: well inside what training's aligned views vary by
SAMPLES_AT_ONCE = 16  # bounds the memory of Monte Carlo dropout


class Look(NamedTuple):
    to_image: Tensor  # the map from the views to the images
    views: Tensor
    reading: Reading


def dropout_layers(network: nn.Module) -> list[nn.Module]:
    kinds = nn.Dropout, nn.Dropout2d, nn.Dropout3d
    return [module for module in network.modules() if isinstance(module, kinds) and module.p > 0]


@contextmanager
def _dropping(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Dropout on, with batch normalisation left in evaluation mode. Seeded, so that an image has one result."""
    layers = nn.ModuleList(dropout_layers(network))
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        layers.train()
        try:
            yield
        finally:
            layers.eval()


class Localizer(nn.Module):
    """Looks at the whole image, then again at the subject aligned to the mean shape, with one backbone.

    A look that turns out to be badly aligned is taken again. With `looks=1` there is no alignment.
    `view`, `shape`, `pose` and `working_side` are a training plan's (see `anatomark.training.plan`).
    The `refiner`, an anatomical prior, acts on the last look.
    """

    shape: Tensor
    pose: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        heatmaps: Heatmaps,
        view: Sequence[int],
        shape: Sequence[Sequence[float]],
        pose: Sequence[Sequence[float]],
        working_side: int,
        refiner: Refiner | None = None,
        looks: int = 2,
    ) -> None:
        super().__init__()
        self.backbone, self.heatmaps, self.refiner = backbone, heatmaps, refiner
        self.view, self.working_side, self.looks = list(view), working_side, looks
        self.register_buffer("shape", torch.tensor(shape), persistent=False)
        self.register_buffer("pose", torch.tensor(pose), persistent=False)

    def whole(self, images: Tensor) -> Tensor:
        """The map from a view of the whole of each image."""
        return geometry.letterbox(geometry.extent(images), self.view).to(images)

    def views(self, images: Tensor, to_image: Tensor) -> Tensor:
        return geometry.resample(images, to_image, self.view, oversample=2)

    def backbone_output(self, views: Tensor) -> Tensor:
        axes = list(range(2, views.ndim))
        deviation, mean = torch.std_mean(views, axes, keepdim=True)
        return self.backbone((views - mean) / (deviation + 1e-3)).float()

    def reading(self, output: Tensor) -> Reading:
        maps, cover = output[:, : len(self.shape)], output[:, len(self.shape) :]
        return Reading(maps, cover if cover.numel() else None, self.heatmaps, self.view[0] // int(maps.shape[-1]))

    def read(self, views: Tensor) -> Reading:
        return self.reading(self.backbone_output(views))

    def alignment(self, reading: Reading, usual: Tensor) -> tuple[Tensor, Tensor]:
        """The map from the aligned view to this one, and whether this one is aligned well enough."""
        trust = 1 / (reading.spread().square() + 9)  # the floor keeps the sharpest maps from ruling
        correction = geometry.robust_similarity(self.shape.expand_as(reading.points), reading.points, trust, usual)
        misfit = (geometry.apply(correction, self.shape) - self.shape).norm(dim=-1).max()
        return correction, misfit < ALIGNED_WITHIN * max(self.view)

    def _look_through(self, images: Tensor, to_image: Tensor) -> Look:
        views = self.views(images, to_image)
        return Look(to_image, views, self.read(views))

    def glance(self, images: Tensor) -> Look:
        """The first look, at the whole of each image."""
        return self._look_through(images, self.whole(images))

    def look(self, images: Tensor, first: Look | None = None) -> Look:
        """The last look. `first` is the `glance` at these images, if it has been taken."""
        look = first or self.glance(images)
        for number in range(1, MOST_LOOKS if self.looks > 1 else 1):
            usual = self.pose if number == 1 else torch.eye(len(self.view)).to(self.pose)
            correction, aligned = self.alignment(look.reading, usual)
            if number >= self.looks and aligned:
                break
            look = self._look_through(images, look.to_image @ correction)
        return look

    def decode(self, reading: Reading) -> Findings:
        """In the view's pixels."""
        belief = Belief.at(reading.points, reading) if self.refiner is None else self.refiner.believe(reading)
        frame = max(self.view) * torch.eye(len(self.view)).to(belief.points)
        return ({} if belief.expected is None else {"expected": belief.expected}) | {
            "corner": torch.full_like(belief.points[:, :1], -0.5),
            "points": belief.points,
            "without_prior": reading.points,
            "hidden": reading.hidden_odds(belief.points) > 0,
            "scatter": belief.scatter,
            "frame": frame.expand(len(belief.points), -1, -1),
            "focus": reading.focus(belief.points),
            "conflict": belief.conflict,
            "activation": reading.activation(),
        }

    def _sample(self, views: Tensor, samples: int) -> Findings:
        drawn: list[Findings] = []
        with _dropping(self.backbone, views.device):
            for batch in torch.arange(samples).split(SAMPLES_AT_ONCE):
                found = self.decode(self.read(torch.cat([views] * len(batch))))
                drawn += [{k: v.chunk(len(batch))[number] for k, v in found.items()} for number in range(len(batch))]
        return pooled(drawn)

    def locate(self, images: Tensor, first: Look | None = None, samples: int = 0) -> Findings:
        """In the images' pixels. With `samples`, the last look is read that many times with dropout."""
        look = self.look(images, first)
        return moved(self._sample(look.views, samples) if samples else self.decode(look.reading), look.to_image)

    def forward(self, images: Tensor) -> Tensor:
        """From images (B, 1, ...) of any size, with values from 0 to 1, to (B, N, D + 1): position, hidden."""
        return as_tensor(self.locate(images))

    def __prepare_scriptable__(self) -> nn.Module:
        """torch.jit.script asks for this, and it is the one place where a network reaches downstream."""
        from anatomark.sharing.graph import ScriptedLocalizer

        return ScriptedLocalizer(self)
