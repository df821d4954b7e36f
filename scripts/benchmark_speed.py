"""Wall time and peak memory of each way to predict, start-up included, and of the other verbs. For Linux."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from anatomark.workflow import CONFIGS
from common import options, print_table

CALLS = """
import pathlib, sys, anatomark
model = anatomark.load("ceph")
for path in pathlib.Path(sys.argv[1]).iterdir():
    model(path)
"""


def measure(name: str, images: int, *command: object) -> list[str]:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"failed: {process.args}")
    each = f"{1000 * seconds / images:.0f} ms" if images > 1 else ""
    # A child starts with this process's own peak, which hides a smaller one.
    return [name, f"{seconds:.2f} s", each, f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB" if images else ""]


arguments = options(__doc__).parse_args()
isbi = arguments.data.resolve() / "isbi2015"
folder, cli = isbi / "test1", ["-m", "anatomark"]
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    Path("large").mkdir()
    for path in sorted(folder.iterdir())[:10]:
        Image.open(path).resize((6120, 7590)).save(f"large/{path.name}")
    predict = [*cli, "predict", "--model", "ceph", "--out"]
    bundle = ["-m", "monai.bundle", "run", "inference", "--config_file", CONFIGS / "inference.json", "--dataset_dir"]
    jobs = [
        ("`anatomark --help`", 0, *cli, "--help"),
        ("`anatomark predict`, 1 image", 1, *predict, "one", folder / "151.jpg"),
        ("`anatomark predict`, 150 images", 150, *predict, "all", folder),
        ("`anatomark predict`, 10 images of 46 megapixels", 10, *predict, "big", "large"),
        ("`monai.bundle run inference`, 150 images", 150, *bundle, folder),
        ("Python, 150 calls (no pictures)", 150, "-c", CALLS, folder),
        (
            "`anatomark import`, 150 images",
            150,
            *cli,
            "import",
            folder,
            isbi / "senior.csv",
            "--out",
            "set",
            "--spacing",
            0.1,
        ),
        ("`anatomark evaluate`, 150 images", 150, *cli, "evaluate", "set", "--model", "ceph"),
        ("`anatomark demo`", 1, *cli, "demo"),
    ]
    print_table(["Command", "Wall time", "For each image", "Peak memory"], (measure(*job) for job in jobs))
