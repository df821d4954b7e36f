import copy
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import signal, stats
from sklearn.mixture import GaussianMixture

from anatomark import geometry
from anatomark.io.anatomies import load_anatomy
from anatomark.networks import RegressedHeatmaps, SoftmaxHeatmaps
from anatomark.networks.heatmap_output import HeatmapOutput
from anatomark.networks.heatmaps import encode
from anatomark.prior import Gaffa, NormalisedGaffa, field
from anatomark.prior.graph import learn_edges, learn_global_landmarks, neighbour_pairs
from anatomark.prior.messages import messages, spectra_of
from anatomark.prior.mixture_fit import best_mixtures
from anatomark.prior.mixtures import Mixtures

CHAIN = [[0, 1], [1, 2], [2, 3]]
SHAPE = torch.tensor([[20.0, 16], [44, 30], [70, 36], [100, 60]])
VIEW = (128, 96)


def noisy_shapes(count=60, noise=1.5):
    return SHAPE + noise * torch.randn(1, count, 4, 2) + 4 * torch.randn(1, count, 1, 2)


def test_the_hand_has_the_papers_519_pairs():
    hand = load_anatomy("hand")
    pairs = neighbour_pairs(37, hand.edges, hand.global_landmarks).tolist()
    assert len(pairs) == 519
    assert [sender + 1 for receiver, sender in pairs if receiver == 0] == [2, 6, 14, 15, 16, 17, 18, 21, 25, 29, 33, 37]


@pytest.mark.parametrize("shape", [(7, 10), (4, 6, 5)])
def test_messages_are_true_convolutions(shape):
    maps, kernels, senders = torch.rand(2, 3, *shape), torch.rand(40, *[2 * n for n in shape]), torch.randint(3, (40,))
    sent = torch.cat(list(messages(maps, spectra_of(kernels), senders)), 1)
    kept = tuple(slice(n, 2 * n) for n in shape)
    for pair in (0, 17, 39):
        expected = signal.convolve(maps[1, senders[pair]], kernels[pair], method="direct")[kept]
        np.testing.assert_allclose(sent[1, pair], expected, rtol=1e-4)


def equation_4(layer, maps):
    """The paper's layer, pair by pair, with a direct convolution."""
    softplus = torch.nn.Softplus(5)
    maps = layer.norm(maps)
    small = F.interpolate(maps, scale_factor=0.25, mode="bicubic")
    height, width = small.shape[2:]
    energies = list(softplus(maps + 1e-6).log().unbind(1))
    for (i, j), kernel, bias in zip(layer.pairs.tolist(), layer.kernels, layer.biases, strict=True):
        kernel = softplus(F.interpolate(kernel[None, None], scale_factor=2, mode="bicubic"))
        padded = F.pad(softplus(small[:, [j]]), (width - 1, width, height - 1, height))
        message = (F.conv2d(padded, kernel.flip(2, 3)) + softplus(bias) + 1e-6).log()
        energies[i] = energies[i] + F.interpolate(message, scale_factor=4, mode="bicubic")[:, 0]
    weights = torch.stack(energies, 1).flatten(2).softmax(-1)
    return weights @ geometry.grid(geometry.size_of(maps)).flatten(0, 1).to(maps)


def test_the_papers_layer_matches_a_direct_convolution_in_values_and_gradients():
    layer = Gaffa((32, 24), 4, CHAIN, [0]).double()
    for parameter in layer.parameters():
        parameter.data += torch.randn_like(parameter)  # asymmetric kernels
    heatmaps = RegressedHeatmaps()
    maps = torch.randn(2, 4, 24, 32, dtype=torch.double, requires_grad=True)
    ours, direct = layer(HeatmapOutput(maps, None, heatmaps, 1)), equation_4(layer, heatmaps.blobs(maps))
    torch.testing.assert_close(ours, direct, atol=1e-4, rtol=0)
    inputs, mix = [maps, *layer.parameters()], torch.randn_like(ours)
    for got, expected in zip(*(torch.autograd.grad((p * mix).sum(), inputs) for p in (ours, direct)), strict=True):
        assert expected.abs().max() > 1e-3
        torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("blur", "width"), [(0.05, np.hypot(5 * 2**0.5, 6.4)), (None, 5 * 2**0.5)])
