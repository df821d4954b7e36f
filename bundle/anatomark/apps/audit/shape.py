"""Where each label is expected, given the other labels of its image and the shapes of the other images.

Aligned shapes are modelled as one Gaussian. A label is judged by its conditional distribution, from
which the worst labels are removed one by one, so that a wrong label does not blame its neighbours.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from anatomark import geometry

FOLDS = 10  # no image is judged by a model that was fitted to it
ROUNDS = 3  # of fitting again, with suspect labels replaced by their expectation
SUSPECT = 12.0  # squared Mahalanobis distance
# Shrinkage of the covariance, in shares of the mean variance: towards smooth deformations, and towards noise.
SMOOTH, REACH, NOISE = 0.2, 0.3, 0.005
STRAY = 2.5  # times a landmark's median surprise: the first model is fitted without such labels
FITS = 2.2  # times the median image's distance from the median shape
FAR = 4.0  # times that distance: a label counts as moved only to a landmark this far from its own
LEAST_MOVED = 3  # labels, for another order: two are a swap
MIRRORED = "its labels are a mirror image of the others'; left and right may be swapped"
REORDERED = "its labels seem to be in another order"


@dataclass
class Expectation:
    points: np.ndarray  # (M, N, D)
    misfit: np.ndarray  # (M, N): each label's squared Mahalanobis distance; NaN where there is no label
    faults: list[str | None] | None = None  # of each image as a whole


def _blocks(matrix: np.ndarray, dims: int) -> np.ndarray:
    """Return the (D, D) blocks on the diagonal."""
    count = np.arange(len(matrix) // dims)
    return matrix.reshape(len(count), dims, -1, dims)[count, :, count]


def _judge(shape: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Judge one centred shape (N, D). Returns the expected points, their misfits, and the labels set aside."""
    dims, values = shape.shape[1], np.nan_to_num(shape)
    aside = np.isnan(shape[:, 0])
    missing = aside.copy()
    while True:
        # Given the kept labels, those set aside have the covariance `loose`, and the kept have a Schur complement.
        free = np.repeat(aside, dims)
        loose = np.linalg.inv(precision[np.ix_(free, free)])
        filled = np.where(free, 0, values.ravel())
        filled[free] = -loose @ precision[free] @ filled
        coupling = precision[:, free].reshape(len(shape), dims, -1)
        own = _blocks(precision, dims) - coupling @ loose @ coupling.transpose(0, 2, 1)
        own[aside] = np.linalg.inv(_blocks(loose, dims)) if aside.any() else 0
        expected = filled.reshape(shape.shape) - np.linalg.solve(own, (precision @ filled).reshape(-1, dims, 1))[..., 0]
        misfit = np.einsum("ni,nij,nj->n", values - expected, own, values - expected)
        worst = np.where(aside, 0, misfit).argmax()
        if aside[worst] or misfit[worst] < SUSPECT or 2 * (aside & ~missing).sum() >= (~missing).sum() - 1:
            return expected, np.where(missing, np.nan, misfit), aside
        aside[worst] = True


def _smooth(mean: np.ndarray) -> np.ndarray:
    """Return the correlation (N, N) of the landmarks' movements in a smooth deformation."""
    apart = np.linalg.norm(mean[:, None] - mean, axis=-1)
    return np.exp(-apart / (REACH * apart.max() + 1e-9))


