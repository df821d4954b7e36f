"""A localizer whose steps run in ONNX Runtime."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from anatomark.looking import Look, Looking

ABOUT = ("view", "looks", "working_side", "glance_sizes")
THREADED = ("backbone", "findings")  # each graph has a pool of its own, which the others would not repay


def step_name(step: str, size: Sequence[int], first: bool = False) -> str:
    """Each graph but the backbone's is for one size of view."""
    return "-".join([step, *map(str, size), *["first"] * first])


class Compiled(Looking):
    """For one image at a time. Several threads may call it at once."""

    def __init__(self, graphs: dict[str, bytes], threads: int) -> None:
        about = json.loads(graphs["about"])
        self.view, self.looks, self.working_side, self.glance_sizes = (about[key] for key in ABOUT)
        names = sorted(graphs.keys() - {"about"})
        with ThreadPoolExecutor(2) as pool:  # the backbone takes about as long to load as all the others
            made = pool.map(lambda name: _session(graphs[name], threads if name in THREADED else 1), names)
            self.sessions = dict(zip(names, made, strict=True))

    def _run(self, name: str, *inputs: np.ndarray) -> list[Any]:
        session = self.sessions[name]
        return session.run(None, {each.name: value for each, value in zip(session.get_inputs(), inputs, strict=True)})

    def whole(self, images: np.ndarray, size: Sequence[int]) -> np.ndarray:
        return self._run(step_name("whole", size), images)[0]

    def views(self, images: np.ndarray, to_image: np.ndarray, size: Sequence[int]) -> np.ndarray:
        return self._run(step_name("views", size), images, to_image)[0]

    def backbone_output(self, views: np.ndarray) -> np.ndarray:
        return self._run("backbone", views)[0]

    def survey(self, output: np.ndarray, size: Sequence[int], first: bool) -> Any:
        return self._run(step_name("survey", size, first), output)

    def findings(self, look: Look, samples: int = 0) -> dict[str, np.ndarray]:
        values = self._run("findings", look.output)
        return {each.name: value for each, value in zip(self.sessions["findings"].get_outputs(), values, strict=True)}


def _session(graph: bytes, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs, other threads need the cores
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
