import itertools
import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import anatomark
from anatomark import InputError
from anatomark.anatomy.definition import Anatomy
from anatomark.io.dataset import Dataset, load_dataset
from anatomark.networks import ResUNet
from anatomark.training import schedule


def overlay(**settings):
    Path("overlay.json").write_text(json.dumps({"view_pixels": 64**2, "encoder": "none", "compiler": None} | settings))
    return "overlay.json"


def weights(model):
    return torch.load(Path(model, "models/model.pt"))


def changed(source, names, change):
    cases = load_dataset(source).splits["training"]
    Dataset(
        Anatomy(names), {"training": [replace(c, points=change(i, c.points.copy())) for i, c in enumerate(cases)]}
    ).save(Path("set"))
    return "set"


def test_training_finds_the_joints_of_unseen_phantoms(phantoms, model):
    report = anatomark.evaluate(phantoms, model)
    assert (report["images"], report["images_trained_on"]) == (4, 0)
    assert report["overall"]["mean"] < 1.5  # the mean shape alone is off by 15 mm


def test_a_model_is_a_whole_bundle_without_local_paths(model, tmp_path_factory):
    names = {path.relative_to(model).as_posix() for path in model.rglob("*") if path.is_file()}
    assert {"LICENSE", "docs/README.md", "models/model.pt", "configs/train.json", "configs/inference.json"} <= names
    assert not (model / ".training").exists()
    for name in names:
        assert str(tmp_path_factory.getbasetemp()).encode() not in (model / name).read_bytes(), name
    assert {tensor.dtype for tensor in weights(model).values()} == {torch.float16, torch.int64}
    assert weights(model)["refiner.mixtures.weights"].sum(1).float() == pytest.approx(1, abs=0.01)


