"""The training loss."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anatomark import geometry
from anatomark.networks.heatmap_output import HeatmapOutput
from anatomark.networks.heatmaps import encode
from anatomark.transforms.sample import TrainingBatch

NetworkOutput = tuple[HeatmapOutput, Tensor | None]  # the heatmaps, and a trainable refiner's points (B, N, D)


def _masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp_min(1)


def _balanced(term: Tensor, reference: Tensor, weight: Tensor, least: Tensor | float = 0.0) -> Tensor:
    """Weigh a term so that it equals `reference` on the first batch where it is not zero. `weight` remembers that.

    A first term below `least` is weighed as if it were that large.
    """
    first = torch.where(term != 0, reference / term.abs().clamp(min=least), 0).detach()
    weight.copy_(torch.where(weight == 0, first, weight))
    return weight.clone() * term


class LandmarkLoss(nn.Module):
    """The loss of the heatmaps over the labelled points, plus those of the occlusion map and of the refined points.

    The squared error of the refined points is scaled once, to equal the heatmaps' loss (Joham et al. 2024, 3.3). That
    rule assumes an untrained network, whose points lie at the input's centre. A trained one gets no larger a weight,
    or else its first hidden landmark would drown the heatmaps' loss.

    Args:
        cover_weight: the weight of the occlusion map's cross-entropy.
        heatmap_loss: a loss such as `torch.nn.MSELoss`, to use in place of the heatmaps' own. It gets the predicted
            and the target blobs (K, 1, ...) of the K labelled points, both with a height of about one. It is scaled
            once to the size of the loss that it replaces, so that the other terms keep their weight.
    """

    balance: Tensor
    replacement_weight: Tensor

    def __init__(self, cover_weight: float = 1.5, heatmap_loss: Callable[..., Tensor] | None = None) -> None:
        super().__init__()
        self.occlusion_weight, self.heatmap_loss = cover_weight, heatmap_loss
        self.register_buffer("balance", torch.zeros(()))
        self.register_buffer("replacement_weight", torch.zeros(()))

    def _of_heatmaps(self, output: HeatmapOutput, cells: Tensor, known: Tensor) -> Tensor:
        heatmaps = output.heatmaps
        own = _masked_mean(heatmaps.loss(output.maps, cells), known)
        if self.heatmap_loss is None or not known.any():
            return own
        target = encode(cells, geometry.size_of(output.maps), heatmaps.sigma, heatmaps.blob)
        given = self.heatmap_loss(heatmaps.blobs(output.maps)[known][:, None], target[known][:, None]).mean()
        return _balanced(given, own, self.replacement_weight)

    def forward(self, outputs: NetworkOutput, batch: TrainingBatch) -> Tensor:
        output, refined = outputs
        known, points = batch["points"].isfinite().all(-1), batch["points"].nan_to_num()
        cells = output.to_cells(points)
        loss = self._of_heatmaps(output, cells, known)
        if refined is not None:
            centre = output.to_roi((geometry.constant(geometry.size_of(output.maps), points) - 1) / 2)
            error, untrained = (
                _masked_mean((answer - points).square().mean(-1), known & batch["final"][:, None])
                for answer in (refined, centre)
            )
            loss = loss + _balanced(error, loss, self.balance, untrained)
        if output.occlusion is not None:
            target = geometry.pool(batch.get("occlusion", torch.zeros_like(batch["image"])), output.stride)
            wrong = F.binary_cross_entropy_with_logits(output.occlusion, target, reduction="none")
            at_labels = _masked_mean(geometry.sample(wrong, cells, "border")[:, 0], known)
            loss = loss + self.occlusion_weight * (wrong.mean() + at_labels)
        return loss
