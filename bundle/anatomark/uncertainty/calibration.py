"""From a heatmap's covariance to a region that holds the label as often as it claims.

A region is q (A S A' + B), where S is the covariance in the axes of the ROI, A is the landmark's own linear
correction, B is the covariance of a new rater's habits, and q is the conformal quantile of held-out labels'
squared Mahalanobis distances. Hidden landmarks have no A, and a q of their own. A region that has too few
labels to claim its coverage is widened by the region that the landmark had before. Nothing here moves a point.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from anatomark.errors import InputError, check_format
from anatomark.geometry import outer
from anatomark.geometry.ellipsoids import gaussian_bound, radius, squared_distance
from anatomark.io import files
from anatomark.networks.prediction import Prediction
from anatomark.uncertainty.conformal import Scores, subjects_needed
from anatomark.uncertainty.proportions import Proportions
from anatomark.uncertainty.raters import habit_covariances

Array = np.ndarray
FORMAT = 2
LEVEL = 0.95
FOLDS = 10
SHRINKAGE = 10  # labels' worth of belief that a landmark needs no correction of its own
TAILS = 5  # degrees of freedom of the t-distribution that keeps gross errors from shaping a region
WIDE_SHARE = 0.05  # of the clear landmarks of held-out images, whose regions count as wide
USUAL_PEAK_MASS = 0.5  # assumed of a model that was never shown held-out images


@dataclass
class CalibrationData:
    """Predictions beside their labels, in the axes of each image's region of interest (ROI).

    There are M images. The offset of a point without a label is NaN.
    """

    offsets: Array  # (M, N, D)
    covariance: Array  # (M, N, D, D)
    hidden: Array  # (M, N)
    peak_mass: Array  # (M, N)
    altered: Array  # (M,), true for a copy that was occluded on purpose
    subjects: Array  # (M,), numbered
    raters: Array | None = None  # (M, R, N, D): the offsets to each rater's labels, where `offsets` is to their mean


def in_roi(prediction: Prediction) -> Array:
    to_roi = np.linalg.inv(prediction.frame)[..., None, :, :]
    return to_roi @ prediction.covariance @ to_roi.mT


def _power(matrices: Array, exponent: float | Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * (values.clip(1e-12) ** exponent)[..., None, :] @ vectors.mT


def fit_corrections(offsets: Array, covariance: Array, used: Array) -> Array:
    """Each landmark's A (N, D, D): it turns the landmark's usual covariance into the moments of its `used` errors."""
    dims = offsets.shape[-1]
    corrections = np.broadcast_to(np.eye(dims), covariance[0].shape)
    if not used.any():
        return corrections
    size, offsets = radius(covariance)[..., None], np.nan_to_num(offsets)
    errors = outer(offsets / size)
    shapes = covariance / size[..., None] ** 2
    counts = used.sum(0)[:, None, None]
    usual = ((shapes * used[..., None, None]).sum(0) + corrections) / (counts + 1)
    weights = used.astype(float)
    whiten, belief = _power(usual, -0.5), counts / (counts + SHRINKAGE)
    for _ in range(6):
        own = whiten @ (weights[..., None, None] * errors).sum(0) @ whiten  # in units of the usual covariance
        overall = max(np.square(radius(own)).sum() / used.sum(), 1e-6)
        own = (own + 0.5 * overall * np.eye(dims)) / (counts + 0.5)  # one label alone spans no ellipse
        # Shrunk on a logarithmic scale: a plain mean would let vague landmarks inflate the regions of sharp ones.
        moments = np.linalg.inv(whiten) @ (overall * _power(own / overall, belief[..., 0])) @ np.linalg.inv(whiten)
        corrections = _power(moments, 0.5) @ whiten
        weights = used * (TAILS + dims) / (TAILS + squared_distance(offsets, _corrected(covariance, corrections)))
    return corrections


def _corrected(covariance: Array, corrections: Array) -> Array:
    return corrections @ covariance @ corrections.mT


def cross_fitted(seen: CalibrationData, used: Array) -> Array:
    """Return the regions before q (M, N, D, D), each with corrections that were fitted without its subject."""
    shapes, folds = seen.covariance.copy(), seen.subjects % FOLDS
    for fold in np.unique(folds):
        corrections = fit_corrections(seen.offsets, seen.covariance, used & (folds != fold)[:, None])
        shapes[folds == fold] = _corrected(seen.covariance[folds == fold], corrections)
    return shapes


def _scores(offsets: Array, shapes: Array, used: Array, subjects: Array) -> Scores:
    """Score the `used` labels (M, R, N) of offsets (M, R, N, D) against regions (M, N, D, D)."""
    values = squared_distance(np.nan_to_num(offsets), shapes[:, None]).clip(1e-6)
    return Scores.of(values[used], np.broadcast_to(subjects[:, None, None], used.shape)[used])


def _scores_of_farthest_rater(offsets: Array, shapes: Array, clear: Array, subjects: Array) -> Scores:
    """The regions must hold each rater's labels. Raters with few labels count only in the pool of all."""
    used, raters = np.isfinite(offsets[..., 0]) & clear[:, None], np.arange(offsets.shape[1])
    pooled = _scores(offsets, shapes, used, subjects)
    each = [_scores(offsets, shapes, used & (raters == rater)[:, None], subjects) for rater in raters]
    enough = [scores for scores in (pooled, *each) if scores.supports(LEVEL)]
    return max(enough, key=lambda scores: scores.quantile(LEVEL), default=pooled)


