"""Two processes on the CPU, started by torchrun."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from monai.bundle import load

import anatomark
from anatomark.io.dataset import Dataset, load_dataset


def torchrun(root, configs, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    files = [str(root / "configs" / name if (root / "configs" / name).exists() else name) for name in configs]
    command = [
        *launch,
        "-m",
        "monai.bundle",
        "run",
        "--config_file",
        files,
        *(f"--{k}={v}" for k, v in options.items()),
    ]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return subprocess.run(
        [sys.executable, "-m", *map(str, command)], capture_output=True, text=True, env=environment, timeout=240
    )


def read(path):
    return json.loads(Path(path).read_text())


def test_two_processes_train_one_model_by_one_clock(root, phantoms, model):
    # A step takes nine seconds by the first process's clock, and 45 by the second's. Each saves what it ends with.
    clock = "types.SimpleNamespace(monotonic=itertools.count(0, [9, 45][distributed.rank()]).__next__)"
    modules = [
        "itertools",
        "torch",
        "types",
        "anatomark.distributed as distributed",
        "anatomark.training.schedule as timed",
    ]
    spy = {
        "imports": [f"$import {module}" for module in modules],
        "+initialize": [f"$setattr(timed, 'time', {clock})"],
        "+training": ["$torch.save([@network.state_dict(), @schedule.step], f'rank{distributed.rank()}.pt')"],
    }
    Path("spy.json").write_text(json.dumps(spy))
    configs = ["train.json", "multi_gpu_train.json", "spy.json"]
    run = torchrun(root, configs, dataset_dir=phantoms, output_dir="out", from_model=model, minutes=1, validation=0.15)
    assert run.returncode == 0, run.stderr

    (first, steps), (second, other_steps) = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    stored, before = torch.load("out/models/model.pt"), torch.load(model / "models/model.pt")
    assert steps == other_steps == 7
    assert all(
        torch.equal(first[name], second[name]) and torch.equal(first[name].to(stored[name]), stored[name])
        for name in stored
    )
    assert not torch.equal(stored["backbone.head.conv_block.weight"], before["backbone.head.conv_block.weight"])

    data = load_dataset(phantoms)
    Dataset(data.anatomy, {"validation": data.for_training(0.15, 0)[1]}).save(Path("held"))
    training = read("out/configs/metadata.json")["training"]
    assert training["minutes"] == 1.05
    assert training["validation_images"] == 3  # two for one process, one for the other
    assert training["validation_mean_error_mm"] == pytest.approx(
        anatomark.evaluate("held", "out")["overall"]["mean"], abs=2e-3
    )
    alone, together = (
        read(Path(each, "models/calibration.json")) for each in (anatomark.calibrate("held", "out", "alone"), "out")
    )
    assert together["images"] == 2  # the starting model was trained on the third
    assert together["clear"]["values"] == pytest.approx(alone["clear"]["values"], rel=0.01)
    assert len(list(Path("out/logs").iterdir())) == 1
    assert len(load("out", bundle_dir=".", device="cpu").mean_shape) == 26  # its stored config opens without torchrun


def test_two_processes_predict_and_evaluate_as_one_does(root, few_phantoms, model):
    images = few_phantoms / "images"
    run = torchrun(
        root, ["inference.json", "multi_gpu_evaluate.json"], dataset_dir=images, model=model, output_dir="two"
    )
    assert run.returncode == 0, run.stderr
    for path in anatomark.predict(images, model, "one"):
        for ours, theirs in zip(read(path)["landmarks"], read(Path("two", path.name))["landmarks"], strict=True):
            assert ours["position"] == pytest.approx(theirs["position"], abs=0.02)
    assert sorted(os.listdir("one")) == sorted(os.listdir("two"))
    assert len(Path("two/results.csv").read_text().splitlines()) == 6

    # With one test image, the second process has nothing to do.
    run = torchrun(
        root, ["evaluate.json", "multi_gpu_evaluate.json"], dataset_dir=few_phantoms, model=model, output_dir="report"
    )
    assert run.returncode == 0, run.stderr
    assert read("report/evaluation.json")["overall"] == pytest.approx(
        anatomark.evaluate(few_phantoms, model)["overall"], rel=0.01
    )
