"""A real MONAI Label server, driven by MONAI Label's own client. `make test-label` runs these."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import anatomark
from anatomark.apps.studio.verb import open_session
from anatomark.io.anatomies import load_anatomy
from anatomark.io.files import digest
from anatomark.model.layout import SHIPPED_MODELS, WEIGHTS

label_client = pytest.importorskip(
    "monailabel.client.client", reason="MONAI Label has its own environment: make test-label"
)
requests = pytest.importorskip("requests")
ANATOMY = load_anatomy("cephalometric")
IMAGES = {"a": "a.bmp", "b": "b.dcm", "visit/IM1": "visit/IM1", "twin.png": "twin.png", "twin.jpg": "twin.jpg"}


@pytest.fixture(scope="module")
def studies(few_phantoms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    (folder / "visit").mkdir()
    for name, source in zip(IMAGES.values(), sorted((few_phantoms / "images").iterdir()), strict=True):
        if name in ("b.dcm", "visit/IM1"):
            image = sitk.ReadImage(source)
            image.SetSpacing([0.5, 0.5])
            sitk.WriteImage(image, folder / name, imageIO="GDCMImageIO")
        else:
            Image.open(source).save(folder / name)
    (folder / "notes.txt").write_text("no image")
    return folder


@contextmanager
def serving(studies, model, log):
    command = [sys.executable, "-m", "anatomark", "serve", "--studies", studies, "--port", "0"]
    command += ["--model", model] if model else []
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as server:
        try:
            while not (found := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield found[0]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def url(studies, tmp_path_factory):
    with serving(studies, "ceph", tmp_path_factory.mktemp("server") / "log") as address:
        yield address


@pytest.fixture
def client(url, tmp_path):
    return label_client.MONAILabelClient(url, str(tmp_path))


@pytest.fixture(scope="module")
def ceph():
    return anatomark.load("ceph")


def positions(result):
    return np.array([landmark["position"] for landmark in result["landmarks"]])


def markups(points, name="points.mrk.json"):
    control = [{"label": label, "position": [*point, 0]} for label, point in zip(ANATOMY.names, points, strict=False)]
    Path(name).write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": control}]}))
    return name


def trained(client, **settings):
    client.train_start("ceph", settings)
    while (status := client.train_status())["status"] in ("SUBMITTED", "RUNNING"):
        time.sleep(0.2)
    return status


def test_every_study_is_listed_and_inferred_as_python_does_by_many_clients(client, url, studies, ceph):
    assert client.datastore()["objects"].keys() == IMAGES.keys()
    assert client.info()["models"]["ceph"]["type"] == "detection"
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda name: label_client.MONAILabelClient(url, ".").infer("ceph", name, {}), [*IMAGES] * 2)
        )
    expected = {name: ceph(studies / file) for name, file in IMAGES.items()}
    for name, (path, result) in zip([*IMAGES] * 2, answers, strict=True):
        np.testing.assert_allclose(positions(result), positions(expected[name]), atol=0.05)
        point = json.loads(Path(path).read_text())["markups"][0]["controlPoints"][0]
        pixel = positions(result)[ANATOMY.index(point["label"])].tolist()
        loaded = sitk.ReadImage(studies / IMAGES[name])
        world = loaded.TransformContinuousIndexToPhysicalPoint([*pixel, 0][: loaded.GetDimension()])
        assert point["position"][:2] == pytest.approx(world[:2], abs=1e-3)


def test_bad_requests_get_a_clear_error_and_the_server_goes_on(client, url, studies, ceph):
    Path("broken.png").write_text("no")
    shutil.copy(studies / "a.bmp", "private.bmp")
    refusals = {
        "the upload: is not a readable": lambda: client.infer("ceph", "", {}, file="broken.png"),
        "have no image 'gone'": lambda: client.infer("ceph", "gone", {}),
        "have no image '/": lambda: client.infer("ceph", str(Path("private.bmp").absolute()), {}),
        "no model 'hand'": lambda: client.infer("hand", "a", {}),
        "already have an image 'a'": lambda: client.upload_image("private.bmp", "a"),
        "Submit button drops": lambda: client.save_label("a", markups([])),
        "made for another image": lambda: client.save_label("a", client.infer("ceph", "b", {})[0]),
        "is not on a.bmp": lambda: client.save_label("a", markups([[9000, 9000]])),
    }
    for message, call in refusals.items():
        with pytest.raises(label_client.MONAILabelClientException) as raised:
            call()
        assert "Status: 400" in raised.value.msg
        assert message in raised.value.msg
    for headers in ({"Origin": "https://example.org"}, {"Host": "example.org"}):
        assert requests.get(f"{url}/datastore/", headers=headers).status_code == 403
    np.testing.assert_allclose(
        positions(client.infer("ceph", "", {}, file="private.bmp")[1]), positions(ceph("private.bmp")), atol=0.05
    )


def test_the_next_sample_is_downloaded_under_a_name_that_no_other_image_has(client, studies):
    for strategy in ("random", "uncertainty"):
        for _ in IMAGES:  # a whole round, after which each image can be offered again
            sample = client.next_sample(strategy, {})
            assert "path" not in sample
            assert str(studies) not in json.dumps(sample)
            image = Path(IMAGES[sample["id"]])
            letters = digest(studies / image)[:12].translate(str.maketrans("0123456789", "ghijklmnop"))
            assert sample["name"] == f"{image.stem}-{letters}{image.suffix}"


def test_the_loop_of_choosing_correcting_training_and_inferring(client, url, studies, ceph, root):
    shipped, doubts = (
        digest(SHIPPED_MODELS["ceph"] / WEIGHTS),
        {name: ceph(studies / file)["doubt"] for name, file in IMAGES.items()},
    )
    before = client.infer("ceph", "a", {})[1]
    corrected = 2.5 * np.array(ANATOMY.layout) + 40
    client.save_label("a", markups(corrected.tolist()))
    runpy.run_path(root / "scripts/slicer_save_points.py")["upload"](
        url, "visit/IM1", markups((corrected / 2).tolist())
    )
    shutil.copy(markups([]), studies / "labels/final/b.mrk.json")  # as a server without our check stores a Submit
    offered = [client.next_sample("uncertainty", {})["id"] for _ in range(2)]
    assert offered == sorted(["twin.png", "twin.jpg"], key=doubts.get, reverse=True)

    assert trained(client, epochs=-1)["status"] == "ERROR"
    assert client.infer("ceph", "a", {})[1] == before
    status = trained(client, epochs=12)
    assert status["status"] == "DONE", status["details"]
    after = client.infer("ceph", "a", {})[1]
    (model,) = studies.glob(".anatomark/*/model-*")
    assert after["fingerprint"] == anatomark.load(model).stored.fingerprint != before["fingerprint"]
    errors = [np.linalg.norm(positions(result) - corrected, axis=1).mean() for result in (before, after)]
    assert errors[1] < errors[0] / 2
    assert json.loads((model / "configs/metadata.json").read_text())["training"]["images"] == 2
    assert digest(SHIPPED_MODELS["ceph"] / WEIGHTS) == shipped


def test_volumes_are_inferred_and_labelled_in_the_world():
    anatomark.make_phantoms("spines", count=3, dims=3)
    model = anatomark.train("spines", "spine", epochs=0, recipe=["quick", "no-prior"])
    expected = anatomark.load(model)("spines/images/001.nii.gz")
    with serving("spines/images", model, Path("log")) as address:
        client = label_client.MONAILabelClient(address, ".")
        assert client.info()["models"]["spine"]["dimension"] == 3
        path, result = client.infer("spine", "001", {})
        assert result["landmarks"] == expected["landmarks"]
        point = json.loads(Path(path).read_text())["markups"][0]["controlPoints"][0]
        landmark = next(each for each in result["landmarks"] if each["name"] == point["label"])
        assert point["position"] == pytest.approx(landmark["world_lps"], abs=1e-3)
        saved = json.loads(Path(path).read_text())
        moved = saved["markups"][0]["controlPoints"][1]
        moved["position"][0] += 0.5
        Path("saved.mrk.json").write_text(json.dumps(saved))
        client.save_label("001", "saved.mrk.json")
    data = anatomark.import_labels("spines/images", "spines/images/labels/final", "set")
    assert np.flatnonzero(np.isfinite(data.select()[0].labels[:, 0])).tolist() == [data.anatomy.index(moved["label"])]
    assert data.select()[0].points[data.anatomy.index(point["label"])] == pytest.approx(landmark["position"], abs=1e-3)


def test_monai_labels_own_bundle_app_loads_a_model_and_returns_its_result(root, few_phantoms):
    from monailabel.tasks.infer.bundle import BundleInferTask
    from monailabel.tasks.train.bundle import BundleTrainTask

    task, image = BundleInferTask(str(root), {}), few_phantoms / "images/000.png"
    assert (task.is_valid(), BundleTrainTask(str(root), {}).is_valid(), task.labels["nasion"]) == (True, True, 1)
    points, result = task({"image": str(image), "device": "cpu"})
    expected = anatomark.load("ceph")(image)
    assert (result["fingerprint"], result["verdict"]) == (expected["fingerprint"], expected["verdict"])
    positions = [each["position"] for each in result["landmarks"]]
    np.testing.assert_allclose(positions, [each["position"] for each in expected["landmarks"]], atol=0.5)
    assert Path(points).suffix == ".nrrd"


def test_the_studio_and_monai_labels_clients_share_their_labels(few_phantoms, tmp_path):
    (tmp_path / "studies").mkdir()
    shutil.copy(few_phantoms / "images/000.png", tmp_path / "studies/a.png")
    with serving(tmp_path / "studies", "ceph", tmp_path / "log") as url:
        assert "importmap" in requests.get(f"{url}/studio/").text
        work = requests.get(f"{url}/studio/api/images/0").json()["work"]
        point = {"position": [100.5, 120], "status": "corrected"}
        work |= {"revision": 1, "values": work["values"] | {"state": "done", "point:sella": point}}
        entry = work["values"]["result"] | {"landmarks": [point | {"name": "sella"}]}
        assert requests.put(f"{url}/studio/api/images/0", json={"work": work, "entry": entry}).ok
        markups = json.loads((tmp_path / "studies/labels/final/a.mrk.json").read_text())
        assert markups["markups"][0]["controlPoints"][0]["position"] == [100.5, 120, 0]
        markups["markups"][0]["controlPoints"][0]["position"] = [110, 125, 0]
        Path("a.mrk.json").write_text(json.dumps(markups))
        label_client.MONAILabelClient(url, str(tmp_path)).save_label("a", "a.mrk.json")
        assert requests.get(f"{url}/studio/api/images/0").json()["work"]["values"]["point:sella"]["position"] == [
            110,
            125,
        ]


def test_the_server_takes_the_model_and_the_spacing_that_the_studio_was_given(studies, tmp_path):
    (scans := tmp_path / "scans").mkdir()
    shutil.copy(studies / "a.bmp", scans)
    open_session(scans, "hand", spacing=0.7, trust_model=False, device=None).close()
    with serving(scans, None, tmp_path / "log") as address:
        _, result = label_client.MONAILabelClient(address, str(tmp_path)).infer("hand", "a", {})
    assert (result["spacing_mm"], len(result["landmarks"])) == ([0.7, 0.7], 37)