def test_tensorboard_gets_the_loss_the_rate_and_the_validation_error(model):
    curves = EventAccumulator(str(model / "logs")).Reload()
    loss, rate = ([event.value for event in curves.Scalars(f"train/{name}")] for name in ("loss", "learning_rate"))
    assert len(loss) == 40 * 9
    assert np.mean(loss[-20:]) < 0.6 * loss[0]
    assert max(rate) == pytest.approx(0.002, rel=0.02)
    assert rate[-1] < 1e-5
    stored = json.loads((model / "configs/metadata.json").read_text())["training"]["validation_mean_error_mm"]
    assert curves.Scalars("validation/mean_error")[-1].value == pytest.approx(stored, abs=1e-3)


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(phantoms):
    options = {"epochs": 5, "recipe": overlay(checkpoint_seconds=0.4)}
    command = ["-m", "anatomark", "train", phantoms, "--out", "killed", "--epochs", "5", "--recipe", options["recipe"]]
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL) as process:
        while not Path("killed/.training/checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert 0 < torch.load("killed/.training/checkpoint.pt")["schedule"]["step"] < 45
    with pytest.raises(InputError, match="unfinished run with other data or settings"):
        anatomark.train(phantoms, "killed", **options, seed=1)
    with FileLock("killed/.training/lock"), pytest.raises(InputError, match="another process"):
        anatomark.train(phantoms, "killed", **options)
    resumed, unbroken = (weights(anatomark.train(phantoms, name, **options)) for name in ("killed", "unbroken"))
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)
    newest = max(Path("killed/logs").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    assert EventAccumulator(str(newest)).Reload().Scalars("train/loss")[0].step > 1  # it did not start again


def test_the_clock_ends_a_run_and_the_seed_changes_it(few_phantoms, monkeypatch):
    with monkeypatch.context() as patched:  # each step takes nine seconds, so the seventh passes the minute
        patched.setattr(schedule, "time", SimpleNamespace(monotonic=itertools.count(0, 9).__next__))
        anatomark.train(few_phantoms, "timed", minutes=1, recipe=overlay())
    training = json.loads(Path("timed/configs/metadata.json").read_text())["training"]
    assert (training["minutes"], training["epochs"]) == (1.05, 3.5)
    first, second = (
        weights(anatomark.train(few_phantoms, f"s{seed}", epochs=1, seed=seed, recipe=overlay())) for seed in (1, 2)
    )
    assert not torch.equal(first["backbone.encoder.conv1.weight"], second["backbone.encoder.conv1.weight"])


def test_a_model_is_only_replaced_on_request_and_by_a_finished_one(few_phantoms, model):
    shutil.copytree(model, "mine")
    with pytest.raises(InputError, match="--overwrite"):
        anatomark.train(few_phantoms, "mine", epochs=1, recipe=overlay())
    with pytest.raises(InputError, match="no such file"):
        anatomark.train(few_phantoms, "mine", epochs=1, encoder="missing", overwrite=True)
    assert anatomark.load("mine").stored.fingerprint == anatomark.load(model).stored.fingerprint
    anatomark.train(few_phantoms, "mine", epochs=1, recipe=overlay(), overwrite=True)
    assert anatomark.load("mine").stored.fingerprint != anatomark.load(model).stored.fingerprint


def test_an_encoder_is_loaded_strictly_from_a_folder(few_phantoms):
    encoder = {name: tensor.contiguous() for name, tensor in ResUNet(2, 1).encoder.state_dict().items()}
    encoder |= {"conv1.weight": torch.rand(64, 3, 7, 7), "fc.weight": torch.rand(1000, 512)}
    Path("resnet").mkdir()
    save_file(encoder, "resnet/model.safetensors")
    trained = weights(anatomark.train(few_phantoms, "good", epochs=0, encoder="resnet", recipe=overlay()))
    assert torch.equal(trained["backbone.encoder.conv1.weight"], encoder["conv1.weight"].sum(1, keepdim=True).half())
    del encoder["layer2.0.downsample.0.weight"]
    save_file(encoder, "resnet/model.safetensors")
    with pytest.raises(InputError, match="do not fit"):
        anatomark.train(few_phantoms, "bad", epochs=0, encoder="resnet", recipe=overlay())
    assert not list(Path("bad").iterdir())
    with pytest.raises(InputError, match="missing: no such file"):
        anatomark.train(few_phantoms, "other", epochs=0, encoder="missing", recipe=["drevicky-small"])


def test_an_unreachable_hub_says_what_to_do(few_phantoms):
    with pytest.raises(InputError, match="--encoder with a folder"):
        anatomark.train(few_phantoms, "out", epochs=1, encoder="nobody/nothing@main")


def test_another_refiner_can_be_fitted_to_a_trained_backbone(phantoms, model):
    refitted = anatomark.train(phantoms, "graphical", from_model=model, epochs=0, recipe="with-graphical")
    before, after = weights(model), weights(refitted)
    assert all(torch.equal(after[name], before[name]) for name in before if name.startswith("backbone"))
    assert anatomark.evaluate(phantoms, refitted)["overall"]["mean"] < 1.5


@pytest.mark.parametrize("learn_kernels", [False, True])
def test_training_from_a_gaffa_model_keeps_what_gaffa_learned_and_fits_fixed_kernels_again(few_phantoms, learn_kernels):
    settings = overlay(**{"refiner#max_components": 1, "refiner#learn_kernels": learn_kernels})
    options = {"recipe": ["with-gaffa", "own-prior", settings], "validation": 0}
    first = anatomark.train(few_phantoms, "first", epochs=1, **options)
    second = anatomark.train(few_phantoms, "second", from_model=first, epochs=0, seed=1, **options)
    before, after = weights(first), weights(second)
    assert before["refiner.biases"].abs().max() > 1e-4
    for name in ("biases", "norm.weight", "norm.bias", "norm.running_var"):
        assert torch.equal(after[f"refiner.{name}"], before[f"refiner.{name}"])
    assert torch.equal(after["refiner.kernels"], before["refiner.kernels"]) == learn_kernels


def test_a_model_for_other_landmarks_lends_its_encoder_and_its_record_of_images(few_phantoms, model, predictor):
    trained = anatomark.train(changed(few_phantoms, ["a", "b"], lambda i, p: p[:2]), "out", from_model=model, epochs=0)
    before, after = weights(model), weights(trained)
    assert all(torch.equal(after[name], before[name]) for name in before if ".encoder." in name)
    assert len(anatomark.load(trained).stored.seen - predictor.stored.seen) == 4
    assert anatomark.load(trained).stored.seen > predictor.stored.seen


@pytest.mark.parametrize(
    ("recipe", "changed"),
    [
        (["unet", "laplacian", "no-covers"], {"head"}),
        (["scn"], {"local", "spatial"}),
        (["graphical"], {"head"}),
        (["gaffa"], {"head", "biases"}),
        (["gaffa", "learn-kernels"], {"head", "kernels", "biases"}),
        (["drevicky-small", "dropout"], {"head"}),
    ],
)
def test_the_papers_recipes_train_and_predict(few_phantoms, recipe, changed):
    small = overlay(**{"backbone#features": [4, 8] if "dropout" in recipe else 8, "batch_size": 2})
    short, longer = (anatomark.train(few_phantoms, f"m{n}", epochs=n, recipe=[*recipe, small]) for n in (0, 2))
    before, after = weights(short), weights(longer)
    learned = {name.split(".")[1] for name in after if not torch.equal(before[name], after[name])}
    assert learned >= changed
    assert ("kernels" in learned) == ("kernels" in changed)
    result = anatomark.load(longer)(few_phantoms / "images/004.png")
    assert np.isfinite([landmark["position"] for landmark in result["landmarks"]]).all()


def test_names_stay_text_and_missing_labels_are_masked(few_phantoms):
    names = ["$__import__('pathlib').Path('ran').touch()", "@device", "%nowhere#x", "$import this"]
    dataset = changed(few_phantoms, names, lambda i, points: np.where(np.arange(4)[:, None] == i, np.nan, points[::7]))
    trained = anatomark.train(dataset, "$odd @name#1", epochs=1, recipe=overlay())
    result = anatomark.load(trained)(few_phantoms / "images/004.png")
    assert [landmark["name"] for landmark in result["landmarks"]] == names
    assert not Path("ran").exists()
    assert "$" not in (trained / "configs/metadata.json").read_text()


def test_one_landmark_is_enough(few_phantoms):
    trained = anatomark.train(changed(few_phantoms, ["tip"], lambda i, p: p[-1:]), "out", epochs=1, recipe=overlay())
    assert np.isfinite(anatomark.load(trained)(few_phantoms / "images/004.png")["landmarks"][0]["position"]).all()


def test_a_landmark_needs_one_label(few_phantoms):
    dataset = changed(few_phantoms, ["ulna", "rare"], lambda i, points: points[:2] * [[1], [np.nan if i else 1]])
    assert anatomark.load(anatomark.train(dataset, "out", epochs=1, recipe=overlay())).names == ["ulna", "rare"]
    dataset = changed(few_phantoms, ["ulna", "never"], lambda i, points: points[:2] * [[1], [np.nan]])
    with pytest.raises(InputError, match=r"(?s)no training image labels.*'never'"):
        anatomark.train(dataset, "other", epochs=1, recipe=overlay())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": -1}, "minutes must be"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"validation": 10}, "validation must be"),
        ({"recipe": "gafa"}, "one of the recipes"),
        ({"device": "cuda:99"}, "device"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_written(few_phantoms, options, message):
    with pytest.raises(InputError, match=message):
        anatomark.train(few_phantoms, "out", **options)
    assert not Path("out").exists()


def test_a_misspelled_key_in_an_overlay_is_refused(few_phantoms):
    with pytest.raises(InputError, match="did you mean 'batch_size'"):
        anatomark.train(few_phantoms, "out", recipe=overlay(batchsize=4))
    with pytest.raises(InputError, match=r"(?s)overlay.json: an entry has no place.*backbon"):
        anatomark.train(few_phantoms, "out", recipe=overlay(**{"backbon#dropout": 0.1}))
