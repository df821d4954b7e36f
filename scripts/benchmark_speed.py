"""Wall time and peak memory of each way to predict, start-up included, and of the other verbs. For Linux."""

import os
import tempfile
from pathlib import Path

import SimpleITK as sitk
from PIL import Image, ImageOps

from anatomark.workflow import CONFIGS
from common import options, print_table, timed

CALLS = """
import pathlib, sys, anatomark
model = anatomark.load("ceph")
for path in pathlib.Path(sys.argv[1]).iterdir():
    model(path)
"""


arguments = options(__doc__).parse_args()
isbi = arguments.data.resolve() / "isbi2015"
folder, cli = isbi / "test1", ["-m", "anatomark"]
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    for name in ("large", "dicom", "turned"):
        Path(name).mkdir()
    for path in sorted(folder.iterdir())[:20]:
        ImageOps.invert(ImageOps.mirror(Image.open(path))).save(f"turned/{path.name}", quality=95)
        deep = sitk.Cast(sitk.ReadImage(path, sitk.sitkUInt8), sitk.sitkUInt16) * 16
        sitk.WriteImage(deep, f"dicom/{path.stem}.dcm", useCompression=True, compressor="JPEG")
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
            "--anatomy",
            "cephalometric",
        ),
        ("`anatomark evaluate`, 150 images", 150, *cli, "evaluate", "set", "--model", "ceph"),
        ("`anatomark audit`, 150 images", 150, *cli, "audit", "set"),
        ("`anatomark measure`, 150 images", 150, *cli, "measure", "set", "--out", "m.csv"),
        ("`anatomark predict`, 20 DICOM files in JPEG Lossless", 20, *predict, "decoded", "dicom"),
        ("`anatomark predict`, 20 mirrored negatives", 20, *predict, "solved", "turned"),
        ("`anatomark export --zip`", 1, *cli, "export", "ceph", "--zip", "ceph.zip"),
        ("`anatomark export --onnx`", 1, *cli, "export", "ceph", "--onnx", "ceph.onnx"),
        ("`anatomark demo`", 1, *cli, "demo"),
    ]
    print_table(["Command", "Wall time", "For each image", "Peak memory"], (timed(*job) for job in jobs))
