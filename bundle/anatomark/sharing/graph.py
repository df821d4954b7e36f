"""A localizer as one graph. Its steps are traced from the localizer's own code; only their loop is written here."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from anatomark import geometry
from anatomark.looking import CLEAR, MOST_LOOKS
from anatomark.networks import Network
from anatomark.networks.findings import Findings, as_tensor
from anatomark.runtime.tracing import Step, portable


def traced(
    function: Callable[..., Any], examples: tuple[Tensor, ...], owner: nn.Module | None = None, sized: bool = False
) -> Any:
    """Inputs keep their examples' shapes, but the first may have any size if it is `sized`."""

    def shaped(*inputs: Tensor) -> Any:
        """The ONNX exporter forgets shapes in a loop, and many of its operators need a rank."""
        shapes = [list(each.shape) for each in examples]
        shapes[0] = [inputs[0].shape[n] for n in range(len(shapes[0]))] if sized else shapes[0]
        return function(*(x.reshape(shape) for x, shape in zip(inputs, shapes, strict=True)))

    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # of the view's sizes, which are constant
        return torch.jit.trace(Step(shaped, owner), tuple(each.clone() for each in examples), check_trace=False)


class Looks(nn.Module):
    """`Looking.look` for one image, and then `finish` of the last view's findings and its map to the image."""

    identity: Tensor

    def __init__(self, network: Network, finish: Callable[[Findings, Tensor], Any]) -> None:
        super().__init__()
        own = portable(network)
        image, small = torch.rand(1, 1, *[n + 7 for n in reversed(own.view)]), own.glance_sizes[0]
        to_image = own.whole(image, own.view)
        views = own.views(image, to_image, own.view)
        output = own.backbone_output(views)

        def glance(image: Tensor) -> tuple[Tensor, Tensor]:
            """Where the small glance leads, and its focus. Without one, the loop takes the glance."""
            to_image = own.whole(image, small)
            if small == own.view:
                return to_image, 0 * to_image.sum()
            correction, _, focus = own.survey(own.backbone_output(own.views(image, to_image, small)), small, True)
            return to_image @ correction, focus

        self.glance = traced(glance, (image,), own.backbone, sized=True)
        self.whole = traced(partial(own.whole, size=own.view), (image,), sized=True)
        self.view = traced(partial(own.views, size=own.view), (image, to_image), sized=True)
        self.read = traced(own.backbone_output, (views,), own.backbone)
        self.survey_first = traced(partial(own.survey, size=own.view, first=True), (output,))
        self.survey = traced(partial(own.survey, size=own.view, first=False), (output,))
        self.finish = traced(
            lambda output, to: finish(own.decode(own.reading(output)), to), (output, to_image), own.refiner
        )
        self.least, self.most, self.clear = own.looks, MOST_LOOKS if own.looks > 1 else 1, CLEAR
        self.register_buffer("identity", torch.eye(len(own.view) + 1))

    def look(self, image: Tensor) -> tuple[Tensor, Tensor]:
        (to_image, focus), number = self.glance(image), 1
        if bool(focus < self.clear):
            to_image, number = self.whole(image), 0
        output, correction, again = image, self.identity[None], True
        while again:
            to_image, number = to_image @ correction, number + 1
            output = self.read(self.view(image, to_image))
            correction, aligned, focus = self.survey_first(output) if number == 1 else self.survey(output)
            again = number < self.most and (number < self.least or not bool(aligned))
        return output, to_image


class ScriptedLocalizer(Looks):
    """What `torch.jit.script`, and so `monai.bundle ckpt_export`, gets in a localizer's place."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, lambda found, to_image: as_tensor(geometry.moved(found, to_image)))

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.finish(*self.look(image)) for image in images.split(1)])
