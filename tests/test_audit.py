import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import stats

import anatomark
from anatomark import InputError
from anatomark.anatomy.definition import Anatomy
from anatomark.apps.audit import shape
from anatomark.io.dataset import Case, Dataset, load_dataset
from browsers import saved, shown


def test_a_label_is_judged_by_its_gaussian_conditional_given_those_that_are_there():
    rng = np.random.default_rng(0)
    covariance = stats.wishart(14, np.eye(10)).rvs(random_state=rng)
    points = 0.5 * rng.multivariate_normal(np.zeros(10), covariance)
    points[8:] = np.nan
    expected, misfit, _ = shape._judge(points.reshape(5, 2), np.linalg.inv(covariance))
    gain = covariance[:2, 2:8] @ np.linalg.inv(covariance[2:8, 2:8])
    offset = points[:2] - gain @ points[2:8]
    np.testing.assert_allclose(expected[0], gain @ points[2:8])
    assert misfit[0] == pytest.approx(offset @ np.linalg.solve(covariance[:2, :2] - gain @ covariance[2:8, :2], offset))
    assert np.isnan(misfit[4])


@pytest.fixture
def spoiled(clinic):
    data = load_dataset(clinic)
    cases = data.splits["training"]
    cases[3].points[[8, 13]] = cases[3].points[[13, 8]]
    cases[7].points[17] += [10 / 0.6, 0]
    cases[9].points[4] = np.nan
    copy = ImageOps.invert(ImageOps.mirror(Image.open(cases[0].image)))
    copy.resize((500, 600)).save("copy.jpg")
    points = ([copy.width - 1, 0] + cases[0].points * [-1, 1]) * np.divide((500, 600), copy.size)
    data.splits["test"].append(
        replace(
            cases[0], image=Path("copy.jpg").absolute(), points=points * np.where(np.arange(26) < 1, 1, np.nan)[:, None]
        )
    )
    names = [f"<b>{name}" if name == "ring MCP" else f"={name}" for name in data.anatomy.names]
    Dataset(Anatomy(names), data.splits).save(Path("set"))
    return "set"


