"""The dictionaries that transforms pass on. MONAI's dictionary transforms can take them as they are."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from anatomark.io.dataset import Case
from anatomark.io.images.header import Header, Spacing

if TYPE_CHECKING:
    from torch import Tensor


class Sample(TypedDict, total=False):
    """One image on its way to the network."""

    # Given by the caller.
    image: Any  # a path or an array. After `ReadImaged`, grey values (1, [z, ]y, x).
    name: str | None
    called: str  # in messages, if it has no path
    header: Header  # of the file that an array came from
    spacing_mm: list[float] | None
    ruler: list[float] | None
    keep_pixels: bool
    keep_margins: bool  # whether blank margins stay, however wide they are

    # Given for a labelled image.
    case: Case
    points: np.ndarray  # (N, D): labels that move with `image`
    labels: np.ndarray  # (N, D): a person's labels, which stay in the input's pixels
    scale: np.ndarray  # (D, D): from pixels to the unit of the errors

    # Given for the occlusion test.
    segments: list[np.ndarray]  # each (2, D)
    kind: str | None
    seed: list[int]
    number: int  # its place among all samples
    repeats: int  # how many draws this sample stands for

    # Added by preprocessing.
    path: Path | None
    input_hash: str | None  # of a file in memory
    size: list[int]  # of the input
    spacing: Spacing | None
    pixel: list[float] | None  # the sides of a pixel in any unit
    axes: np.ndarray  # (D, D): each column is one step along a stored axis
    to_world: np.ndarray | None  # (3, 4): from a voxel to LPS millimetres
    pixels: np.ndarray  # the input's grey values, only with `keep_pixels`
    to_input: np.ndarray  # (D + 1, D + 1): from the pixels of `image` to those of the input
    exposed: np.ndarray  # (2, D): the lowest and the highest corner of the exposed field, in the input's pixels
    occluded: np.ndarray  # (N,): the labels that the occlusion test has covered


class TrainingBatch(TypedDict, total=False):
    """Regions of interest (ROIs) of the network's input size, with their labels."""

    image: Tensor  # (B, 1, [z, ]y, x), with values from 0 to 1
    points: Tensor  # (B, N, D), NaN where a label is missing or has left the ROI
    final: Tensor  # (B,): true for the kind of ROI that a prediction ends on
    occlusion: Tensor  # like `image`: one where something was painted on top
