"""NIfTI, NRRD and MHA through SimpleITK, and where ITK, and so 3D Slicer, puts any image in the world."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from anatomark import files
from anatomark.data.images.header import SEVERAL, Header, Spacing, stated

READERS = {
    ".dcm": "GDCM",
    ".png": "PNG",
    ".jpg": "JPEG",
    ".bmp": "BMP",
    ".tif": "TIFF",
    ".nrrd": "Nrrd",
    ".mha": "Meta",
}
# For each EXIF orientation: whether a viewer transposes the stored array, and then reverses x, and y.
TURNS = {1: (0, 0, 0), 2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}


@contextmanager
def _reader(path: Path, kind: str) -> Iterator[Any]:
    import SimpleITK as sitk  # slow to import, and most images do not need it

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with tempfile.TemporaryDirectory() as scratch:
        # The NIfTI library goes by the name, and given a.nii.gz would read an a.nii that lies beside it.
        if kind not in READERS:
            files.copy(path, path := Path(scratch, f"image{kind}"))
        reader = sitk.ImageFileReader()
        reader.SetImageIO(f"{READERS.get(kind, 'Nifti')}ImageIO")
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            yield reader
        except RuntimeError:  # its message holds paths of ITK's source, and little else
            raise ValueError("cannot be decoded; it is damaged, cut short or of an unusual kind") from None


def _axes(reader: Any) -> list[int]:
    """The two of the file's axes that the picture spans."""
    long = [axis for axis, length in enumerate(reader.GetSize()) if length > 1]
    if len(long) > 2 or reader.GetDimension() < 2:
        raise ValueError(SEVERAL)
    return long if len(long) == 2 else [0, 1]


def _header(reader: Any) -> Header:
    size, steps = ([values[axis] for axis in _axes(reader)] for values in (reader.GetSize(), reader.GetSpacing()))
    mm = stated(steps)
    return Header(tuple(size), mm and Spacing(mm, "header"))  # type: ignore[arg-type]


def _pixels(reader: Any) -> np.ndarray:
    from SimpleITK import GetArrayFromImage

    width, height = (reader.GetSize()[axis] for axis in _axes(reader))
    return GetArrayFromImage(reader.Execute()).reshape(height, width, -1)


def decode(path: Path, kind: str) -> np.ndarray:
    """(rows, columns, channels). Of DICOM, ITK applies the rescale and the palette, and inverts MONOCHROME1."""
    with _reader(path, kind) as reader:
        return _pixels(reader)


def read_header(path: Path, kind: str) -> Header:
    with _reader(path, kind) as reader:
        return _header(reader)


def read(path: Path, kind: str) -> tuple[Header, np.ndarray]:
    with _reader(path, kind) as reader:
        header = _header(reader)
        if kind not in READERS:  # ITK fills up a NIfTI that is cut short, where nibabel raises
            import nibabel

            np.asanyarray(nibabel.load(reader.GetFileName(), mmap=False).dataobj)  # type: ignore[attr-defined]
        return header, _pixels(reader)


def turned(stored: np.ndarray, orientation: int) -> np.ndarray:
    transposed, x, y = TURNS[orientation]
    return (stored.swapaxes(0, 1) if transposed else stored)[:: -1 if y else 1, :: -1 if x else 1]


def to_world(path: Path, kind: str, header: Header) -> np.ndarray:
    """The (3, 3) matrix from (x, y, 1), in the pixels of the image as a viewer shows it, to LPS."""
    with _reader(path, kind) as reader:
        dims, axes = reader.GetDimension(), _axes(reader)
        steps = np.reshape(reader.GetDirection(), (dims, dims)) * reader.GetSpacing()
        stored = np.pad(np.c_[steps[:, axes], reader.GetOrigin()], ((0, 1), (0, 0)))[:3]
    (transposed, *reversed_axes), to_stored = TURNS[header.exif_orientation], np.eye(3)
    for axis in np.flatnonzero(reversed_axes):
        to_stored[axis, axis], to_stored[axis, 2] = -1, header.size[axis] - 1
    return stored @ (to_stored[[1, 0, 2]] if transposed else to_stored)
