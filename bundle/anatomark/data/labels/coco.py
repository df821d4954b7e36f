"""COCO keypoints: one JSON file for many images."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from anatomark.data.labels.record import Record, name_of, position


def read_coco(content: dict[str, Any], path: Path) -> list[Record]:
    categories = {category["id"]: category for category in content["categories"]}
    records = {}
    for image in content["images"]:
        size = (image["width"], image["height"]) if image.get("width") and image.get("height") else None
        records[image["id"]] = Record(image["file_name"], f"{path}, image {image['id']}", size=size)
    for annotation in content["annotations"]:
        values, category = annotation.get("keypoints") or [], categories[annotation["category_id"]]
        names = category.get("keypoints") or []
        if values and len(values) != 3 * len(names):
            raise ValueError(
                f"{len(values) // 3} keypoints are labelled, but the category {category['name']!r} names {len(names)}; "
                'points pair by name, so list the names under the category\'s "keypoints"'
            )
        for name, start in zip(names, range(0, len(values), 3), strict=False):
            if values[start + 2]:  # 0 is unlabelled, 1 labelled but covered, 2 visible
                records[annotation["image_id"]].points.append((name_of(name), position(values[start : start + 2])))
    return list(records.values())


def as_coco(
    name: str, names: list[str], lines: list[list[int]], images: Iterable[tuple[str, list[int], np.ndarray]]
) -> dict[str, Any]:
    """Of each image's file name, size and keypoints (N, 3)."""
    entries, annotations = [], []
    for number, (file_name, (width, height), keypoints) in enumerate(images, 1):
        entries.append({"id": number, "file_name": file_name, "width": width, "height": height})
        if len(known := keypoints[keypoints[:, 2] > 0, :2]):
            extent = np.ptp(known, axis=0).round(2)
            annotation = {"id": number, "image_id": number, "category_id": 1, "iscrowd": 0, "num_keypoints": len(known)}
            annotation |= {"bbox": [*known.min(0), *extent], "area": round(extent.prod(), 2)}  # type: ignore[dict-item]
            flat = [value for x, y, visible in keypoints.tolist() for value in (x, y, int(visible))]
            annotations.append({**annotation, "keypoints": flat})
    skeleton = [[a + 1, b + 1] for line in lines for a, b in itertools.pairwise(line)]
    category = {"id": 1, "name": name, "supercategory": "anatomy", "keypoints": names, "skeleton": skeleton}
    info = {"description": "Model-labelled by Anatomark"}
    return {"info": info, "licenses": [], "images": entries, "annotations": annotations, "categories": [category]}
