"""One ONNX graph from an image's grey values to its points and regions."""

import json
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from anatomark import files, geometry
from anatomark.data.transforms import PERCENTILES, SAMPLE_EVERY, reduction
from anatomark.networks.findings import Findings
from anatomark.runtime.tracing import to_onnx
from anatomark.sharing.graph import Looks, traced
from anatomark.store import StoredModel
from anatomark.uncertainty.verdict import RECOGNISED, relative_focus

OUTPUTS = ["points", "regions", "hidden", "recognised"]


def _scaled(image: Tensor) -> Tensor:
    """`ScalePercentilesd` in ONNX's operators."""
    values = image[(slice(None, None, SAMPLE_EVERY),) * image.ndim].flatten()
    last = geometry.extent(values[None, None])[0] - 1
    ranks: list[Any] = [(percentile / 100 * last).round().long() for percentile in PERCENTILES]
    low, high = values.topk(ranks[0] + 1, largest=False).values[-1], values.topk(last - ranks[1] + 1).values[-1]
    low, high = low.where(high > low, image.min()), high.where(high > low, image.max())
    return ((image - low) / (high - low).clamp_min(1e-30)).clamp(0, 1)


class Graph(Looks):
    def __init__(self, model: StoredModel) -> None:
        network, calibration, dims = model.network(), model.calibration, model.spatial_dims

        def prepare(pixels: Tensor) -> tuple[Tensor, Tensor]:
            """`Reduced` for square pixels, by a factor that is known only when the graph runs."""
            size = geometry.extent(pixels[None, None])
            factors = reduction(size.float(), torch.ones(dims), network.working_side).long()
            pairs = list(zip(size // factors, factors, strict=True))[::-1]
            blocks = pixels[tuple(slice(count * factor) for count, factor in pairs)]
            blocks = blocks.reshape([n for pair in pairs for n in pair])
            for axis in range(2 * dims - 1, 0, -2):
                blocks = blocks.mean(axis)
            return _scaled(blocks)[None, None], geometry.scaling(factors.float())

        def finish(found: Findings, to_input: Tensor) -> tuple[Tensor, ...]:
            regions = calibration.shapes(found["scatter"], found["hidden"], model.coverage, torch.tensor)
            placed = geometry.moved(found | {"scatter": regions}, to_input)
            recognised = relative_focus(found["focus"].mean(), calibration) >= RECOGNISED
            return placed["points"][0], placed["scatter"][0], found["hidden"][0], recognised

        super().__init__(network, finish)
        self.prepare = traced(prepare, (torch.rand(2 * network.working_side + 9, *[40] * (dims - 1)),), sized=True)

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
    with files.atomic(path) as partial:
        partial.write_bytes(graph.SerializeToString())


def _strip(graph: Any) -> None:
    """A node's documentation may hold a stack trace, with this machine's paths."""
    for node in graph.node:
        node.doc_string = ""
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip(attribute.g)
