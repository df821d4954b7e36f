"""The refiners side by side on the test hands, each trained for the same number of epochs.

Training goes in rounds. Each is a whole cycle of the learning rate, and starts from the backbone of the round before.
Every round is scored, which shows whether a method is still improving.
"""

import csv
from typing import NamedTuple

import numpy as np

from anatomark.metrics.statistics import mean_with_interval, resample_groups
from scripts.common import ERRORS, errors, evaluated, hands, options, print_table, trained


class Method(NamedTuple):
    title: str
    recipes: list[str]
    added_to: str | None = None  # the method whose backbone it starts from, in place of its own round before
    share: float = 1  # of a round's epochs


METHODS = {
    "ours": Method("Normalised GAFFA (the default)", []),
    "graphical": Method("Graphical model", ["with-graphical"], "ours", 0),
    "gaffa": Method("The paper's GAFFA", ["with-gaffa"]),
    "gaffa-learned": Method("The paper's GAFFA, with its kernels trained", ["with-gaffa", "learn-kernels"]),
    "gaffa-added": Method("The paper's GAFFA, added to the trained backbone", ["with-gaffa", "gentle"], "ours", 0.1),
    "scn": Method("SCN", ["with-small-scn"]),
    "no-covers": Method("No refiner, no occlusions in training", ["no-prior", "no-covers"]),
}
parser = options(__doc__)
parser.add_argument("--models", nargs="+", choices=METHODS, default=["ours", "graphical", "gaffa", "scn"])
parser.add_argument("--epochs", type=int, default=50, help="of each round")
parser.add_argument("--rounds", type=int, default=4)
parser.add_argument("--draws", type=int, default=10, help="of the occlusion test")
arguments = parser.parse_args()
dataset, work = hands(arguments), arguments.work / f"refiners-{arguments.epochs}"


def model_after(rounds, name):
    if not rounds:
        return None
    method = METHODS[name]
    start = model_after(rounds, method.added_to) if method.added_to else model_after(rounds - 1, name)
    settings = {"recipe": method.recipes, "epochs": round(method.share * arguments.epochs), "validation": 0}
    return trained(dataset, work / f"{name}-{rounds}", from_model=start, seed=rounds - 1, **settings)


def change(earlier, later):
    """The change in the mean error between two files of points, with its 95% interval over the images."""
    images, before = zip(*point_errors(earlier), strict=True)
    after = [error for _, error in point_errors(later)]
    found = mean_with_interval(np.subtract(after, before)[:, None], *resample_groups(images))
    return "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**found)


def point_errors(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [(row["image"], float(row["error_mm"])) for row in csv.DictReader(file)]


def rows(name):
    for rounds in range(1, arguments.rounds + 1):
        model = model_after(rounds, name)
        folder = work / "reports" / model.name
        reports = [evaluated(dataset, model, folder, kind, arguments.draws) for kind in (None, "grey")]
        for title, part in ((METHODS[name].title, "overall"), ("Its heatmaps alone", "without_prior")):
            if reports[0].get(part):
                yield [title, rounds * arguments.epochs, *(cell for report in reports for cell in errors(report[part]))]


def changes(name):
    for rounds in range(2, arguments.rounds + 1):
        before, after = (work / "reports" / f"{name}-{n}" for n in (rounds - 1, rounds))
        files = "evaluation-points.csv", "evaluation-grey-points.csv"
        yield [METHODS[name].title, rounds * arguments.epochs, *(change(before / file, after / file) for file in files)]


header = ["Method", "Epochs", *(f"{test}: {column}" for test in ("Clean", "Occluded") for column in ERRORS)]
print_table(header, (row for name in arguments.models for row in rows(name)))
header = ["Method", "Epochs", "Clean: change in the mean, mm", "Occluded: change in the mean, mm"]
print_table(header, (row for name in arguments.models for row in changes(name)))
