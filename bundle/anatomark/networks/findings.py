"""What a network finds in a batch of images, as a dict of tensors; and pooling several.

| Key | Shape after the batch axis | Meaning |
|---|---|---|
| `points`, `without_prior` | (N, D) | In the images' pixels |
| `hidden` | (N,) | Something covers the landmark |
| `scatter` | (N, D, D) | Second moments, about the point, of where the landmark may be |
| `frame` | (D, D) | From the axes of the last view, in units of its longest side, to the images' pixels |
| `focus` | (N,) | The share of the network's own heatmap that lies at the point |
| `conflict` | (N,) | How far, in log probability, the point is from where the other landmarks expect it |
| `activation` | (N,) | The smoothed heatmap's maximum, which is one for a blob like those of training |
| `expected` | (N, ...) | Only with a GAFFA prior: its log messages, on a coarse grid over the last view |
| `corner` | (1, D) | Where that view begins |
| `samples` | (T, N, D) | Only when pooled: the points of each member or dropout sample |
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from anatomark import geometry

Findings = dict[str, Tensor]


def pooled(several: Sequence[Findings]) -> Findings:
    """Of the same images. The point is the samples' mean (Drevicky and Kodym 2020, Equation 1)."""
    stacked = {key: torch.stack([found[key] for found in several], 1).float() for key in several[0]}
    mean = {key: values.mean(1) for key, values in stacked.items()}
    samples = stacked["samples"].flatten(1, 2) if "samples" in stacked else stacked["points"]
    between = geometry.outer(stacked["points"] - mean["points"][:, None]).mean(1)
    return mean | {"samples": samples, "hidden": mean["hidden"] > 0.5, "scatter": mean["scatter"] + between}


def as_tensor(found: Findings) -> Tensor:
    """(B, N, D + 1): position, hidden. MONAI's tools need a network to return one tensor."""
    return torch.cat([found["points"], found["hidden"][..., None]], -1)
