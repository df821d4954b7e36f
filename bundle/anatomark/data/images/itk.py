"""NIfTI, NRRD and MHA through SimpleITK, and where ITK, and so 3D Slicer, puts any image in the world."""

import gzip
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from anatomark.data.images.header import Header, Spacing, check_size, plausible, stated

READERS = {
    ".dcm": "GDCM",
    ".png": "PNG",
    ".jpg": "JPEG",
    ".bmp": "BMP",
    ".tif": "TIFF",
    ".nrrd": "Nrrd",
    ".mha": "Meta",
}
DAMAGED = "cannot be decoded; it is damaged, cut short or of an unusual kind"
# ITK gives 1 mm to a file whose header has none of these.
STATES_SPACING = rb"(?im)^(spacings:|space directions:|ElementSpacing|ElementSize)"
# For each EXIF orientation: whether a viewer transposes the stored array, and then reverses x, and y.
TURNS = {1: (0, 0, 0), 2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}


def _unpack_nifti(source: Path, kind: str, target: Path, whole: bool) -> None:
    """Given a.nii.gz, ITK would read an a.nii that lies beside it. And it fills up a file that is cut short."""
    from nibabel.nifti1 import Nifti1Header

    with (gzip.open if kind == ".nii.gz" else open)(source, "rb") as stream, target.open("wb") as copy:
        header: Any = Nifti1Header(stream.read(348), check=False)
        shape = header.get_data_shape()
        _check_axes(shape[:4] if math.prod(shape[4:]) <= 4 else shape)  # a fifth axis may hold colours
        if len(_long(shape[:3])) == 3 and not header["qform_code"] and not header["sform_code"]:
            raise ValueError("has neither a qform nor an sform, so its left and right cannot be told apart")
        stream.seek(0)
        left = int(header["vox_offset"].clip(352, 2**28)) + whole * math.prod(shape) * header.get_data_dtype().itemsize
        try:
            while left > 0 and (chunk := stream.read(min(left, 2**24))):
                left -= copy.write(chunk)
            stream.read(1)  # which checks gzip's sum
        except EOFError:
            left = 1
        if left > 0:
            raise ValueError(DAMAGED)


@contextmanager
def _reader(path: Path, kind: str, whole: bool = False) -> Iterator[Any]:
    import SimpleITK as sitk  # slow to import, and most images do not need it

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with ExitStack() as stack:
        if kind not in READERS:
            scratch = stack.enter_context(tempfile.TemporaryDirectory())
            _unpack_nifti(path, kind, path := Path(scratch, "image.nii"), whole)
        reader = sitk.ImageFileReader()
        reader.SetImageIO(f"{READERS.get(kind, 'Nifti')}ImageIO")
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            yield reader
        except RuntimeError as error:  # its message holds paths of ITK's source, and little else
            sheared = "orthonormal" in str(error)
            raise ValueError("has axes that are not at right angles; resample it" if sheared else DAMAGED) from None


def _long(size: Sequence[int]) -> list[int]:
    return [axis for axis, length in enumerate(size) if length > 1]


def _check_axes(size: Sequence[int]) -> None:
    long = _long(size)
    if len(size) < 2 or (len(long) > 2 and long != [0, 1, 2]):
        raise ValueError(
            f"is a {len(size)}D image of {' x '.join(map(str, size))}; save each 3D volume as its own file"
        )
    check_size([size[axis] for axis in long])


def _axes(reader: Any) -> list[int]:
    """Those of the file's axes that the picture or volume spans."""
    _check_axes(reader.GetSize())
    return long if len(long := _long(reader.GetSize())) > 1 else [0, 1]


def _placement(reader: Any) -> np.ndarray:
    """From the stored (x, y[, z], 1) to LPS."""
    dims = reader.GetDimension()
    steps = np.reshape(reader.GetDirection(), (dims, dims)) * reader.GetSpacing()
    return np.pad(np.c_[steps[:, _axes(reader)], reader.GetOrigin()], ((0, 1), (0, 0)))[:3]


def _header(reader: Any, kind: str) -> Header:
    size, steps = ([values[axis] for axis in _axes(reader)] for values in (reader.GetSize(), reader.GetSpacing()))
    if len(size) == 2:
        mm = stated(steps)
        return Header(tuple(size), Spacing(mm, "header") if mm else None)
    with open(reader.GetFileName(), "rb") as stream:
        if kind in READERS and not re.search(STATES_SPACING, stream.read(2**16)):
            return Header(tuple(size))
    if (mm := plausible(steps)) is None:
        raise ValueError(f"has the impossible spacing {steps} mm")
    header = Header(tuple(size), Spacing(mm, "header", "corrected"), to_world=_placement(reader))
    direction = header.axes / mm
    if not np.allclose(direction.T @ direction, np.eye(3), atol=0.01):
        raise ValueError("has axes that are not at right angles; resample it")
    return header


def _pixels(reader: Any) -> np.ndarray:
    from SimpleITK import GetArrayFromImage

    if len(axes := _axes(reader)) > 2 and (count := reader.GetNumberOfComponents()) > 1:
        raise ValueError(f"is a 4D image, with {count} values in each voxel; save each 3D volume as its own file")
    return GetArrayFromImage(reader.Execute()).reshape(*[reader.GetSize()[axis] for axis in reversed(axes)], -1)


def decode(path: Path, kind: str) -> np.ndarray:
    """(rows, columns, channels). Of DICOM, ITK applies the rescale and the palette, and inverts MONOCHROME1."""
    with _reader(path, kind) as reader:
        return _pixels(reader)


def read_header(path: Path, kind: str) -> Header:
    with _reader(path, kind) as reader:
        return _header(reader, kind)


def read(path: Path, kind: str) -> tuple[Header, np.ndarray]:
    with _reader(path, kind, whole=True) as reader:
        return _header(reader, kind), _pixels(reader)


def turned(stored: np.ndarray, orientation: int) -> np.ndarray:
    transposed, x, y = TURNS[orientation]
    return (stored.swapaxes(0, 1) if transposed else stored)[:: -1 if y else 1, :: -1 if x else 1]


def to_world(path: Path, kind: str, header: Header) -> np.ndarray:
    """The matrix from (x, y[, z], 1), in the pixels of the image as a viewer shows it, to LPS."""
    with _reader(path, kind) as reader:
        stored = _placement(reader)
    if header.exif_orientation == 1:
        return stored
    (transposed, *reversed_axes), to_stored = TURNS[header.exif_orientation], np.eye(3)
    for axis in np.flatnonzero(reversed_axes):
        to_stored[axis, axis], to_stored[axis, 2] = -1, header.size[axis] - 1
    return stored @ (to_stored[[1, 0, 2]] if transposed else to_stored)