def test_the_papers_kernels_start_as_the_density_of_receiver_minus_sender(blur, width):
    layer = Gaffa(VIEW, 4, CHAIN, [], max_components=1, start_blur=blur)
    layer.fit(noisy_shapes(600, noise=5))
    stored = layer.kernels[layer.pairs.tolist().index([1, 0])].detach()
    kernel = F.softplus(stored, 5) if blur else stored
    offsets = 8 * geometry.grid((32, 24)) + 2 - torch.tensor(VIEW)  # of the middle of each stored cell
    expected = stats.multivariate_normal(SHAPE[1] - SHAPE[0], width**2).pdf(offsets)
    np.testing.assert_allclose(kernel, expected, atol=0.08 * expected.max())
    assert 64 * kernel.sum() == pytest.approx(1, abs=0.02)


def untrained_points(maps, **start):
    layer = Gaffa(VIEW, 4, CHAIN, [0, 3], **start)
    layer.fit(noisy_shapes())
    return layer(HeatmapOutput(maps, None, RegressedHeatmaps(), 1))[0].detach()


def test_the_papers_layer_starts_at_the_peaks_of_clear_heatmaps():
    maps = 17.7 * encode(SHAPE[None], VIEW, 3)
    assert (untrained_points(maps) - SHAPE).norm(dim=-1).max() < 0.1
    assert (untrained_points(maps, start_bias=0, start_blur=None) - SHAPE).norm(dim=-1).max() > 10


def test_the_papers_layer_starts_by_preferring_the_possible_one_of_two_peaks():
    maps = 17.7 * encode(SHAPE[None], VIEW, 3)
    maps[:, 1] += 17.7 * encode(torch.tensor([[[44.0, 80]]]), VIEW, 3)[:, 0]
    fitted, flat = ((untrained_points(maps, start_blur=blur) - SHAPE)[1].norm() for blur in (0.05, None))
    assert fitted < 5
    assert flat > 15


@pytest.mark.parametrize(("learn_kernels", "transforms"), [(False, 1), (True, 5)])
def test_training_transforms_fixed_kernels_once_and_never_uses_stale_ones(learn_kernels, transforms, monkeypatch):
    layer = Gaffa((32, 24), 4, CHAIN, [0], learn_kernels=learn_kernels)
    layer.kernels.data.normal_()
    heatmaps, maps = RegressedHeatmaps(), 50 * torch.randn(2, 4, 24, 32)
    optimizer = torch.optim.AdamW(layer.parameters(), 0.1, fused=True)
    monkeypatch.setattr(field, "spectra_of", counted := Mock(wraps=spectra_of))
    for training in (False, True, True, True, False):
        with torch.set_grad_enabled(training):
            points = layer.train(training)(HeatmapOutput(maps, None, heatmaps, 1))
        if training:
            points.sum().backward()
            optimizer.step()
    assert counted.call_count == transforms
    uncached = Gaffa((32, 24), 4, CHAIN, [0]).eval()
    uncached.load_state_dict(layer.state_dict())
    torch.testing.assert_close(points, uncached(HeatmapOutput(maps, None, heatmaps, 1)))


def test_cached_spectra_follow_the_weights():
    layer = Gaffa((32, 24), 4, CHAIN, []).eval()
    other, reading = copy.deepcopy(layer), HeatmapOutput(50 * torch.randn(1, 4, 24, 32), None, RegressedHeatmaps(), 1)
    other.kernels.data.normal_()
    with torch.no_grad():
        before = layer(reading)
        layer.load_state_dict(other.state_dict())
        assert not torch.allclose(layer(reading), before)
        torch.testing.assert_close(layer(reading), other(reading))


@pytest.mark.parametrize("components", [1, 2, 3])
def test_the_number_of_components_follows_the_data(components):
    rng = np.random.default_rng(0)
    offsets = np.concatenate([rng.normal([30 * k, 10 * k**2], 2, (200, 2)) for k in range(components)])
    assert len(best_mixtures([offsets], 10)[0].weights) == components


@pytest.mark.parametrize("dims", [2, 3])
def test_mixtures_that_are_fitted_together_equal_those_of_scikit_learn(dims):
    rng = np.random.default_rng(0)
    sets = [rng.gamma(2, 3, (size, dims)) + rng.choice([0, 25, 90], (size, 1)) for size in (2, 9, 60, 300)]
    sets += [rng.lognormal(2, 0.6, (200, dims)), np.full((20, dims), 7.0)]
    for points, ours in zip(sets, best_mixtures(sets, 3), strict=True):
        options = {"reg_covar": 0.25, "init_params": "k-means++", "random_state": 0}
        tried = [GaussianMixture(count, **options).fit(points) for count in (1, 2, 3)[: len(points)]]
        theirs = min(tried, key=lambda mixture: mixture.aic(points) + mixture.bic(points))
        np.testing.assert_allclose(ours.weights, theirs.weights_, 1e-6)
        np.testing.assert_allclose(ours.means, theirs.means_, 1e-6)
        np.testing.assert_allclose(ours.factors @ ours.factors.mT, theirs.covariances_, 1e-6, 1e-9)


