"""The studio's server, without a browser. `test_studio_page.py` has whole jobs."""

import errno
import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from fastapi.testclient import TestClient
from PIL import Image

import anatomark
from anatomark import InputError
from anatomark.apps.guard import Guard, token_for
from anatomark.apps.studio import session as sessions
from anatomark.apps.studio.progress import progress
from anatomark.apps.studio.project import Summary
from anatomark.apps.studio.routes import studio_app
from anatomark.apps.studio.verb import open_session
from anatomark.io.dataset import load_dataset
from browsers import until


@pytest.fixture
def scans(phantoms):
    Path("scans").mkdir()
    for number in range(18, 24):
        shutil.copy(phantoms / f"images/{number:03d}.png", "scans")
    return Path("scans").absolute()


@pytest.fixture
def truth(phantoms):
    return [case.points for case in load_dataset(phantoms).select("all")][18:]


@pytest.fixture
def start():
    """Start a studio, after stopping the one before."""
    with ExitStack() as running:

        def start(images, token=None, **options):
            running.close()
            session = running.enter_context(closing(open_session(images, trust_model=False, device=None, **options)))
            client = TestClient(Guard(studio_app(session), token), "http://127.0.0.1:8100")
            client.session = session
            return client

        yield start


def save(client, number, points, done=True, work=None):
    """Do what the page does with these points of a person."""
    work = work or client.get(f"api/images/{number}").json()["work"]
    own = {name: {"position": list(map(float, point)), "status": "corrected"} for name, point in points.items()}
    values = (
        work["values"] | {f"point:{name}": each for name, each in own.items()} | {"state": "done" if done else "open"}
    )
    given = {each["name"]: each for each in values["result"]["landmarks"]}
    given |= {key[6:]: each | {"name": key[6:]} for key, each in values.items() if key.startswith("point:")}
    entry = values["result"] | {"landmarks": list(given.values())} if done else None
    body = {"work": work | {"values": values, "revision": work["revision"] + 1}, "entry": entry}
    return client.put(f"api/images/{number}", json=body)


def name(client, *rows):
    return client.put("api/landmarks", json=[row if isinstance(row, dict) else {"name": row} for row in rows])


def test_labels_follow_a_swap_of_names_and_import_reads_only_finished_images(start, scans):
    client = start(scans, spacing=0.6)
    name(client, "a", "b")
    save(client, 0, {"a": [100, 120], "b": [150, 260]})
    save(client, 1, {"a": [110, 130]}, done=False)
    assert "'b' has labels" in name(client, {"name": "a", "was": "a"}).json()["detail"]
    assert "two landmarks" in name(client, "a", "A").json()["detail"]
    name(client, {"name": "a", "was": "b"}, "new", {"name": "b", "was": "a"})
    data = anatomark.import_labels(scans, scans / "anatomark/labels", "set")
    (case,) = data.select("all")
    assert (data.anatomy.names, case.spacing_mm, case.placed_by) == (["a", "new", "b"], [0.6, 0.6], None)
    np.testing.assert_array_equal(case.points, [[150, 260], [np.nan] * 2, [100, 120]])
    assert start(scans).get("api/images/1").json()["work"]["values"]["point:b"]["position"] == [110, 130]


def test_a_later_start_keeps_the_spacing_and_the_model_until_others_are_given(start, scans, model, monkeypatch):
    def spacing(**options):
        return start(scans, **options).get("api/images/0").json()["work"]["values"]["result"]["spacing_mm"]

    shutil.copytree(model, "mine")
    assert spacing(spacing=0.6, model="mine") == [0.6, 0.6]
    monkeypatch.chdir(scans)
    assert spacing() == [0.6, 0.6]
    assert start(scans).session.learner.model == scans.parent / "mine"
    assert spacing(spacing=0.7) == spacing() == [0.7, 0.7]
    shutil.rmtree(scans.parent / "mine")
    with pytest.raises(InputError, match=r"settings\.json: .*mine: is no folder"):
        start(scans)
    assert spacing(model=model) == [0.7, 0.7]


def test_an_outdated_an_impossible_and_an_unwritable_edit_change_nothing(start, scans, monkeypatch):
    client = start(scans)
    name(client, "a", "b")
    stale = client.get("api/images/0").json()["work"]
    save(client, 0, {"a": [100, 120]}, done=False)
    before = (sheet := scans / "anatomark/labels/018.png.json").read_bytes()
    outdated = save(client, 0, {"b": [5, 5]}, work=stale)
    assert (outdated.status_code, outdated.json()["work"]["values"]["point:a"]["position"]) == (409, [100, 120])
    assert "b lies off the image" in save(client, 0, {"b": [5000, 5]}).json()["detail"]
    assert "'c' is no landmark" in save(client, 0, {"c": [5, 5]}).json()["detail"]

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert save(client, 0, {"b": [5, 5]}).status_code == 507
    assert (list(sheet.parent.iterdir()), sheet.read_bytes()) == ([sheet], before)


def test_other_sites_are_refused_and_another_host_needs_a_token(start, scans):
    client = start(scans)
    for headers in ({"origin": "http://other.test"}, {"host": "other.test"}, {"sec-fetch-site": "cross-site"}):
        assert client.get("api/images/0/pixels", headers=headers).status_code == 403
    assert [client.get(f"api/images/{number}").status_code for number in (-1, 5, 6)] == [400, 200, 400]
    assert token_for("127.0.0.1") is None
    client = start(scans, token := token_for("0.0.0.0"))
    assert client.get("api/images/0").status_code == client.get("/?token=wrong").status_code == 401
    assert client.get("api/images/0", headers={"authorization": f"Bearer {token}"}).status_code == 200
    assert client.get(f"/?token={token}").url.query == b""
    assert client.get("api/images/0").status_code == 200


