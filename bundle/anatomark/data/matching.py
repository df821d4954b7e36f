"""Finding the image file and the anatomy that labels refer to."""

import difflib
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from anatomark.data.anatomy import Anatomy, anatomy_for, fold
from anatomark.data.images.kinds import without_extension
from anatomark.data.labels import Record
from anatomark.errors import InputError


def _parts(path: object) -> tuple[str, ...]:
    """Folders and the name without its extension, whatever the system and letter case."""
    pure = PureWindowsPath(unicodedata.normalize("NFC", str(path)).casefold())  # splits at / and at \
    return (*[part for part in pure.parts[:-1] if part != ".."], without_extension(pure.name))


def _key(stem: str) -> str:
    return stem.lstrip("0") if stem.isdigit() else stem  # spreadsheets drop leading zeros


class ImageIndex:
    """Matches `001`, `001.jpg` or `C:\\scans\\001.bmp` to the one image below `root` that it can mean."""

    def __init__(self, images: Sequence[Path], root: Path) -> None:
        self.images: dict[str, list[tuple[Path, tuple[str, ...], tuple[str, ...]]]] = {}
        for image in images:
            *below, stem = _parts(image.relative_to(root))
            self.images.setdefault(_key(stem), []).append((image, tuple(below), _parts(image.absolute())[:-1]))

    def of(self, record: Record) -> Path | None:
        """A file for one image is named after it, and may lie in any folders, or in ones like the image's."""
        if not record.named_after_image:
            return self.find(record.image) or (self.find(record.other_name) if record.other_name else None)
        parts = record.image.split("/")
        found = (self.find("/".join(parts[start:])) for start in range(len(parts)))
        return next(filter(None, found), None) or (self.find(record.other_name) if record.other_name else None)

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
        found = [i for i in found if name in (i.name, without_extension(i.name))] or found
        if len(found) > 1:
            raise InputError(f"{reference!r} could be {' or '.join(map(str, found[:3]))}; give its folder too")
        return found[0] if found else None


def _ends_with(whole: tuple[str, ...], end: tuple[str, ...]) -> bool:
    return not end or whole[-len(end) :] == end


def choose_anatomy(records: list[Record], given: Anatomy | None, faults: list[str]) -> Anatomy:
    """The given one, or the labels' own; else the shipped one with their names, or one of just those names."""
    places: dict[str, list[tuple[str, Record]]] = {}
    for record in records:
        for name, _ in record.points:
            places.setdefault(fold(name), []).append((name, record))
    labelled = sum(bool(record.points) for record in records)
    names = [found[0][0] for found in places.values()]
    rare = {found[0][0] for found in places.values() if 2 * len(found) < labelled}
    anatomy = given or next(filter(None, (record.anatomy for record in records)), None) or anatomy_for(names, rare)
    for (name, record), *others in places.values():
        if anatomy.index(name) is None:
            more = f" (and {len(others)} more)" if others else ""
            close = "".join(
                f"; did you mean {each!r}?" for each in difflib.get_close_matches(name.lower(), anatomy.names, 1)
            )
            faults.append(f"{record.where}{more}: the anatomy {anatomy.name} does not know {name!r}{close}")
    return anatomy
