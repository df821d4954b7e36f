"""The tables and the picture of a superimposition."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from anatomark.anatomy.definition import Anatomy
from anatomark.reporting.lettering import numbered
from anatomark.reporting.tables import Table

TABLES = ("landmarks", "measurements")
COLOURS = ("#1859b3", "#d1495b")
NAMES_IN_COLUMN = 45


def change_tables(report: dict[str, Any]) -> list[Table]:
    def in_words(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [row | {"beyond_noise": "yes" if row["beyond_noise"] else "no"} for row in rows]

    level, beyond = f"{100 * report['coverage']:g}%", {"beyond_noise": ("beyond noise", "")}
    points = {"name": ("landmark", ""), "distance": ("moved mm", ".2f")}
    for axis in "xyz"[: report["spatial_dims"]]:
        points |= {
            f"{axis}_{key}": (f"{axis} {text}", ".2f")
            for key, text in (("change", "mm"), ("low", "from"), ("high", "to"))
        }
    values = {"name": ("measurement", ""), "unit": ("unit", "")} | {
        key: (key, ".2f") for key in ("first", "second", "change")
    }
    values |= {"low": (f"{level} from", ".2f"), "high": ("to", ".2f")}
    axes = (
        "x runs to the right and y down in the first image"
        if report["spatial_dims"] == 2
        else "The axes are the first volume's L, P and S"
    )
    return [
        Table(
            "landmarks",
            "Landmarks",
            points | beyond,
            in_words(report["landmarks"]),
            f"{axes}. Intervals are at {level}.",
        ),
        Table("measurements", "Measurements", values | beyond, in_words(report["measurements"])),
    ]


def plot_tracings(anatomy: Anatomy, names: list[str], shapes: list[np.ndarray]) -> Figure:
    """A volume is drawn from the front and from the side."""
    views = [[0, 1]] if shapes[0].shape[1] == 2 else [[0, 2], [1, 2]]
    columns = math.ceil(len(anatomy.names) / NAMES_IN_COLUMN)
    figure = Figure((3 + 3.5 * len(views) + 1.5 * columns, 6.5), layout="constrained")
    for axes, view in zip(figure.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        for name, shape, colour in zip(names, shapes, COLOURS, strict=True):
            axes.plot(*shape[:, view].T, "o", color=colour, markersize=4, label=f" {name}")
            for line in anatomy.tracing:
                axes.plot(*shape[line][:, view].T, color=colour, linewidth=1)
        for number, point in enumerate(shapes[0][:, view], 1):
            axes.annotate(str(number), point, (4, 3), textcoords="offset points", size=7)
        axes.set(
            aspect="equal", xlabel=f"{'xyz'[view[0]]} (mm)", ylabel=f"{'xyz'[view[1]]} (mm)", yinverted=view[1] == 1
        )
        axes.margins(0.15)
    labels = [numbered(*each) for each in enumerate(anatomy.names)]
    style: dict[str, Any] = {"fontsize": 7, "handlelength": 0, "labelspacing": 0.3, "frameon": False}
    key = figure.legend([Line2D([], [])] * len(labels), labels, loc="outside right center", ncols=columns, **style)
    for text in [*axes.legend().get_texts(), *key.get_texts()]:
        text.set_parse_math(False)
    return figure
