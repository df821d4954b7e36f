"""The Python API. Each function runs one of the bundle's configs, as the command line and monai.bundle do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anatomark.errors import InputError, plain_errors
from anatomark.files import PathLike, read_json, several
from anatomark.prediction.predictor import Predictor
from anatomark.store import SHIPPED_MODELS
from anatomark.training.encoder import is_hub_name
from anatomark.workflow import CONFIGS, measure_files, open_workflow, recipe_files, run_workflow


def _path(path: PathLike | None) -> Path | None:
    """A config evaluates a string that starts with $, @ or %. It leaves a Path alone."""
    return None if path is None else Path(path)


def _model(model: PathLike | None) -> PathLike | None:
    return model if model in SHIPPED_MODELS else _path(model)


def _measure(measure: str | None, samples: int | None) -> list[Path]:
    overlays = measure_files(measure)
    if samples is not None and not any("samples" in read_json(path) for path in overlays):
        raise InputError("--samples goes with the measures dropout and combined")
    return overlays


def load(
    model: PathLike,
    *,
    coverage: float | None = None,
    measure: str | None = None,
    samples: int | None = None,
    anatomy: PathLike | None = None,
    device: str | None = None,
) -> Predictor:
    """A model to call on a path or an array: "ceph", "hand", or a folder that `train` wrote."""
    options: dict[str, Any] = {"model": _model(model), "coverage": coverage, "samples": samples, "device": device}
    options["anatomy"] = _path(anatomy)
    with plain_errors():
        return open_workflow("inference.json", _measure(measure, samples), **options).parser.get_parsed_content(
            "predictor"
        )


def load_each(models: PathLike | Sequence[PathLike], **options: Any) -> list[Predictor]:
    return [load(model, **options) for model in several(models)]


def predict(
    inputs: PathLike | Sequence[PathLike],
    model: PathLike,
    out: PathLike,
    *,
    spacing: float | Sequence[float] | None = None,
    spacings: PathLike | None = None,
    ruler: Sequence[float] | None = None,
    formats: Sequence[str] | str = (),
    anatomy: PathLike | None = None,
    coverage: float | None = None,
    measure: str | None = None,
    samples: int | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> list[Path]:
    """Write a result and a picture for each image in these files and folders, then a table and a review page.

    Returns the JSON files. Results that the same call has written before are kept.
    Raises `IncompleteBatch`, once the rest are written, if some images cannot be read.
    """
    return run_workflow(
        "inference.json",
        _measure(measure, samples),
        dataset_dir=[Path(path) for path in several(inputs)],
        model=_model(model),
        output_dir=Path(out),
        spacing=spacing,
        spacings=_path(spacings),
        ruler=ruler,
        formats=formats,
        anatomy=_path(anatomy),
        coverage=coverage,
        samples=samples,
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
    members: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Path:
    """Train a model into the folder `out`, or resume the same unfinished run there.

    `members` makes it an ensemble, with `minutes` and `epochs` for each.
    """
    return run_workflow(
        "train.json",
        recipe_files(several(recipe)) + [CONFIGS / "ensemble.json"] * (members is not None),
        dataset_dir=Path(dataset),
        output_dir=Path(out),
        minutes=minutes,
        epochs=epochs,
        from_model=_model(from_model),
        encoder=encoder if encoder == "none" or is_hub_name(encoder) else _path(encoder),
        validation=validation,
        members=members,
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
    coverage: float | None = None,
    measure: str | None = None,
    samples: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """Measure a model's errors, print their table, and write it with a JSON file and plots. Returns the JSON."""
    return run_workflow(
        "evaluate.json",
        dataset_dir=Path(dataset),
        model=_model(model),
        output_dir=_path(out),
        split=split,
        occlusion=occlusion,
        draws=draws,
        coverage=coverage,
        measure=measure,
        samples=samples,
        seed=seed,
        overwrite=overwrite,
        device=device,
    )


def calibrate(
    dataset: PathLike,
    model: PathLike,
    out: PathLike,
    *,
    split: str | None = None,
    name: str | None = None,
    fold_models: PathLike | Sequence[PathLike] = (),
    measure: str | None = None,
    samples: int | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Path:
    """Write a copy of a model whose regions are calibrated on these labels. Its points stay as they are.

    For a model that was trained on all of them, `fold_models` predict the images that each has not seen.
    """
    return run_workflow(
        "calibrate.json",
        dataset_dir=Path(dataset),
        model=_model(model),
        output_dir=Path(out),
        split=split,
        name=name,
        fold_models=[_model(fold) for fold in several(fold_models)],
        measure=measure,
        samples=samples,
        overwrite=overwrite,
        device=device,
    )
