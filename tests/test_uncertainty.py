import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image
from scipy import ndimage, stats

import anatomark
from anatomark import InputError
from anatomark.apps.experiment.distortions import Skull
from anatomark.inference.predictor import Predictor
from anatomark.io.dataset import load_dataset
from anatomark.metrics import reliability
from anatomark.networks import ClassicUNet, SmoothedHeatmaps
from anatomark.networks.heatmaps import activation, encode, second_moments


def field(result, key):
    return np.array([landmark[key] for landmark in result["landmarks"]])


def test_the_papers_network_has_its_widths_and_ten_places_of_dropout():
    with torch.device("meta"):
        network, dropped = ClassicUNet(2, 19, dropout=0.4), []
        network.dropout.register_forward_hook(lambda _, given, __: dropped.append(tuple(given[0].shape[1:3])))
        assert network(torch.zeros(1, 1, 128, 128)).shape == (1, 19, 128, 128)
    assert dropped == [
        (64, 128),
        (128, 64),
        (256, 32),
        (512, 16),
        (1024, 8),
        (512, 8),
        (512, 16),
        (256, 32),
        (128, 64),
        (64, 128),
    ]


def test_the_smoothed_maximum_is_scipys_and_ignores_a_spike():
    maps = encode(torch.tensor([[[30.0, 12]]]), (50, 36), 3) + 0.02 * torch.rand(1, 1, 36, 50)
    maps[0, 0, 30, 5] = 3
    assert SmoothedHeatmaps(3)(maps).tolist() == [[[30, 12]]]
    expected = 2 * ndimage.gaussian_filter(maps[0, 0].numpy(), 3, mode="constant").max()  # smoothing halves a blob
    assert activation(maps, torch.tensor([[[30.0, 12]]]), 3).item() == pytest.approx(expected, rel=0.002)


def test_scatter_is_the_second_moment_about_the_point():
    cells = np.stack(np.meshgrid(np.arange(90), np.arange(60)), -1)
    density = torch.tensor(stats.multivariate_normal([60, 25], [[9, 4], [4, 5]]).pdf(cells)).float()
    covariance = second_moments(density[None, None], torch.tensor([[[62.0, 24]]]))[0, 0]
    np.testing.assert_allclose(covariance, np.array([[13, 2], [2, 6]]) + np.eye(2) / 12, atol=0.01)


def test_ranking_statistics_have_the_values_worked_out_by_hand():
    doubt, errors = np.array([1.0, 2, 3, 4, 5]), np.array([1.0, 5, 2, 6, 9])
    assert reliability.spearman(doubt, errors) == 0.9  # 1 - 6 * 2 / (5 * 24)
    assert reliability.auroc(doubt, errors > 4) == round(5 / 6, 4)  # of six pairs, only (2, 3) is in the wrong order
    assert reliability.spearman(0 * doubt, errors) is None
    assert reliability.auroc(doubt, errors > 99) is None
    assert reliability.referral_curve(np.arange(20), np.arange(20.0))[:3] == [9.5, 9, 8.5]


@pytest.fixture(scope="module")
def image(phantoms):
    return np.array(Image.open(phantoms / "images/023.png"))


def test_noise_and_a_blank_are_rejected_with_points_and_no_measurements(calibrated, image):
    predictor = anatomark.load(calibrated)
    assert (predictor(image)["verdict"], len(predictor(image, 0.6)["measurements"])) == ("accept", 3)
    for wrong in (np.random.default_rng(0).random((400, 300)), np.zeros((400, 300))):
        result = predictor(wrong, 0.6)
        assert (result["verdict"], result["measurements"], len(result["reasons"])) == ("reject", [], 1)
        assert "ok" not in field(result, "status")
        assert {region["coverage"] for region in field(result, "region")} == {None}


def test_a_mirror_image_is_solved_only_where_the_anatomy_allows_it(calibrated, image):
    strict = anatomark.load(calibrated)
    refused = strict(image[:, ::-1])
    assert not refused["mirrored"]
    assert refused["verdict"] != "accept"
    Path("both.json").write_text(json.dumps(strict.stored.anatomy.content | {"mirror": True}))
    expected, result = strict(image), anatomark.load(calibrated, anatomy="both.json")(255 - image[:, ::-1])
    assert (result["verdict"], result["mirrored"], result["inverted"], len(result["reasons"])) == (
        "accept",
        True,
        True,
        2,
    )
    np.testing.assert_allclose(
        [image.shape[1] - 1, 0] + field(result, "position") * [-1, 1], field(expected, "position"), atol=0.7
    )
    shapes = [np.array([region["shape"] for region in field(each, "region")]) for each in (result, expected)]
    assert np.corrcoef(shapes[0][:, 0, 1], shapes[1][:, 0, 1])[0, 1] < -0.9


