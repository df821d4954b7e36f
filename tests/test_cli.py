import json
import subprocess
import sys
from pathlib import Path

import pytest

from anatomark.cli import main


def test_help_imports_nothing_heavy():
    code = (
        "import sys, anatomark.cli as c; c.build_parser().format_help(); print({'torch', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("option", ["--minuts", "--min"])
def test_a_misspelled_or_shortened_option_is_refused(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "set", "--out", "model", option, "1"])
    assert option in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict gone.png --model ceph --out out", "gone.png: no such file"),
        ("predict . --model cpeh --out out", "cpeh: is no folder"),
        ("predict . --model ceph --out out", "holds no DICOM"),
        ("train . --out out", "`anatomark import` makes one"),
        ("import gone labels.csv --out out", "gone: No such file"),
        ("evaluate . --model ceph --split $print(1)", "is not a valid split"),
        ("evaluate .", "needs --model or --folds"),
        ("evaluate . --model ceph --epochs 3", "go with --folds"),
        ("evaluate . --model ceph --draws 3", "needs --occlusion"),
    ],
)
def test_a_wrong_call_exits_with_2_and_one_message(arguments, message, capsys):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_an_unreadable_image_exits_with_1(few_phantoms, capsys):
    Path("broken.jpg").write_text("no")
    good = str(few_phantoms / "images/000.png")
    assert main(["predict", "broken.jpg", good, "--model", "ceph", "--out", "out", "--spacing", "0.1x0.2"]) == 1
    assert "broken.jpg: is not a readable" in capsys.readouterr().err
    assert json.loads(Path("out/000.png.json").read_text())["spacing_mm"] == [0.1, 0.2]


def test_the_demo_runs_the_whole_job():
    assert main(["demo", "--minutes", "0.02"]) == 0
    assert len(list(Path("runs/demo/results").glob("*.overlay.jpg"))) == 15
    assert json.loads(Path("runs/demo/report/evaluation.json").read_text())["overall"]["points"] == 15 * 26
