"""The picture that goes with a result: the radiograph with its named points and their regions."""

import functools
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from anatomark import geometry

SIDE = 900  # of the radiograph, in pixels of the picture
LINE = 18
COLOURS = {"ok": (255, 214, 10), "uncertain": (255, 128, 40), "hidden": (255, 110, 199), "outside": (90, 200, 250)}
VERDICTS = {"accept": (120, 220, 140), "review": COLOURS["uncertain"], "reject": (255, 96, 96)}
BACKGROUND = (24, 24, 24)


@functools.lru_cache(4096)
def lettering(text: str, colour: tuple[int, int, int]) -> Image.Image:
    """Outlined text. A batch repeats the same few, and rendering them is most of a picture's cost."""
    font = ImageFont.load_default(13)
    tile = Image.new("RGBA", (round(font.getlength(text)) + 4, LINE))
    ImageDraw.Draw(tile).text((2, 1), text, colour, font, stroke_width=1, stroke_fill="black")
    return tile


def _free_corner(x: float, y: float, tile: Image.Image, taken: list[tuple[float, ...]]) -> tuple[int, int]:
    """Where beside a point its number covers the fewest other points and numbers."""
    width, height = tile.width, LINE - 4
    corners = [(x + dx, y + dy) for dy in (-height / 2, -height - 2, 2) for dx in (4, -4 - width)]

    near = [box for box in taken if abs(box[0] - x) < 60 and abs(box[1] - y) < 40]

    def clashes(at: tuple[float, float]) -> int:
        return sum(at[0] < r and at[0] + width > le and at[1] < b and at[1] + height > t for le, t, r, b in near)

    left, top = min(corners, key=clashes)
    taken.append((left, top, left + width, top + height))
    return round(left), round(top) - 2


def _outlines(landmarks: list[dict[str, Any]], centres: Tensor, linear: Tensor) -> list[list[float]]:
    """Each region's edge in the picture, as x, y, x, y, ..."""
    shapes = np.array([landmark["region"]["shape"] for landmark in landmarks])
    values, axes = np.linalg.eigh(shapes)
    angles = np.linspace(0, 2 * np.pi, 33)
    edges = linear.numpy() @ axes @ (np.sqrt(values.clip(0))[..., None] * [np.cos(angles), np.sin(angles)])
    return (edges.transpose(0, 2, 1) + centres.numpy()[:, None]).reshape(len(shapes), -1).tolist()


def draw_overlay(image: Tensor, to_input: Tensor, result: dict[str, Any]) -> Image.Image:
    """Draw on a preprocessed image (1, y, x). Points beyond it are listed, and drawn at its edge."""
    landmarks, verdict = result["landmarks"], result["verdict"]
    source = geometry.size_of(image[None])
    size = [max(1, round(n * SIDE / max(source))) for n in source]
    to_picture = (to_input @ geometry.scaling(torch.tensor(source) / torch.tensor(size))).inverse()
    exact = geometry.apply(to_picture, torch.tensor([landmark["position"] for landmark in landmarks]))
    points = exact.clamp(torch.zeros(2), torch.tensor(size) - 1.0).tolist()

    turns = "".join(f", {turn}" for turn in ("mirrored", "inverted") if result[turn])
    legend = [lettering(verdict.upper() + turns, VERDICTS[verdict])]
    for number, landmark in enumerate(landmarks, 1):
        note = "" if landmark["status"] == "ok" else f" ({landmark['status']})"
        legend.append(
            lettering(f"{number}  {' '.join(landmark['name'].split())[:40]}{note}", COLOURS[landmark["status"]])
        )
    rows = SIDE // LINE - 1
    column = max(tile.width for tile in legend) + 20
    height = max(size[1], LINE * (min(len(legend), rows) + 1))
    picture = Image.new("RGB", (size[0] + column * -(-len(legend) // rows), height), BACKGROUND)
    grey = (image[0].numpy() * 255).astype("uint8")  # in torch, this thread would start a second pool of workers
    picture.paste(Image.fromarray(grey).resize((size[0], size[1]), Image.Resampling.BILINEAR))

    draw = ImageDraw.Draw(picture)
    if verdict != "reject":  # its regions would fill the picture
        for landmark, outline in zip(landmarks, _outlines(landmarks, exact, to_picture[:2, :2]), strict=True):
            draw.line(outline, COLOURS[landmark["status"]])
    draw.rectangle((size[0], 0, *picture.size), BACKGROUND)
    taken: list[tuple[float, ...]] = [(x - 3, y - 3, x + 3, y + 3) for x, y in points]
    for index, (landmark, (x, y)) in enumerate(zip(landmarks, points, strict=True)):
        colour = COLOURS[landmark["status"]]
        draw.circle((round(x), round(y)), 3, colour, "black")
        tile = lettering(str(index + 1), colour)
        picture.paste(tile, _free_corner(x, y, tile, taken), tile)
    for index, entry in enumerate(legend):
        picture.paste(entry, (size[0] + 10 + column * (index // rows), LINE // 2 + LINE * (index % rows)), entry)
    return picture
