import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import anatomark
from anatomark import InputError
from anatomark.data.anatomy import Anatomy
from anatomark.data.dataset import Case, Dataset, load_dataset
from anatomark.uncertainty.calibration import Calibration, Observations, squared_distance
from anatomark.uncertainty.conformal import Scores, subjects_needed


@pytest.mark.parametrize(("count", "level"), [(19, 0.95), (40, 0.95), (99, 0.9), (200, 0.5)])
def test_one_score_a_subject_is_split_conformal(count, level):
    scores = Scores.of(np.random.default_rng(0).permutation(count) + 1.0, np.arange(count))
    assert scores.quantile(level) == math.ceil(round((count + 1) * level, 6))


def test_copies_of_a_subjects_score_count_once():
    values = np.random.default_rng(0).gamma(2, size=40)
    once, copied = Scores.of(values, np.arange(40)), Scores.of(values.repeat(20), np.arange(40).repeat(20))
    assert (copied.independent, copied.quantile(0.9)) == (40, once.quantile(0.9))
    assert [subjects_needed(level) for level in (0.8, 0.9, 0.95, 0.99)] == [4, 9, 19, 99]


def simulated(images, seed):
    """Heavy-tailed errors that the scatter understates, differently for each of three landmarks."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 0.5, (images, 3, 1))
    offsets = rng.standard_t(5, (images, 3, 2)) * sizes * [[1, 1], [4, 0.7], [2, 2]]
    scatter = np.array(sizes[..., None] ** 2 * np.eye(2))
    hidden = np.zeros((images, 3), bool)
    return Observations(np.array(offsets), scatter, hidden, np.ones((images, 3)), hidden[:, 0], np.arange(images))


def inside(calibration, new, level):
    frame = np.eye(2)
    regions = [calibration.regions({"scatter": s, "frame": frame, "hidden": new.hidden[0]}, level) for s in new.scatter]
    return squared_distance(new.offsets, np.stack(regions)) <= 1


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_regions_hold_new_labels_as_often_as_they_claim(level):
    within = np.concatenate(
        [inside(Calibration.fit(simulated(100, n), "set"), simulated(300, 50 + n), level) for n in range(8)]
    )
    assert within.mean() == pytest.approx(level, abs=0.015)
    assert within.mean(0).min() > level - 0.06


def test_missing_labels_are_masked_and_a_landmark_with_few_claims_nothing():
    seen = simulated(40, 0)
    seen.offsets[3:, 2] = np.nan
    calibration = Calibration.fit(seen, "set")
    assert np.isfinite(calibration.corrections).all()
    assert calibration.claims([False] * 3, 0.95, 0) == [True, True, False]
    assert calibration.claims([False] * 3, 0.99, 0) == calibration.claims([True] * 3, 0.95, 0) == [False] * 3


@pytest.mark.parametrize(("images", "held"), [(40, 4), (57, 19), (150, 19), (300, 30)])
def test_training_holds_out_enough_for_the_usual_level_where_it_can(images, held):
    dataset = Dataset(Anatomy(["a"]), {"training": [Case(Path(str(n)), np.ones((1, 2))) for n in range(images)]})
    assert len(dataset.for_training(None, 0, 19)[1]) == held


def coverages(result):
    return {landmark["region"]["coverage"] for landmark in result["landmarks"]}


def test_too_few_held_out_images_claim_only_the_level_that_they_support(model, phantoms):
    result = anatomark.load(model)(phantoms / "images/023.png")
    assert coverages(result) == {None}
    assert "2 held-out subject(s), and 95% coverage needs 19" in result["calibration"]["shortfall"]
    assert coverages(anatomark.load(model, coverage=0.6)(phantoms / "images/023.png")) == {0.6}


def test_recalibration_moves_no_point_and_covers_new_images(calibrated, predictor, clinic):
    image = load_dataset(clinic).select()[0].image
    before, after = predictor(image), anatomark.load(calibrated)(image)
    assert [each["position"] for each in after["landmarks"]] == [each["position"] for each in before["landmarks"]]
    assert after["fingerprint"] != before["fingerprint"]
    assert (coverages(after), after["calibration"]["set"], after["calibration"]["images"]) == ({0.95}, "clinic", 24)
    usual, half = (anatomark.evaluate(clinic, calibrated, coverage=level)["overall"] for level in (None, 0.5))
    assert (usual["coverage"], half["coverage"]) == (pytest.approx(95, abs=4.9), pytest.approx(50, abs=13))
    assert anatomark.evaluate(clinic, calibrated, occlusion="grey", draws=6)["hidden"]["coverage"] > 80


def test_training_never_inherits_a_calibration(calibrated, few_phantoms):
    shutil.copytree(calibrated, "mine")
    anatomark.train(few_phantoms, "mine", from_model=calibrated, epochs=1, overwrite=True)
    assert anatomark.load("mine").stored.calibration == Calibration()
    shutil.copy(calibrated / "models/calibration.json", "mine/models")
    with pytest.raises(InputError, match="belongs to other weights"):
        anatomark.load("mine")(few_phantoms / "images/000.png")


def test_images_that_were_trained_on_and_test_images_never_calibrate(model, phantoms, calibrated):
    assert anatomark.load(anatomark.calibrate(phantoms, model, "out")).stored.calibration.images == 2
    with pytest.raises(InputError, match="--overwrite"):
        anatomark.calibrate(phantoms, model, "out")
    data = load_dataset(phantoms)
    replace(data, splits={"test": data.select()}).save(Path("tests"))
    with pytest.raises(InputError, match="only test images"):
        anatomark.calibrate("tests", model, "other")
    folded = anatomark.calibrate("tests", model, "other", split="test", fold_models=[calibrated])
    assert json.loads((folded / "models/calibration.json").read_text())["out_of_fold"]
