"""Reading and writing files so that errors name them and nothing is left half written."""

import csv
import functools
import io
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from anatomark.errors import InputError
from anatomark.io.outputs import atomic as atomic
from anatomark.io.outputs import content_hash
from anatomark.io.outputs import refuse_existing as refuse_existing

PathLike = str | os.PathLike[str]
MAX_TEXT_BYTES = 256 * 2**20
FORMULA = re.compile(r"'*\s*[-+=@\t\r]")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the bundle's folders inside the package; a checkout has them at its root.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_TEXT_BYTES >> 20} MB")
        text = path.read_bytes().decode("utf-8-sig")
        return text.replace("\r", "" if "\n" in text else "\n")  # joined files have stray ones within their lines
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON: {error}") from error


def digest(path: Path) -> str:
    """Remembered while the file is unchanged, since training asks for each image's more than once."""
    status = path.stat()
    return _digest(path.absolute(), status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(2**16)
def _digest(path: Path, *state: int) -> str:
    return content_hash(path)


def write_text(path: Path, text: str, folder: Path | None = None) -> None:
    """Here and below, `folder` is the output folder whose record the file enters, if that is not its own folder."""
    with atomic(path, folder) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")  # a file name may be any bytes


def write_bytes(path: Path, content: bytes, folder: Path | None = None) -> None:
    with atomic(path, folder) as partial:
        partial.write_bytes(content)


def copy(source: Path, target: Path, folder: Path | None = None) -> None:
    with atomic(target, folder) as partial:
        shutil.copyfile(source, partial)


def as_png(figure: Any, dpi: int = 120) -> bytes:
    """Draw a Matplotlib figure."""
    figure.savefig(stream := io.BytesIO(), format="png", dpi=dpi)
    return stream.getvalue()


def save_figure(path: Path, figure: Any, dpi: int = 120) -> None:
    write_bytes(path, as_png(figure, dpi))


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    cells = ([f"'{c}" if isinstance(c, str) and FORMULA.match(c) else c for c in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """For spreadsheets, which need a byte order mark to know UTF-8."""
    write_text(path, "\ufeff" + as_csv(rows))


def as_typed(cell: str) -> str:
    """Without the apostrophe that `write_csv` adds, and with the bytes of a file name that it had to escape."""
    if "\\udc" in cell:
        cell = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), cell)
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def free_folder(stem: Path) -> Path:
    """Return the first of `stem`, `stem-2`, ... that does not exist, for output that the user gave no place for."""
    names = (stem if number == 1 else stem.with_name(f"{stem.name}-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def relative(path: Path, folder: Path) -> str:
    """Return how a file in `folder` refers to `path`. A link stays a link."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()


def distinct_names(paths: Sequence[PathLike]) -> list[str]:
    """Name each path by as few of its last parts as tell them all apart, without a file's extension."""
    parts = [
        (path if path.is_dir() else path.with_name(re.sub(r"\.[a-z]{3,4}\b", "", path.name))).parts
        for path in map(Path, map(os.path.abspath, paths))
    ]
    for count in range(1, max(map(len, parts)) + 1):
        names = ["-".join(each[-count:]).lstrip("/") for each in parts]
        if len(set(map(str.casefold, names))) == len(paths):
            return names
    return [f"{each[-1]}-{number}" for number, each in enumerate(parts, 1)]


def several(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def as_path(value: object, option: str) -> Path:
    """monai.bundle reads a command-line value such as `2024_01` as a number, which loses its spelling."""
    if not isinstance(value, str | os.PathLike) or value == "":
        raise InputError(f"{option} must be a path, not {value!r}; write a name that looks like a number as ./NAME")
    return Path(value)


def as_json(content: object) -> str:
    """Return indented JSON, with each list of numbers on one line."""
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    return re.sub(r"\[\n([-+\d.e,\s]+)\]", lambda m: f"[{' '.join(m[1].split())}]", text) + "\n"


def write_json(path: Path, content: object, folder: Path | None = None) -> None:
    write_text(path, as_json(content), folder)
