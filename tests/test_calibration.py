import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import anatomark
from anatomark import InputError
from anatomark.anatomy.definition import Anatomy
from anatomark.geometry.ellipsoids import squared_distance
from anatomark.io.dataset import Case, Dataset, load_dataset
from anatomark.io.files import digest
from anatomark.uncertainty.calibration import Calibration, CalibrationData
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
    """Heavy-tailed errors that the covariance understates, differently for each of three landmarks."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 0.5, (images, 3, 1))
    offsets = rng.standard_t(5, (images, 3, 2)) * sizes * [[1, 1], [4, 0.7], [2, 2]]
    covariance = np.array(sizes[..., None] ** 2 * np.eye(2))
    hidden = np.zeros((images, 3), bool)
    return CalibrationData(np.array(offsets), covariance, hidden, np.ones((images, 3)), hidden[:, 0], np.arange(images))


def inside(calibration, new, level):
    regions = [calibration.shapes(s, new.hidden[0], level) for s in new.covariance]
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


def test_a_model_that_sees_no_landmark_clearly_is_not_said_to_lack_subjects():
    seen = simulated(19, 0)
    assert Calibration.fit(seen, "set").shortfall(0.95) is None
    seen.hidden = np.ones_like(seen.hidden)
    assert "sees landmarks clearly in only 0 held-out" in Calibration.fit(seen, "set").shortfall(0.95)


def by_two_raters(images, seed, habits):
    """Each of two raters has a habit (3, 2) for each landmark, and a little noise."""
    seen = simulated(images, seed)
    noise = np.random.default_rng(seed).normal(0, 0.5, (images, 2, 3, 2))
    seen.raters = seen.offsets[:, None] + np.array(habits) + noise
    return replace(seen, offsets=seen.raters.mean(1))


def test_regions_of_averaged_raters_hold_each_rater_and_a_new_one_with_other_habits():
    habit = np.array([[6, 0], [0, 0], [0, -4.0]])
    seen, new = by_two_raters(100, 0, [habit, -habit]), by_two_raters(400, 1, [habit, np.roll(habit, 1, 0) * 0.8])
    old, other = (replace(new, offsets=new.raters[:, rater]) for rater in (0, 1))
    of_mean, of_raters = Calibration.fit(replace(seen, raters=None), "set"), Calibration.fit(seen, "set")
    assert inside(of_mean, old, 0.95).mean() < 0.75
    assert inside(of_raters, old, 0.95).mean() == pytest.approx(0.955, abs=0.02)
    # The two raters agree on the second landmark, and the new one slides it along its contour.
    assert inside(of_raters, other, 0.95)[:, 1].mean() > 0.9 > inside(of_mean, other, 0.95)[:, 1].mean()


@pytest.mark.parametrize("images", [1, 2, 3, 5, 12])
@pytest.mark.parametrize("scale", [0.2, 1])
def test_few_labels_give_cautious_regions(images, scale):
    """At a scale of 0.2 the heatmaps overstate the errors, as those of a trained network do."""

    def errors(count, seed):
        return replace(seen := simulated(count, seed), offsets=scale * seen.offsets)

    held = [inside(Calibration.fit(errors(images, n), "set"), errors(60, 99), 0.95).mean() for n in range(12)]
    assert np.median(held) > (0.93 if scale < 1 else 0.8)
    assert min(held) > (0.9 if scale < 1 else 0.5)


def test_a_landmark_without_labels_keeps_at_least_its_earlier_region_also_when_stored():
    earlier, seen, new = Calibration.fit(simulated(100, 0), "first"), simulated(25, 1), simulated(300, 2)
    seen.offsets[:, 1:] = np.nan
    Path("weights").touch()
    Calibration.fit(seen, "second", earlier=earlier).save(Path("saved.json"), Path("weights"))
    later = Calibration.load(Path("saved.json"), digest(Path("weights")))
    assert later.claims([False] * 3, 0.95, 0) == [True, False, False]
    assert (inside(later, new, 0.95) >= inside(earlier, new, 0.95))[:, 1:].all()
    assert Calibration.fit(simulated(25, 1), "whole", earlier=earlier).earlier is None


def test_errors_of_other_networks_aim_at_half_the_misses():
    folded = Calibration.fit(simulated(400, 0), "set", out_of_fold=True)
    assert inside(folded, simulated(1000, 1), 0.9).mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(("images", "held"), [(40, 0), (57, 19), (150, 19), (300, 30)])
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
    estimate = anatomark.load("mine").stored.calibration
    assert (estimate.images, estimate.corrections, estimate.clear.values, estimate.earlier) == (0, None, [], None)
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


@pytest.fixture(scope="module", params=["stated", "unstated"])
def corrected(predictor, clinic, tmp_path_factory, request):
    """A person has placed the first two landmarks. The others are the model's, which the file may not say."""
    data, folder = load_dataset(clinic), tmp_path_factory.mktemp("corrected")
    for case in data.splits["training"]:
        case.points[2:] = [landmark["position"] for landmark in predictor(case.image)["landmarks"][2:]]
        case.placed_by = ["person"] * 2 + ["model"] * 24 if request.param == "stated" else None
    data.save(folder)
    return folder


def test_a_models_own_points_neither_calibrate_nor_score_it(corrected, model, clinic):
    calibrated = anatomark.calibrate(corrected, model, "out")
    assert anatomark.load(calibrated).stored.calibration.labels[2:] == [0] * 24
    assert anatomark.evaluate(clinic, calibrated)["overall"]["coverage"] > 90
    assert anatomark.evaluate(corrected, model, split="training")["overall"]["points"] == 24 * 2


def test_training_on_a_models_points_claims_nothing_and_they_cannot_be_scored(model, phantoms):
    data = load_dataset(phantoms)
    for case in data.select("all"):
        case.placed_by = ["model"] * 26
    data.save(Path("own"))
    trained = anatomark.load(anatomark.train("own", "out", from_model=model, epochs=0)).stored
    assert (trained.calibration.images, trained.metadata["training"]["images"]) == (0, 20)
    with pytest.raises(InputError, match="a model placed all of these points"):
        anatomark.evaluate("own", model)


def test_a_region_larger_than_the_image_claims_nothing(calibrated, clinic):
    predictor = anatomark.load(calibrated)
    predictor.stored.calibration.corrections[3] = [[500, 0], [0, 1]]
    claims = [each["region"]["coverage"] for each in predictor(clinic / "images/029.png")["landmarks"]]
    assert claims[2:5] == [0.95, None, 0.95]
