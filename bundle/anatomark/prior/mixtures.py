"""Gaussian mixtures of the offset between two landmarks (Joham et al. 2024, 2.4.1)."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from anatomark.io.dataset import MIN_LABELS
from anatomark.prior.messages import CHUNK
from anatomark.prior.mixture_fit import Mixture, best_mixtures


class Mixtures(nn.Module):
    """For each (receiver, sender) pair, the density of receiver - sender in the ROI's pixels.

    Unused components have weight zero, as has every component of a pair that too few images label.
    """

    weights: Tensor
    means: Tensor
    factors: Tensor

    def __init__(self, num_pairs: int, spatial_dims: int, max_components: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(num_pairs, max_components))
        self.register_buffer("means", torch.zeros(num_pairs, max_components, spatial_dims))
        # Cholesky factors stay positive definite when stored in half precision; covariances do not.
        self.register_buffer("factors", torch.eye(spatial_dims).repeat(num_pairs, max_components, 1, 1))

    def fit(self, points: Tensor, pairs: Tensor) -> None:
        """Fit to landmarks (passes, images, N, D). The pair (j, i) is the mirror image of (i, j)."""
        points = points.double()
        known = points.isfinite().all(-1)
        both = {(low, high): known[..., low] & known[..., high] for low, high in pairs.sort().values.tolist()}
        labelled = [pair for pair, where in both.items() if where.any(0).sum() >= MIN_LABELS]
        fitted: dict[tuple[int, int], Mixture] = {}
        for chunk in itertools.batched(labelled, CHUNK, strict=False):
            offsets = [(points[:, :, high] - points[:, :, low])[both[low, high]].numpy() for low, high in chunk]
            fitted |= zip(chunk, best_mixtures(offsets, self.weights.shape[1]), strict=True)
        self.weights.zero_()
        for row, (receiver, sender) in enumerate(pairs.tolist()):
            if mixture := fitted.get((min(receiver, sender), max(receiver, sender))):
                used = slice(len(mixture.weights))
                self.weights[row, used], self.factors[row, used] = mixture.weights, mixture.factors
                self.means[row, used] = mixture.means * (1 if receiver > sender else -1)

    def density_function(self, blur: float = 0.0) -> Callable[[Tensor], Tensor]:
        """Return the function from offsets (..., D) to each pair's density per pixel or voxel, as (pairs, ...).

        `blur` pixels are added to each standard deviation, in quadrature. The function uses only ONNX's operators.
        """
        dims = self.means.shape[-1]
        whiten = torch.linalg.cholesky(
            self.factors @ self.factors.mT + blur**2 * torch.eye(dims).to(self.means)
        ).inverse()
        heights = self.weights * whiten.det() / (2 * math.pi) ** (dims / 2)

        def density(offsets: Tensor) -> Tensor:
            cells, chunks = offsets.reshape(-1, dims).T, []
            for start in range(0, len(whiten), CHUNK):
                own = slice(start, start + CHUNK)
                whitened = whiten[own] @ (cells - self.means[own][..., None])
                chunks.append(heights[own][:, None] @ (-0.5 * (whitened * whitened).sum(2).clamp_max(80)).exp())
            return torch.cat(chunks).reshape(-1, *map(int, offsets.shape[:-1]))

        return density

    def density(self, offsets: Tensor, blur: float = 0.0) -> Tensor:
        return self.density_function(blur)(offsets)
