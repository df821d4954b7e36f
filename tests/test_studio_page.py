"""Whole jobs in the studio: the real command, in real browsers."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from safetensors.torch import save_file

import anatomark
from anatomark.io.dataset import load_dataset
from anatomark.networks import ResNetEncoder
from browsers import drag, free_port, handle, middle, on_screen, shown, text, until

TIPS = ["thumb tip", "index tip", "little tip"]


@pytest.fixture
def scans(few_phantoms):
    return Path(shutil.copytree(few_phantoms / "images", "scans"))


@pytest.fixture
def studio():
    """Start the command, always on one port. Returns its process and its address."""
    port = free_port()
    with ExitStack() as running:

        def start(*arguments):
            command = [sys.executable, "-m", "anatomark", "studio", *arguments, "--no-browser", "--port", str(port)]
            log = running.enter_context(Path("studio.log").open("w"))
            process = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            running.callback(process.terminate)
            return process, until(lambda: re.search(r"http://\S+", Path("studio.log").read_text()))[0]

        yield start


@pytest.fixture
def cached_encoder(tmp_path, monkeypatch):
    """Random weights, where the hub's client would have cached the pretrained ones."""
    name, revision = ResNetEncoder.source.split("@")
    (snapshot := tmp_path / f"hub/models--{name.replace('/', '--')}/snapshots/{revision}").mkdir(parents=True)
    weights = {key: tensor.contiguous() for key, tensor in ResNetEncoder().state_dict().items()}
    save_file(weights, snapshot / "model.safetensors")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


def stored(name):
    """The points on disk, by their names."""
    path = Path("scans/anatomark/labels", f"{name}.json")
    values = json.loads(path.read_text())["work"]["values"] if path.exists() else {}
    return {key[6:]: each["position"] for key, each in values.items() if key.startswith("point:")}


def test_from_nothing_to_labels_with_the_mouse_and_with_keys_alone(any_browser, studio, scans, few_phantoms):
    page, data = any_browser, load_dataset(few_phantoms)
    page.goto(studio(scans, "--spacing", "0.6")[1])
    until(lambda: text(page, "dialog[open]"))
    page.keyboard.type("".join(f"{name}\n" for name in TIPS) + "\n")
    until(lambda: text(page, "#prompt") == "Click 1. thumb tip" and not text(page, "dialog[open]"))
    first = shown(page)
    (case,) = [each for each in data.select("all") if each.image.name == first]
    points, size = case.points[list(map(data.anatomy.index, TIPS))], Image.open(case.image).size
    until(lambda: page.evaluate("document.querySelector('.pane').dataset.slice"))
    for point in points:
        page.mouse.click(*on_screen(page, point, size).round())
    page.keyboard.press("Enter")
    second = shown(page, besides=first)
    until(lambda: page.evaluate("document.querySelector('#example').naturalWidth"))
    for key in ("Space", "a", "ArrowRight", "ArrowRight", "ArrowDown", "Space", "Enter"):
        page.keyboard.press(key)
    shown(page, besides=second)
    until(lambda: (text(page, "#saving"), text(page, "#summary")) == ("Saved", "3 of 5 images left"))

    labels = {
        each.image.name: each.points
        for each in anatomark.import_labels(scans, scans / "anatomark/labels", "set", trust_labels=True).select("all")
    }
    np.testing.assert_allclose(labels[first], points, atol=0.7)
    np.testing.assert_array_equal(labels[second] - labels[second][0], [[0, 0], [np.nan] * 2, [2, 1]])
    assert all(path.read_bytes() == (few_phantoms / "images" / path.name).read_bytes() for path in scans.glob("*.png"))


def test_nothing_is_lost_by_a_second_tab_a_killed_server_or_a_reload(open_page, studio, scans):
    process, url = studio(scans, "--anatomy", "phantom")
    first, second = open_page(url), open_page(url)
    for page in (first, second):
        page.click("#images >> text=002.png")
        shown(page, "002.png")
    second.click("tr[data-index='5']")
    for page, offset in ((first, -40), (second, 40)):
        page.mouse.click(*middle(page, "#stage") + offset)
    until(lambda: len(stored("002.png")) == first.locator(".handle").count() == 2)

    process.kill()
    drag(first, handle(first, 5), [0, 30])
    until(lambda: text(first, "#saving").startswith("Not saved"))
    before = stored("002.png")
    for page in (first, second):
        page.close()
    later = open_page(studio(scans)[1])
    until(lambda: stored("002.png") != before)
    later.click("#images >> text=002.png")
    shown(later, "002.png")
    later.reload()
    shown(later, "002.png")
    later.keyboard.press("z")
    until(lambda: stored("002.png") == before)


def test_a_corrected_model_is_exported_with_its_dataset_and_results(open_page, studio, scans, calibrated):
    page = open_page(studio(scans, "--model", calibrated, "--spacing", "0.6")[1])
    first = shown(page)
    drag(page, handle(page, 3), [9, 0])
    page.keyboard.press("Enter")
    shown(page, besides=first)
    page.keyboard.press("u")
    page.click("#export")
    folder = Path(until(lambda: text(page, "#export-text code"), 120))
    data = load_dataset(folder / "dataset")
    assert ([case.image.name for case in data.select("all")], len(data.unlabelled)) == ([first], 3)
    assert data.select("all")[0].points[3].tolist() == stored(first)[data.anatomy.names[3]]
    results = [json.loads(path.read_text()) for path in sorted((folder / "results").glob("*.png.json"))]
    assert len(results) == 5
    assert results[0]["landmarks"] == anatomark.load(folder / "model")(scans / "000.png")["landmarks"]


@pytest.mark.usefixtures("cached_encoder")
def test_training_starts_by_itself_and_leaves_the_open_image_alone(open_page, studio, few_phantoms):
    data = load_dataset(shutil.copytree(few_phantoms, "set"))
    shutil.copy(data.select("test")[0].image, "set/images/new.png")
    page = open_page(studio("set/images", "--labels", "set")[1])
    assert shown(page) == "new.png"
    until(lambda: page.is_enabled("#suggest") or "failed" in text(page, "#activity"), 400)
    assert (page.is_enabled("#suggest"), page.locator(".handle").count()) == (True, 0), text(page, "#activity")


def test_a_point_in_an_oblique_order_of_axes_is_placed_where_it_shows(open_page, studio):
    voxels = np.zeros((30, 40, 50), np.int16)
    voxels[14:17, 7:10, 36:39] = 1000
    volume = sitk.GetImageFromArray(voxels)
    volume.SetSpacing([1.5, 1.5, 1.875]), volume.SetDirection([0, -1, 0, 1, 0, 0, 0, 0, 1])
    Path("scans").mkdir()
    sitk.WriteImage(volume, "scans/head.nrrd")
    page = open_page(studio("scans", "--anatomy", "spine")[1])
    assert "1.5 x 1.5 x 1.875 mm a voxel" in text(page, "#facts")
    page.keyboard.press("h")
    page.screenshot(path="page.png", clip=(pane := page.locator(".pane").first.bounding_box()))
    bright = np.argwhere(np.array(Image.open("page.png").convert("RGB")).min(-1)[40:-40, 40:-40] > 250) + 40.5
    x, y = bright.mean(0)[::-1]
    assert (x > pane["width"] / 2, y > pane["height"] / 2) == (True, True)  # the patient's left and back
    page.mouse.click(pane["x"] + x, pane["y"] + y)
    (point,) = until(lambda: stored("head.nrrd")).values()
    np.testing.assert_allclose(point, [37, 8, 15], atol=0.2)
