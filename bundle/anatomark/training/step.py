"""One training step: from cached samples to a batch of views, through the network, to the loss."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from monai.engines import PrepareBatch
from monai.inferers import Inferer
from torch import Tensor, nn

from anatomark import geometry
from anatomark.networks import Localizer
from anatomark.networks.reading import Reading
from anatomark.training.views import RandViews

Batch = dict[str, Tensor]


class Augment(PrepareBatch):
    """Move the samples to the device, and draw and alter their views there."""

    def __init__(self, views: RandViews, transforms: Sequence[Callable[[Batch], Batch] | None]) -> None:
        self.views, self.transforms = views, [transform for transform in transforms if transform is not None]

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        samples = [(torch.as_tensor(s["image"], device=device), torch.tensor(s["points"]).float()) for s in batchdata]
        batch = self.views([{"image": image, "points": points} for image, points in samples])
        for transform in self.transforms:
            batch = transform(batch)
        return batch["image"], batch


class ViewInferer(Inferer):
    """Read views that are already drawn. A refiner with weights is run too, to be trained end to end.

    MONAI's `amp` serves CUDA alone. `mixed_precision` is its like for CPUs with bfloat16 instructions; others
    would emulate the format slowly, so they stay in float32. So do volumes: in torch 2.13 a bfloat16 3D convolution
    gives garbage for its weights' gradient at some sizes, such as 3 x 2 x 2.
    """

    def __init__(self, mixed_precision: bool = False) -> None:
        self.bfloat16 = mixed_precision and torch.cpu._is_avx512_bf16_supported()

    def __call__(self, inputs: Tensor, network: Localizer) -> tuple[Reading, Tensor | None]:  # type: ignore[override]
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bfloat16 and inputs.ndim == 4):
            reading, refiner = network.read(inputs), network.refiner
        return reading, refiner(reading) if refiner is not None and list(refiner.parameters()) else None


def _masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp_min(1)


class LandmarkLoss(nn.Module):
    """The heatmaps' loss over the labelled points, plus that of the cover map and of the refined points.

    The refined points' squared error is scaled once, on the first batch that has any, to equal the
    heatmaps' loss (Joham et al. 2024, 3.3).
    """

    balance: Tensor

    def __init__(self, cover_weight: float = 1.5) -> None:
        super().__init__()
        self.cover_weight = cover_weight
        self.register_buffer("balance", torch.zeros(()))

    def forward(self, output: tuple[Reading, Tensor | None], batch: Batch) -> Tensor:
        reading, refined = output
        known, points = batch["points"].isfinite().all(-1), batch["points"].nan_to_num()
        with torch.autocast(points.device.type, enabled=False):
            cells = reading.to_cells(points)
            loss = _masked_mean(reading.heatmaps.loss(reading.maps, cells), known)
            if refined is not None:
                error = _masked_mean((refined - points).square().mean(-1), known & batch["final"][:, None])
                if self.balance == 0 and error > 0:
                    self.balance.copy_((loss / error).detach())
                loss = loss + float(self.balance) * error
            if reading.cover is not None:
                cover = geometry.pool(batch.get("cover", torch.zeros_like(batch["image"])), reading.stride)
                wrong = F.binary_cross_entropy_with_logits(reading.cover, cover, reduction="none")
                at_labels = _masked_mean(geometry.sample(wrong, cells, "border")[:, 0], known)
                loss = loss + self.cover_weight * (wrong.mean() + at_labels)
        return loss
