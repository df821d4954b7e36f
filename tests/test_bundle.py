"""The configs, through MONAI's own tools."""

import json
from pathlib import Path

import pytest
import torch
from monai.bundle import ConfigWorkflow, load, verify_net_in_out

import anatomark


def read(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize(("config", "kind"), [("train", "train"), ("inference", "infer"), ("evaluate", "infer")])
def test_each_config_has_monais_properties_and_writes_nothing_when_checked(root, config, kind):
    workflow = ConfigWorkflow(str(root / f"configs/{config}.json"), logging_file=False, workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []
    assert not list(Path().iterdir())


@pytest.mark.parametrize("config", ["train", "inference"])
def test_the_network_has_the_inputs_and_outputs_that_the_metadata_states(root, model, config):
    for bundle in (root, model):
        paths = {
            "meta_file": str(bundle / "configs/metadata.json"),
            "config_file": str(bundle / f"configs/{config}.json"),
        }
        verify_net_in_out("network_def", **paths)
    with pytest.raises(ValueError, match="output channel number"):
        verify_net_in_out("network_def", **paths, **{"_meta_#network_data_format#outputs#pred#num_channels": 3})


def test_monai_loads_a_trained_model_whole(model, predictor):
    network = load(model.name, bundle_dir=model.parent, device="cpu").eval()
    image = torch.rand(1, 1, 200, 150)
    with torch.no_grad():
        torch.testing.assert_close(network(image), predictor.stored.network()(image))


def test_the_root_metadata_is_the_configs(root):
    assert read(root / "metadata.json") == read(root / "configs/metadata.json")


def test_training_and_inference_preprocess_alike(root):
    train, inference = (
        json.dumps(read(root / f"configs/{name}.json")["preprocessing"]) for name in ("train", "inference")
    )
    assert train.replace("@plan.spatial", "@stored.spatial").replace("@plan", "@network") == inference


def test_three_doors_give_the_same_points(python, phantoms, model, predictor):
    image = phantoms / "images/023.png"
    config = ["--config_file", model / "configs/inference.json"]
    assert (
        python(
            "monai.bundle", "run", "inference", *config, "--dataset_dir", image, "--output_dir", "./by#monai"
        ).returncode
        == 0
    )
    assert python("anatomark", "predict", image, "--model", model, "--out", "by_cli").returncode == 0
    assert read("by#monai/023.png.json") == read("by_cli/023.png.json") == predictor(image)


def test_monai_trains_on_phantoms_by_default(python, root):
    run = python("monai.bundle", "run", "training", "--config_file", root / "configs/train.json", "--epochs", 1)
    assert run.returncode == 0, run.stderr
    assert anatomark.load("runs/model").names[:2] == ["ulna", "radius"]


def test_monai_and_python_train_the_same_weights(python, root, few_phantoms):
    configs = [str(root / "configs" / name) for name in ("train.json", "recipes/quick.json")]
    options = ["--dataset_dir", few_phantoms, "--output_dir", "by_monai", "--epochs", 2]
    assert python("monai.bundle", "run", "--config_file", configs, *options).returncode == 0
    anatomark.train(few_phantoms, "by_python", epochs=2, recipe="quick")
    assert anatomark.load("by_monai").stored.fingerprint == anatomark.load("by_python").stored.fingerprint


def test_monai_evaluates_as_python_does(python, root, phantoms, model):
    options = ["--dataset_dir", phantoms, "--model", model, "--output_dir", "out"]
    assert (
        python(
            "monai.bundle", "run", "evaluation", "--config_file", root / "configs/evaluate.json", *options
        ).returncode
        == 0
    )
    assert read("out/evaluation.json") == anatomark.evaluate(phantoms, model)


def test_monai_refuses_a_misspelled_option(python, root):
    run = python("monai.bundle", "run", "training", "--config_file", root / "configs/train.json", "--minuts", 1)
    assert run.returncode != 0
    assert "did you mean 'minutes'" in run.stderr
