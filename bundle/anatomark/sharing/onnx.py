"""One ONNX graph from an image's grey values to its points and regions."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from anatomark import files, geometry
from anatomark.networks.findings import Findings
from anatomark.runtime.tracing import to_onnx
from anatomark.sharing.graph import Looks, traced
from anatomark.sharing.preparing import prepare
from anatomark.store import StoredModel
from anatomark.uncertainty.verdict import RECOGNISED, relative_focus

OUTPUTS = ["points", "regions", "hidden", "recognised"]


class Graph(Looks):
    def __init__(self, model: StoredModel) -> None:
        network, calibration, dims = model.network(), model.calibration, model.spatial_dims

        def finish(found: Findings, to_input: Tensor) -> tuple[Tensor, ...]:
            regions = calibration.shapes(found["scatter"], found["hidden"], model.coverage, torch.tensor)
            placed = geometry.moved(found | {"scatter": regions}, to_input)
            recognised = relative_focus(found["focus"].mean(), calibration) >= RECOGNISED
            return placed["points"][0], placed["scatter"][0], found["hidden"][0], recognised

        super().__init__(network, finish)
        example = torch.rand(2 * network.working_side + 9, *[40] * (dims - 1))
        self.prepare = traced(partial(prepare, working_side=network.working_side), (example,), sized=True)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        image, to_input = self.prepare(pixels)
        output, to_image = self.look(image)
        return self.finish(output, to_input @ to_image)


def write_onnx(model: StoredModel, path: Path) -> None:
    dims = model.spatial_dims
    axes = {"image": dict(enumerate(["slices", "rows", "columns"][-dims:]))}
    scripted = torch.jit.script(Graph(model).eval())
    exported = to_onnx(scripted, (torch.rand([48] * dims),), axes, ["image"], OUTPUTS, dims)
    graph, calibration, count = onnx.load_from_string(exported), model.calibration, len(model.anatomy.names)
    _strip(graph.graph)
    claims = {
        key: calibration.claims([key == "coverage_if_hidden"] * count, model.coverage, 0)
        for key in ("coverage", "coverage_if_hidden")
    }
    facts: dict[str, Any] = {key: [model.coverage if claim else None for claim in each] for key, each in claims.items()}
    facts |= {"landmarks": model.anatomy.names, "fingerprint": model.fingerprint}
    facts["calibration"] = {"set": calibration.name, "images": calibration.images}
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in facts.items()})
    with files.atomic(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())


def _strip(graph: Any) -> None:
    """A node's documentation may hold a stack trace, with this machine's paths."""
    for node in graph.node:
        node.doc_string = ""
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip(attribute.g)
