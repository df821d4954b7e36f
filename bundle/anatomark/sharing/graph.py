"""A localizer as one graph. Its steps are traced from the localizer's own code; only their loop is written here."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from anatomark.errors import InputError
from anatomark.networks import Localizer, Network
from anatomark.networks.findings import Findings, as_tensor, moved
from anatomark.networks.localizer import MOST_LOOKS
from anatomark.prior.field import PairwiseField
from anatomark.prior.portable import PortableMessages


class _Exportable(TorchFunctionMode):
    """Records two operators as simpler ones. The ONNX exporter lacks `mT`, and loses the rank after `unflatten`."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if function is Tensor.unflatten:
            return args[0].reshape([int(n) for n in result.shape])
        return args[0].transpose(-1, -2) if function == Tensor.mT.__get__ else result  # type: ignore[attr-defined]


class _Function(nn.Module):
    """Holds the module whose weights a function uses, as tracing needs."""

    def __init__(self, function: Callable[..., Any], owner: nn.Module | None, shapes: list[Any]) -> None:
        super().__init__()
        self.function, self.owner, self.shapes = function, owner, shapes

    def forward(self, *inputs: Tensor) -> Any:
        # The ONNX exporter forgets shapes in a loop, and many of its operators need a rank.
        shaped = (
            x.reshape([x.shape[n] if each is None else each for n, each in enumerate(shape)])
            for x, shape in zip(inputs, self.shapes, strict=True)
        )
        with _Exportable():
            return self.function(*shaped)


def traced(
    function: Callable[..., Any], examples: tuple[Tensor, ...], owner: nn.Module | None = None, sized: bool = False
) -> Any:
    """Inputs keep their examples' shapes, but the first may have any size if it is `sized`."""
    shapes = [[None if sized and not number else n for n in each.shape] for number, each in enumerate(examples)]
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # of the view's sizes, which are constant
        return torch.jit.trace(_Function(function, owner, shapes).eval(), examples, check_trace=False)


class Looks(nn.Module):
    """`Localizer.look` for one image, and then `finish` of the last view's findings and its map to the image."""

    identity: Tensor
    pose: Tensor

    def __init__(self, network: Network, finish: Callable[[Findings, Tensor], Any]) -> None:
        super().__init__()
        if not isinstance(network, Localizer) or not isinstance(network.refiner, PairwiseField | None):
            raise InputError("an ensemble, or a model with the graphical model for its prior, has no static graph")
        own = copy.deepcopy(network).cpu().eval().requires_grad_(False)
        if isinstance(own.refiner, PairwiseField):
            own.refiner.log_messages = PortableMessages(own.refiner, len(own.shape))  # type: ignore[method-assign]
        image = torch.rand(1, 1, *[n + 7 for n in reversed(own.view)])
        to_image = own.whole(image)[None]
        output = own.backbone_output(own.views(image, to_image))
        self.whole = traced(lambda image: own.whole(image)[None], (image,), sized=True)
        self.read = traced(
            lambda *given: own.backbone_output(own.views(*given)), (image, to_image), own.backbone, sized=True
        )
        self.align = traced(lambda output, usual: own.alignment(own.reading(output), usual), (output, own.pose))
        self.finish = traced(
            lambda output, to: finish(own.decode(own.reading(output)), to), (output, to_image), own.refiner
        )
        self.least, self.most = own.looks, MOST_LOOKS if own.looks > 1 else 1
        self.register_buffer("identity", torch.eye(len(own.view) + 1))
        self.register_buffer("pose", own.pose)

    def look(self, image: Tensor) -> tuple[Tensor, Tensor]:
        to_image, correction, usual = self.whole(image), self.identity[None], self.pose
        output, number, again = image, 0, True
        while again:
            to_image, number = to_image @ correction, number + 1
            output = self.read(image, to_image)
            correction, aligned = self.align(output, usual)
            usual, again = self.identity[:-1, :-1], number < self.most and (number < self.least or not bool(aligned))
        return output, to_image


class ScriptedLocalizer(Looks):
    """What `torch.jit.script`, and so `monai.bundle ckpt_export`, gets in a localizer's place."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, lambda found, to_image: as_tensor(moved(found, to_image)))

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.finish(*self.look(image)) for image in images.split(1)])
