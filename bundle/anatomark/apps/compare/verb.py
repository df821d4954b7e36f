"""The verb `compare`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anatomark.apps.compare.measurements import compare_measurements, main_pairs, measured
from anatomark.apps.compare.page import TABLES, answers, comparison_tables, plot_bland_altman, plot_distances
from anatomark.apps.compare.points import compare_points
from anatomark.apps.compare.ratings import read_ratings
from anatomark.errors import check_number
from anatomark.io import files
from anatomark.io.anatomies import load_anatomy
from anatomark.io.images.header import as_spacing
from anatomark.io.outputs import Outputs
from anatomark.reporting.tables import Paper

log = logging.getLogger(__name__)
FORMAT = 1
MOST_PRINTED = 15  # pairs


def compare(
    sources: files.PathLike | Sequence[files.PathLike],
    out: files.PathLike | None = None,
    *,
    anatomy: files.PathLike | None = None,
    spacing: float | Sequence[float] | None = None,
    mask_faulty: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Compare the points and measurements of raters, results and datasets. Returns what `comparison.json` holds.

    It reads no image. `spacing` counts before the sources' own.
    """
    check_number("seed", seed, 0, whole=True)
    paths, folder = list(map(Path, files.several(sources))), Path(out or files.free_folder(Path("runs/comparison")))
    paper, summary = Paper(folder, "comparison", TABLES), folder / "comparison.json"
    outputs = Outputs([summary, *paper.paths], overwrite, paths)
    ratings = read_ratings(paths, None if anatomy is None else load_anatomy(anatomy), as_spacing(spacing), mask_faulty)
    measurements = measured(ratings)
    report: dict[str, Any] = {"format": FORMAT, "sources": dict(zip(ratings.names, ratings.kinds, strict=True))}
    report |= {"images": len(ratings.subjects), "unit": ratings.unit, "spatial_dims": ratings.points.shape[-1]}
    report |= compare_points(ratings, seed) | compare_measurements(ratings, measurements)
    tables, plots = comparison_tables(report), {"Mean distances": files.as_png(plot_distances(report))}
    for first, second in main_pairs(ratings) if measurements else ():
        plots[f"Bland-Altman plots: {first} minus {second}"] = files.as_png(
            plot_bland_altman(measurements, first, second), 100
        )
    with outputs.writing():
        paper.write("Comparison", answers(report), tables, plots)
        files.write_json(summary, report)
    print(*[tables[1].as_text(), ""] * (len(report["pairs"]) <= MOST_PRINTED), *answers(report), sep="\n")
    log.info("Open %s for all tables and the plots.", paper.page)
    return report
