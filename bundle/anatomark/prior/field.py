"""What both kinds of GAFFA share: pairs of landmarks, their mixtures, and one round of messages."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from anatomark.networks.heatmap_output import HeatmapOutput, Refiner
from anatomark.prior.graph import neighbour_pairs
from anatomark.prior.messages import CHUNK, messages, spectra_of
from anatomark.prior.mixtures import Mixtures
from anatomark.prior.portable import PortableMessages


class PairwiseField(Refiner):
    """A Markov random field over a region of interest (ROI). Messages pass on a grid `cell` pixels wide."""

    pairs: Tensor

    def __init__(
        self,
        view: Sequence[int],
        num_landmarks: int,
        edges: Sequence[Sequence[int]],
        global_landmarks: Sequence[int],
        max_components: int,
        cell: int,
    ) -> None:
        super().__init__()
        self.cell, self.size = cell, [n // cell for n in view]
        self.register_buffer("pairs", neighbour_pairs(num_landmarks, edges, global_landmarks), persistent=False)
        self.mixtures = Mixtures(len(self.pairs), len(view), max_components)
        self._cache: dict[str, tuple[object, Any]] = {}

    def fit(self, points: Tensor) -> None:
        self.mixtures.fit(points, self.pairs)

    def conditionals_function(self) -> Callable[[], Tensor]:
        """Return a function that computes the `conditionals` from the weights, with only ONNX's operators."""
        raise NotImplementedError

    def conditionals(self) -> Tensor:
        """Return the kernels (P, ...) that are convolved, at twice the size of the messages."""
        return self.conditionals_function()()

    def energies(self, output: HeatmapOutput) -> dict[str, Tensor]:
        """Return the named terms (B, N, ...) of each landmark's energy, ending with the `final` one."""
        raise NotImplementedError

    def floors(self) -> Iterable[Tensor | float]:
        """What is added to the messages before their logarithm, for each chunk of pairs."""
        raise NotImplementedError

    def kernel_weights(self) -> Iterable[Tensor]:
        """The tensors that the `conditionals` are computed from."""
        return self.mixtures.buffers()

    def _cached[T](self, name: str, weights: Sequence[Tensor], compute: Callable[[], T]) -> T:
        """Return what `compute` makes of these weights, and keep it for as long as none of them changes."""
        trains = any(weight.requires_grad for weight in weights)
        if trains and (self.training or torch.is_grad_enabled()):
            self._cache.pop(name, None)  # a fused optimiser changes weights without counting a version
            return compute()
        state = torch.is_inference_mode_enabled(), [(weight.data_ptr(), weight._version) for weight in weights]
        if name not in self._cache or self._cache[name][0] != state:
            self._cache[name] = state, compute()
        return self._cache[name][1]

    def make_portable(self, num_landmarks: int) -> None:
        self.portable = PortableMessages(self.size, self.pairs, num_landmarks)
        kernels = self.conditionals_function()

        def constants() -> tuple[Tensor, ...]:
            first = next(iter(floors := self.floors()))
            floor = torch.cat(list(floors)) if isinstance(first, Tensor) else torch.tensor([first])  # type: ignore[arg-type]
            return self.portable.constants(kernels(), floor)

        self.compute_constants, self.constants = constants, constants()
        self.log_messages = lambda maps: self.portable(maps, *self.constants)  # type: ignore[method-assign]

    def log_messages(self, maps: Tensor) -> Tensor:
        """Return, for each landmark i, the sum over j of log(p(i|j) * p(j) + floor)."""
        receivers, senders = self.pairs.unbind(1)
        spectra = self._cached("spectra", list(self.kernel_weights()), lambda: spectra_of(self.conditionals()))
        floors = self._cached("floors", list(self.parameters()), self.floors)
        total = torch.zeros_like(maps, memory_format=torch.contiguous_format)
        for chunk, floor, into in zip(messages(maps, spectra, senders), floors, receivers.split(CHUNK), strict=False):
            total.index_add_(1, into, chunk.clamp_min(0).add_(floor).log_())  # rounding can dip below zero
        return total
