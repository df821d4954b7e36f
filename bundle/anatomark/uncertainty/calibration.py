"""From a heatmap's scatter to a region that holds the label as often as it claims.

A region is q A S A', where S is the scatter in the axes of the view, A is the landmark's own linear
correction, and q is the conformal quantile of held-out labels' squared Mahalanobis distances.
Hidden landmarks have no A, and a q of their own. Nothing here moves a point.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from scipy.special import chdtri
from torch import Tensor

from anatomark import files
from anatomark.errors import InputError
from anatomark.networks.findings import Findings, outer
from anatomark.uncertainty.conformal import Scores, subjects_needed

FORMAT = 1
LEVEL = 0.95
FOLDS = 10
SHRINKAGE = 10  # labels' worth of belief that a landmark needs no correction of its own
TAILS = 5  # degrees of freedom of the t-distribution that keeps gross errors from shaping a region
USUAL_FOCUS = 0.5  # assumed of a model that was never shown held-out images


@dataclass
class Observations:
    """Predictions beside their labels, in the axes of each image's view. M images; unlabelled offsets are NaN."""

    offsets: Tensor  # (M, N, D)
    scatter: Tensor  # (M, N, D, D)
    hidden: Tensor  # (M, N)
    focus: Tensor  # (M, N)
    altered: Tensor  # (M,), true for a copy that was covered on purpose
    subjects: Tensor  # (M,), numbered


def in_view(found: Findings) -> Tensor:
    to_view = found["frame"].inverse()[..., None, :, :]
    return to_view @ found["scatter"] @ to_view.mT


def squared_distance(offsets: Tensor, shapes: Tensor) -> Tensor:
    """At most one for an offset (..., D) that lies in its region (..., D, D)."""
    return (offsets * torch.linalg.solve(shapes, offsets[..., None])[..., 0]).sum(-1)


def radius(shapes: Tensor) -> Tensor:
    """The root mean square of a region's half axes."""
    return shapes.diagonal(dim1=-2, dim2=-1).mean(-1).sqrt()


