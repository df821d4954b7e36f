"""Expectation-maximisation of many small Gaussian mixtures at once.

Each result equals that of scikit-learn's `GaussianMixture`. That class fits one set of points at a time, and a prior
has hundreds of small sets, so its overhead for each call would take most of the time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

LEAST_VARIANCE = 0.25  # pixels squared, added along each axis
TOLERANCE, MOST_STEPS = 1e-3, 100  # a fit ends when a step changes its mean log likelihood by less
PATIENCE = 2  # the search ends after this many more components bring no gain


class Mixture(NamedTuple):
    """One of K components in D dimensions, or a batch of them."""

    weights: Tensor  # (..., K)
    means: Tensor  # (..., K, D)
    factors: Tensor  # (..., K, D, D), the covariances' Cholesky factors


def _maximise(points: Tensor, shares: Tensor) -> Mixture:
    """The M-step, for P sets of points (P, D, M). `shares` (P, K, M) are the components' responsibilities."""
    counts = shares.sum(-1, keepdim=True) + 10 * torch.finfo(points.dtype).eps
    means = shares @ points.mT / counts
    centred = points[:, None] - means[..., None]
    covariances = (shares[:, :, None] * centred) @ centred.mT / counts[..., None]
    factors = torch.linalg.cholesky(covariances + LEAST_VARIANCE * torch.eye(points.shape[1]))
    return Mixture((counts / counts.sum(1, keepdim=True))[..., 0], means, factors)


def _expect(points: Tensor, known: Tensor, mixture: Mixture) -> tuple[Tensor, Tensor]:
    """The E-step: return the responsibilities (P, K, M) for the known points, and their mean log likelihood (P,)."""
    whiten = mixture.factors.inverse()
    distances = (whiten @ (points[:, None] - mixture.means[..., None])).square().sum(2)
    heights = mixture.weights * whiten.det() / (2 * math.pi) ** (points.shape[1] / 2)
    joint = heights.log()[..., None] - distances / 2
    total = joint.logsumexp(1)
    return (joint - total[:, None]).exp() * known[:, None], (total * known).sum(1) / known.sum(1)


def _seeds(sets: Sequence[np.ndarray], components: int) -> Tensor:
    """Return the index of the point that each component starts on, as (P, K)."""
    if components == 1:  # it ends at the same place from any start
        return torch.zeros(len(sets), 1).long()
    import sklearn.cluster  # slow to import, and prediction does not need it

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        chosen = [sklearn.cluster.kmeans_plusplus(each, components, random_state=0)[1] for each in sets]
    return torch.tensor(np.array(chosen)).long()


def _fit(sets: Sequence[np.ndarray], components: int) -> tuple[list[Mixture], list[float]]:
    """Return each set's mixture, and the mean of its AIC and BIC."""
    sizes = torch.tensor([len(each) for each in sets])
    points = nn.utils.rnn.pad_sequence([torch.from_numpy(each) for each in sets], batch_first=True).mT
    known = torch.arange(points.shape[-1]) < sizes[:, None]
    fitted = _maximise(points, nn.functional.one_hot(_seeds(sets, components), known.shape[1]).to(points))
    active, before = torch.arange(len(sets)), torch.tensor(-math.inf)
    for _ in range(MOST_STEPS):
        shares, likelihood = _expect(points[active], known[active], Mixture(*(part[active] for part in fitted)))
        for part, update in zip(fitted, _maximise(points[active], shares), strict=True):
            part[active] = update
        if not (moving := (likelihood - before).abs() >= TOLERANCE).any():
            break
        active, before = active[moving], likelihood[moving]
    dims = points.shape[1]
    parameters = components * (1 + dims + dims * (dims + 1) // 2) - 1
    criteria = parameters * (1 + sizes.double().log() / 2) - 2 * sizes * _expect(points, known, fitted)[1]
    return list(map(Mixture, *fitted, strict=True)), criteria.tolist()


def best_mixtures(sets: Sequence[np.ndarray], max_components: int) -> list[Mixture]:
    """Return for each set of points (M, D) the mixture with the lowest mean of AIC and BIC."""
    best, lowest = _fit(sets, 1)
    for components in range(2, max_components + 1):
        searched = [n for n, each in enumerate(sets) if components <= min(len(each), len(best[n].weights) + PATIENCE)]
        if not searched:
            break
        for n, mixture, criterion in zip(searched, *_fit([sets[n] for n in searched], components), strict=True):
            if criterion < lowest[n]:
                best[n], lowest[n] = mixture, criterion
    return best
