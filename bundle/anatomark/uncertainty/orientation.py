"""Showing the network an image the way round that it knows: as given, mirrored, as a negative, or both."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomark.looking import Look
from anatomark.store import StoredModel
from anatomark.uncertainty.verdict import RECOGNISED, USUAL, relative_focus

CLEARLY_BETTER = 1.25  # times the focus of the image as given
UNMISTAKABLE = 1.4  # times the focus that is assumed of an uncalibrated model, whose usual focus may be far higher


@dataclass
class Shown:
    images: Any  # as the network takes them
    glance: Look | None = None
    focus: float = 1.0
    mirrored: bool = False
    inverted: bool = False


def orient(images: np.ndarray, network: Any, model: StoredModel | None) -> Shown:
    """For a batch of one. An image that looks usual as given costs nothing extra: its glance is the first look.

    A volume's header says which side is left, so it is always taken as given.
    """
    if model is None or model.spatial_dims > 2:
        return Shown(network.receive(images))

    def show(mirrored: bool, inverted: bool) -> Shown:
        shown = images[..., ::-1].copy() if mirrored else images
        shown = network.receive(1 - shown if inverted else shown)
        glance = network.glance(shown)
        return Shown(shown, glance, relative_focus(glance.focus, model.calibration), mirrored, inverted)

    enough = USUAL if model.calibration.images else UNMISTAKABLE
    given = best = show(False, False)
    for mirrored, inverted in ((True, False), (False, True), (True, True)):
        if best.focus < enough and (model.anatomy.mirror or not mirrored):
            best = max(best, show(mirrored, inverted), key=lambda shown: shown.focus)
    return best if best.focus > max(RECOGNISED, CLEARLY_BETTER * given.focus) else given
