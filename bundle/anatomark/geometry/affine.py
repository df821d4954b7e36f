"""Affine maps: building them, applying them to points and fitting them to points."""

from collections.abc import Sequence

import torch
from torch import Tensor


def affine(linear: Tensor, offset: Tensor) -> Tensor:
    """The map p -> linear @ p + offset, from (..., D, D) and (..., D)."""
    top = torch.cat([linear, offset[..., None]], -1)
    bottom = torch.zeros_like(top[..., :1, :])
    bottom[..., -1] = 1
    return torch.cat([top, bottom], -2)


def apply(matrix: Tensor, points: Tensor) -> Tensor:
    """Map points (..., N, D). A missing point (NaN) stays missing."""
    return (matrix[..., :-1, :-1] @ points.mT + matrix[..., :-1, -1:]).mT  # long rows are much faster than short


def rotation(angles: Tensor, spatial_dims: int) -> Tensor:
    """A (D, D) rotation from one angle in radians for each pair of axes."""
    skew = angles.new_zeros(spatial_dims, spatial_dims)
    rows, columns = torch.tril_indices(spatial_dims, spatial_dims, -1)
    skew[rows, columns] = angles
    return torch.linalg.matrix_exp(skew - skew.T)


def cells_to_pixels(points: Tensor, stride: float | Tensor) -> Tensor:
    """From a grid whose cells are `stride` pixels wide to those pixels."""
    return (points + 0.5) * stride - 0.5


def pixels_to_cells(points: Tensor, stride: float) -> Tensor:
    return cells_to_pixels(points, 1 / stride)


def scaling(steps: Tensor) -> Tensor:
    """`cells_to_pixels` as a map, with a step for each axis."""
    return affine(steps.diag(), cells_to_pixels(torch.zeros_like(steps), steps))


def letterbox(source: Sequence[int], target: Sequence[int]) -> Tensor:
    """The map that shows the whole source, centred and undistorted, in an image of size `target`."""
    outer, inner = torch.tensor(source).float(), torch.tensor(target).float()
    scale = (outer / inner).max()
    return affine(scale * torch.eye(len(target)), (outer - 1) / 2 - scale * (inner - 1) / 2)


def inside(points: Tensor, size: Sequence[int]) -> Tensor:
    """Which points lie on an image of this size. Missing points do not."""
    return ((points >= -0.5) & (points <= points.new_tensor(size) - 0.5)).all(-1)


def fit_similarity(
    source: Tensor, target: Tensor, weights: Tensor | None = None, usual: Tensor | None = None
) -> Tensor:
    """The rotation, scale and shift that best map source to target (..., N, D); Umeyama 1991.

    Missing points get no weight. Where the points span too little to fix a rotation and a scale
    (a few pixels, or one point), the fit leans towards the linear map `usual`.
    """
    dims = target.shape[-1]
    known = (source.isfinite() & target.isfinite()).all(-1).to(target.dtype)
    weights = known if weights is None else weights * known
    weights = (weights / weights.sum(-1, keepdim=True).clamp_min(1e-30))[..., None]
    source, target = source.nan_to_num(), target.nan_to_num()
    source_mean, target_mean = (weights * source).sum(-2), (weights * target).sum(-2)
    centred = source - source_mean[..., None, :]
    lean = 1e-6 if usual is None else 4.0  # pixels squared
    usual = torch.eye(dims).to(target) if usual is None else usual
    covariance = (weights * (target - target_mean[..., None, :])).mT @ centred + lean * usual
    variance = (weights * centred.square()).sum((-1, -2)) + lean * dims
    u, singular, vh = torch.linalg.svd(covariance)
    signs = torch.ones_like(singular)
    signs[..., -1] = torch.linalg.det(u @ vh).sign()  # never a mirror image
    linear = (u * signs[..., None, :]) @ vh * ((singular * signs).sum(-1) / variance)[..., None, None]
    return affine(linear, target_mean - (linear @ source_mean[..., None])[..., 0])


def robust_similarity(source: Tensor, target: Tensor, weights: Tensor, usual: Tensor | None = None) -> Tensor:
    """`fit_similarity`, reweighted (Geman-McClure) so that stray target points do not count."""
    matrix = fit_similarity(source, target, weights, usual)
    for _ in range(5):
        residual = (apply(matrix, source) - target).norm(dim=-1)
        scale = 3 * residual.nanmedian(-1, keepdim=True).values + 1e-3
        trust = (1 + (residual / scale).square()).pow(-2).nan_to_num()
        matrix = fit_similarity(source, target, weights * trust, usual)
    return matrix
