"""A trained model on disk: finding it, checking it and loading it strictly."""

import copy
import hashlib
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import Tensor, nn

from anatomark import __version__, files
from anatomark.data.anatomy import Anatomy
from anatomark.errors import InputError
from anatomark.networks import Localizer

FORMAT = 1
METADATA, ANATOMY, WEIGHTS, CARD = "configs/metadata.json", "models/anatomy.json", "models/model.pt", "docs/README.md"
SEEN = "models/seen.json"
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


class StoredModel:
    """A shipped model by name, or a folder that training wrote."""

    def __init__(self, model: files.PathLike) -> None:
        self.folder = _folder(model)
        self.metadata: dict[str, Any] = files.read_json(self.folder / METADATA)
        if not isinstance(self.metadata, dict) or not {"anatomark_format", "network"} <= self.metadata.keys():
            raise InputError(f"{self.folder / METADATA}: does not describe an Anatomark model")
        files.check_format(self.folder / METADATA, self.metadata["anatomark_format"], FORMAT)
        self.anatomy = Anatomy(files.read_json(self.folder / ANATOMY), self.folder / ANATOMY)

    @cached_property
    def fingerprint(self) -> str:
        """Of everything that decides a result: weights, network, anatomy and Anatomark's version."""
        parts = [files.digest(self.folder / WEIGHTS), self.metadata["network"], self.anatomy.names, __version__]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

    def has_landmarks_of(self, anatomy: Anatomy) -> bool:
        """The same landmarks in the same order, under any of their names."""
        return self.anatomy.find_in(anatomy) == list(range(len(anatomy.names)))

    @cached_property
    def seen(self) -> set[str]:
        """The `image_mark` of each file that the model was trained on."""
        return set(files.read_json(self.folder / SEEN)) if (self.folder / SEEN).exists() else set()

    def network(self) -> Localizer:
        """Built as the metadata declares it, with its weights, in evaluation mode."""
        parser = ConfigParser({"network": copy.deepcopy(self.metadata["network"])})
        network: Localizer = parser.get_parsed_content("network")
        if len(network.shape) != len(self.anatomy.names):
            raise InputError(f"{self.folder / ANATOMY}: does not have the network's {len(network.shape)} landmarks")
        load_strictly(network, read_weights(self.folder / WEIGHTS), self.folder / WEIGHTS)
        return network.eval()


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
