"""The three experiments, as `anatomark experiment` runs them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from anatomark.apps.experiment import figures
from anatomark.apps.experiment.distortions import Skull, distorted
from anatomark.apps.experiment.panel import Entrant, Trial, mean_values
from anatomark.errors import InputError, check_number
from anatomark.io import files
from anatomark.io.dataset import Case, in_order_of, load_dataset
from anatomark.io.images import read_image
from anatomark.io.outputs import Outputs
from anatomark.metrics.reliability import auroc, pearson
from anatomark.transforms.preprocessing import Downsampled

log = logging.getLogger(__name__)
FORMAT = 1
STRONGEST = 0.12  # elastic magnitude, as a share of the image's longest side
WIDEST = 45  # degrees
SHOWN = 4  # levels in Figure 2
PAPER = {
    "elastic": {"activation": -0.95, "ensemble": 0.81, "dropout": 0.85},
    "rotation": {"activation": -0.91, "ensemble": 0.95, "dropout": 0.88},
}
Outcome = tuple[list[dict[str, Any]], dict[str, Figure]]


@dataclass
class Level:
    name: str
    magnitude: float
    images: Iterable[np.ndarray]
    shown: bool


def _cases(source: Path, entrant: Entrant, most: int | None) -> list[Case]:
    dataset = load_dataset(source)
    entrant.predictor.stored.check_takes(dataset.spatial_dims, source)
    return in_order_of(entrant.predictor.stored.anatomy, dataset, dataset.select()[:most])


def _row(kind: str, entrant: Entrant, measure: str, magnitudes: list[float], series: np.ndarray) -> dict[str, Any]:
    """`series` has the measure at each level, and at each landmark unless it is of the whole image."""
    means = series.reshape(len(series), -1).mean(1)
    unit = max(means.max(), 1e-9) if measure == "activation" else 1
    values, names = (means / unit).round(5), entrant.predictor.stored.anatomy.names
    return {
        "model": entrant.name,
        "measure": measure,
        "correlation": pearson(magnitudes, values),
        "paper": PAPER[kind].get(measure),
        "magnitudes": magnitudes,
        "values": values.tolist(),
        "landmarks": dict(zip(names, (series.T / unit).round(5).tolist(), strict=True)) if series.ndim > 1 else {},
    }


def _sweep(
    kind: str, entrants: list[Entrant], levels: Sequence[Level], spacing: list[float] | None, labels: np.ndarray | None
) -> Outcome:
    means: list[list[dict[str, np.ndarray]]] = []
    examples: list[dict[str, tuple[np.ndarray, Trial]]] = [{} for _ in entrants]
    for level in tqdm(
        levels, kind, leave=False, unit=" levels", disable=None if log.isEnabledFor(logging.INFO) else True
    ):
        trials = []
        for image in level.images:
            # Cutting the margins off some levels would change the subject's scale in the middle of the series.
            trials.append([entrant(image, spacing, keep_margins=True) for entrant in entrants])
            for kept, trial in zip(examples, trials[-1], strict=True) if level.shown else ():
                kept.setdefault(level.name, (image, trial))
        means.append([mean_values(column) for column in zip(*trials, strict=True)])
    rows, magnitudes = [], [level.magnitude for level in levels]
    for entrant, series in zip(entrants, zip(*means, strict=True), strict=True):
        for measure in series[0]:
            rows.append(_row(kind, entrant, measure, magnitudes, np.array([mean[measure] for mean in series])))
    drawn = {
        "figure3": figures.correlation_figure(
            rows, magnitudes, "magnitude" if kind == "elastic" else "degrees turned, either way"
        )
    }
    for number, (entrant, kept) in enumerate(zip(entrants, examples, strict=True), 1):
        if kept:
            stretch = spacing[1] / spacing[0] if spacing else 1
            drawn[f"figure2-{number}"] = figures.examples_figure(kept, stretch, labels, entrant.name)
    return rows, drawn


def _elastic(entrants: list[Entrant], source: Path, count: int, most: int | None) -> Outcome:
    reduce = Downsampled(max(entrant.predictor.stored.declaration["working_side"] for entrant in entrants))
    small = []
    for case in _cases(source, entrants[0], most):  # warping a reduced image is as good, and much faster
        image = read_image(case.image)
        small.append(reduce({"image": image[None], "axes": case.axes, "points": case.points}))

    def warped(magnitude: float) -> Iterator[np.ndarray]:
        return (distorted(sample["image"][0], magnitude, seed) for seed, sample in enumerate(small))

    shown = np.linspace(0, count - 1, SHOWN * (image.ndim == 2)).round()  # Figure 2 is of radiographs
    magnitudes = np.linspace(0, STRONGEST, count).round(5).tolist()
    levels = [Level(f"magnitude {each:.3f}", each, warped(each), n in shown) for n, each in enumerate(magnitudes)]
    return _sweep("elastic", entrants, levels, None, small[0]["points"])


def _rotation(entrants: list[Entrant], source: Path, count: int) -> Outcome:
    for entrant in entrants:
        entrant.predictor.stored.check_takes(2, "the series of projections")
    skull, shown = Skull(source), np.linspace(count // 2, count - 1, SHOWN).round()
    angles = np.linspace(-WIDEST, WIDEST, count).round(3).tolist()
    levels = [
        Level(f"turned {each:g}°", abs(each), map(skull.projected, [each]), n in shown) for n, each in enumerate(angles)
    ]
    return _sweep("rotation", entrants, levels, skull.spacing_mm, None)


def _scanner(entrants: list[Entrant], sources: list[Path], most: int | None) -> Outcome:
    rows = []
    for entrant in entrants:
        sets = [_cases(source, entrant, most) for source in sources]
        trials = [[entrant(case.image, case.spacing_mm) for case in cases] for cases in sets]
        rejected = sum(trial.verdict == "reject" for trial in trials[1])
        for measure in trials[0][0].values:
            familiar, other = ([round(float(trial.values[measure].mean()), 5) for trial in each] for each in trials)
            doubt = np.r_[familiar, other] * (-1 if measure == "activation" else 1)
            row = {
                "model": entrant.name,
                "measure": measure,
                "auroc": auroc(doubt, np.arange(len(doubt)) >= len(familiar)),
            }
            ratio = round(float(np.median(other) / np.median(familiar)), 3)
            rows.append(
                row | {"ratio_of_medians": ratio, "others_rejected": rejected, "familiar": familiar, "other": other}
            )
    return rows, {"figure": figures.scanners_figure(rows)}


def experiment(
    kind: str,
    inputs: files.PathLike | Sequence[files.PathLike],
    model: files.PathLike | Sequence[files.PathLike],
    out: files.PathLike,
    *,
    levels: int | None = None,
    images: int | None = None,
    samples: int | None = None,
    overwrite: bool = False,
    trust_model: bool = False,
    device: str | None = None,
) -> list[dict[str, Any]]:
    """Run `elastic` on a dataset, `rotation` on a CT, or `scanner` on a familiar dataset and another.

    Writes the figures and the JSON, prints a table, and returns its rows: one for each model and measure.
    """
    sources = [Path(path) for path in files.several(inputs)]
    if kind not in ("elastic", "rotation", "scanner") or len(sources) != 1 + (kind == "scanner"):
        raise InputError("the experiments are: elastic DATASET, rotation VOLUME, and scanner DATASET OTHER_DATASET")
    check_number("levels", 3 if levels is None else levels, 3, 1000, whole=True)
    check_number("images", 1 if images is None else images, 1, whole=True)
    outputs = Outputs([Path(out, f"{kind}.json"), *sorted(Path(out).glob(f"{kind}-figure*.png"))], overwrite, sources)
    entrants = [Entrant(each, samples, device, trust_model) for each in files.several(model)]
    if len({entrant.name for entrant in entrants}) < len(entrants):
        raise InputError("two of the models have the same name")
    if kind == "scanner":
        rows, drawn = _scanner(entrants, sources, images)
    elif kind == "elastic":
        rows, drawn = _elastic(entrants, sources[0], levels or 40, images)
    else:
        rows, drawn = _rotation(entrants, sources[0], levels or 2 * WIDEST + 1)
    with outputs.writing():
        for name, figure in drawn.items():
            files.save_figure(Path(out, f"{kind}-{name}.png"), figure, dpi=90)
        files.write_json(Path(out, f"{kind}.json"), {"format": FORMAT, "experiment": kind, "rows": rows})
    columns = [key for key, value in rows[0].items() if not isinstance(value, list | dict)]
    for cells in [columns, *([row[key] for key in columns] for row in rows)]:
        print("  ".join(f"{'' if cell is None else cell!s:<16}" for cell in cells).rstrip())
    log.info("Wrote the figures and %s.json to %s.", kind, out)
    return rows
