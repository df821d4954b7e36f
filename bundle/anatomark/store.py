"""A trained model on disk: finding it, checking it and loading it strictly."""

import copy
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import Tensor, nn

from anatomark import __version__, files
from anatomark.data.anatomy import Anatomy, load_anatomy
from anatomark.errors import InputError, check_number
from anatomark.networks import Network, first_member
from anatomark.uncertainty.calibration import LEVEL, Calibration

FORMAT = 1
METADATA, ANATOMY, WEIGHTS, CARD = "configs/metadata.json", "models/anatomy.json", "models/model.pt", "docs/README.md"
SEEN, CALIBRATION = "models/seen.json", "models/calibration.json"
TRAINING, DATA_LICENSE = "configs/train.json", "docs/data_license.txt"
STOCK = (
    "LICENSE",
    *(f"configs/{name}" for name in ("inference.json", "evaluate.json", "calibrate.json", "logging.conf")),
)
SHIPPED_MODELS = {"ceph": files.SHIPPED, "hand": files.SHIPPED / "models" / "hand"}


def _folder(model: files.PathLike) -> Path:
    folder = files.as_path(model, "the model")
    if isinstance(model, str) and model in SHIPPED_MODELS:
        if (folder / WEIGHTS).exists() and folder.resolve() != SHIPPED_MODELS[model]:
            raise InputError(
                f"{model} names both a shipped model and a folder here; write .{os.sep}{model} for the folder, "
                f"or {SHIPPED_MODELS[model]} for the shipped one"
            )
        folder = SHIPPED_MODELS[model]
    for name in (METADATA, ANATOMY, WEIGHTS):
        if not (folder / name).is_file():
            cause = f"has no {name}" if folder.is_dir() else "is no folder"
            raise InputError(f"{model}: {cause}. A model is {', '.join(SHIPPED_MODELS)}, or a finished `train` output")
    return folder


def _short_hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


class StoredModel:
    """A shipped model by name, or a folder that training wrote, to give regions of this `coverage`.

    Another `anatomy` with the same landmarks lends it measurements and a tracing.
    """

    def __init__(self, model: files.PathLike, coverage: float = LEVEL, anatomy: files.PathLike | None = None) -> None:
        check_number("coverage", coverage, 0.5, 0.999)
        self.folder, self.coverage = _folder(model), coverage
        self.metadata: dict[str, Any] = files.read_json(self.folder / METADATA)
        if not isinstance(self.metadata, dict) or not {"anatomark_format", "network"} <= self.metadata.keys():
            raise InputError(f"{self.folder / METADATA}: does not describe an Anatomark model")
        files.check_format(self.folder / METADATA, self.metadata["anatomark_format"], FORMAT)
        self.anatomy = Anatomy(files.read_json(self.folder / ANATOMY), self.folder / ANATOMY)
        if anatomy is not None:
            other = load_anatomy(anatomy if isinstance(anatomy, str) else files.as_path(anatomy, "anatomy"))
            if len(other.names) != len(self.anatomy.names) or not self.has_landmarks_of(other):
                raise InputError(
                    f"{anatomy}: must have the model's landmarks, in its order: {', '.join(self.anatomy.names)}"
                )
            self.anatomy = other

    @property
    def is_ensemble(self) -> bool:
        return "members" in self.metadata["network"]

    @property
    def declaration(self) -> dict[str, Any]:
        """Of the localizer, or of an ensemble's first."""
        return self.metadata["network"]["members"][0] if self.is_ensemble else self.metadata["network"]

    @cached_property
    def weights_digest(self) -> str:
        return files.digest(self.folder / WEIGHTS)

    @cached_property
    def calibration(self) -> Calibration:
        path = self.folder / CALIBRATION
        return Calibration.load(path, self.weights_digest) if path.exists() else Calibration()

    @cached_property
    def fingerprint(self) -> str:
        """Of weights, network, anatomy, calibration, coverage and Anatomark's version."""
        parts = [self.weights_digest, self.metadata["network"], self.anatomy.content, asdict(self.calibration)]
        return _short_hash([*parts, self.coverage, __version__])

    def fingerprint_with(self, settings: dict[str, Any]) -> str:
        """Of everything that decides an image's result, given the settings that are not the defaults."""
        return _short_hash([self.fingerprint, settings]) if settings else self.fingerprint

    def has_landmarks_of(self, anatomy: Anatomy) -> bool:
        """The same landmarks in the same order, under any of their names."""
        return self.anatomy.find_in(anatomy) == list(range(len(anatomy.names)))

    @cached_property
    def seen(self) -> set[str]:
        """The `image_mark` of each file that the model was trained on."""
        return set(files.read_json(self.folder / SEEN)) if (self.folder / SEEN).exists() else set()

    def network(self) -> Network:
        """Built as the metadata declares it, with its weights, in evaluation mode."""
        parser = ConfigParser({"network": copy.deepcopy(self.metadata["network"])})
        network: Network = parser.get_parsed_content("network")
        if (count := len(first_member(network).shape)) != len(self.anatomy.names):
            raise InputError(f"{self.folder / ANATOMY}: does not have the network's {count} landmarks")
        load_strictly(network, read_weights(self.folder / WEIGHTS), self.folder / WEIGHTS)
        return network.eval()


def refuse_shipped(folder: Path) -> None:
    if folder.resolve() == files.SHIPPED or files.SHIPPED / "models" in folder.resolve().parents:
        raise InputError(f"{folder}: holds a shipped model; choose another output")


@contextmanager
def replacing(folder: Path, metadata: dict[str, Any]) -> Iterator[None]:
    """Write a model's own files in this block; the stock ones are added.

    The metadata goes first and comes back last, so a folder caught between two models is no model.
    """
    (folder / METADATA).unlink(missing_ok=True)
    yield
    for name in STOCK:
        files.copy(files.SHIPPED / name, folder / name)
    files.write_json(folder / METADATA, metadata)


def image_mark(path: Path) -> str:
    """Enough of a file's hash for evaluation to spot a training image, without its name."""
    return files.digest(path)[:12]


def read_weights(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(f"{path}: is not a readable weights file ({str(error).partition('.')[0]})") from error


def load_strictly(module: nn.Module, weights: Any, source: object) -> None:
    try:
        module.load_state_dict(weights, strict=True)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(f"{source}: the weights do not fit the network. {str(error)[:400]}") from None
    if not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
        raise InputError(f"{source}: some weights are not finite numbers")


def half_precision(module: nn.Module) -> dict[str, Tensor]:
    """A flat state dict to store. A tensor too large for half precision keeps its own."""
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in module.state_dict().items()}
    return {k: t.half() if t.is_floating_point() and t.half().isfinite().all() else t for k, t in weights.items()}
