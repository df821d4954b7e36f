"""Unfamiliar images: elastic distortions of a radiograph, and projections of a turned CT."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from anatomark import geometry
from anatomark.errors import InputError
from anatomark.io.images import read_with_header
from anatomark.networks.heatmaps import moments

CONTROL_POINTS = 10
FLOOR = -200  # Hounsfield units. Summed from air, soft tissue drowns the bone that a radiograph shows.
# A cephalogram's field, as in the ISBI 2015 training images. The unit is the head's length without the nose.
FIELD_SIZE = (1.39, 1.12)  # height and width
FIELD_CORNER = (0.05, 0.84)  # how far it starts above the top of the head, and behind its front
MOST_ASKEW = 20  # degrees


def distorted(image: np.ndarray, magnitude: float, seed: int) -> np.ndarray:
    """Warp by a B-spline whose control points move by up to `magnitude` of the longest side.

    The seed alone decides the directions, so that an image's levels differ in magnitude only.
    """
    size = image.shape[::-1]
    directions = np.random.default_rng(seed).uniform(-1, 1, (*[CONTROL_POINTS] * len(size), len(size)))
    warp = geometry.BSplineWarp(torch.tensor(magnitude * max(size) * directions).float(), size)
    source = torch.from_numpy(image).float()[None, None]
    return geometry.resample(source, torch.eye(len(size) + 1), size, warp.on_grid, padding="reflection")[0, 0].numpy()


class Skull:
    """A CT in any orientation: one file, or a folder with a DICOM series."""

    def __init__(self, path: Path) -> None:
        header, voxels = read_with_header(path)
        if header.to_world is None:
            raise InputError(f"{path}: is not a volume with a spacing and an orientation")
        # To the axes L, A, I, so that a projection is upright, with the face to the right.
        along = header.axes * [[1], [-1], [-1]]
        order = np.abs(along).argmax(1)
        steps = np.array(header.spacing_mm)[order]
        voxels = np.flip(voxels.T.transpose(order), tuple(np.flatnonzero(along[range(3), order] < 0))).T
        values = torch.from_numpy(voxels.astype(np.float32, "C")).clamp_min_(FLOOR)
        if values.max() == values.min():
            raise InputError(f"{path}: shows nothing above {FLOOR} Hounsfield units, or is blank")
        self.slices = (values - values.min())[None]  # as the channels of one horizontal image
        self.pixel, self.thickness = torch.tensor(steps[:2]).float(), float(steps[2])

    @property
    def spacing_mm(self) -> list[float]:
        """The pixel spacing (x, y) of a projection."""
        return [float(self.pixel.min()), self.thickness]

    @cached_property
    def _centre(self) -> Tensor:
        return moments(self.slices.sum(1, keepdim=True) + 1e-9)[0][0, 0]

    def _turned(self, slices: Tensor, degrees: float) -> Tensor:
        """Turn the slices about the head's centre of mass, onto a square grid that has it in the middle."""
        side = math.ceil(float((torch.tensor(geometry.size_of(slices)) * self.pixel).max() / self.pixel.min()))
        turn = geometry.rotation(torch.tensor([math.radians(degrees)]), 2) * self.pixel.min() / self.pixel[:, None]
        matrix = geometry.affine(turn, self._centre - turn @ torch.full((2,), (side - 1) / 2))
        return geometry.resample(slices, matrix, [side, side])[0]

    @cached_property
    def askew(self) -> float:
        """The turn in degrees that makes left and right most alike. The paper starts from a skull so aligned."""
        bands = torch.cat([part.mean(1, keepdim=True) for part in self.slices.split(8, 1)], 1)

        def asymmetry(degrees: float) -> float:
            turned = self._turned(bands, degrees)
            return float((turned - turned.flip(-1)).square().sum() / turned.square().sum().clamp_min(1e-9))

        return min(sorted(np.arange(-MOST_ASKEW, MOST_ASKEW + 0.5, 0.5).tolist(), key=abs), key=asymmetry)

    def _summed(self, degrees: float) -> np.ndarray:
        parts = [self._turned(part, self.askew + degrees).sum(-1) for part in self.slices.split(16, 1)]
        return torch.cat(parts).numpy()

    @cached_property
    def _field(self) -> tuple[int, int, int, int]:
        """The field of view that a cephalogram of the unturned head would have, as (left, top, right, bottom).

        The paper's networks do not align an image, so they miss landmarks if it is framed differently.
        """
        side_view = self._summed(0)
        typical = np.average(side_view, weights=side_view)  # air does not count towards it
        rows, columns = np.nonzero(side_view >= typical / 2)  # the head, without the thin nose
        length_mm = (np.ptp(columns) + 1) * self.spacing_mm[0]
        length = length_mm / np.array(self.spacing_mm[::-1])  # in rows, and in columns
        start = np.round([rows.min(), columns.max()] - length * FIELD_CORNER)
        top, left, bottom, right = map(int, [*start, *start + np.round(length * FIELD_SIZE)])
        return left, top, right, bottom

    def projected(self, degrees: float) -> np.ndarray:
        """Turned in the horizontal plane, summed from side to side, and divided by its maximum (section 3.3)."""
        projection = np.asarray(Image.fromarray(self._summed(degrees)).crop(self._field))  # zero beyond the scan
        return projection / max(projection.max(), 1e-9)
