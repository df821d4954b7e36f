"""Finding and decoding image files."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from anatomark.errors import ImageError, InputError, check_number

FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
EXTENSIONS = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"}
OVERLAY_SUFFIX = ".overlay.jpg"  # our own pictures, which are never inputs
MAX_PIXELS = 80_000_000
TOO_LARGE = f"has more than the limit of {MAX_PIXELS // 10**6} million pixels"


def find_images(folder: Path) -> tuple[list[Path], int]:
    """The image files in a folder and below it, and the number of other files."""
    found, strays, seen = [], 0, set()

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(f for f in folders if not f.startswith(".") and Path(parent, f).resolve() not in seen)
        for name in sorted(names):
            # macOS writes a "._name" beside each file on foreign disks.
            if Path(name).suffix.lower() in EXTENSIONS and not name.startswith("._"):
                if not name.endswith(OVERLAY_SUFFIX):
                    found.append(Path(parent, name))
            else:
                strays += 1
    return found, strays


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is to be turned.
        with path.open("rb") as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(stream, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(TOO_LARGE)
            if image.format != "MPO" and getattr(image, "is_animated", False):  # an MPO's other frames are previews
                raise ValueError("holds several pictures; save each as a file of its own")
            yield image
    except UnidentifiedImageError as error:
        cause = "is empty" if path.stat().st_size == 0 else "is not a readable PNG, JPEG, BMP or TIFF image"
        raise ImageError(f"{path}: {cause}") from error
    except Image.DecompressionBombError as error:
        raise ImageError(f"{path}: {TOO_LARGE}") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise ImageError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_image(path: Path) -> np.ndarray:
    """Grey values (rows, columns) at the file's own depth, turned as a viewer shows them."""
    with _opened(path) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        deep = image.mode in ("L", "I", "F") or image.mode.startswith("I;16")  # convert("L") would clip these
        return as_grey(np.array(image if deep else image.convert("L")))


def image_size(path: Path) -> tuple[int, int]:
    """(width, height) as `read_image` gives them, from the header."""
    with _opened(path) as image:
        # Pillow turns a TIFF itself, and reports the turned size.
        turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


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


def as_spacing(spacing: float | Sequence[float] | None, spatial_dims: int = 2) -> list[float] | None:
    """Millimetres per pixel along (x, y), from one value or one for each axis."""
    if spacing is None:
        return None
    values: list[Any] = list(spacing) if isinstance(spacing, list | tuple | np.ndarray) else [spacing]
    if len(values) not in (1, spatial_dims):
        raise InputError(f"a spacing is one value, or one for each of {spatial_dims} axes, not {spacing!r}")
    for value in values:
        check_number("the spacing in millimetres per pixel", value, 0.001, 10)
    if max(values) > 10 * min(values):
        raise InputError(f"the spacing {spacing!r} is more than ten times larger along one axis than another")
    return [float(value) for value in values] * (spatial_dims // len(values))
