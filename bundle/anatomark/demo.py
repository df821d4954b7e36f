"""The whole job on phantoms, without a network connection or patient data."""

import logging
from pathlib import Path

from anatomark import files
from anatomark.api import evaluate, predict, train
from anatomark.data.phantom import make_phantoms
from anatomark.data.phantom.hand import SPACING_MM

log = logging.getLogger(__name__)


def demo(out: files.PathLike | None = None, minutes: float = 1.0, overwrite: bool = False) -> Path:
    folder = files.free_folder(Path("runs/demo")) if out is None else Path(out)
    data, model, results, report = (folder / name for name in ("phantoms", "model", "results", "report"))
    files.refuse_existing([data, model, results, report], overwrite)
    log.info("1/4 Drawing phantoms.")
    test = make_phantoms(data, overwrite=overwrite).splits["test"]
    log.info("2/4 Training a small model for %g minute(s).", minutes)
    train(data, model, minutes=minutes, recipe="quick", overwrite=overwrite)
    log.info("3/4 Finding the landmarks of phantoms that it has not seen.")
    predict([case.image for case in test], model, results, spacing=SPACING_MM, overwrite=overwrite)
    log.info("4/4 Measuring its errors.")
    evaluate(data, model, report, overwrite=overwrite)
    log.info("Open %s, and look at the plots in %s.", results / "report.html", report)
    return folder
