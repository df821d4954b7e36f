"""The audit's pictures, and the page that shows them."""

from html import escape
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from anatomark.auditing.ranking import Suspect
from anatomark.prediction.overlay import lettering

SIDE = 360
LABEL, EXPECTED, OTHERS = (255, 96, 96), (80, 230, 140), (255, 214, 10)
STYLE = """body{font:15px system-ui,sans-serif;margin:1.5em;color:#222}main{display:flex;flex-wrap:wrap;gap:1.2em}
figure{margin:0;width:360px;overflow-wrap:anywhere;break-inside:avoid}figcaption{margin-top:.3em}"""


def draw_suspect(image: np.ndarray, suspect: Suspect) -> Image.Image:
    """A square round the label and its expected place, with the image's other labels for context."""
    label, expected = suspect.case.points[suspect.landmark], suspect.expected
    side = max(0.2 * max(image.shape), 1.5 * np.abs(label - expected).max())
    left, top = corner = ((label + expected - side) / 2).round().astype(int)
    crop = np.array(Image.fromarray(image).crop((left, top, left + round(side), top + round(side))), np.float32)
    low, high = np.percentile(crop[::4, ::4], [0.5, 99.5])
    grey = (255 * ((crop - low) / max(high - low, 1e-6)).clip(0, 1)).astype(np.uint8)
    picture = Image.fromarray(grey).resize((SIDE, SIDE), Image.Resampling.BILINEAR).convert("RGB")

    def place(point: np.ndarray) -> tuple[int, int]:
        x, y = (point - corner + 0.5) * SIDE / round(side)
        return int(x), int(y)

    draw = ImageDraw.Draw(picture)
    for point in suspect.case.points[np.isfinite(suspect.case.points[:, 0])]:
        draw.circle(place(point), 2, OTHERS)
    draw.line([place(label), place(expected)], "white")
    draw.circle(place(label), 4, LABEL, "black")
    draw.circle(place(expected), 6, None, EXPECTED, 2)
    for line, (text, colour) in enumerate((("label", LABEL), ("expected", EXPECTED), ("other labels", OTHERS))):
        tile = lettering(text, colour)
        picture.paste(tile, (4, 2 + 16 * line), tile)
    return picture


def describe_duplicate(pair: dict[str, Any]) -> str:
    sides = " = ".join(f"{image} ({split})" for image, split in zip(pair["images"], pair["splits"], strict=True))
    return sides + ("" if len(set(pair["splits"])) == 1 else ", ACROSS SPLITS")


def as_page(report: dict[str, Any], summary: str) -> str:
    duplicates = "".join(f"<li>{escape(describe_duplicate(pair))}</li>" for pair in report["duplicates"])
    figures = "".join(
        f'<figure><img src="{label["picture"]}" width="{SIDE}" height="{SIDE}" alt=""><figcaption>'
        f"<b>{label['rank']}. {escape(label['landmark'])}</b> in {escape(label['image'])} {escape(label['reason'])} "
        f"(score {label['score']:.1f}).</figcaption></figure>"
        for label in report["labels"]
        if label["picture"]
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Label audit</title><style>{STYLE}</style>'
        f"<h1>Label audit</h1><p>{escape(summary)}</p><h2>Duplicate images</h2>"
        f"{f'<ul>{duplicates}</ul>' if duplicates else '<p>None.</p>'}"
        f"<h2>The most suspect labels</h2><main>{figures}</main>"
    )
