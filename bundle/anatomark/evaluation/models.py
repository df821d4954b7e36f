"""Several models' errors on the same points, side by side."""

import itertools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from anatomark.anatomy.definition import Anatomy
from anatomark.evaluation.cases import EvaluationCases
from anatomark.io import files
from anatomark.io.outputs import Outputs
from anatomark.metrics.statistics import holm, paired_difference, resample_groups
from anatomark.reporting.evaluation_plots import plot_errors
from anatomark.reporting.evaluation_table import model_tables
from anatomark.reporting.tables import Paper

log = logging.getLogger(__name__)
FORMAT = 1


def _errors(part: EvaluationCases, images: list[Path], anatomy: Anatomy) -> np.ndarray:
    """Return (images, landmarks), each as the mean of its draws."""
    drawn: dict[Path, list[np.ndarray]] = {}
    for outcome in part.outcomes:
        drawn.setdefault(outcome.case.image, []).append(np.r_[outcome.errors, np.nan])
    order = [-1 if index is None else index for index in anatomy.find_in(part.model.anatomy)]
    return np.array([np.mean(drawn[image], 0)[order] for image in images])


def _adjusted(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rows = [row for row in rows if row["points"]]
    return [row | {"p_holm": p} for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True)]


class ModelComparison:
    """Its files are checked before any work."""

    def __init__(self, folder: Path, occlusion: str | None, overwrite: bool) -> None:
        self.paper = Paper(
            folder, f"models-{occlusion}" if occlusion else "models", ("errors", "differences", "landmarks")
        )
        self.json = self.paper.page.with_suffix(".json")
        self.outputs = Outputs([self.json, *self.paper.paths], overwrite)

    def write(self, parts: Mapping[str, EvaluationCases], reports: Mapping[str, Any]) -> dict[str, Any]:
        """Both arguments go by the models' names."""
        first = next(iter(parts.values()))
        anatomy, read = first.model.anatomy, set.intersection(*(set(part.images()) for part in parts.values()))
        cases = [case for case in first.cases if case.image in read]
        errors = {name: _errors(part, [case.image for case in cases], anatomy) for name, part in parts.items()}
        resampling = resample_groups([case.group for case in cases], first.seed)

        def differences(columns: Any, **labels: str) -> list[dict[str, Any]]:
            return [
                {"first": a, "second": b, **labels}
                | paired_difference(errors[a][:, columns], errors[b][:, columns], *resampling)
                for a, b in itertools.combinations(parts, 2)
            ]

        each = [row for index, name in enumerate(anatomy.names) for row in differences([index], landmark=name)]
        comparison = {"format": FORMAT, "models": dict(reports), "differences": _adjusted(differences(slice(None)))}
        comparison["landmarks"] = _adjusted(each)
        tables, title = model_tables(comparison), f"{len(parts)} models on {len(cases)} images"
        warnings = [
            f"{name} was TRAINED ON {count} of these images."
            for name in reports
            if (count := reports[name]["images_trained_on"])
        ]
        with self.outputs.writing():
            self.paper.write(
                title, warnings, tables, {"Cumulative error": files.as_png(plot_errors(errors, first.unit, title))}
            )
            files.write_json(self.json, comparison)
        print(*(table.as_text() for table in tables[:2]), *warnings, sep="\n\n")
        log.info("Open %s for the comparison.", self.paper.page)
        return comparison
