"""Accuracy on ISBI Test1: of the shipped model and, with --short-run, of a default 10-minute training."""

import resource
from pathlib import Path

import anatomark
from anatomark.data.dataset import Dataset, load_dataset
from common import evaluated, isbi, options, print_table, quietly, trained

parser = options(__doc__)
parser.add_argument("--short-run", action="store_true")
arguments = parser.parse_args()

both = isbi(arguments, "senior", "junior")
models = {"ceph": "ceph"}
if arguments.short_run:
    models["10 minutes"] = trained(both, arguments.work / "ceph-short", minutes=10)
    print(f"Peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")

data = load_dataset(both)
duplicates = quietly(anatomark.audit, both, arguments.work / "audit" / "isbi", top=0, overwrite=True)["duplicates"]
repeats = {
    Path(pair["images"][pair["splits"].index("test1")]).name for pair in duplicates if "training" in pair["splits"]
}
new = arguments.work / "isbi-new"
Dataset(data.anatomy, {"test": [case for case in data.select() if case.image.name not in repeats]}).save(new)
sets = {"mean of both": both, "senior": isbi(arguments, "senior"), f"mean of both, less {len(repeats)} repeats": new}

rows = []
for name, model in models.items():
    for labels, dataset in sets.items():
        report = evaluated(dataset, model, arguments.work / "reports" / f"{name}, {labels}")
        summary = report["overall"]
        mean = "{:.3f} ({:.2f} to {:.2f})".format(summary["mean"], *summary["intervals"]["mean"])
        rates = [f"{summary[f'within_{radius}']:.1f}" for radius in (2, 2.5, 3, 4)]
        rows.append([name, labels, mean, *rates, summary["over_10"], f"{report['without_prior']['mean']:.3f}"])
header = [
    "Model",
    "Labels",
    "Mean, mm (95% interval)",
    "% ≤ 2",
    "% ≤ 2.5",
    "% ≤ 3",
    "% ≤ 4",
    "> 10",
    "Without the prior",
]
print_table(header, rows)
