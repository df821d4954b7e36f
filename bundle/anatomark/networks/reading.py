"""A backbone's output for a batch of views, and what an anatomical prior makes of it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from anatomark import geometry
from anatomark.networks.heatmaps import Heatmaps, activation, concentration, moments, second_moments

HIDDEN_BIAS = 2.5  # log odds; chosen on training hands that were held out, where it marks under 0.5% of clear points


@dataclass
class Reading:
    """What the backbone makes of a batch of views. Points and lengths are in the view's pixels."""

    maps: Tensor  # (B, N, ...), as the network gives them
    cover: Tensor | None  # (B, 1, ...), logits that something lies on top; not every backbone has them
    heatmaps: Heatmaps  # what the maps mean
    stride: int  # view pixels to a cell of the maps

    def to_view(self, cells: Tensor) -> Tensor:
        return geometry.cells_to_pixels(cells, self.stride)

    def to_cells(self, points: Tensor) -> Tensor:
        return geometry.pixels_to_cells(points, self.stride)

    @cached_property
    def probability(self) -> Tensor:
        """The maps as distributions."""
        return self.heatmaps.probability(self.maps)

    @cached_property
    def points(self) -> Tensor:
        """Each map decoded alone."""
        return self.to_view(self.heatmaps(self.maps))

    def spread(self) -> Tensor:
        """How widely each map is spread; (B, N)."""
        return moments(self.probability)[1] * self.stride

    def focus(self, points: Tensor) -> Tensor:
        """The share of each map that lies at its point; (B, N)."""
        return concentration(self.probability, self.to_cells(points).round(), self.heatmaps.sigma)

    def activation(self) -> Tensor:
        """The maximum heatmap activation of Drevicky and Kodym (2020), 2.4.1; (B, N)."""
        return activation(self.heatmaps.blobs(self.maps), self.to_cells(self.points).round(), self.heatmaps.sigma)

    def hidden_odds(self, points: Tensor) -> Tensor:
        """Evidence, positive for yes, that the landmarks at these points are covered; (B, N).

        It adds two log odds: the cover map's, and that of the heatmap's mass lying elsewhere. The second
        finds covers of a kind never seen, and the first clears landmarks that are vague by nature.
        """
        if self.cover is None:
            return torch.full_like(points[..., 0], -torch.inf)
        cover = geometry.sample(self.cover, self.to_cells(points), "border")[:, 0]
        return cover - self.focus(points).logit(0.05) + HIDDEN_BIAS


@dataclass
class Belief:
    """Where the landmarks are, all things considered; see `anatomark.networks.findings`."""

    points: Tensor
    scatter: Tensor
    conflict: Tensor
    expected: Tensor | None = None

    @classmethod
    def at(cls, points: Tensor, reading: Reading, probability: Tensor | None = None) -> "Belief":
        """With no conflict, and by default with the scatter of the network's own maps."""
        scatter = second_moments(reading.probability if probability is None else probability, reading.to_cells(points))
        return cls(points, scatter * reading.stride**2, 0 * points[..., 0])


class Refiner(nn.Module):
    """An anatomical prior. Its `forward` maps a `Reading` to points (B, N, D)."""

    def fit(self, points: Tensor) -> None:
        """Fit to landmarks (passes, images, N, D) in the view's pixels."""
        raise NotImplementedError

    def believe(self, reading: Reading) -> Belief:
        return Belief.at(self(reading), reading)
