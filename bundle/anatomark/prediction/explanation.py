"""Pictures of why a landmark lies where it does, after Figures 3 and 7 of Joham et al. (2024)."""

import logging
import math
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from anatomark import files
from anatomark.api import load
from anatomark.errors import InputError
from anatomark.networks import first_member
from anatomark.prior.field import PairwiseField
from anatomark.uncertainty.orientation import orient

log = logging.getLogger(__name__)
ENERGY_RANGE = 20  # how far below its maximum an energy is still drawn


def _extent(width: float, height: float) -> tuple[float, float, float, float]:
    return -0.5, width - 0.5, height - 0.5, -0.5


def energy_figure(view: Tensor, energies: dict[str, Tensor], point: Tensor, alone: Tensor, title: str) -> Figure:
    height, width = view.shape
    figure = Figure((3.1 * (len(energies) + 1), 3.0 * height / width + 1.7), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(1, len(energies) + 1)
    panels[0].imshow(view.numpy(), cmap="gray")
    for panel, energy in zip(panels[1:], energies.values(), strict=True):
        relative = (energy - energy.max()).numpy()
        lowest = min(max(float(relative.min()), -ENERGY_RANGE), -1e-3)
        drawn = panel.imshow(relative, cmap="viridis", extent=_extent(width, height), vmin=lowest, vmax=0)
        figure.colorbar(drawn, location="bottom", shrink=0.8, pad=0.02)
    for panel, name in zip(panels, ["the network's view", *energies], strict=True):
        panel.plot(*alone.tolist(), "x", color="cyan", label="without the prior")
        panel.plot(*point.tolist(), "o", color="red", markerfacecolor="none", markersize=9, label="result")
        panel.set(title=name, xticks=[], yticks=[])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def prior_figure(field: PairwiseField, landmark: int, names: list[str]) -> Figure:
    rows = (field.pairs[:, 0] == landmark).nonzero()[:, 0].tolist()
    columns = min(6, len(rows))
    figure = Figure((max(6, 2.5 * columns), 2.9 * math.ceil(len(rows) / columns) + 0.6), layout="constrained")
    figure.suptitle(f"Where {names[landmark]} is expected, given each neighbour at the cross", parse_math=False)
    kernels = field.conditionals().cpu().numpy()
    for number, row in enumerate(rows, 1):
        panel = figure.add_subplot(math.ceil(len(rows) / columns), columns, number, xticks=[], yticks=[])
        panel.imshow(kernels[row], cmap="magma")
        panel.plot(*field.size, "+", color="cyan")
        panel.set_title(names[field.pairs[row, 1]], parse_math=False, fontsize=10)
    return figure


@torch.no_grad()
def explain(
    image: files.PathLike,
    model: files.PathLike,
    out: files.PathLike,
    *,
    landmark: list[str] | str | None = None,
    spacing: Any = None,
    overwrite: bool = False,
    device: str | None = None,
) -> list[Path]:
    """Draw the energies and the conditional priors of these landmarks (by default all) on one image."""
    predictor = load(model, device=device)
    network = first_member(predictor.network)
    anatomy, field = predictor.stored.anatomy, network.refiner
    if not isinstance(field, PairwiseField):
        raise InputError(f"{model}: has no GAFFA prior to draw")
    paths = {}
    for name in [landmark] if isinstance(landmark, str) else landmark or anatomy.names:
        if (index := anatomy.index(name)) is None:
            raise InputError(f"{name!r} is not one of the model's landmarks: {', '.join(anatomy.names)}")
        paths[index] = [Path(out, f"{Path(image).name}.{index + 1}.{kind}.png") for kind in ("energies", "priors")]
    written = [path for pair in paths.values() for path in pair]
    files.refuse_existing(written, overwrite)

    given = predictor.prepare(image, spacing)["image"][None].to(predictor.device)
    shown = orient(given, network, predictor.stored)
    _, views, reading = network.look(shown.images, shown.glance)
    energies, points, alone = field.energies(reading), field(reading)[0].cpu(), reading.points[0].cpu()
    for index, pair in paths.items():
        terms = {name: values[0, index].cpu() for name, values in energies.items()}
        title = f"Energies of {anatomy.names[index]} (logarithms, below each map's maximum)"
        figures = (
            energy_figure(views[0, 0].cpu(), terms, points[index], alone[index], title),
            prior_figure(field, index, anatomy.names),
        )
        for figure, path in zip(figures, pair, strict=True):
            files.save_figure(path, figure, dpi=90)
    log.info("Wrote %d pictures to %s.", len(written), out)
    return written
