import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

import anatomark
from browsers import Firefox

ROOT = Path(__file__).resolve().parents[1]
os.environ["HF_HUB_OFFLINE"] = "1"  # nothing in the tests may need the network
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # many tests need exact repeats, which a GPU does not give
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """One for all workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_cache(common_folder):
    os.environ["ANATOMARK_CACHE"] = str(common_folder)


@pytest.fixture(autouse=True)
def seeded_and_in_a_scratch_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("ANATOMARK_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "isbi2015").is_dir():
        pytest.skip("the real data is not redistributable; point ANATOMARK_DATA at it (see docs/benchmarks.md)")
    return folder


@pytest.fixture(scope="session")
def made_once(common_folder, tmp_path_factory):
    """The first worker to need a folder makes it. Each then gets a copy of its own."""

    def copy(name, make):
        with FileLock(common_folder / f"{name}.lock"):
            if not (made := common_folder / f"{name}-made").exists():
                make(unfinished := tmp_path_factory.mktemp("unfinished") / name)
                unfinished.rename(made)
        return shutil.copytree(made, tmp_path_factory.mktemp(name) / name)

    return copy


@pytest.fixture(scope="session")
def phantoms(made_once):
    """Twenty training images and four test images."""
    return made_once("phantoms", lambda out: anatomark.make_phantoms(out, count=24))


@pytest.fixture(scope="session")
def few_phantoms(made_once):
    """Four training images and one test image."""
    return made_once("few", lambda out: anatomark.make_phantoms(out, count=5, seed=1))


@pytest.fixture(scope="session")
def model(made_once, phantoms):
    """A small model, trained long enough to find the joints, and then moved."""
    return made_once("moved", lambda out: anatomark.train(phantoms, out, epochs=40, recipe="quick", validation=0.1))


@pytest.fixture(scope="session")
def predictor(model):
    return anatomark.load(model)


@pytest.fixture(scope="session")
def clinic(made_once):
    """Twenty-four images to calibrate on, and six test images."""
    return made_once("clinic", lambda out: anatomark.make_phantoms(out, count=30, seed=2))


@pytest.fixture(scope="session")
def calibrated(made_once, model, clinic):
    return made_once("calibrated", lambda out: anatomark.calibrate(clinic, model, out))


@pytest.fixture
def python():
    """Run a module in a process of its own."""

    def run(module, *arguments):
        return subprocess.run([sys.executable, "-m", module, *map(str, arguments)], capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("ANATOMARK_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on PATH, or its path in ANATOMARK_CHROMIUM")
    from playwright.sync_api import sync_playwright  # the server's environment has none

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """Open an address, or a copy of a file with no other beside it. An error on a page fails the test."""
    context, problems = browser.new_context(viewport={"width": 1280, "height": 720}, has_touch=True), []

    def open_page(where):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        is_file = not str(where).startswith("http")
        if is_file:
            page.on("console", lambda message: problems.append(message))
            page.on("request", lambda request: request.url.startswith("http") and problems.append(request))
        page.goto(Path(shutil.copy(where, "alone.html")).absolute().as_uri() if is_file else where)
        page.wait_for_selector("body[data-image]")
        return page

    yield open_page
    context.close()
    assert problems == []


@pytest.fixture(params=["chromium", "firefox"])
def any_browser(request, tmp_path):
    """A page in each browser, with the few methods that `browsers.Firefox` has too."""
    if request.param == "chromium":
        with request.getfixturevalue("browser").new_context(viewport={"width": 1280, "height": 720}) as context:
            yield context.new_page()
        return
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    with closing(Firefox(program, tmp_path)) as page:
        yield page
