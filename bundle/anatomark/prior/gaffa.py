"""GAFFA as Joham et al. (2024) print it: Equation 4, decoded by DSNT."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from monai.networks.layers import Norm
from torch import Tensor, nn

from anatomark import geometry
from anatomark.networks.heatmap_output import HeatmapOutput, Posterior
from anatomark.networks.heatmaps import moments, relative_mass
from anatomark.prior.field import PairwiseField
from anatomark.prior.messages import CHUNK, kernel_offsets

BETA, EPSILON = 5, 1e-6
LEAST_DENSITY = 1e-7  # keeps a kernel's start finite


def softplus(x: Tensor) -> Tensor:
    return F.softplus(x, BETA)


def inverse_softplus(y: Tensor) -> Tensor:
    return (BETA * y).expm1().log() / BETA


class Gaffa(PairwiseField):
    """me_i = log softplus(p_i + eps) + sum over j of log(softplus(p_i|j) * softplus(p_j) + softplus(b_j->i) + eps).

    Kernels span twice the input, and are stored at half the resolution at which they are used.

    Softplus(0) is 0.139, and the paper gives no starting values that allow for this. So by default the normalisation
    starts with a negative bias, or else most of the mass that DSNT averages would be background. Each kernel starts
    so that its softplus is the density, or else it would be almost flat.

    Args:
        view: the network's input size, in pixels.
        num_landmarks: how many there are.
        edges: pairs of landmark indices that constrain each other.
        global_landmarks: the indices of the landmarks that constrain all others.
        max_components: of each pair's Gaussian mixture.
        cell: the width of the messages' grid cells, in pixels of the input.
        learn_kernels: whether training changes the kernels after they are fitted.
        start_bias: the batch normalisation's bias before training.
        start_blur: widens the densities that the kernels start from, as a share of the input's longest side. A
            landmark's many messages would otherwise outweigh its own heatmap. With None, the kernels themselves start
            as the densities.
    """

    def __init__(
        self,
        view: Sequence[int],
        num_landmarks: int,
        edges: Sequence[Sequence[int]],
        global_landmarks: Sequence[int],
        max_components: int = 10,
        cell: int = 4,
        learn_kernels: bool = True,
        start_bias: float = -2.0,
        start_blur: float | None = 0.05,
    ) -> None:
        super().__init__(view, num_landmarks, edges, global_landmarks, max_components, cell)
        self.norm = Norm[Norm.BATCH, len(view)](num_landmarks)
        nn.init.constant_(self.norm.bias, start_bias)
        self.blur = None if start_blur is None else start_blur * max(view)
        self.kernels = nn.Parameter(torch.zeros(len(self.pairs), *self.size[::-1]), requires_grad=learn_kernels)
        self.biases = nn.Parameter(torch.full_like(self.kernels, EPSILON))

    def fit(self, points: Tensor) -> None:
        """Start the kernels from the labels' mixtures, unless training has already changed them."""
        if self.kernels.requires_grad and self.norm.num_batches_tracked:
            return
        super().fit(points)
        offsets = geometry.pool(kernel_offsets(self.size, self.kernels.device).movedim(-1, 0)[None], 2)[0]
        density = self.mixtures.density(self.cell * offsets.movedim(0, -1), self.blur or 0.0)
        with torch.no_grad():
            self.kernels.copy_(density if self.blur is None else inverse_softplus(density + LEAST_DENSITY))

    def conditionals_function(self) -> Callable[[], Tensor]:
        return lambda: softplus(geometry.resize(self.kernels[None], [2 * n for n in self.size])[0])

    def kernel_weights(self) -> list[Tensor]:
        return [self.kernels]

    def floors(self) -> list[Tensor]:
        return [softplus(bias) + EPSILON for bias in self.biases.split(CHUNK)]

    def _pass_messages(self, output: HeatmapOutput) -> tuple[Tensor, Tensor]:
        """Return the normalised heatmaps, and the sum of the messages to each, on the coarse grid."""
        maps = self.norm(output.heatmaps.blobs(output.maps))
        received = self.log_messages(softplus(geometry.resize(maps, self.size)))
        # The sum is some hundreds, of which only differences matter: keep their digits.
        return maps, received - received.detach().mean(list(range(2, maps.ndim)), keepdim=True)

    @staticmethod
    def _terms(maps: Tensor, received: Tensor) -> tuple[Tensor, Tensor]:
        """Return the unary term before its logarithm, and the messages, both at full size."""
        unary = softplus((maps + EPSILON).clamp_min_(-15))  # below that, softplus underflows
        return unary, geometry.resize(received, geometry.size_of(maps))

    def energies(self, output: HeatmapOutput) -> dict[str, Tensor]:
        unary, received = self._terms(*self._pass_messages(output))
        bias = self.biases.new_zeros(unary.shape[1], *self.biases.shape[1:])
        bias = bias.index_add(0, self.pairs[:, 0], torch.cat(self.floors()).log())
        bias = geometry.resize(bias[None], geometry.size_of(unary)).expand_as(unary)
        return {"unary": unary.log(), "messages": received, "bias": bias, "final": unary.log() + received}

    def _decode(self, output: HeatmapOutput) -> tuple[Tensor, Tensor]:
        with torch.autocast(output.maps.device.type, enabled=False):
            maps, coarse = self._pass_messages(output)
            # A few landmarks at a time, so that the full-size maps stay in the processor's cache.
            terms = map(self._terms, maps.split(8, 1), coarse.split(8, 1), strict=True)
            points = [moments(unary * relative_mass(received))[0] for unary, received in terms]
        return output.to_roi(torch.cat(points, 1)), coarse

    def posterior(self, output: HeatmapOutput) -> Posterior:
        points, coarse = self._decode(output)
        return replace(Posterior.at(points, output), messages=coarse)

    def forward(self, output: HeatmapOutput) -> Tensor:
        """Return points (B, N, D) in the ROI's pixels: the expectation under the softmax of the energy."""
        return self._decode(output)[0]
