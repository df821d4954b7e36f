import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from anatomark.networks import RegressedHeatmaps, SoftmaxHeatmaps
from anatomark.networks.heatmaps import encode, moments, softmax


@pytest.mark.parametrize("size", [(48, 30), (24, 20, 17)])
@pytest.mark.parametrize("settings", [{}, {"power": 1.5, "reach": 8}])
@given(seed=st.integers(0, 10**6))
def test_encoding_then_decoding_returns_the_point(size, settings, seed):
    torch.manual_seed(seed)
    points = 3 + torch.rand(2, 5, len(size)) * (torch.tensor(size) - 7)
    decoded = SoftmaxHeatmaps(**settings)(encode(points, size, 1.0).log())
    assert 2 * (decoded - points).abs().max() < 0.05  # a cell is two pixels


def test_decoding_weighs_cells_by_a_power_of_their_mass_as_far_as_it_reaches():
    mass = torch.full((1, 1, 20, 40), 1e-20)
    mass[0, 0, 6, [10, 17, 19]] = torch.tensor([4.0, 1.0, 1.0])
    assert SoftmaxHeatmaps()(mass.log())[0, 0].tolist() == pytest.approx([10, 6])
    assert SoftmaxHeatmaps(power=1.5, reach=8)(mass.log())[0, 0].tolist() == pytest.approx([(8 * 10 + 17) / 9, 6])


def test_blobs_lie_between_cells_and_missing_points_leave_none():
    points = torch.tensor([[[10.5, 3.0], [math.nan, math.nan]]])
    gaussian, laplacian = (encode(points, (20, 8), 2.0, blob)[0] for blob in ("gaussian", "laplacian"))
    assert gaussian[0, 3, 10] == gaussian[0, 3, 11] == pytest.approx(math.exp(-0.25 / 8))
    assert laplacian[0, 5, 12] == pytest.approx(math.exp(-2.5 / 2))
    assert not gaussian[1].any()
    assert not laplacian[1].any()


def test_the_loss_is_cross_entropy_against_the_whole_gaussian():
    logits, points = torch.randn(2, 3, 12, 20), 2 + 7 * torch.rand(2, 3, 2)
    target = encode(points, (20, 12), 1.0).flatten(2)
    expected = F.cross_entropy(logits.flatten(2).mT, (target / target.sum(-1, keepdim=True)).mT, reduction="none")
    torch.testing.assert_close(SoftmaxHeatmaps(distance_weight=0).loss(logits, points), expected)


def test_the_loss_adds_the_distance_of_the_decoded_point():
    logits, point = (
        encode(torch.tensor([[[10.0, 9.0]]]), (24, 20), 1.0).clamp_min(1e-30).log(),
        torch.tensor([[[10.6, 9.8]]]),
    )
    losses = [SoftmaxHeatmaps(distance_weight=weight).loss(logits, point).item() for weight in (0, 1)]
    assert losses[1] - losses[0] == pytest.approx(1.0, abs=0.01)


def test_the_papers_target_is_a_thousand_times_the_normal_density():
    point = torch.tensor([[[30.0, 20.0]]])
    offsets = torch.stack(torch.meshgrid(torch.arange(64.0), torch.arange(40.0), indexing="xy"), -1) - point[0, 0]
    maps = 1000 * torch.distributions.Normal(0, 3).log_prob(offsets).sum(-1).exp()[None, None]
    assert RegressedHeatmaps().loss(maps, point).item() < 1e-9
    assert RegressedHeatmaps()(maps).tolist() == point.tolist()


def test_moments_are_the_mean_and_the_root_mean_square_distance():
    logits = torch.full((1, 1, 5, 9), -100.0)
    logits[0, 0, 0, 1] = logits[0, 0, 4, 7] = 0
    mean, spread = moments(softmax(logits))
    assert mean.flatten().tolist() == pytest.approx([4, 2])
    assert spread.item() == pytest.approx(math.hypot(3, 2))
