"""Table 1 and the experiments of Drevicky and Kodym (2020), trained and scored on the senior rater's labels.

The skull is `Cranium.inv3` of Debian's invesalius-examples, or any CT that `anatomark experiment` reads.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import anatomark
from anatomark.apps.experiment.panel import Entrant
from anatomark.io.dataset import load_dataset
from anatomark.metrics.radial_error import pixel_sizes, radial_errors
from anatomark.metrics.reliability import pearson
from scripts.common import hamedan, isbi, options, print_table, quietly, trained
from scripts.papers.winograd import fast_convolutions

KINDS = ["single", "ensemble", "dropout"]
# Cranium.inv3 ends just below the palate, so it shows only these.
SHOWN = ["sella", "nasion", "orbitale", "porion", "articulare", "anterior nasal spine", "posterior nasal spine"]
parser = options(__doc__)
parser.add_argument("skull", type=Path)
parser.add_argument("--recipe", default="drevicky-small", help="drevicky is the paper's size")
parser.add_argument("--models", nargs="+", choices=[*KINDS, "ceph"], default=KINDS)
parser.add_argument("--epochs", type=int, help="default: the recipe's")
parser.add_argument("--start", type=Path, help="a model of the same recipe to train further")
parser.add_argument("--members", type=int, default=3, help="the paper has 15")
parser.add_argument("--images", type=int, default=10, help="of Test1, for each of the 40 distortions")
arguments = parser.parse_args()
length = f"{arguments.epochs or 'whole'}{'-more' if arguments.start else ''}"
work, senior = arguments.work / f"{arguments.recipe}-{length}", isbi(arguments, "senior")


def model_of(kind):
    recipe = [arguments.recipe, "dropout"] if kind == "dropout" else arguments.recipe
    members = arguments.members if kind == "ensemble" else None
    settings = {"recipe": recipe, "members": members, "epochs": arguments.epochs, "validation": 0}
    return kind if kind == "ceph" else trained(senior, work / kind, from_model=arguments.start, **settings)


def accuracy(kind, model):
    """Yield the model's row, and those of its members. With dropout, a point is the mean of 15 samples."""
    data, entrant = load_dataset(senior), Entrant(model, None, None)
    _, scales = pixel_sizes(cases := data.select(), data.anatomy)
    trials = [entrant(case.image, case.spacing_mm) for case in cases]
    points = {kind: [trial.points for trial in trials]}
    for number in range(len(trials[0].samples) if kind == "ensemble" else 0):
        points[f"member {number + 1}"] = [trial.samples[number] for trial in trials]
    for name, found in points.items():
        errors = np.array(list(map(radial_errors, found, [case.labels for case in cases], scales, strict=True)))
        yield [name, f"{errors.mean():.3f}", f"{100 * (errors <= 2.5).mean():.1f}", (errors > 10).sum()]


def skull_file():
    if arguments.skull.suffix != ".inv3":
        return arguments.skull
    with tarfile.open(arguments.skull) as archive:
        matrix = archive.extractfile(next(name for name in archive.getnames() if name.endswith("matrix.dat"))).read()
    volume = sitk.GetImageFromArray(np.frombuffer(matrix, np.int16).reshape(108, 256, 256)[:, ::-1])  # to LPS
    volume.SetSpacing([0.957, 0.957, 1.5])
    sitk.WriteImage(volume, path := arguments.work / "skull.nii.gz")
    return path


def experiments(kind, model):
    """Yield a row for each of the model's measures."""
    inputs = {
        "elastic": ([senior], arguments.images),
        "rotation": ([skull], None),
        "scanner": ([senior, hamedan(arguments)], 25),
    }
    out, tables = work / "experiments" / kind, []
    for name, (sources, images) in inputs.items():
        if not (out / f"{name}.json").exists():
            quietly(anatomark.experiment, name, sources, model, out, images=images)
        tables.append(json.loads((out / f"{name}.json").read_text())["rows"])
    for elastic, rotation, scanner in zip(*tables, strict=True):
        cells = [cell for each in (elastic, rotation) for cell in (f"{each['correlation']:.2f}", each["paper"] or "")]
        for shown in (True, False):
            part = [values for name, values in rotation["landmarks"].items() if (name in SHOWN) == shown]
            cells.append(f"{pearson(rotation['magnitudes'], np.mean(part, 0)):.2f}" if part else "")
        yield [kind, elastic["measure"], *cells, f"{scanner['auroc']:.2f}"]


with fast_convolutions():
    skull, models = skull_file(), {kind: model_of(kind) for kind in arguments.models}
    header = ["Model", "MRE, mm", "SDR 2.5 mm", "> 10"]
    print_table(header, (row for each in models.items() for row in accuracy(*each)))
    header = ["Model", "Measure", "Elastic", "Paper", "Rotation", "Paper", "Shown", "Missing", "Other scanner, AUROC"]
    print_table(header, (row for each in models.items() for row in experiments(*each)))
