"""LabelMe: a JSON file for each image, with a point shape for each landmark."""

from pathlib import Path
from typing import Any

from anatomark.data.labels.record import Record, name_of, position


def read_labelme(content: dict[str, Any], path: Path) -> list[Record]:
    """LabelMe pairs a file with the image of its own name; `imagePath` goes stale when both are renamed."""
    record = Record(
        path.with_suffix("").as_posix(), str(path), other_name=content.get("imagePath"), named_after_image=True
    )
    if content.get("imageWidth") and content.get("imageHeight"):
        record.size = content["imageWidth"], content["imageHeight"]
    for shape in content["shapes"]:
        if len(shape["points"]) == 1:  # boxes, lines and polygons have more
            record.points.append((name_of(shape["label"]), position(shape["points"][0])))
    return [record]


def as_labelme(points: dict[str, list[float]], size: list[int], image_path: str) -> dict[str, Any]:
    shapes: list[dict[str, Any]] = [
        {"label": name, "points": [point], "group_id": None, "description": "", "shape_type": "point", "flags": {}}
        for name, point in points.items()
    ]
    image = {"imagePath": image_path, "imageData": None, "imageHeight": size[1], "imageWidth": size[0]}
    return {"version": "5.0.1", "flags": {}, "shapes": shapes, **image}
