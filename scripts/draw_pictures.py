"""Redraw the pictures in docs/pictures, from a model of phantoms such as the demo's."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import anatomark
from anatomark.data.phantom import draw_phantom

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
model = parser.parse_args().model
pictures = Path(__file__).resolve().parents[1] / "docs" / "pictures"
pictures.mkdir(exist_ok=True)

with tempfile.TemporaryDirectory() as scratch:
    work = Path(scratch)
    pixels, points = draw_phantom(np.random.default_rng(7))
    image, (x, y) = Image.fromarray(pixels), points[anatomark.load(model).names.index("index PIP")]
    ImageDraw.Draw(image).rectangle((x - 20, y - 22, x + 26, y + 20), fill=235)
    image.save(work / "scan.png")
    anatomark.predict(work / "scan.png", model, work)
    energies, priors = anatomark.explain(work / "scan.png", model, work, landmark="index PIP")
    anatomark.make_phantoms(work / "phantoms", seed=7)
    anatomark.evaluate(work / "phantoms", model, work, occlusion="grey", draws=10)
    Image.open(work / "scan.png.overlay.jpg").save(pictures / "overlay.png", optimize=True)
    for name, path in {"energies": energies, "priors": priors, "errors": work / "evaluation-grey.png"}.items():
        shutil.copyfile(path, pictures / f"{name}.png")
