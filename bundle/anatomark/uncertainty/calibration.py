"""From a heatmap's scatter to a region that holds the label as often as it claims.

A region is q A S A', where S is the scatter in the axes of the view, A is the landmark's own linear
correction, and q is the conformal quantile of held-out labels' squared Mahalanobis distances.
Hidden landmarks have no A, and a q of their own. Nothing here moves a point.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from anatomark import files
from anatomark.errors import InputError
from anatomark.geometry import outer
from anatomark.uncertainty.conformal import Scores, gaussian_bound, subjects_needed

Array = np.ndarray
Findings = dict[str, Array]
FORMAT = 1
LEVEL = 0.95
FOLDS = 10
SHRINKAGE = 10  # labels' worth of belief that a landmark needs no correction of its own
TAILS = 5  # degrees of freedom of the t-distribution that keeps gross errors from shaping a region
USUAL_FOCUS = 0.5  # assumed of a model that was never shown held-out images


@dataclass
class Observations:
    """Predictions beside their labels, in the axes of each image's view. M images; unlabelled offsets are NaN."""

    offsets: Array  # (M, N, D)
    scatter: Array  # (M, N, D, D)
    hidden: Array  # (M, N)
    focus: Array  # (M, N)
    altered: Array  # (M,), true for a copy that was covered on purpose
    subjects: Array  # (M,), numbered


def in_view(found: Findings) -> Array:
    to_view = np.linalg.inv(found["frame"])[..., None, :, :]
    return to_view @ found["scatter"] @ to_view.mT


def squared_distance(offsets: Array, shapes: Array) -> Array:
    """At most one for an offset (..., D) that lies in its region (..., D, D)."""
    return (offsets * np.linalg.solve(shapes, offsets[..., None])[..., 0]).sum(-1)


def radius(shapes: Array) -> Array:
    """The root mean square of a region's half axes."""
    return np.sqrt(shapes.diagonal(0, -2, -1).mean(-1))


def _power(matrices: Array, exponent: float | Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * (values.clip(1e-12) ** exponent)[..., None, :] @ vectors.mT


def fit_corrections(offsets: Array, scatter: Array, used: Array) -> Array:
    """Each landmark's A (N, D, D): it turns the landmark's usual scatter into the moments of its `used` errors."""
    dims = offsets.shape[-1]
    corrections = np.broadcast_to(np.eye(dims), scatter[0].shape)
    if not used.any():
        return corrections
    size, offsets = radius(scatter)[..., None], np.nan_to_num(offsets)
    errors = outer(offsets / size)
    shapes = scatter / size[..., None] ** 2
    counts = used.sum(0)[:, None, None]
    usual = ((shapes * used[..., None, None]).sum(0) + corrections) / (counts + 1)
    weights = used.astype(float)
    whiten, belief = _power(usual, -0.5), counts / (counts + SHRINKAGE)
    for _ in range(6):
        own = whiten @ (weights[..., None, None] * errors).sum(0) @ whiten  # in units of the usual scatter
        overall = max(np.square(radius(own)).sum() / used.sum(), 1e-6)
        own = (own + 0.5 * overall * np.eye(dims)) / (counts + 0.5)  # one label alone spans no ellipse
        # Shrunk on a logarithmic scale: a plain mean would let vague landmarks inflate the regions of sharp ones.
        moments = np.linalg.inv(whiten) @ (overall * _power(own / overall, belief[..., 0])) @ np.linalg.inv(whiten)
        corrections = _power(moments, 0.5) @ whiten
        weights = used * (TAILS + dims) / (TAILS + squared_distance(offsets, _corrected(scatter, corrections)))
    return corrections


def _corrected(scatter: Array, corrections: Array) -> Array:
    return corrections @ scatter @ corrections.mT


def cross_fitted(seen: Observations, used: Array) -> Array:
    """The regions before q (M, N, D, D), each with corrections that were fitted without its subject."""
    shapes, folds = seen.scatter.copy(), seen.subjects % FOLDS
    for fold in np.unique(folds):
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
        known = np.isfinite(seen.offsets).all(-1)
        clear, hidden = known & ~seen.hidden & ~seen.altered[:, None], known & seen.hidden
        subjects, shapes = np.broadcast_to(seen.subjects[:, None], known.shape), cross_fitted(seen, clear)

        def scores(used: Array, shapes: Array) -> Scores:
            values = squared_distance(seen.offsets[used], shapes[used]).clip(1e-6)
            return Scores.of(values, subjects[used])

        made = cls(name, int((~seen.altered).sum()), out_of_fold=out_of_fold, samples=samples)
        made.corrections = fit_corrections(seen.offsets, seen.scatter, clear).round(5).tolist()
        made.labels = clear.sum(0).tolist()
        made.clear, made.hidden = scores(clear, shapes), scores(hidden, seen.scatter)
        made.usual_focus = round(float(np.median(seen.focus[~seen.altered].mean(1))), 4)
        if clear.any():
            made.wide_radius = round(float(np.quantile(radius(shapes[clear] * made.clear.quantile(LEVEL)), 0.95)), 6)
        return made

    def shapes(self, scatter: Any, hidden: Any, level: float, convert: Callable[[Any], Any] = np.array) -> Any:
        """The regions, in the axes of the view. For tensors, `convert` makes one of a list."""
        gaussian = gaussian_bound(int(scatter.shape[-1]), level)
        clear = self.clear.quantile(level) if self.clear.values else gaussian
        # Real covers are not the ones that calibration draws, so these regions aim at half the misses.
        covered = self.hidden.quantile((1 + level) / 2) if self.hidden.values else gaussian
        shapes = _corrected(scatter, convert(self.corrections)) if self.clear.values else scatter
        share = hidden[..., None, None] * convert(1.0)
        return share * covered * scatter + (1 - share) * clear * shapes

    def regions(self, found: Findings, level: float) -> Array:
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