@dataclass
class Calibration:
    """What turns covariances into regions. An empty one takes each heatmap for a Gaussian, and claims nothing."""

    name: str | None = None  # of the labelled set
    images: int = 0
    marks: list[str] = field(default_factory=list)  # a short hash of each
    out_of_fold: bool = False  # the predictions came from other models, trained alike on part of the images
    samples: int = 0  # of Monte Carlo dropout, which gives other points
    corrections: list[Any] | None = None
    labels: list[int] | None = None  # how many each landmark had
    clear: Scores = field(default_factory=lambda: Scores([], 0, 0))
    hidden: Scores = field(default_factory=lambda: Scores([], 0, 0))
    usual_focus: float = USUAL_PEAK_MASS  # the median over the images of their mean peak mass
    wide_radius: float | None = None  # `wide_share` of the clear landmarks have wider `own_regions`; in the ROI's sides
    raters: int = 1
    habits: list[Any] | None = None  # B of each landmark, where there were several raters
    proportions: Proportions = field(default_factory=Proportions)
    wide_share: float = WIDE_SHARE
    inflation: float = 1.0  # of each covariance, where there are no scores
    earlier: Calibration | None = None  # of the same weights; the regions that lack labels are at least its size

    @classmethod
    def fit(
        cls,
        seen: CalibrationData,
        name: str,
        samples: int = 0,
        out_of_fold: bool = False,
        earlier: Calibration | None = None,
    ) -> Calibration:
        known, plain = np.isfinite(seen.offsets).all(-1), ~seen.hidden & ~seen.altered[:, None]
        clear, hidden = known & plain, known & seen.hidden
        shapes, by_rater = cross_fitted(seen, clear), seen.offsets[:, None] if seen.raters is None else seen.raters
        made = cls(name, int((~seen.altered).sum()), out_of_fold=out_of_fold, samples=samples)
        made.corrections = fit_corrections(seen.offsets, seen.covariance, clear).round(5).tolist()
        made.labels, made.raters = clear.sum(0).tolist(), by_rater.shape[1]
        habits = habit_covariances(by_rater[~seen.altered], shapes[~seen.altered].mean(0))
        made.habits = None if habits is None else habits.round(12).tolist()
        made.clear = _scores_of_farthest_rater(by_rater, shapes + np.array(made.habits or 0), clear, seen.subjects)
        made.hidden = _scores(seen.offsets[:, None], seen.covariance, hidden[:, None], seen.subjects)
        made.usual_focus = round(float(np.median(seen.peak_mass[~seen.altered].mean(1))), 4)
        if clear.any():
            widths = radius(shapes[plain] * made.factor(LEVEL, shapes.shape[-1]))
            made.wide_radius = round(float(np.quantile(widths, 1 - WIDE_SHARE)), 6)
        if earlier is not None and earlier.is_fitted and not all(made._enough(made.clear, LEVEL)):
            made.earlier = replace(earlier, marks=[], proportions=Proportions())
        return made

    @property
    def is_fitted(self) -> bool:
        """Whether it rests on any images, with or without labels."""
        return bool(self.images or self.wide_radius)

    def factor(self, level: float, dims: int) -> float:
        """Return q for clear landmarks. If another network's errors stand in, it aims at half the misses."""
        if not self.clear.values:
            return self.inflation * gaussian_bound(dims, level)
        return self.clear.quantile((1 + level) / 2 if self.out_of_fold else level)

    def _enough(self, scores: Scores, level: float) -> list[bool]:
        """Return for each landmark whether its labels support this coverage."""
        return [scores.supports(level) and 2 * count >= subjects_needed(level) for count in self.labels or []]

    def own_shapes(self, covariance: Any, hidden: Any, level: float, convert: Callable[[Any], Any] = np.array) -> Any:
        """Return `shapes` without the room for raters."""
        dims = int(covariance.shape[-1])
        clear, gaussian = self.factor(level, dims), max(self.inflation, 1) * gaussian_bound(dims, level)
        # Real occlusions are not the ones that calibration draws, so these regions aim at half the misses.
        occluded = self.hidden.quantile((1 + level) / 2) if self.hidden.values else gaussian
        # One subject is scored with no correction, as there is no other to fit one to.
        shapes = _corrected(covariance, convert(self.corrections)) if self.clear.subjects > 1 else covariance
        share = hidden[..., None, None] * convert(1.0)
        return share * occluded * covariance + (1 - share) * clear * shapes

    def shapes(self, covariance: Any, hidden: Any, level: float, convert: Callable[[Any], Any] = np.array) -> Any:
        """Return the regions (..., N, D, D) of covariances `in_roi`. For tensors, `convert` makes one of a list."""
        shapes = self.own_shapes(covariance, hidden, level, convert)
        if self.habits is not None:
            shapes = shapes + self.factor(level, int(covariance.shape[-1])) * convert(self.habits)
        if not self.clear.values and self.earlier is None:
            return shapes
        if_clear, if_hidden = (
            convert([float(not enough) for enough in self._enough(scores, level)])
            for scores in (self.clear, self.hidden)
        )
        lacking = (if_clear + hidden * (if_hidden - if_clear))[..., None, None]
        return shapes + lacking * (self.earlier or Calibration()).shapes(covariance, hidden, level, convert)

    def regions(self, prediction: Prediction, level: float) -> Array:
        """Return the regions (N, D, D) of one image's prediction, in its pixels."""
        return prediction.frame @ self.shapes(in_roi(prediction), prediction.hidden, level) @ prediction.frame.mT

    def own_regions(self, prediction: Prediction, level: float = LEVEL) -> Array:
        """Return the part of the regions that is the model's doubt about this image, without the room for raters."""
        return prediction.frame @ self.own_shapes(in_roi(prediction), prediction.hidden, level) @ prediction.frame.mT

    def claims(self, hidden: list[bool], level: float, samples: int) -> list[bool]:
        """Return for each landmark whether there were enough labels for its region to claim this coverage."""
        if samples != self.samples or self.labels is None:
            return [False] * len(hidden)
        return np.where(hidden, self._enough(self.hidden, level), self._enough(self.clear, level)).tolist()

    def shortfall(self, level: float, samples: int = 0) -> str | None:
        """Return why no region can claim this coverage, if none can."""
        if samples != self.samples and self.images:
            return f"The model was calibrated with {self.samples} dropout samples, not {samples}"
        if self.clear.supports(level):
            return None
        needed = f"{100 * level:g}% coverage needs {subjects_needed(level)}"
        if self.hidden.subjects > self.clear.subjects:  # it was given more, and took all their landmarks for hidden
            return f"The model sees landmarks clearly in only {self.clear.subjects} held-out subject(s), and {needed}"
        return f"The model was calibrated on {self.clear.subjects} held-out subject(s), and {needed}"

    def save(self, path: Path, weights: Path) -> None:
        files.write_json(path, {"format": FORMAT, "weights": files.digest(weights), **asdict(self)})

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> Calibration:
        """Format 1 has none of the fields from `raters` on, and their defaults hold for it."""
        parts: dict[str, Any] = {group: Scores(**content[group]) for group in ("clear", "hidden")}
        parts["proportions"] = Proportions(**content.get("proportions", {}))
        parts["earlier"] = content.get("earlier") and cls._from_json(content["earlier"])
        return cls(**content | parts)

    @classmethod
    def load(cls, path: Path, weights_digest: str) -> Calibration:
        content = files.read_json(path)
        try:
            check_format(path, content.pop("format"), FORMAT)
            if content.pop("weights") != weights_digest:
                raise InputError(f"{path}: belongs to other weights; delete it, and run `anatomark calibrate`")
            return cls._from_json(content)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: is not a calibration ({error})") from None
