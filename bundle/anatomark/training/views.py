"""Random views of training images: the spatial part of augmentation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from anatomark import geometry
from anatomark.training.plan import Plan


def uniform(bound: float, *shape: int) -> Tensor:
    """Values from -bound to bound."""
    return (2 * torch.rand(shape) - 1) * bound


@dataclass
class Jitter:
    """Bounds of a random change of view. Lengths are shares of the view's longest side."""

    rotation: float = 0.0  # radians
    zoom: float = 1.0  # the largest factor, in or out
    stretch: float = 1.0  # the largest further factor along one axis
    shift: float = 0.0
    elastic: float = 0.0  # of each B-spline control point
    control_points: int = 5

    def draw(self, size: Sequence[int]) -> tuple[Tensor, geometry.BSplineWarp]:
        dims = len(size)
        scales = (uniform(math.log(self.zoom)) + uniform(math.log(self.stretch), dims)).exp()
        linear = geometry.rotation(uniform(self.rotation, math.comb(dims, 2)), dims) * scales
        centre = (torch.tensor(size) - 1) / 2
        matrix = geometry.affine(linear, centre - linear @ (centre + uniform(self.shift * max(size), dims)))
        control = uniform(self.elastic * max(size), *[self.control_points] * dims, dims)
        return matrix, geometry.BSplineWarp(control, size)


class RandViews:
    """Turn a list of samples into one batch of views, each of the whole image or aligned to the mean shape.

    The batch holds `image` (B, 1, ...), `points` (B, N, D), NaN where a label is missing or has left
    the view, and `final` (B,), true for the kind of view that the prediction ends on.
    """

    def __init__(self, plan: Plan, whole: Jitter, aligned: Jitter | None = None, aligned_share: float = 0.7) -> None:
        self.plan, self.whole, self.aligned, self.aligned_share = plan, whole, aligned, aligned_share

    def draw(self, size: Sequence[int], points: Tensor, final: bool) -> tuple[Tensor, geometry.BSplineWarp, Tensor]:
        """A random view of an image of this size: its map, its warp, and the points in it."""
        view = self.plan.view
        base, jitter = geometry.letterbox(size, view), self.whole
        if final and self.aligned is not None:
            in_whole = geometry.apply(base.inverse(), points)
            pose = geometry.fit_similarity(torch.tensor(self.plan.shape), in_whole, usual=torch.tensor(self.plan.pose))
            base, jitter = base @ pose, self.aligned
        change, warp = jitter.draw(view)
        matrix = base @ change
        moved = warp.inverse(geometry.apply(matrix.inverse(), points))
        return matrix, warp, moved.where(geometry.inside(moved, view)[:, None], torch.nan)

    def __call__(self, samples: list[dict[str, Any]]) -> dict[str, Tensor]:
        final = (torch.rand(len(samples)) < self.aligned_share) | (self.aligned is None)
        images, points = [], []
        for sample, is_final in zip(samples, final.tolist(), strict=True):
            image = sample["image"][None]
            matrix, warp, moved = self.draw(geometry.size_of(image), sample["points"], is_final)
            images.append(geometry.view_of(image, matrix, self.plan.view, warp.on_grid))
            points.append(moved)
        batch = torch.cat(images)
        return {"image": batch, "points": torch.stack(points).to(batch.device), "final": final.to(batch.device)}