def test_shape_alone_finds_a_swap_a_shift_and_a_copy(spoiled):
    report = anatomark.audit(spoiled, "out", top=4)
    top = {(Path(label["image"]).stem, label["landmark"]): label["reason"] for label in report["labels"][:3]}
    assert top.keys() == {("003", "=index PIP"), ("003", "=middle PIP"), ("007", "<b>ring MCP")}
    assert top["003", "=index PIP"] == "seems to be swapped with =middle PIP"
    assert float(top["007", "<b>ring MCP"].split()[1]) == pytest.approx(10, abs=3)
    (pair,) = report["duplicates"]
    assert ([Path(name).name for name in pair["images"]], pair["splits"]) == (
        ["000.png", "copy.jpg"],
        ["training", "test"],
    )
    assert len(list(Path("out/pictures").iterdir())) == 4
    rows = list(csv.DictReader(Path("out/audit.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 30 * 26
    assert not any(row["landmark"].startswith("=") for row in rows)
    with pytest.raises(InputError, match="--overwrite"):
        anatomark.audit(spoiled, "out")


def test_a_model_finds_what_shape_cannot(clinic, model):
    data = load_dataset(clinic)
    data.splits["training"][5].points += [12, 0]  # a whole shape is as good anywhere
    data.save(Path("set"))
    for options, found in (({}, False), ({"model": model}, True)):
        worst = anatomark.audit("set", top=0, **options)["labels"][0]
        assert (worst["image"] == "005.png" and worst["whole_image"]) == found


def test_fold_models_never_see_what_they_judge_or_a_test_image(few_phantoms, model):
    Path("start.json").write_text("{\"from_model\": \"$__import__('pathlib').Path('start')\"}")
    Path("start").symlink_to(model)
    report = anatomark.audit(few_phantoms, "out", epochs=0, recipe=["start.json", "no-prior"], top=0)
    first, second = ({case.image.stem for case in load_dataset(f"out/folds/fold{n}").select()} for n in (1, 2))
    assert (first | second, first & second) == ({"000", "001", "002", "003"}, set())
    assert all("a model that never saw" in label["reason"] for label in report["labels"][-20:])


@pytest.mark.parametrize("wrong", [4, 15])
def test_swapped_sides_in_a_minority_of_spines_are_one_finding_each(wrong):
    rng, sides = np.random.default_rng(0), np.array([[0, 0, 0], [20, 22, 3], [-20, 22, 3], [0, 45, -8]])
    spine = np.concatenate([sides + np.array([0, level**2, 30 * level]) for level in range(4)])
    points = spine * rng.uniform(0.9, 1.1, (75, 1, 3)) + rng.normal(0, 1, (75, 16, 3))
    points[:wrong] = points[:wrong].reshape(wrong, 4, 4, 3)[:, :, [0, 2, 1, 3]].reshape(wrong, 16, 3)
    faults = shape.expect_from_shape(points, np.arange(75)).faults
    assert faults == [shape.MIRRORED] * wrong + [None] * (75 - wrong)


def test_a_mistake_that_a_fifth_share_is_found_and_an_image_out_of_order_is_one_finding(clinic):
    data = load_dataset(clinic)
    cases = data.select("all")
    for case in cases[:6]:
        case.points[[8, 13]] = case.points[[13, 8]]
    cases[10].points[:] = np.roll(cases[10].points, 1, 0)
    data.save(Path("set"))
    found = [label for label in anatomark.audit("set", top=0)["labels"] if label["score"] > 8]
    assert [(each["whole_image"], each["reason"]) for each in found if each["image"] == "010.png"] == [
        (True, shape.REORDERED)
    ]
    assert {each["image"] for each in found if "swapped with" in each["reason"]} == {f"00{n}.png" for n in range(6)}


def test_one_swap_is_no_other_order_even_if_close_neighbours_change_places():
    rng = np.random.default_rng(0)
    template = rng.uniform(0, 100, (12, 2))
    template[1] = template[0] + [1, 0]
    points = template + rng.normal(size=(30, 12, 2))
    points[:2, :2] = template[[1, 0]]
    points[:2, [4, 5]] = points[:2, [5, 4]]
    points[1, [6, 7]] = points[1, [7, 6]]
    assert shape.expect_from_shape(points, np.arange(30)).faults == [None, shape.REORDERED, *[None] * 28]


def test_frames_of_a_video_are_no_duplicates():
    rng, cases = np.random.default_rng(0), []
    floor = np.kron(rng.integers(120, 220, (40, 50)), np.ones((6, 6))).astype(np.uint8)
    for number, x in enumerate([40, 70, 100, 130, 160, 100]):
        frame = floor.copy()
        frame[100:116, x : x + 30] = 90
        Image.fromarray(frame).save(path := Path(f"{number}.jpg").absolute())
        cases.append(Case(path, np.array([[x, 108.0], [x + 30, 108]])))
    Dataset(Anatomy(["snout", "tail"]), {"training": cases}).save(Path("set"))
    assert [pair["images"] for pair in anatomark.audit("set", top=0)["duplicates"]] == [["2.jpg", "5.jpg"]]


def test_the_findings_are_mended_on_a_copy_of_the_page(spoiled, clinic, open_page):
    anatomark.audit(spoiled, "out", top=4)
    page = open_page("out/audit.html")
    page.click("#queue >> text=<b>ring MCP")
    shown(page, "007.png")
    page.keyboard.press("m")
    assert page.locator("#queue .done").count() == 1
    (entry,) = saved(page)
    (mended,) = [each["position"] for each in entry["landmarks"] if each["status"] == "corrected"]
    assert np.linalg.norm(mended - load_dataset(clinic).splits["training"][7].points[17]) < 5  # it was 17 px off
    page.click("#queue >> text=Duplicate")
    shown(page, "000.png")
    left, right = (page.locator(f"#{each} canvas").bounding_box() for each in ("stage", "twin"))
    assert left["x"] + left["width"] <= right["x"] + 1
    assert (page.inner_text("#twin-name")[-8:], page.locator("b").count()) == ("copy.jpg", 0)