def test_a_covered_landmark_is_named_for_review_and_in_what_rests_on_it(calibrated, image):
    predictor, covered = anatomark.load(calibrated), image.copy()
    clear = predictor(image, 0.6)
    x, y = np.round(clear["landmarks"][10]["position"]).astype(int)
    covered[max(0, y - 22) : y + 22, x - 22 : x + 22] = 128
    result = predictor(covered, 0.6)
    assert (result["verdict"], result["landmarks"][10]["status"]) == ("review", "hidden")
    assert "index tip" in " ".join(result["reasons"])
    assert result["landmarks"][10]["uncertainty"] > 1.5 * clear["landmarks"][10]["uncertainty"]
    assert result["measurements"][2]["rests_on"] == ["index tip"]


@pytest.fixture(scope="module")
def ensemble(phantoms, model, tmp_path_factory):
    out = tmp_path_factory.mktemp("ensemble") / "three"
    return anatomark.train(
        phantoms, out, from_model=model, epochs=1, recipe=["gentle", "dropout", "no-prior"], members=3, validation=0.1
    )


def equation_two(samples):
    return np.linalg.norm(samples - samples.mean(1, keepdims=True), axis=-1).mean(1)


def test_an_ensemble_gives_its_members_mean_and_their_mean_distance(ensemble, image):
    predictor = anatomark.load(ensemble, measure="ensemble")
    result = predictor(image)
    samples = field(result, "samples")
    assert samples.shape == (26, 3, 2)
    np.testing.assert_allclose(field(result, "position"), samples.mean(1), atol=0.02)
    np.testing.assert_allclose(field(result, "uncertainty"), equation_two(samples), atol=0.02)
    assert field(result, "uncertainty").min() > 0
    assert (predictor.stored.calibration.images, len(predictor.stored.seen)) == (2, 18)  # one split for all
    assert sorted(path.name for path in ensemble.glob("[!.]*")) == ["LICENSE", "configs", "docs", "logs", "models"]


def test_the_combination_weighs_activation_against_spread(ensemble, image):
    activations, spreads, combined = (
        field(anatomark.load(ensemble, measure=name)(image), "uncertainty")
        for name in ("activation", "ensemble", "combined")
    )
    assert stats.spearmanr(combined - 0.5 / (1 + activations), spreads)[0] > 0.99


def test_dropout_is_one_batch_with_frozen_statistics_and_one_result(model, few_phantoms, image):
    predictor = anatomark.load(
        anatomark.train(few_phantoms, "drop", from_model=model, epochs=0, recipe=["dropout", "no-prior"]),
        measure="dropout",
        samples=6,
    )
    backbone, passes = predictor.network.backbone, []
    backbone.register_forward_pre_hook(
        lambda _, given: passes.append((len(given[0]), backbone.dropout.training, backbone.encoder.bn1.training))
    )
    result = predictor(image)
    assert passes[-2:] == [(1, False, False), (6, True, False)]
    np.testing.assert_allclose(field(result, "uncertainty"), equation_two(field(result, "samples")), atol=0.02)
    assert field(result, "uncertainty").min() > 0
    assert predictor(image) == result


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "ensemble"}, "--members"),
        ({"measure": "dropout"}, "--recipe dropout"),
        ({"measure": "entropy"}, "is not one of"),
        ({"samples": 5}, "goes with"),
        ({"coverage": 95}, "coverage must be"),
    ],
)
def test_a_measure_that_a_model_lacks_is_refused_before_any_work(model, phantoms, options, message):
    with pytest.raises(InputError, match=message):
        anatomark.predict(phantoms / "images", model, "out", **options)
    assert not Path("out").exists()


def test_distortion_raises_every_measure(ensemble, phantoms):
    rows = anatomark.experiment("elastic", phantoms, ensemble, "out", levels=4, images=2)
    correlations = {row["measure"]: row["correlation"] for row in rows}
    assert correlations.pop("activation") < -0.7
    assert min(correlations.values()) > 0.7
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == [
        "elastic-figure2-1.png",
        "elastic-figure3.png",
        "elastic.json",
    ]


