"""What users stored with an earlier release opens whole. `released/` holds the configs that its models carry."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from monai.bundle import run
from PIL import Image

import anatomark
from anatomark.store import StoredModel

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=["0.1.0", "0.2.0"])
def old_model(model, request):
    """With that release's configs. As of 0.1.0, it has no calibration, and an anatomy of names alone."""
    folder = shutil.copytree(model, Path("old"), ignore=shutil.ignore_patterns("calibrat*"))
    shutil.copytree(RELEASED / request.param, folder / "configs", dirs_exist_ok=True)
    anatomy = json.loads((folder / "models/anatomy.json").read_text())
    (folder / "models/anatomy.json").write_text(json.dumps({key: anatomy[key] for key in ("format", "landmarks")}))
    return folder.absolute()


def by_monai(config, **options):
    run(config_file=str(config), logging_file=False, **options)


def field(result, key):
    return [each[key] for each in result["landmarks"]]


def test_an_earlier_model_gives_the_same_points_through_its_own_configs_and_ours(old_model, predictor, phantoms):
    image = phantoms / "images/023.png"
    by_monai(old_model / "configs/inference.json", dataset_dir=image, output_dir="out")
    result, ours = json.loads(Path("out/023.png.json").read_text()), anatomark.load(old_model)(image)
    assert field(ours, "position") == field(predictor(image), "position")
    # Those configs run the network in torch, so a last digit may round the other way.
    np.testing.assert_allclose(field(result, "position"), field(ours, "position"), atol=0.0101)
    assert field(result, "status") == field(ours, "status")
    assert result | {"landmarks": None, "doubt": pytest.approx(result["doubt"], abs=2e-4)} == ours | {"landmarks": None}
    assert (result["verdict"], result["landmarks"][0]["region"]["coverage"]) in (("accept", None), ("review", None))
    by_monai(old_model / "configs/evaluate.json", dataset_dir=phantoms, output_dir="report")
    assert json.loads(Path("report/evaluation.json").read_text())["overall"]["mean"] < 1.5


def test_an_earlier_training_config_still_trains(old_model, few_phantoms):
    by_monai(
        old_model / "configs/train.json", dataset_dir=few_phantoms, output_dir="new", epochs=0, from_model=old_model
    )
    assert StoredModel("new").anatomy.names == StoredModel(old_model).anatomy.names


def test_the_calibration_config_of_0_2_0_still_calibrates(model, phantoms):
    by_monai(RELEASED / "0.2.0/calibrate.json", dataset_dir=phantoms, model=model, output_dir="new")
    assert StoredModel("new").calibration.images == 2


def test_a_result_of_0_1_0_is_imported(few_phantoms):
    size = Image.open(few_phantoms / "images/000.png").size
    result = {"format": 1, "image": "000.png", "size": size, "spacing_mm": None, "spacing_source": None}
    result |= {"fingerprint": "5f0c2a9be1d34c77", "landmarks": [{"name": "tip", "position": [8.5, 9], "status": "ok"}]}
    Path("000.png.json").write_text(json.dumps(result))
    assert anatomark.import_labels(few_phantoms, "000.png.json", "set").select()[0].points.tolist() == [[8.5, 9]]
