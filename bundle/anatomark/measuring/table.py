"""Measurements as the columns of a spreadsheet."""

from typing import Any

from anatomark.data.anatomy import Anatomy


def spacing_headings(dims: int) -> list[str]:
    return [f"spacing_{axis}" for axis in "xyz"[:dims]]


def headings(anatomy: Anatomy, intervals: bool) -> list[str]:
    row = []
    for each in anatomy.measurements:
        parts = [each.unit, *["low", "high"] * intervals, *["class"] * bool(each.classes), *["notes"] * intervals]
        row += [f"{each.name} ({part})" for part in parts]
    return row


def cells(anatomy: Anatomy, measurements: list[dict[str, Any]], intervals: bool) -> list[object]:
    found, row = {entry["name"]: entry for entry in measurements}, []
    for each in anatomy.measurements:
        entry = found.get(each.name, {})
        row += [entry.get("value"), *(entry.get("interval", [None, None]) if intervals else ())]
        row += [entry.get("class")] * bool(each.classes) + [" ".join(entry.get("notes", []))] * intervals
    return row