def _power(matrices: Tensor, exponent: float | Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    return vectors * (values.clamp_min(1e-12) ** exponent)[..., None, :] @ vectors.mT


def fit_corrections(offsets: Tensor, scatter: Tensor, used: Tensor) -> Tensor:
    """Each landmark's A (N, D, D): it turns the landmark's usual scatter into the moments of its `used` errors."""
    dims = offsets.shape[-1]
    corrections = torch.eye(dims).to(offsets).expand_as(scatter[0])
    if not used.any():
        return corrections
    size, offsets = radius(scatter)[..., None], offsets.nan_to_num()
    errors = outer(offsets / size)
    shapes = scatter / size[..., None] ** 2
    counts = used.sum(0)[:, None, None]
    usual = ((shapes * used[..., None, None]).sum(0) + corrections) / (counts + 1)
    weights = used.to(offsets)
    whiten, belief = _power(usual, -0.5), counts / (counts + SHRINKAGE)
    for _ in range(6):
        own = whiten @ (weights[..., None, None] * errors).sum(0) @ whiten  # in units of the usual scatter
        overall = (radius(own).square().sum() / used.sum()).clamp_min(1e-6)
        own = (own + 0.5 * overall * torch.eye(dims)) / (counts + 0.5)  # one label alone spans no ellipse
        # Shrunk on a logarithmic scale: a plain mean would let vague landmarks inflate the regions of sharp ones.
        moments = whiten.inverse() @ (overall * _power(own / overall, belief[..., 0])) @ whiten.inverse()
        corrections = _power(moments, 0.5) @ whiten
        weights = used * (TAILS + dims) / (TAILS + squared_distance(offsets, _corrected(scatter, corrections)))
    return corrections


def _corrected(scatter: Tensor, corrections: Tensor) -> Tensor:
    return corrections @ scatter @ corrections.mT


def cross_fitted(seen: Observations, used: Tensor) -> Tensor:
    """The regions before q (M, N, D, D), each with corrections that were fitted without its subject."""
    shapes, folds = seen.scatter.clone(), seen.subjects % FOLDS
    for fold in folds.unique():
        corrections = fit_corrections(seen.offsets, seen.scatter, used & (folds != fold)[:, None])
        shapes[folds == fold] = _corrected(seen.scatter[folds == fold], corrections)
    return shapes


@dataclass
class Calibration:
    """As made with no arguments, it takes each heatmap for a Gaussian and claims no coverage."""

    name: str | None = None  # of the labelled set
    images: int = 0
    marks: list[str] = field(default_factory=list)  # a short hash of each
    out_of_fold: bool = False  # the predictions came from other models, trained alike on part of the images
    samples: int = 0  # of Monte Carlo dropout, which gives other points
    corrections: list[Any] | None = None
    labels: list[int] | None = None  # how many each landmark had
    clear: Scores = field(default_factory=lambda: Scores([], 0, 0))
    hidden: Scores = field(default_factory=lambda: Scores([], 0, 0))
    usual_focus: float = USUAL_FOCUS
    wide_radius: float | None = None  # one clear landmark in twenty has a wider 95% region; in the view's sides

    @classmethod
    def fit(cls, seen: Observations, name: str, samples: int = 0, out_of_fold: bool = False) -> "Calibration":
        known = seen.offsets.isfinite().all(-1)
        clear, hidden = known & ~seen.hidden & ~seen.altered[:, None], known & seen.hidden
        subjects, shapes = seen.subjects[:, None].expand_as(known), cross_fitted(seen, clear)

        def scores(used: Tensor, shapes: Tensor) -> Scores:
            values = squared_distance(seen.offsets[used], shapes[used]).clamp_min(1e-6)
            return Scores.of(values.numpy(), subjects[used].numpy())

        made = cls(name, int((~seen.altered).sum()), out_of_fold=out_of_fold, samples=samples)
        made.corrections = fit_corrections(seen.offsets, seen.scatter, clear).round(decimals=5).tolist()
        made.labels = clear.sum(0).tolist()
        made.clear, made.hidden = scores(clear, shapes), scores(hidden, seen.scatter)
        made.usual_focus = round(float(seen.focus[~seen.altered].mean(1).median()), 4)
        if clear.any():
            made.wide_radius = round(float(radius(shapes[clear] * made.clear.quantile(LEVEL)).quantile(0.95)), 6)
        return made

    def shapes(self, scatter: Tensor, hidden: Tensor, level: float) -> Tensor:
        """The regions, in the axes of the view."""
        gaussian = float(chdtri(int(scatter.shape[-1]), 1 - level))
        clear = self.clear.quantile(level) if self.clear.values else gaussian
        # Real covers are not the ones that calibration draws, so these regions aim at half the misses.
        covered = self.hidden.quantile((1 + level) / 2) if self.hidden.values else gaussian
        shapes = _corrected(scatter, scatter.new_tensor(self.corrections)) if self.clear.values else scatter
        return torch.where(hidden[..., None, None], covered * scatter, clear * shapes)

    def regions(self, found: Findings, level: float) -> Tensor:
        """Of one image's findings, in their pixels; (N, D, D)."""
        return found["frame"] @ self.shapes(in_view(found), found["hidden"], level) @ found["frame"].mT

    def claims(self, hidden: list[bool], level: float, samples: int) -> list[bool]:
        """For each landmark, whether there were labels enough for its region to claim this coverage."""
        if samples != self.samples or self.labels is None:
            return [False] * len(hidden)
        return [
            (self.hidden if covered else self.clear).supports(level) and 2 * labels >= subjects_needed(level)
            for covered, labels in zip(hidden, self.labels, strict=True)
        ]

    def shortfall(self, level: float, samples: int = 0) -> str | None:
        """Why no region can claim this coverage, if none can."""
        if samples != self.samples and self.images:
            return f"The model was calibrated with {self.samples} dropout samples, not {samples}"
        if self.clear.supports(level):
            return None
        needed = f"{100 * level:g}% coverage needs {subjects_needed(level)}"
        return f"The model was calibrated on {self.clear.subjects} held-out subject(s), and {needed}"

    def save(self, path: Path, weights: Path) -> None:
        files.write_json(path, {"format": FORMAT, "weights": files.digest(weights), **asdict(self)})

    @classmethod
    def load(cls, path: Path, weights_digest: str) -> "Calibration":
        content = files.read_json(path)
        try:
            files.check_format(path, content.pop("format"), FORMAT)
            if content.pop("weights") != weights_digest:
                raise InputError(f"{path}: belongs to other weights; delete it, and run `anatomark calibrate`")
            return cls(**content | {group: Scores(**content[group]) for group in ("clear", "hidden")})
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: is not a calibration ({error})") from None
