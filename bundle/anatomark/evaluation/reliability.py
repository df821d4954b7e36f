"""How well regions, statuses and an uncertainty measure agree with the true errors."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from anatomark.uncertainty.verdict import VERDICTS

LARGE_MM, GROSS_MM = 4, 10
REFERRED = range(0, 100, 5)  # percent of the points


def percent(flags: np.ndarray) -> float | None:
    return round(100 * float(flags.mean()), 3) if flags.size else None


def _ranks(values: np.ndarray) -> np.ndarray:
    """From one; equal values share their mean rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") + 1) / 2


def pearson(first: Any, second: Any) -> float | None:
    """None where either is constant."""
    return (
        round(float(np.corrcoef(first, second)[0, 1]), 4) if len(first) and np.ptp(first) and np.ptp(second) else None
    )


def spearman(doubt: np.ndarray, errors: np.ndarray) -> float | None:
    return pearson(_ranks(doubt), _ranks(errors))


def auroc(doubt: np.ndarray, positive: np.ndarray) -> float | None:
    """The chance that a positive is doubted more than a negative. None without both."""
    some, others = int(positive.sum()), int((~positive).sum())
    return round(float(_ranks(doubt)[positive].mean() - (some + 1) / 2) / others, 4) if some and others else None


def referral_curve(doubt: np.ndarray, errors: np.ndarray) -> list[float]:
    """The mean error of the points that are left once the most doubted are referred to a person."""
    ordered = errors[doubt.argsort(kind="stable")]
    return [round(float(ordered[: max(1, len(ordered) * (100 - share) // 100)].mean()), 4) for share in REFERRED]


def summarise_regions(errors: np.ndarray, within: np.ndarray, areas: np.ndarray, doubt: np.ndarray) -> dict[str, Any]:
    """Of arrays of one shape, over the labelled points."""
    known = np.isfinite(errors)
    if not known.any():
        return {}
    area = round(float(areas[known].mean()), 3)
    return {"coverage": percent(within[known]), "area": area, "spearman": spearman(doubt[known], errors[known])}


def summarise_doubt(
    errors: np.ndarray, doubt: np.ndarray, status: np.ndarray, verdicts: Sequence[str], unit: str
) -> dict[str, Any]:
    known = np.isfinite(errors)
    errors, doubt, status = errors[known], doubt[known], status[known]
    summary: dict[str, Any] = {
        "verdicts": dict.fromkeys(VERDICTS, 0) | Counter(map(str, verdicts)),
        "statuses": {name: percent(status == name) for name in ("ok", "uncertain", "hidden", "outside")},
        "referral": {
            "percent": list(REFERRED),
            "mean_error": referral_curve(doubt, errors),
            "best_possible": referral_curve(errors, errors),
        },
    }
    if unit == "mm":
        summary[f"auroc_over_{LARGE_MM}"] = auroc(doubt, errors > LARGE_MM)
        summary[f"ok_over_{GROSS_MM}"] = int(np.sum((errors > GROSS_MM) & (status == "ok")))
    return summary


def describe(report: dict[str, Any]) -> list[str]:
    """The lines below an evaluation's table."""
    doubt = report["uncertainty"]
    claim = f"{doubt['shortfall']}, so they claim none." if doubt["shortfall"] else ""
    scores = {"Spearman with the error": report["overall"].get("spearman")}
    scores[f"AUROC for errors over {LARGE_MM} mm"] = doubt.get(f"auroc_over_{LARGE_MM}")
    gross = doubt.get(f"ok_over_{GROSS_MM}")
    lines = [
        f"Regions aim at {100 * doubt['level']:g}% coverage. {claim}".strip(),
        f"Measure: {doubt['measure']}" + "".join(f"; {k}: {v:.2f}" for k, v in scores.items() if v is not None) + ".",
        "Verdicts: " + ", ".join(f"{count} {name}" for name, count in doubt["verdicts"].items()) + ".",
        "Statuses: " + ", ".join(f"{share:.1f}% {name}" for name, share in doubt["statuses"].items()) + ".",
    ]
    if gross is not None:
        lines[-1] += f" Errors over {GROSS_MM} mm that are marked ok: {gross}."
    if report["images_calibrated_on"]:
        count = report["images_calibrated_on"]
        lines.append(f"The model was CALIBRATED ON {count} of these images, which flatters its coverage.")
    return lines


def plot_referral(doubt: dict[str, Any], unit: str) -> Figure:
    figure, curve = Figure((6.4, 4.4), layout="constrained"), doubt["referral"]
    axes = figure.subplots()
    axes.plot(curve["percent"], curve["mean_error"], "o-", markersize=3, label=f"by the measure: {doubt['measure']}")
    axes.plot(curve["percent"], curve["best_possible"], "--", label="by the true error (best possible)")
    axes.axhline(curve["mean_error"][0], color="grey", linestyle=":", label="at random")
    axes.set(xlabel="points referred to a person (%)", ylabel=f"mean error of the rest ({unit})", xlim=0, ylim=0)
    axes.set_title("Error against referral")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    return figure
