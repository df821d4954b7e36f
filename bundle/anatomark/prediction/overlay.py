"""The picture that goes with a result: the radiograph with its named points."""

import functools
from typing import Any

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from anatomark import geometry

SIDE = 900  # of the radiograph, in pixels of the picture
LINE = 18
COLOURS = {"ok": (255, 214, 10), "hidden": (255, 110, 199), "outside": (90, 200, 250)}
BACKGROUND = (24, 24, 24)


@functools.lru_cache(4096)
def _lettering(text: str, colour: tuple[int, int, int]) -> Image.Image:
    """Outlined text. A batch repeats the same few, and rendering them is most of a picture's cost."""
    font = ImageFont.load_default(13)
    tile = Image.new("RGBA", (round(font.getlength(text)) + 4, LINE))
    ImageDraw.Draw(tile).text((2, 1), text, colour, font, stroke_width=1, stroke_fill="black")
    return tile


def _free_corner(x: float, y: float, tile: Image.Image, taken: list[tuple[float, ...]]) -> tuple[int, int]:
    """Where beside a point its number covers the fewest other points and numbers."""
    width, height = tile.width, LINE - 4
    corners = [(x + dx, y + dy) for dy in (-height / 2, -height - 2, 2) for dx in (4, -4 - width)]

    def clashes(at: tuple[float, float]) -> int:
        return sum(at[0] < r and at[0] + width > le and at[1] < b and at[1] + height > t for le, t, r, b in taken)

    left, top = min(corners, key=clashes)
    taken.append((left, top, left + width, top + height))
    return round(left), round(top) - 2


def draw_overlay(image: Tensor, to_input: Tensor, landmarks: list[dict[str, Any]]) -> Image.Image:
    """Draw on a preprocessed image (1, y, x). Points beyond it are listed, and drawn at its edge."""
    source = geometry.size_of(image[None])
    size = [max(1, round(n * SIDE / max(source))) for n in source]
    to_picture = (to_input @ geometry.scaling(torch.tensor(source) / torch.tensor(size))).inverse()
    exact = geometry.apply(to_picture, torch.tensor([landmark["position"] for landmark in landmarks]))
    points = exact.clamp(torch.zeros(2), torch.tensor(size) - 1.0).tolist()

    legend = []
    for number, landmark in enumerate(landmarks, 1):
        note = "" if landmark["status"] == "ok" else f" ({landmark['status']})"
        legend.append(
            _lettering(f"{number}  {' '.join(landmark['name'].split())[:40]}{note}", COLOURS[landmark["status"]])
        )
    rows = SIDE // LINE - 1
    column = max(tile.width for tile in legend) + 20
    height = max(size[1], LINE * (min(len(legend), rows) + 1))
    picture = Image.new("RGB", (size[0] + column * -(-len(legend) // rows), height), BACKGROUND)
    grey = (image[0].numpy() * 255).astype("uint8")  # in torch, this thread would start a second pool of workers
    picture.paste(Image.fromarray(grey).resize((size[0], size[1]), Image.Resampling.BILINEAR))

    draw = ImageDraw.Draw(picture)
    taken: list[tuple[float, ...]] = [(x - 3, y - 3, x + 3, y + 3) for x, y in points]
    for index, (landmark, (x, y), entry) in enumerate(zip(landmarks, points, legend, strict=True)):
        colour = COLOURS[landmark["status"]]
        draw.circle((round(x), round(y)), 3, colour, "black")
        tile = _lettering(str(index + 1), colour)
        picture.paste(tile, _free_corner(x, y, tile, taken), tile)
        picture.paste(entry, (size[0] + 10 + column * (index // rows), LINE // 2 + LINE * (index % rows)), entry)
    return picture
