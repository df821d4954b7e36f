"""Finding the image file that a label, or a line of a split file, refers to."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from anatomark.data.images import EXTENSIONS
from anatomark.errors import InputError


def _parts(path: object) -> tuple[str, ...]:
    """Folders and the name without its extension, whatever the system and letter case."""
    pure = PureWindowsPath(unicodedata.normalize("NFC", str(path)).casefold())  # splits at / and at \
    stem = pure.stem if pure.suffix in EXTENSIONS else pure.name
    return (*[part for part in pure.parts[:-1] if part != ".."], stem)


def _key(stem: str) -> str:
    return stem.lstrip("0") if stem.isdigit() else stem  # spreadsheets drop leading zeros


class ImageIndex:
    """Matches `001`, `001.jpg` or `C:\\scans\\001.bmp` to the one image below `root` that it can mean."""

    def __init__(self, images: Sequence[Path], root: Path) -> None:
        self.images: dict[str, list[tuple[Path, tuple[str, ...], tuple[str, ...]]]] = {}
        for image in images:
            *below, stem = _parts(image.relative_to(root))
            self.images.setdefault(_key(stem), []).append((image, tuple(below), _parts(image.absolute())[:-1]))

    def find(self, reference: str) -> Path | None:
        *given, stem = _parts(reference)
        folders = tuple(given)
        fits = [
            (image, below)
            for image, below, above in self.images.get(_key(stem), [])
            if _ends_with(folders, below) or _ends_with(above, folders)
        ]
        name = PureWindowsPath(reference).name
        if folders:
            fits = [fit for fit in fits if fit[1] == folders] or [fit for fit in fits if fit[1]] or fits
        found = [image for image, _ in fits]
        found = [i for i in found if name in (i.name, i.stem)] or found
        if len(found) > 1:
            raise InputError(f"{reference!r} could be {' or '.join(map(str, found[:3]))}; give its folder too")
        return found[0] if found else None


def _ends_with(whole: tuple[str, ...], end: tuple[str, ...]) -> bool:
    return not end or whole[-len(end) :] == end