def test_a_second_studio_on_the_folder_is_refused(start, scans):
    start(scans)
    with pytest.raises(InputError, match="labelling"):
        open_session(scans, trust_model=False)


def test_slices_keep_every_grey_level_and_planes_follow_the_world(start):
    voxels = np.random.default_rng(0).integers(-1000, 3000, (20, 30, 40), np.int16)
    volume = sitk.GetImageFromArray(voxels)
    volume.SetSpacing([1.5, 1.5, 1.875]), volume.SetDirection([0, 0, -1, 1, 0, 0, 0, -1, 0])
    Path("scans").mkdir()
    sitk.WriteImage(volume, "scans/head.nrrd")
    client = start(Path("scans"))
    axial, coronal, sagittal = client.get("api/images/0").json()["view"]["planes"]
    assert [plane["normal"] for plane in (axial, coronal, sagittal)] == [1, 0, 2]
    assert axial["linear"] == [[0, -1.875], [1.5, 0]]
    levels = np.frombuffer(client.get("api/images/0/pixels?normal=1&index=7").content, "<u2").reshape(20, 40)
    np.testing.assert_array_equal(levels, 16 * (voxels[:, 7].astype(int) + 1000))
    assert client.get("api/images/0/pixels?normal=1&index=30").status_code == 400


def test_a_project_starts_from_results_or_a_dataset(start, scans, model, few_phantoms):
    anatomark.predict(scans, model, "results", spacing=0.6)
    work = start(scans, labels=["results"]).get("api/images/5").json()["work"]
    assert (work["values"]["state"], len(work["values"]["result"]["landmarks"])) == ("open", 26)
    copy = Path(shutil.copytree(few_phantoms, "set"))
    given, taken = load_dataset(copy), start(copy).session.project.dataset()
    for split in ("training", "test"):
        np.testing.assert_allclose(*([c.points for c in each.splits[split]] for each in (given, taken)), atol=1e-3)


def test_a_given_model_takes_on_a_habit_and_its_own_points_stay_its_own(start, scans, calibrated, truth):
    client = start(scans, model=calibrated, spacing=0.6)
    names = [each["name"] for each in client.get("api/project").json()["anatomy"]["landmarks"]]
    before = client.get("api/images/5/suggestions").json()["landmarks"][3]["position"]
    for number in (2, 3, 4):
        save(client, number, {names[3]: truth[number][3] + [8, 0]})
    until(lambda: client.get("api/status").json()["learned_from"] == 3)
    assert client.get("api/images/5/suggestions").json()["landmarks"][3]["position"][0] - before[0] > 3
    placed_by = client.session.project.dataset().select("all")[0].placed_by
    assert [each == "person" for each in placed_by] == [n == 3 for n in range(26)]
    assert client.get("api/status").json()["progress"]["scores"][0]["moved"] == 1


def test_some_images_get_no_suggestion_and_are_scored_before_training(start, scans, model, truth, monkeypatch):
    monkeypatch.setattr(sessions, "ASSISTED_FIRST", 0)
    client, predictor = start(scans, model=model, spacing=0.6), anatomark.load(model)
    assert client.get("api/images/5").json()["work"]["values"]["result"]["landmarks"] == []
    save(client, 5, dict(zip(predictor.names, truth[5], strict=True)))
    found = client.get("api/status").json()["progress"]
    points = [each["position"] for each in predictor(scans / "023.png")["landmarks"]]
    assert found["unassisted"]["mean"] == pytest.approx(
        0.6 * np.linalg.norm(points - truth[5], axis=1).mean(), abs=0.01
    )
    assert found["calibration"]["images"] == 1
    assert client.session.project.dataset(held_out=None).select("all") == []


def test_a_correction_pulls_a_doubtful_neighbour_and_leaves_sure_points(start, scans, model, truth):
    pixels, names = np.array(Image.open(scans / "023.png")), anatomark.load(model).names
    pip, dip, tip = (names.index(f"index {joint}") for joint in ("PIP", "DIP", "tip"))
    low, high = (truth[5][[dip, tip]].min(0) - 22).astype(int).clip(0), (truth[5][[dip, tip]].max(0) + 22).astype(int)
    pixels[low[1] : high[1], low[0] : high[0]] = 128
    Image.fromarray(pixels).save(scans / "023.png")
    client = start(scans, model=model)
    before = np.array([each["position"] for each in client.get("api/images/5/suggestions").json()["landmarks"]])
    body = {"placed": {names[dip]: (before[dip] + [14, 0]).tolist()}, "doubtful": [names[tip]]}
    moved = client.post("api/images/5/followers", json=body).json()
    assert moved[names[tip]][0] > before[tip, 0] + 2
    assert not moved.keys() & {names[dip], *names[:pip]}


def test_progress_says_when_more_labels_stop_helping():
    def summaries(moves):
        scores = (
            {"number": n, "moved": m, "points": 20, "error": 1, "unit": "mm", "assisted": True}
            for n, m in enumerate(moves)
        )
        return [Summary("done", 1, None, False, each, frozenset(), frozenset()) for each in scores]

    assert [progress(summaries(moves))["levelled"] for moves in ([3] * 19, [3] * 20, [6] * 10 + [3] * 10)] == [
        False,
        True,
        False,
    ]
