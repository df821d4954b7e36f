"""3D Slicer's point lists, `.mrk.json` and `.fcsv`: a file for each image, named after it, in world coordinates."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np

from anatomark import files
from anatomark.data.labels.record import Record, name_of, position

SCHEMA = "https://raw.githubusercontent.com/Slicer/Slicer/main/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.0.json#"
TO_LPS = {"LPS": [1, 1, 1], "1": [1, 1, 1], "RAS": [-1, -1, 1], "0": [-1, -1, 1]}
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"


def _record(path: Path) -> Record:
    return Record(
        re.sub(r"(\.mrk)?\.(json|fcsv)$", "", path.as_posix(), flags=re.I),
        str(path),
        named_after_image=True,
        in_world=True,
    )


def _in_lps(point: list[float], system: object) -> list[float]:
    if str(system).upper() not in TO_LPS:
        raise ValueError(f"its coordinate system is {system!r}, not LPS or RAS")
    return np.multiply(point, TO_LPS[str(system).upper()]).tolist()


def read_markups(content: dict[str, Any], path: Path) -> list[Record]:
    record = _record(path)
    for markup in content["markups"]:
        system, unit = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
        if (unit[0] if isinstance(unit, list) else unit) != "mm":
            raise ValueError(f"its coordinates are in {unit}, not mm")
        for point in markup.get("controlPoints", []) if markup["type"] == "Fiducial" else ():
            if point.get("positionStatus", "defined") == "defined":
                record.points.append((name_of(point["label"]), _in_lps(position(point["position"], 3), system)))
    return [record]


def read_fcsv(path: Path) -> list[Record]:
    """Without a header line that says otherwise, Slicer takes the points for RAS."""
    record, lines = _record(path), files.read_text(path).splitlines()
    found = (re.match(r'"?#\s*(\w+)\s*=\s*(.*?)[\s,"]*$', line) for line in lines)
    settings = {match[1].lower(): match[2] for match in found if match}
    columns = [name.strip().lower() for name in settings.get("columns", FCSV_COLUMNS).split(",")]
    rows = (line for line in lines if line.strip(", \t") and not line.lstrip('"').startswith("#"))
    for row in csv.DictReader(rows, columns, skipinitialspace=True):
        if row["label"] is None:
            raise ValueError(f"a row has fewer cells than the columns {','.join(columns)}")
        point = _in_lps(position([float(row[axis]) for axis in "xyz"], 3), settings.get("coordinatesystem", "RAS"))
        record.points.append((name_of(row["label"]), point))
    return [record]


def as_markups(points: dict[str, list[float]], notes: dict[str, str], to_world: np.ndarray) -> dict[str, Any]:
    control = [
        {"label": name, "description": notes[name], "position": (to_world @ [*point, 1]).round(6).tolist()}
        for name, point in points.items()
    ]
    return {"@schema": SCHEMA, "markups": [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": control}]}