def _precision(shapes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    flat = (shapes - mean).reshape(len(shapes), -1)
    covariance = flat.T @ flat / len(flat)
    smooth = np.kron(_smooth(mean), np.eye(mean.shape[1]))
    variance = max(covariance.diagonal().mean(), 1e-6)
    return np.linalg.inv(covariance + variance * (SMOOTH * smooth + NOISE * np.eye(len(smooth))))


def _aligned(template: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return shapes (M, N, D) moved onto the template, and the maps back."""
    given = torch.tensor(points, dtype=torch.float32)
    weights, usual = torch.ones(given.shape[:2]), torch.eye(points.shape[-1])
    to_image = (
        geometry.robust_similarity(torch.tensor(template).float().expand_as(given), given, weights, usual)
        .double()
        .numpy()
    )
    return geometry.apply(np.linalg.inv(to_image), points), to_image


def _median_shape(points: np.ndarray) -> np.ndarray:
    """Unlike the mean, it is not drawn towards a wrong minority."""
    template = geometry.mean_shape(torch.tensor(points, dtype=torch.float32))[0].nan_to_num().numpy()
    for _ in range(2):
        template = np.ma.median(np.ma.masked_invalid(_aligned(template, points)[0]), 0).filled(0)
    return template


def _without_strays(aligned: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Replace the labels that no smooth deformation explains. A Gaussian would learn a mistake that many share."""
    offsets, smooth = np.nan_to_num(aligned - template), _smooth(template)
    precision = np.linalg.inv(smooth + 10 * NOISE * np.eye(len(smooth)))
    surprise = (precision / precision.diagonal()[:, None]) @ offsets
    lengths = np.ma.masked_array(np.linalg.norm(surprise, axis=-1), np.isnan(aligned[..., 0]))
    is_stray = (lengths > STRAY * np.ma.median(lengths, 0)).filled(True)
    return np.where(is_stray[..., None], template, aligned)


def _distance(aligned: np.ndarray, template: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(np.linalg.norm(aligned - template, axis=-1)).mean(-1).filled(0)


def _order(shape: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return for each landmark the label that lies nearest to its place, with each label used once."""
    known, order = np.flatnonzero(np.isfinite(shape[:, 0])), np.arange(len(shape))
    order[known] = known[linear_sum_assignment(np.linalg.norm(template[known, None] - shape[known], axis=-1))[1]]
    return order


def _whole_faults(points: np.ndarray, template: np.ndarray) -> list[str | None]:
    """Say of each image whether its labels would fit the others' if they were mirrored, or in another order."""
    aligned, mirror = _aligned(template, points)[0], np.array([-1, *[1] * (points.shape[-1] - 1)])
    given, mirrored = _distance(aligned, template), _distance(_aligned(template, points * mirror)[0], template)
    usual, faults = np.median(np.minimum(given, mirrored)), list[str | None]()
    centres, sizes = np.nanmean(points, 1, keepdims=True), np.sqrt(np.nanvar(points, 1).sum(-1))
    for shape, own, other, upright, centre, size in zip(aligned, given, mirrored, points, centres, sizes, strict=True):
        if own < FITS * usual:
            faults.append(None)
            continue
        # If most labels are out of order, the alignment is wrong too. The subject then most likely lies as usual.
        unturned = (upright - centre) * np.sqrt(template.var(0).sum()) / max(size, 1e-9) + template.mean(0)
        orders = np.array([_order(each, template) for each in (shape, unturned)])
        distances = _distance(_aligned(template, upright[orders])[0], template)
        # Close neighbours change places in the best order by chance, so only a label that goes far counts.
        moved = (np.linalg.norm(template[orders[distances.argmin()]] - template, axis=-1) > FAR * usual).sum()
        if other < min(own / 2, FITS * usual):
            faults.append(MIRRORED)
        else:
            faults.append(REORDERED if distances.min() < min(own / 2, FITS * usual) and moved >= LEAST_MOVED else None)
    return faults


def expect_from_shape(points: np.ndarray, subjects: np.ndarray, may_mirror: bool = False) -> Expectation:
    """Judge labels (M, N, D) in square pixels, with each image's subject as a number. It needs two subjects.

    With `may_mirror`, a mirror image is no fault, and is judged as if it faced the other way.
    """
    template, signs = _median_shape(points), np.ones((len(points), 1, points.shape[-1]))
    faults = _whole_faults(points, template)
    if may_mirror and MIRRORED in faults:
        signs[[fault == MIRRORED for fault in faults], :, 0] = -1
        faults = _whole_faults(points := points * signs, template := _median_shape(points))
    aligned, to_image = _aligned(template, points)
    cleaned, is_sound = _without_strays(aligned, template), np.array([fault is None for fault in faults])
    expected, misfit, folds = np.empty_like(aligned), np.empty(aligned.shape[:2]), subjects % FOLDS
    for _ in range(ROUNDS):
        fitted = cleaned.copy()
        for fold in np.unique(folds):
            others = fitted[(folds != fold) & (is_sound | ~is_sound[folds != fold].any())]
            precision = _precision(others, mean := others.mean(0))
            for row in np.flatnonzero(folds == fold):
                offsets, misfit[row], aside = _judge(aligned[row] - mean, precision)
                expected[row] = mean + offsets
                cleaned[row] = np.where(aside[:, None], expected[row], aligned[row])
    return Expectation(geometry.apply(to_image, expected) * signs, misfit, faults)
