"""The measuring scripts' fast convolutions, against torch's own."""

import pytest
import torch

from scripts.papers.winograd import fast_convolutions


@pytest.mark.parametrize("size", [(16, 24), (96, 128), (4, 8), (18, 22)])
def test_values_and_gradients_are_those_of_a_plain_convolution(size):
    torch.manual_seed(0)
    layer, images = torch.nn.Conv2d(64, 72, 3, padding=1), torch.randn(2, 64, *size, requires_grad=True)
    gradient = torch.randn(2, 72, *size)

    def results():
        output = layer(images)
        return output, *torch.autograd.grad(output, [images, *layer.parameters()], gradient)

    with fast_convolutions():
        fast = results()
    for found, expected in zip(fast, results(), strict=True):
        assert (found - expected).abs().max() < 2e-4 * expected.std()