def test_mixture_densities_agree_with_scipy_in_both_directions():
    points = noisy_shapes(300)
    points[0, :, 1] += torch.randn(300, 1) * torch.tensor([3, -2])
    points[0, :5, 1] = torch.nan
    mixtures = Mixtures(2, 2, 1)
    mixtures.fit(points, torch.tensor([[1, 0], [0, 1]]))
    offsets = (points[0, 5:, 1] - points[0, 5:, 0]).numpy()
    expected = stats.multivariate_normal(offsets.mean(0), np.cov(offsets.T, bias=True) + 0.25 * np.eye(2)).pdf(offsets)
    np.testing.assert_allclose(mixtures.density(torch.tensor(offsets))[0], expected, rtol=1e-3)
    np.testing.assert_allclose(mixtures.density(-torch.tensor(offsets))[1], expected, rtol=1e-3)


def test_learned_edges_join_the_landmarks_that_move_together():
    shapes = 100 * torch.randn(6, 2) + 0.1 * torch.randn(50, 6, 2)
    shapes[:, [0, 2, 4]] += 5 * torch.randn(50, 1, 2)
    edges = learn_edges(shapes, neighbours=2)
    within = [edge for edge in edges if edge[0] % 2 == edge[1] % 2]
    assert within == [[0, 2], [0, 4], [1, 3], [1, 5], [2, 4], [3, 5]]
    assert len(edges) == 7  # and one bridge between the two groups


def test_learned_global_landmarks_are_far_apart():
    line = torch.stack([torch.arange(9.0), torch.zeros(9)], 1)
    assert learn_global_landmarks(line) == [0, 4, 8]


def reading_of(probability):
    return HeatmapOutput(probability.clamp_min(1e-9).log(), None, SoftmaxHeatmaps(), 2)


def blobs(points, sigma=1.0):
    return encode(geometry.pixels_to_cells(points, 2)[None], (64, 48), sigma)


@pytest.fixture
def prior():
    made = NormalisedGaffa(VIEW, 4, CHAIN, [0, 3])
    made.fit(noisy_shapes())
    return made


def test_the_default_prior_does_not_drag_a_confident_point(prior):
    points = SHAPE + torch.tensor([[0, 0], [3.3, -2.4], [0, 0], [0, 0]])
    assert (prior(reading_of(blobs(points)))[0] - points).abs().max() < 0.02


def test_the_default_prior_drags_a_vague_point_only_where_it_is_covered():
    prior = NormalisedGaffa(VIEW, 4, CHAIN, [0, 3], sharp_if_clear=(0.1, 0.3))
    prior.fit(noisy_shapes())
    seen, maps = SHAPE[1] + torch.tensor([5.0, -4.0]), blobs(SHAPE)
    maps[0, 1] = blobs(seen[None], 2.5)[0, 0]
    clear, covered = (
        prior(HeatmapOutput(maps.clamp_min(1e-9).log(), torch.full((1, 1, 48, 64), odds), SoftmaxHeatmaps(reach=8), 2))[
            0, 1
        ]
        for odds in (-12.0, 12.0)
    )
    assert (clear - seen).norm() < 0.2
    assert (covered - SHAPE[1]).norm() < (seen - SHAPE[1]).norm() - 1


def test_the_default_prior_picks_the_possible_one_of_two_peaks(prior):
    maps, wrong = blobs(SHAPE), torch.tensor([[30.0, 80.0]])
    maps[0, 2] = 0.1 * maps[0, 2] + blobs(wrong)[0, 0]
    reading = reading_of(maps)
    assert (reading.points[0, 2] - wrong).norm() < 0.1
    assert (prior(reading)[0] - SHAPE).abs().max() < 0.1


def test_the_default_prior_places_an_unseen_point_from_its_neighbours(prior):
    moved = SHAPE + torch.tensor([9.0, 13.0])
    maps = blobs(moved)
    maps[0, 1] = 1
    assert (prior(reading_of(maps))[0] - moved).norm(dim=-1).max() < 1.5


def test_a_pair_that_no_image_labels_together_says_nothing():
    points = noisy_shapes()
    points[0, :30, 0] = points[0, 30:, 3] = torch.nan
    prior = NormalisedGaffa(VIEW, 4, CHAIN, [0, 3])
    prior.fit(points)
    assert not prior.mixtures.weights[prior.pairs.tolist().index([0, 3])].any()
    assert (prior(reading_of(blobs(SHAPE)))[0] - SHAPE).abs().max() < 0.02
