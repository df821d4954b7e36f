"""Finding and decoding image files. Each reader has `read_header` and `read`."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from anatomark.data.images import itk
from anatomark.data.images.header import MAX_PIXELS, TOO_LARGE, Header, as_spacing
from anatomark.data.images.kinds import RASTER_EXTENSIONS, find_images, kind_of
from anatomark.errors import ImageError

__all__ = ["as_grey", "as_spacing", "find_images", "read_header", "read_image", "read_with_header", "to_world"]


@contextmanager
def _reader_of(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        kind = kind_of(path)
        module = "dicom" if kind == ".dcm" else "raster" if kind in (None, *RASTER_EXTENSIONS) else "itk"
        yield import_module(f"{__name__}.{module}"), kind
    except Exception as error:  # decoders raise many types on damaged files
        raise ImageError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_header(path: Path) -> Header:
    with _reader_of(path) as (reader, kind):
        return reader.read_header(path, kind)


def read_with_header(path: Path) -> tuple[Header, np.ndarray]:
    with _reader_of(path) as (reader, kind):
        header, pixels = reader.read(path, kind)
        return header, as_grey(pixels)


def read_image(path: Path) -> np.ndarray:
    """Grey values (rows, columns) at the file's own depth, turned as a viewer shows them."""
    return read_with_header(path)[1]


def to_world(path: Path) -> np.ndarray:
    """The (3, 3) matrix from a pixel (x, y, 1) to where 3D Slicer shows it, in LPS."""
    with _reader_of(path) as (reader, kind):
        return itk.to_world(path, kind, reader.read_header(path, kind))


def as_grey(pixels: Any) -> np.ndarray:
    """Check an array (rows, columns[, 1, 3 or 4 channels]) and make it grey."""
    array = np.asarray(pixels)
    coloured = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if array.dtype.kind not in "buif" or array.size == 0 or not (array.ndim == 2 or coloured):
        raise ImageError(f"an image is (rows, columns) or (rows, columns, channels), not {array.dtype} {array.shape}")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise ImageError(f"the array {TOO_LARGE}")
    if coloured:
        array = array[..., 0] if array.shape[2] == 1 else array[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ImageError("the image holds values that are not finite")
    return np.require(array, np.uint8 if array.dtype == np.uint8 else np.float32, ["C", "W"])
