"""Messages p(i|j) * p(j): convolutions with kernels twice the size of the maps, by FFT.

A kernel's cell n, along an axis where the map has n cells, stands for no offset. A circular
transform of the kernel's size then wraps nothing into the half that is kept.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from anatomark import geometry

CHUNK = 32  # pairs at a time, so that their spectra stay in the processor's cache


def kernel_offsets(size: Sequence[int], device: torch.device | None = None) -> Tensor:
    """Return the offset, in cells, that each cell of a kernel stands for, given the maps' size."""
    return geometry.grid([2 * n for n in size], device) - torch.tensor(size, device=device)


def _transform(values: Tensor, lengths: Sequence[int]) -> Tensor:
    """Transform the last axes, and make the first of them the innermost, because it is transformed back first."""
    return torch.fft.rfftn(values, lengths).movedim(-len(lengths), -1).contiguous()


def spectra_of(kernels: Tensor) -> Tensor:
    """Transform kernels (P, ...)."""
    return _transform(kernels, kernels.shape[1:])


def messages(maps: Tensor, spectra: Tensor, senders: Tensor) -> Iterator[Tensor]:
    """Convolve maps[:, senders[p]] with kernel p. Yields (B, CHUNK, ...) in the order of the pairs."""
    lengths = maps.shape[2:]
    transformed = _transform(maps, [2 * n for n in lengths]).unbind(1)  # once, however many receive from it
    for kernels, chosen in zip(spectra.split(CHUNK), senders.split(CHUNK), strict=True):
        # Stacking has a cheaper gradient than indexing, which fills one for all landmarks in every chunk.
        product = torch.stack([transformed[sender] for sender in chosen.tolist()], 1).mul_(kernels)
        for length in lengths[:-1]:  # cropping here halves the passes that follow
            product = torch.fft.ifft(product)[..., length:].movedim(2, -1)
        yield torch.fft.irfft(product)[..., lengths[-1] :]
