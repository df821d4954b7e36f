"""Faster 3 x 3 convolutions for the papers' wide networks, on a CPU that computes in single precision.

This is Winograd's F(4 x 4, 3 x 3) (Lavin and Gray 2016), which needs a quarter of the multiplications. It pays only
with many channels, and it is too inexact for bfloat16, so the measuring scripts use it and the product does not.
"""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, pad

FEWEST_CHANNELS = 64
FEWEST_TILES = 32  # with fewer, transforming the kernels costs more than it saves
MOST_VALUES = 2**20  # of the images that are transformed together, so that they stay in the cache


def _evaluation(terms: int) -> Tensor:
    """The matrix that evaluates a polynomial at 0, 1, -1, 2, -2 and infinity."""
    finite = torch.tensor([0, 1, -1, 2, -2]).double()[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms)[-1:]])


TO_INPUT, TO_KERNEL, TO_OUTPUT = (
    torch.kron(each.contiguous(), each.contiguous()).float()
    for each in (_evaluation(6).inverse().T, _evaluation(3), _evaluation(4))
)


def _tiles(images: Tensor, side: int, transform: Tensor) -> Tensor:
    """Cut (B, C, H, W) into tiles at a step of 4, and transform them to (36, tiles, C)."""
    last = images.permute(0, 2, 3, 1)
    last = pad(last, (0, 0, 1, 1, 1, 1)) if side > 4 else last
    tiles = last.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)
    return (transform @ tiles.reshape(side**2, -1)).view(36, -1, images.shape[1])


def _kernels(weight: Tensor) -> Tensor:
    return (TO_KERNEL @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, *weight.shape[:2])


def _joined(products: Tensor, like: Tensor) -> Tensor:
    batch, _, height, width = like.shape
    tiles = (TO_OUTPUT.T @ products.view(36, -1)).view(4, 4, batch, height // 4, width // 4, -1)
    return tiles.permute(2, 3, 0, 4, 1, 5).reshape(batch, height, width, -1).permute(0, 3, 1, 2)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(tiles := _tiles(images, 6, TO_INPUT), weight)
        return _joined(tiles @ _kernels(weight).mT, images)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        tiles, weight = ctx.saved_tensors
        of_weight = TO_KERNEL.T @ (_tiles(gradient, 4, TO_OUTPUT).mT @ tiles).view(36, -1)
        of_images = _joined(_tiles(gradient, 6, TO_INPUT) @ _kernels(weight.flip(2, 3)), gradient)
        return of_images, of_weight.view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)


def _as_one_product(images: Tensor, weight: Tensor) -> Tensor:
    """For small maps, where oneDNN spends most of its time reordering the weights."""
    padded, (height, width) = pad(images.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)), images.shape[2:]
    columns = torch.cat([padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)], -1)
    return linear(columns, weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)


def convolve(images: Tensor, weight: Tensor, bias: Tensor | None, *layout: Any) -> Tensor:
    """Take the arguments that `torch.nn.Conv2d` gives to `conv2d`, and return the same values up to rounding."""
    plain = images.is_cpu and not torch.is_autocast_enabled("cpu") and not torch.jit.is_tracing()
    usual = plain and layout == ((1, 1), (1, 1), (1, 1), 1) and weight.shape[2:] == (3, 3)
    if not usual or min(weight.shape[:2]) < FEWEST_CHANNELS:
        return conv2d(images, weight, bias, *layout)
    if any(side % 4 for side in images.shape[2:]) or images[:, 0].numel() < 16 * FEWEST_TILES:
        result = _as_one_product(images, weight)
    else:
        parts = [_Winograd.apply(part, weight) for part in images.split(max(1, MOST_VALUES // images[0].numel()))]
        result = torch.cat(parts) if len(parts) > 1 else parts[0]
    return result if bias is None else result + bias[:, None, None]


def fast_convolutions() -> AbstractContextManager[Any]:
    return patch("torch.nn.functional.conv2d", convolve)
