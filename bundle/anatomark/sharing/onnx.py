"""One ONNX graph from a radiograph's grey values to its points and regions."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from anatomark import files, geometry
from anatomark.data.transforms import ScalePercentilesd, reduction
from anatomark.networks.findings import Findings, moved
from anatomark.sharing.graph import Looks, traced
from anatomark.store import StoredModel
from anatomark.uncertainty.verdict import RECOGNISED, relative_focus

OPSET = 17
OUTPUTS = ["points", "regions", "hidden", "recognised"]


class Graph(Looks):
    def __init__(self, model: StoredModel) -> None:
        network, calibration = model.network(), model.calibration

        def prepare(pixels: Tensor) -> tuple[Tensor, Tensor]:
            """`Reduced` for square pixels, by a factor that is known only when the graph runs."""
            size = geometry.extent(pixels[None, None])
            factors = reduction(size, None, network.working_side)
            (width, height), (across, down) = size // factors, factors
            blocks = pixels[: height * down, : width * across].reshape(height, down, width, across)
            image = ScalePercentilesd()({"image": blocks.mean(3).mean(1)[None]})["image"]
            return image[None], geometry.scaling(factors.float())

        def finish(found: Findings, to_input: Tensor) -> tuple[Tensor, ...]:
            regions = calibration.shapes(found["scatter"], found["hidden"], model.coverage)
            placed = moved(found | {"scatter": regions}, to_input)
            recognised = relative_focus(found["focus"], calibration) >= RECOGNISED
            return placed["points"][0], placed["scatter"][0], found["hidden"][0], recognised

        super().__init__(network, finish)
        self.prepare = traced(prepare, (torch.rand(2 * network.working_side + 9, 300),), sized=True)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        image, to_input = self.prepare(pixels)
        output, to_image = self.look(image)
        return self.finish(output, to_input @ to_image)


def write_onnx(model: StoredModel, path: Path) -> None:
    stream: Any = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the newer exporter has no loops
        names: dict[str, Any] = {
            "input_names": ["image"],
            "output_names": OUTPUTS,
            "dynamic_axes": {"image": {0: "rows", 1: "columns"}},
        }
        torch.onnx.export(
            torch.jit.script(Graph(model).eval()),
            (torch.rand(64, 48),),
            stream,
            dynamo=False,
            opset_version=OPSET,
            **names,
        )
    graph, calibration, count = onnx.load_from_string(stream.getvalue()), model.calibration, len(model.anatomy.names)
    _strip(graph.graph)
    claims = {
        key: calibration.claims([key == "coverage_if_hidden"] * count, model.coverage, 0)
        for key in ("coverage", "coverage_if_hidden")
    }
    facts: dict[str, Any] = {key: [model.coverage if claim else None for claim in each] for key, each in claims.items()}
    facts |= {"landmarks": model.anatomy.names, "fingerprint": model.fingerprint}
    facts["calibration"] = {"set": calibration.name, "images": calibration.images}
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in facts.items()})
    with files.atomic(path) as partial:
        partial.write_bytes(graph.SerializeToString())


def _strip(graph: Any) -> None:
    """A node's documentation may hold a stack trace, with this machine's paths."""
    for node in graph.node:
        node.doc_string = ""
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip(attribute.g)
