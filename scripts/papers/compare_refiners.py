"""The refiners side by side on the test hands, each trained for the same number of epochs."""

from scripts.common import ERRORS, errors, evaluated, hands, options, print_table, trained

parser = options(__doc__)
parser.add_argument("--epochs", type=int, default=50)
parser.add_argument("--draws", type=int, default=10, help="of the occlusion test")
arguments = parser.parse_args()
dataset, work = hands(arguments), arguments.work / f"refiners-{arguments.epochs}"
length = {"epochs": arguments.epochs, "validation": 0}


def row(name, model, part="overall"):
    folder = work / "reports" / model.name
    clean, covered = (evaluated(dataset, model, folder, kind, arguments.draws)[part] for kind in (None, "grey"))
    return [name, *errors(clean), *errors(covered)]


def rows():
    # Our prior and the graphical model play no part in training, so three rows share one backbone.
    ours = trained(dataset, work / "ours", **length)
    yield row("No refiner", ours, "without_prior")
    yield row("Normalised GAFFA (the default)", ours)
    graphical = trained(dataset, work / "graphical", recipe="with-graphical", from_model=ours, epochs=0, validation=0)
    yield row("Graphical model", graphical)
    gaffa = trained(dataset, work / "gaffa", recipe="with-gaffa", **length)
    yield row("The paper's GAFFA", gaffa)
    yield row("The paper's GAFFA, its heatmaps alone", gaffa, "without_prior")
    yield row("SCN", trained(dataset, work / "scn", recipe="with-small-scn", **length))
    plain = trained(dataset, work / "no-covers", recipe=["no-prior", "no-covers"], **length)
    yield row("No refiner, no occlusions in training", plain)
    further = {"from_model": ours, "epochs": arguments.epochs // 10, "validation": 0}
    added = trained(dataset, work / "gaffa-added", recipe=["with-gaffa", "gentle"], **further)
    yield row("The paper's GAFFA, added to the trained backbone", added)
    yield row("The same, its heatmaps alone", added, "without_prior")


print_table(["Method", *(f"{test}: {column}" for test in ("Clean", "Occluded") for column in ERRORS)], rows())
