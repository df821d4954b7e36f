"""Showing the network an image the way round that it knows: as given, mirrored, as a negative, or both."""

from dataclasses import dataclass

from torch import Tensor

from anatomark.networks import Network
from anatomark.networks.localizer import Look
from anatomark.store import StoredModel
from anatomark.uncertainty.verdict import RECOGNISED, USUAL, relative_focus

CLEARLY_BETTER = 1.25  # times the focus of the image as given
UNMISTAKABLE = 1.4  # times the focus that is assumed of an uncalibrated model, whose usual focus may be far higher


@dataclass
class Shown:
    images: Tensor
    glance: Look | None = None
    focus: float = 1.0
    mirrored: bool = False
    inverted: bool = False


def orient(images: Tensor, network: Network, model: StoredModel) -> Shown:
    """For a batch of one. An image that looks usual as given costs nothing extra: its glance is the first look."""

    def show(mirrored: bool, inverted: bool) -> Shown:
        shown = images.flip(-1) if mirrored else images
        shown = 1 - shown if inverted else shown
        glance = network.glance(shown)
        focus = float(relative_focus(glance.reading.focus(glance.reading.points), model.calibration))
        return Shown(shown, glance, focus, mirrored, inverted)

    enough = USUAL if model.calibration.images else UNMISTAKABLE
    given = best = show(False, False)
    for mirrored, inverted in ((True, False), (False, True), (True, True)):
        if best.focus < enough and (model.anatomy.mirror or not mirrored):
            best = max(best, show(mirrored, inverted), key=lambda shown: shown.focus)
    return best if best.focus > max(RECOGNISED, CLEARLY_BETTER * given.focus) else given
