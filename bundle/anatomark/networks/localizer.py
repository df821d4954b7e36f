"""The one module that goes from an image to its points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from anatomark import geometry
from anatomark.networks.heatmaps import Heatmaps, concentration, moments

MOST_LOOKS = 4
ALIGNED_WITHIN = 0.04  # of the view's longest side: well inside what training's aligned views vary by
HIDDEN_BIAS = 2.5  # log odds; chosen on training hands that were held out, where it marks under 0.5% of clear points


@dataclass
class Reading:
    """What the backbone makes of a batch of views."""

    maps: Tensor  # (B, N, ...), as the network gives them
    cover: Tensor | None  # (B, 1, ...), logits that something lies on top; not every backbone has them
    heatmaps: Heatmaps  # what the maps mean
    stride: int  # view pixels to a cell of the maps

    def to_view(self, cells: Tensor) -> Tensor:
        return geometry.cells_to_pixels(cells, self.stride)

    @cached_property
    def probability(self) -> Tensor:
        """The maps as distributions."""
        return self.heatmaps.probability(self.maps)

    def points(self) -> Tensor:
        """Each map decoded alone, in the view's pixels."""
        return self.to_view(self.heatmaps(self.maps))

    def spread(self) -> Tensor:
        """How widely each map is spread, in the view's pixels; (B, N)."""
        return moments(self.probability)[1] * self.stride

    def hidden_odds(self, points: Tensor) -> Tensor:
        """Evidence, positive for yes, that the landmarks at these points of the view are covered; (B, N).

        It adds two log odds: the cover map's, and that of the heatmap's mass lying elsewhere. The second
        finds covers of a kind never seen, and the first clears landmarks that are vague by nature.
        """
        if self.cover is None:
            return torch.full_like(points[..., 0], -torch.inf)
        cells = geometry.pixels_to_cells(points, self.stride)
        here = concentration(self.probability, cells.round(), self.heatmaps.sigma)
        return geometry.sample(self.cover, cells, "border")[:, 0] - here.logit(0.05) + HIDDEN_BIAS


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
        refiner: nn.Module | None = None,
        looks: int = 2,
    ) -> None:
        super().__init__()
        self.backbone, self.heatmaps, self.refiner = backbone, heatmaps, refiner
        self.view, self.working_side, self.looks = list(view), working_side, looks
        self.register_buffer("shape", torch.tensor(shape), persistent=False)
        self.register_buffer("pose", torch.tensor(pose), persistent=False)

    def read(self, views: Tensor) -> Reading:
        axes = list(range(2, views.ndim))
        deviation, mean = torch.std_mean(views, axes, keepdim=True)
        output = self.backbone((views - mean) / (deviation + 1e-3)).float()
        maps, cover = output.tensor_split([len(self.shape)], 1)
        return Reading(maps, cover if cover.numel() else None, self.heatmaps, views.shape[-1] // maps.shape[-1])

    def look(self, images: Tensor) -> tuple[Tensor, Tensor, Reading]:
        """The last look: its map to the images, its views, and their reading."""
        to_image = geometry.letterbox(geometry.size_of(images), self.view).to(images)
        for number in range(1, MOST_LOOKS + 1):
            views = geometry.resample(images, to_image, self.view, oversample=2)
            reading = self.read(views)
            if self.looks == 1 or number == MOST_LOOKS:
                break
            points = reading.points()
            trust = 1 / (reading.spread().square() + 9)  # the floor keeps the sharpest maps from ruling
            usual = self.pose if number == 1 else torch.eye(len(self.view)).to(self.pose)
            correction = geometry.robust_similarity(self.shape.expand_as(points), points, trust, usual)
            misfit = (geometry.apply(correction, self.shape) - self.shape).norm(dim=-1).max()
            if number >= self.looks and misfit < ALIGNED_WITHIN * max(self.view):
                break
            to_image = to_image @ correction
        return to_image, views, reading

    def locate(self, images: Tensor) -> dict[str, Tensor]:
        """`points` (B, N, D) in the images' pixels, `hidden` (B, N), and the points `without_prior`."""
        to_image, _, reading = self.look(images)
        alone = reading.points()
        points = alone if self.refiner is None else self.refiner(reading)
        return {
            "points": geometry.apply(to_image, points),
            "hidden": reading.hidden_odds(points) > 0,
            "without_prior": geometry.apply(to_image, alone),
        }

    def forward(self, images: Tensor) -> Tensor:
        """From images (B, 1, ...) of any size, with values from 0 to 1, to (B, N, D + 1): position, hidden."""
        found = self.locate(images)
        return torch.cat([found["points"], found["hidden"][..., None]], -1)
