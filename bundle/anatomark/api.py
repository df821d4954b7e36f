"""The Python API. Each function runs one of the bundle's configs, as the command line and monai.bundle do."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anatomark.errors import plain_errors
from anatomark.files import PathLike
from anatomark.prediction.predictor import Predictor
from anatomark.store import SHIPPED_MODELS
from anatomark.training.encoder import is_hub_name
from anatomark.workflow import open_workflow, recipe_files, run_workflow


def _path(path: PathLike | None) -> Path | None:
    """A config evaluates a string that starts with $, @ or %. It leaves a Path alone."""
    return None if path is None else Path(path)


def _model(model: PathLike | None) -> PathLike | None:
    return model if model in SHIPPED_MODELS else _path(model)


def _several(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def load(model: PathLike, *, device: str | None = None) -> Predictor:
    """A model to call on a path or an array: "ceph", "hand", or a folder that `train` wrote."""
    with plain_errors():
        return open_workflow("inference.json", model=_model(model), device=device).parser.get_parsed_content(
            "predictor"
        )


def predict(
    inputs: PathLike | Sequence[PathLike],
    model: PathLike,
    out: PathLike,
    *,
    spacing: float | Sequence[float] | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> list[Path]:
    """Write a JSON result and a picture for each image in these files and folders. Returns the JSON files.

    Raises `IncompleteBatch`, once the rest are written, if some images cannot be read.
    """
    return run_workflow(
        "inference.json",
        dataset_dir=[Path(path) for path in _several(inputs)],
        model=_model(model),
        output_dir=Path(out),
        spacing=spacing,
        overwrite=overwrite,
        device=device,
    )


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    minutes: float | None = None,
    epochs: int | None = None,
    recipe: PathLike | Sequence[PathLike] = (),
    from_model: PathLike | None = None,
    encoder: PathLike | None = None,
    validation: float | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Path:
    """Train a model into the folder `out`, or resume the same unfinished run there."""
    return run_workflow(
        "train.json",
        recipe_files(_several(recipe)),
        dataset_dir=Path(dataset),
        output_dir=Path(out),
        minutes=minutes,
        epochs=epochs,
        from_model=_model(from_model),
        encoder=encoder if encoder == "none" or is_hub_name(encoder) else _path(encoder),
        validation=validation,
        seed=seed,
        overwrite=overwrite,
        device=device,
    )


def evaluate(
    dataset: PathLike,
    model: PathLike,
    out: PathLike | None = None,
    *,
    split: str | None = None,
    occlusion: str | None = None,
    draws: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """Measure a model's errors, print their table, and write it with a JSON file and a plot. Returns the JSON."""
    return run_workflow(
        "evaluate.json",
        dataset_dir=Path(dataset),
        model=_model(model),
        output_dir=_path(out),
        split=split,
        occlusion=occlusion,
        draws=draws,
        seed=seed,
        overwrite=overwrite,
        device=device,
    )
