"""What users stored with an earlier release opens whole. `released/` holds the configs that its models carry."""

import json
import shutil
from pathlib import Path

import pytest
from monai.bundle import run
from PIL import Image

import anatomark

RELEASED = Path(__file__).with_name("released") / "0.1.0"


@pytest.fixture
def old_model(model):
    """As 0.1.0 wrote it: with that release's configs, no calibration, and an anatomy of names alone."""
    folder = shutil.copytree(model, Path("old"), ignore=shutil.ignore_patterns("calibrat*"))
    shutil.copytree(RELEASED, folder / "configs", dirs_exist_ok=True)
    anatomy = json.loads((folder / "models/anatomy.json").read_text())
    (folder / "models/anatomy.json").write_text(json.dumps({key: anatomy[key] for key in ("format", "landmarks")}))
    return folder.absolute()


def by_monai(config, **options):
    run(config_file=str(config), logging_file=False, **options)


def test_a_model_of_0_1_0_gives_the_same_points_through_its_own_configs_and_ours(old_model, predictor, phantoms):
    image = phantoms / "images/023.png"
    by_monai(old_model / "configs/inference.json", dataset_dir=image, output_dir="out")
    result = json.loads(Path("out/023.png.json").read_text())
    assert result == anatomark.load(old_model)(image)
    assert [each["position"] for each in result["landmarks"]] == [
        each["position"] for each in predictor(image)["landmarks"]
    ]
    assert (result["verdict"], result["landmarks"][0]["region"]["coverage"]) in (("accept", None), ("review", None))
    by_monai(old_model / "configs/evaluate.json", dataset_dir=phantoms, output_dir="report")
    assert json.loads(Path("report/evaluation.json").read_text())["overall"]["mean"] < 1.5


def test_the_training_config_of_0_1_0_still_trains(old_model, few_phantoms):
    by_monai(
        old_model / "configs/train.json", dataset_dir=few_phantoms, output_dir="new", epochs=0, from_model=old_model
    )
    assert len(anatomark.load("new").names) == 26


def test_a_result_of_0_1_0_is_imported(few_phantoms):
    size = Image.open(few_phantoms / "images/000.png").size
    result = {"format": 1, "image": "000.png", "size": size, "spacing_mm": None, "spacing_source": None}
    result |= {"fingerprint": "5f0c2a9be1d34c77", "landmarks": [{"name": "tip", "position": [8.5, 9], "status": "ok"}]}
    Path("000.png.json").write_text(json.dumps(result))
    assert anatomark.import_labels(few_phantoms, "000.png.json", "set").select()[0].points.tolist() == [[8.5, 9]]
