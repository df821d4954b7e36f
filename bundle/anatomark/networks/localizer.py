"""The one module that goes from an image to its points."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from anatomark import geometry
from anatomark.looking import Look, Looking
from anatomark.networks.findings import Findings, as_tensor, pooled
from anatomark.networks.heatmaps import Heatmaps
from anatomark.networks.reading import Belief, Reading, Refiner
from anatomark.networks.resunet import SIDE_MULTIPLE, ResUNet

SMALL = 0.55  # of the view's sides, for the first glance: a third of the work, and enough to align by
ALIGNED_WITHIN = 0.04  # of the view's longest side: well inside what training's aligned views vary by
EDGE, WIDEST = 0.03, 0.1  # of that side: the room that a clear point needs, and the most that an edge moves for it
SAMPLES_AT_ONCE = 16  # bounds the memory of Monte Carlo dropout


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


class Localizer(nn.Module, Looking):
    """The steps of `Looking`, with one backbone for every look.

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
        # Another backbone may take only one size. A small view shows the whole image coarsely already.
        shrinks = looks > 1 and isinstance(backbone, ResUNet) and math.prod(view) >= 256**2
        small = [SIDE_MULTIPLE[2] * math.ceil(SMALL * n / SIDE_MULTIPLE[2]) for n in view]
        self.glance_sizes = [small] * shrinks + [self.view]
        self.register_buffer("shape", torch.tensor(shape), persistent=False)
        self.register_buffer("pose", torch.tensor(pose), persistent=False)

    def receive(self, images: Any) -> Tensor:
        return torch.as_tensor(images, device=self.shape.device)

    def release(self, values: Tensor) -> Any:
        return values.cpu().numpy()

    def whole(self, images: Tensor, size: Sequence[int]) -> Tensor:
        return geometry.letterbox(geometry.extent(images), size).to(images)[None]

    def views(self, images: Tensor, to_image: Tensor, size: Sequence[int]) -> Tensor:
        return geometry.view_of(images, to_image, size)

    def backbone_output(self, views: Tensor) -> Tensor:
        axes = list(range(2, views.ndim))
        centred = views - views.mean(axes, keepdim=True)
        return self.backbone(centred / (centred.square().mean(axes, keepdim=True).sqrt() + 1e-3)).float()

    def reading(self, output: Tensor, size: Sequence[int] | None = None) -> Reading:
        maps, cover = output[:, : len(self.shape)], output[:, len(self.shape) :]
        stride = (size or self.view)[0] // int(maps.shape[-1])
        return Reading(maps, cover if cover.numel() else None, self.heatmaps, stride)

    def read(self, views: Tensor) -> Reading:
        return self.reading(self.backbone_output(views))

    def survey(self, output: Tensor, size: Sequence[int], first: bool) -> tuple[Tensor, Tensor, Tensor]:
        reading = self.reading(output, size)
        shrunk = min(n / full for n, full in zip(size, self.view, strict=True))
        usual = shrunk * self.pose if first else torch.eye(len(self.view)).to(self.pose)
        trust = 1 / (reading.spread().square() + 9)  # the floor keeps the sharpest maps from ruling
        correction = geometry.robust_similarity(self.shape.expand_as(reading.points), reading.points, trust, usual)
        focus = reading.focus(reading.points)
        correction = correction @ self._widening(geometry.undo_similarity(correction, reading.points), focus)
        misfit = (geometry.apply(correction, self.shape) - self.shape).norm(dim=-1).max()
        return correction, misfit < ALIGNED_WITHIN * max(self.view), focus.mean()

    def _widening(self, aligned: Tensor, focus: Tensor) -> Tensor:
        """The map that widens the aligned view to hold clear points far from their mean, as of a spread finger."""
        last, side = torch.tensor(self.view).to(aligned) - 1, max(self.view)
        clear = (5 * (focus[..., None] - 0.5)).clamp(0, 1)
        before, after = (
            (clear * (beyond + EDGE * side).clamp(0, WIDEST * side)).amax(1) for beyond in (-aligned, aligned - last)
        )
        zoom = 1 + ((before + after) / last).amax(-1, keepdim=True)
        linear = zoom[..., None] * torch.eye(len(self.view)).to(zoom)
        return geometry.affine(linear, (after - before + (1 - zoom) * last) / 2)

    glance = torch.no_grad()(Looking.glance)
    locate = torch.no_grad()(Looking.locate)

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

    def findings(self, look: Look, samples: int = 0) -> Findings:
        return self._sample(look.views, samples) if samples else self.decode(self.reading(look.output))

    def _sample(self, views: Tensor, samples: int) -> Findings:
        drawn: list[Findings] = []
        with _dropping(self.backbone, views.device):
            for batch in torch.arange(samples).split(SAMPLES_AT_ONCE):
                found = self.decode(self.read(torch.cat([views] * len(batch))))
                drawn += [{k: v.chunk(len(batch))[number] for k, v in found.items()} for number in range(len(batch))]
        return pooled(drawn)

    def forward(self, images: Tensor) -> Tensor:
        """From images (B, 1, ...) of any size, with values from 0 to 1, to (B, N, D + 1): position, hidden."""
        return as_tensor(self.locate(images))

    def __prepare_scriptable__(self) -> nn.Module:
        """torch.jit.script asks for this, and it is the one place where a network reaches downstream."""
        from anatomark.sharing.graph import ScriptedLocalizer

        return ScriptedLocalizer(self)
