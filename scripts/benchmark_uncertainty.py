"""What regions, the verdict and measurements add to a prediction of `ceph` from a file."""

import torch

import anatomark
from anatomark.networks.reading import Belief
from anatomark.prediction.result import as_result, assessment_of
from common import milliseconds, options, print_table

path, model = options(__doc__).parse_args().data / "isbi2015/test1/151.jpg", anatomark.load("ceph")
torch.set_grad_enabled(False)
sample = model.run(model.prepare(path, 0.1))
network = model.stored.network()
reading = network.reading(network.look(torch.tensor(sample["image"])[None]).output)


def uncertainty() -> object:
    """All that a prediction does for it: the scatter, the focus of two looks, the activation, and the assessment."""
    focus = [reading.focus(reading.points) for _ in range(2)]
    return Belief.at(reading.points, reading), focus, reading.activation(), assessment_of(sample, model.stored)


whole, doubt = milliseconds(lambda: model(path, 0.1), 30), milliseconds(uncertainty, 100)
rest = milliseconds(lambda: as_result(sample, model.stored), 100) - milliseconds(
    lambda: assessment_of(sample, model.stored), 100
)
rows = [
    ["A whole prediction", f"{whole:.0f} ms"],
    ["Regions, statuses and verdict", f"{doubt:.1f} ms, +{100 * doubt / (whole - doubt):.0f}%"],
]
print_table(["What", "Measured"], [*rows, ["Measurements and the result", f"{rest:.1f} ms"]])
