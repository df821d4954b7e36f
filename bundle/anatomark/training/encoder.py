"""The weights that training starts from: an ImageNet encoder, or an earlier model."""

import logging
import re
from pathlib import Path

from ignite.engine import Engine, Events
from monai.networks.nets import ResNet
from torch import nn

from anatomark import files
from anatomark.data.anatomy import Anatomy
from anatomark.errors import InputError
from anatomark.networks import Localizer, first_member
from anatomark.networks.resunet import TopDown
from anatomark.networks.weights import load_strictly, read_weights
from anatomark.store import StoredModel

log = logging.getLogger(__name__)
HUB_FILE = "model.safetensors"


def is_hub_name(source: object) -> bool:
    """`owner/name@revision`."""
    return isinstance(source, str) and bool(re.fullmatch(r"[\w.-]+/[\w.-]+@[\w.-]+", source))


def encoder_file(source: files.PathLike) -> Path:
    if not is_hub_name(source):
        path = files.as_path(source, "the encoder")
        path = path / HUB_FILE if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"{path}: no such file. The encoder is a folder, OWNER/NAME@REVISION on the hub, or none")
        return path
    from huggingface_hub import hf_hub_download

    name, revision = str(source).split("@")
    try:
        return Path(hf_hub_download(name, HUB_FILE, revision=revision))
    except Exception as error:  # the client's errors have no common base
        raise InputError(
            f"the encoder {source} could not be fetched from the Hugging Face hub ({type(error).__name__}). "
            f"Without a network, pass --encoder with a folder that holds its {HUB_FILE}, or --from ceph"
        ) from error


def _encoder_of(network: nn.Module) -> nn.Module | None:
    return next((module.encoder for module in network.modules() if isinstance(module, TopDown)), None)


def load_encoder(encoder: nn.Module, path: Path) -> None:
    """Load an ImageNet ResNet-18 without its classifier, for grey images."""
    weights = {name: tensor for name, tensor in read_weights(path).items() if not name.startswith("fc.")}
    if "conv1.weight" in weights:
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
    load_strictly(encoder, weights, path)


class InitialWeights:
    """A handler that loads the starting weights.

    From an earlier model with the same landmarks it takes the whole backbone; from any other, the encoder.
    """

    def __init__(
        self, network: Localizer, anatomy: Anatomy, encoder: files.PathLike | None, start: StoredModel | None = None
    ) -> None:
        self.network, self.anatomy, self.start = network, anatomy, start
        self.source = None if encoder == "none" else encoder

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self)

    def __call__(self) -> None:
        encoder = _encoder_of(self.network)
        if self.start is not None:
            self._from_model(self.start, encoder)
        elif isinstance(encoder, ResNet) and self.source is not None:
            load_encoder(encoder, encoder_file(self.source))
            # A pretrained first layer is as good as it will get, and its gradient is slow to compute.
            for name in ("conv1", "bn1"):
                encoder.get_submodule(name).requires_grad_(False)

    def _from_model(self, start: StoredModel, encoder: nn.Module | None) -> None:
        earlier = first_member(start.network())
        if start.has_landmarks_of(self.anatomy):
            load_strictly(self.network.backbone, earlier.backbone.state_dict(), start.folder)
        elif encoder is not None and (theirs := _encoder_of(earlier)) is not None:
            log.info("The starting model has other landmarks, or another order, so only its encoder is used.")
            load_strictly(encoder, theirs.state_dict(), start.folder)
        else:
            raise InputError(f"{start.folder}: shares neither its landmarks nor an encoder with this training")
