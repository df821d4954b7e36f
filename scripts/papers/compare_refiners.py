"""The refiners side by side on the test hands, each trained for the same number of epochs."""

from scripts.common import ERRORS, errors, evaluated, hands, options, print_table, trained

# Each model's row, its recipes, the model that it starts from, and its share of the epochs.
MODELS = {
    "ours": ("Normalised GAFFA (the default)", [], None, 1),
    "graphical": ("Graphical model", ["with-graphical"], "ours", 0),
    "gaffa": ("The paper's GAFFA", ["with-gaffa"], None, 1),
    "gaffa-learned": ("The paper's GAFFA, with its kernels trained", ["with-gaffa", "learn-kernels"], None, 1),
    "gaffa-added": ("The paper's GAFFA, added to the trained backbone", ["with-gaffa", "gentle"], "ours", 0.1),
    "scn": ("SCN", ["with-small-scn"], None, 1),
    "no-covers": ("No refiner, no occlusions in training", ["no-prior", "no-covers"], None, 1),
    "ours-again": ("Normalised GAFFA, trained as long again", [], "ours", 1),
    "gaffa-again": ("The paper's GAFFA, trained as long again", ["with-gaffa"], "gaffa", 1),
}
parser = options(__doc__)
parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
parser.add_argument("--epochs", type=int, default=50)
parser.add_argument("--draws", type=int, default=10, help="of the occlusion test")
arguments = parser.parse_args()
dataset, work = hands(arguments), arguments.work / f"refiners-{arguments.epochs}"


def model_of(name):
    _, recipes, earlier, share = MODELS[name]
    start, epochs = earlier and model_of(earlier), round(share * arguments.epochs)
    return trained(dataset, work / name, recipe=recipes, from_model=start, epochs=epochs, validation=0)


def rows(name):
    model, folder = model_of(name), work / "reports" / name
    reports = [evaluated(dataset, model, folder, kind, arguments.draws) for kind in (None, "grey")]
    for title, part in ((MODELS[name][0], "overall"), ("Its heatmaps alone", "without_prior")):
        if reports[0].get(part):
            yield [title, *(cell for report in reports for cell in errors(report[part]))]


header = ["Method", *(f"{test}: {column}" for test in ("Clean", "Occluded") for column in ERRORS)]
print_table(header, (row for name in arguments.models for row in rows(name)))