def test_a_projection_turns_about_the_upright_axis_with_the_face_to_the_right():
    values = np.full((10, 41, 41), -1000, np.int16)  # LPS: up, backwards, to the left
    values[1:8, 5:36, 17:24] = 0
    values[8, 10, 20] = 500  # on top, and 20 mm in front of the middle
    volume = sitk.GetImageFromArray(values)
    volume.SetSpacing([2, 2, 3])
    for stored in (volume, sitk.DICOMOrient(volume, "SAR")):
        sitk.WriteImage(stored, "ct.nii.gz")
        skull = Skull(Path("ct.nii.gz"))
        assert skull.spacing_mm == [2, 3]
        for degrees in (0, -45, 45):
            above_head = skull.projected(degrees)[:1]
            centre = ndimage.center_of_mass(above_head)
            assert centre == pytest.approx((0, 11 + 10 * np.cos(np.radians(degrees))), abs=0.1)
    values[:] = -1000
    values[2:6, 8:33, 14:27] = 300
    sitk.WriteImage(sitk.GetImageFromArray(ndimage.rotate(values, 8, (1, 2), cval=-1000, order=1)), "askew.mha")
    assert abs(Skull(Path("askew.mha")).askew) == pytest.approx(8, abs=1)


@pytest.mark.parametrize("air", [0, [(0, 9), (30, 4), (2, 17)], [(12, 0), (0, 40), (25, 0)]])
def test_a_head_is_framed_like_a_cephalogram_wherever_it_lies_in_the_scan(air):
    values = np.full((40, 120, 120), -1000, np.int16)
    values[:35, 10:110, 30:90] = 40  # 200 mm long and 105 mm high
    values[5:10, 2:10, 58:62] = 40  # the nose
    volume = sitk.GetImageFromArray(np.pad(values, air, constant_values=-1000))
    volume.SetSpacing([2, 2, 3])
    sitk.WriteImage(volume, "ct.nii.gz")
    picture = Skull(Path("ct.nii.gz")).projected(0)
    rows, columns = np.nonzero(picture > 0.4)
    assert np.multiply(picture.shape, [3, 2]) == pytest.approx([278, 224], abs=3)
    assert [rows.min(), columns.max()] / np.array(picture.shape) == pytest.approx([0.04, 0.75], abs=0.01)
    assert columns.min() == 0  # the back of the head is cut off


def test_a_ct_of_air_is_refused():
    sitk.WriteImage(sitk.GetImageFromArray(np.full((8, 20, 20), -1000, np.int16)), "air.nii.gz")
    with pytest.raises(InputError, match=r"air\.nii\.gz: shows nothing"):
        Skull(Path("air.nii.gz"))


def test_every_turn_of_a_skull_is_shown_at_one_scale_and_measured_at_each_landmark(model, monkeypatch):
    values = np.full((10, 41, 41), -1000, np.int16)
    values[1:9, 2:39, 18:23] = 500  # it leaves wide margins
    sitk.WriteImage(sitk.GetImageFromArray(values), "ct.nii.gz")
    shapes, run = [], Predictor.run
    monkeypatch.setattr(Predictor, "run", lambda self, each: shapes.append(each["image"].shape) or run(self, each))
    doubt, *others = anatomark.experiment("rotation", "ct.nii.gz", model, "out", levels=3)
    assert shapes == [(1, 51, 41)] * 3
    assert (doubt["magnitudes"], doubt["landmarks"], len(others)) == ([45, 0, 45], {}, 2)
    for row in others:
        assert list(row["landmarks"]) == list(anatomark.load(model).stored.anatomy.names)
        assert np.mean(list(row["landmarks"].values()), 0) == pytest.approx(row["values"], abs=2e-5)


def test_every_measure_tells_a_noisy_scanner_from_the_familiar_one(model, phantoms):
    shutil.copytree(phantoms, "other")
    for case in load_dataset("other").select():
        pixels = np.array(Image.open(case.image))
        noisy = 0.3 * pixels + np.random.default_rng(0).uniform(0, 170, pixels.shape)
        Image.fromarray(noisy.astype(np.uint8)).save(case.image)
    for sources, auroc in (([phantoms, "other"], 1), (["other", phantoms], 0)):
        rows = anatomark.experiment("scanner", sources, model, "out", overwrite=True)
        assert {row["measure"]: row["auroc"] for row in rows} == dict.fromkeys(("doubt", "region", "activation"), auroc)
