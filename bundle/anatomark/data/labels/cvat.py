"""CVAT for images 1.1: one XML file, with a single point or a skeleton's node for each landmark."""

from pathlib import Path
from xml.etree import ElementTree

from anatomark import files
from anatomark.data.labels.record import Record, name_of, position


def read_cvat(path: Path) -> list[Record]:
    root, records = ElementTree.fromstring(files.read_text(path)), []
    if root.tag != "annotations" or root.find("image") is None:
        raise ValueError("it lists no images; export it as 'CVAT for images 1.1'")
    for image in root.iter("image"):
        name, subset = image.attrib["name"], image.get("subset", "")
        record = Record(name, f"{path}, image {name}", size=(int(image.attrib["width"]), int(image.attrib["height"])))
        if subset.lower().startswith(("train", "val", "test")):  # and CVAT saves each subset's images in its folder
            record.image, record.other_name, record.split = f"{subset}/{name}", name, subset
        for shape in image.iter("points"):
            label, points = shape.attrib["label"], shape.attrib["points"].split(";")
            if len(points) > 1:
                record.faults.append(
                    f"the shape {label!r} holds {len(points)} points, which have no names of their own"
                )
            elif shape.get("outside") != "1":
                record.points.append((name_of(label), position([float(value) for value in points[0].split(",")])))
        records.append(record)
    return records
