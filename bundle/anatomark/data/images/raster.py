"""PNG, JPEG, BMP and TIFF, through Pillow. Their DPI is never taken for a spacing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from anatomark.data.images import itk
from anatomark.data.images.header import SEVERAL, TOO_LARGE, Header
from anatomark.data.images.kinds import NAMED
from anatomark.threads import no_warnings


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is to be turned.
    with path.open("rb") as stream:
        try:
            with no_warnings():  # of a size that we refuse ourselves
                image = Image.open(stream, formats=("PNG", "JPEG", "BMP", "TIFF"))
        except UnidentifiedImageError:
            raise ValueError("is empty" if path.stat().st_size == 0 else f"is not a readable {NAMED} image") from None
        except Image.DecompressionBombError:
            raise ValueError(TOO_LARGE) from None
        yield image


def _header(image: Image.Image) -> Header:
    stored = Header(image.size)  # the limit comes first: finding a PNG's EXIF may decode it
    if image.format != "MPO" and getattr(image, "is_animated", False):  # an MPO's other frames are previews
        raise ValueError(SEVERAL)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    # Pillow turns a TIFF itself, and reports the turned size. ITK applies a TIFF's orientation 4 and no other.
    turned = image.format != "TIFF" and orientation in (5, 6, 7, 8)
    unapplied = orientation in range(2, 9) and (image.format, orientation) != ("TIFF", 4)
    return Header(stored.size[:: -1 if turned else 1], exif_orientation=orientation if unapplied else 1)


def read_header(path: Path, kind: str | None) -> Header:
    with _opened(path) as image:
        return _header(image)


def read(path: Path, kind: str | None) -> tuple[Header, np.ndarray]:
    with _opened(path) as image:
        # Pillow keeps only the high byte of 16-bit colour, which would leave 4 bits of a 12-bit radiograph.
        deep_colour = image.mode in ("RGB", "RGBA") and any(";16" in str(tile[3]) for tile in image.tile)
        header = _header(image)
        image.load()
        if deep_colour and kind in (".png", ".tif"):
            planes = itk.decode(path, kind)
            return header, itk.turned(planes[..., 0] if planes.shape[-1] == 2 else planes, header.exif_orientation)
        ImageOps.exif_transpose(image, in_place=True)
        deep = image.mode in ("L", "I", "F") or image.mode.startswith("I;16")  # convert("L") would clip these
        return header, np.array(image if deep else image.convert("L"))
