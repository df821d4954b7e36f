"""CSV tables of landmarks: wide (a row for each image) or long (a row for each point)."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from anatomark import files
from anatomark.data.anatomy import fold
from anatomark.data.images import as_spacing
from anatomark.data.labels.numbers import decimal_mark, parse_number
from anatomark.data.labels.record import Record
from anatomark.errors import InputError

HEADER_WITHIN = 30  # rows; a title may stand above it
# Headings of each kind of column, as `_plain` leaves them. The earlier of two wins.
ROLES = {
    "image": ["imagepath", "image", "imagename", "filename", "filepath", "file", "path", "imageid", "name", "id"],
    "landmark": ["landmark", "landmarkname", "point", "pointname", "keypoint", "label", "landmarkid", "name"],
    "x": ["x"],
    "y": ["y"],
    "subject": ["subject", "subjectid", "patient", "patientid"],
    "split": ["split"],
    "spacing": ["spacing", "spacingmm", "pixelspacing", "pixelspacingmm", "mmperpixel", "pixelsize", "pixelsizemm"],
}
AXIS_PATTERNS = [r"(?P<name>.+?)[\s_.:-]+(?P<axis>[xyz])", r"(?P<axis>[xyz])[\s_.:-]+(?P<name>.+)"]
AXIS_PATTERNS += [r"(?P<axis>[xyz])(?P<name>\d+)", r"(?P<name>.+)(?P<axis>[xyz])"]


def _without_unit(heading: str) -> str:
    return re.sub(r"[\s_]*[(\[]px[)\]]$|[\s_]*[(\[]pixels?[)\]]$|[\s_]+px$", "", heading, flags=re.I)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", _without_unit(heading).casefold())


@dataclass
class Header:
    roles: dict[str, int]
    points: dict[str, list[int]]  # the x and y columns of each landmark of a wide table
    spacing: list[int]
    width: int


def _point_columns(cells: list[str], where: str) -> dict[str, list[int]]:
    names: dict[str, str] = {}
    axes: dict[str, dict[str, int]] = {}
    marked = set()  # "apex" and "sex" end in x too: only a separator or a number makes a lone column an error
    for column, cell in enumerate(cells):
        for pattern in AXIS_PATTERNS:
            if found := re.fullmatch(pattern, _without_unit(cell), re.I | re.S):
                name = names.setdefault(fold(found["name"]), found["name"])
                if axes.setdefault(name, {}).setdefault(found["axis"].lower(), column) != column:
                    raise InputError(f"{where}: the column {cell!r} is there twice")
                if pattern != AXIS_PATTERNS[-1]:
                    marked.add(name)
                break
    whole = {name: [found["x"], found["y"]] for name, found in axes.items() if found.keys() >= {"x", "y"}}
    for name, columns in axes.items() if whole else ():
        if (name in marked or name in whole) and columns.keys() != {"x", "y"}:
            raise InputError(f"{where}: landmark {name!r} has the columns {', '.join(columns)}; it needs x and y")
    return whole


def _header(cells: list[str], where: str) -> Header | None:
    plain = [_plain(cell) for cell in cells]
    roles: dict[str, int] = {}
    for role, headings in ROLES.items():
        free = [h for h in headings if h in plain and plain.index(h) not in roles.values()]
        if free:
            if plain.count(free[0]) > 1:
                raise InputError(f"{where}: the column {free[0]!r} is there twice")
            roles[role] = plain.index(free[0])
    points = _point_columns(cells, where)
    spacing = [roles["spacing"]] if "spacing" in roles else []
    for name in [name for name in points if _plain(name) in ROLES["spacing"]]:
        spacing = points.pop(name)
    if "image" not in roles or not (points or roles.keys() >= {"landmark", "x", "y"}):
        return None
    if "z" in plain and not points:
        raise InputError(f"{where}: has a z column, and only 2D images are supported")
    return Header(roles, points, spacing, len(cells))


def _rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _split_header(path: Path) -> tuple[Header, list[tuple[str, list[str]]], str]:
    text = files.read_text(path)
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter, path)
        for where, cells in itertools.islice(rows, HEADER_WITHIN):
            if header := _header(cells, where):
                return header, [row for row in rows if row[1] != cells], delimiter
    raise InputError(
        f"{path}: found no header. A table needs an `image` column, and either `NAME_x` and `NAME_y` "
        "for each landmark or the columns `landmark`, `x` and `y`, all in pixels"
    )


def _describe(record: Record, found: dict[str, str], spacing: list[float], where: str) -> None:
    """Take an image's own columns from a row. A long table may repeat them, but not change them."""
    try:
        known = None if all(map(math.isnan, spacing)) else as_spacing(spacing)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for name, value in (("spacing_mm", known), ("subject", found.get("subject")), ("split", found.get("split"))):
        if value and getattr(record, name) not in (None, value):
            raise InputError(f"{where}: gives {record.image} another {name} than {record.where} does")
        if value:
            setattr(record, name, value)


def read_table(path: Path) -> list[Record]:
    header, rows, delimiter = _split_header(path)
    point_columns = list(header.points.values()) or [[header.roles["x"], header.roles["y"]]]
    numeric = [*itertools.chain(*point_columns), *header.spacing]
    rows = [row for row in rows if not row[1][0].startswith("#") or len([c for c in row[1] if c]) > 1]
    for where, cells in rows:
        if any(cells[header.width :]) or len(cells) <= max(*itertools.chain(*point_columns), header.roles["image"]):
            raise InputError(f"{where}: has {len(cells)} cells where the header has {header.width}")
        cells += [""] * (header.width - len(cells))
    mark = decimal_mark(((where, cells[column]) for where, cells in rows for column in numeric), delimiter)

    records: dict[str, Record] = {}
    for where, cells in rows:
        found = {role: cells[column] for role, column in header.roles.items()}
        if not found["image"] or not (header.points or found["landmark"]):
            raise InputError(f"{where}: names no {'landmark' if found['image'] else 'image'}")
        record = records.setdefault(where if header.points else found["image"], Record(found["image"], where))
        _describe(record, found, [parse_number(cells[column], mark, where) for column in header.spacing], where)
        for name, columns in zip(header.points or [found["landmark"]], point_columns, strict=True):
            point = [parse_number(cells[column], mark, where) for column in columns]
            if math.isnan(point[0]) != math.isnan(point[1]):
                raise InputError(f"{where}: landmark {name!r} has only one of x and y")
            record.points.append((name, point))
    if not records:
        raise InputError(f"{path}: has a header but no rows")
    return list(records.values())
