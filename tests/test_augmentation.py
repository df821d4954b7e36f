import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from anatomark import geometry
from anatomark.losses.landmark_loss import LandmarkLoss
from anatomark.networks import SoftmaxHeatmaps
from anatomark.networks.compact import CompactUNet
from anatomark.networks.heatmap_output import HeatmapOutput
from anatomark.networks.localizer import Localizer
from anatomark.training.inferer import TrainingInferer
from anatomark.transforms.augmentation import Augment, collated
from anatomark.transforms.intensity import RandScanner, RandShiftScale
from anatomark.transforms.occlusion import RandBoxes, RandOcclusion
from anatomark.transforms.plan import derive_plan
from anatomark.transforms.spatial import Jitter, RandRois

SIZE = (300, 400)
SHAPE = torch.tensor([[100.0, 120], [200, 130], [190, 300], [110, 280], [150, 200]])


def labels(count=30):
    return SHAPE + 2 * torch.randn(count, 5, 2) + 15 * torch.randn(count, 1, 2)


@pytest.fixture
def plan():
    return derive_plan(labels(), [SIZE] * 30, 128**2)


def test_the_plan_frames_the_landmarks_in_a_view_of_their_proportions(plan):
    assert plan.view == [96, 160]
    shape = torch.tensor(plan.mean_shape)
    assert geometry.inside(shape, plan.view).all()
    assert (shape.amax(0) - shape.amin(0) > 0.7 * torch.tensor(plan.view)).all()
    assert (geometry.apply(geometry.fit_similarity(shape, SHAPE), shape) - SHAPE).abs().max() < 1.5


def test_the_plan_leaves_room_for_a_landmark_that_moves_a_lot():
    points = labels(500)
    points[:, 1, 0] += 30 * torch.randn(500)
    plan = derive_plan(points, [SIZE] * 500, 128**2)
    to_image = geometry.fit_similarity(torch.tensor(plan.mean_shape).expand_as(points), points)
    assert geometry.inside(geometry.apply(to_image.inverse(), points), plan.view).all(1).sum() >= 498


def test_the_plan_copes_with_missing_labels_and_with_one_landmark():
    points = labels()
    points[::2, 0] = points[1::3, 2] = torch.nan
    shape = torch.tensor(derive_plan(points, [SIZE] * 30, 128**2).mean_shape)
    assert (geometry.apply(geometry.fit_similarity(shape, SHAPE), shape) - SHAPE).abs().max() < 2
    single = derive_plan(labels()[:, :1], [SIZE] * 30, 128**2)
    assert single.mean_shape == [[63.5, 63.5]]
    assert torch.tensor(single.pose) == pytest.approx(torch.eye(2) / 3, abs=1e-3)


@pytest.mark.parametrize(
    "aligned", [None, Jitter(0.1, 1.1, 1.05, 0.03, 0.03), Jitter(0.2, elastic=0.03, control_points=9)]
)
def test_points_follow_the_image_through_every_view(plan, aligned):
    views = RandRois(plan, Jitter(0.2, 1.0, 1.0, 0.04, 0.078), aligned, aligned_share=0.6)
    for axis in range(2):
        batch = views(*collated([{"image": geometry.grid(SIZE)[None, ..., axis], "points": SHAPE}] * 6))
        seen = geometry.sample(batch["image"], batch["points"].nan_to_num())[:, 0]
        known = geometry.inside(batch["points"] - 1, [n - 2 for n in plan.view])  # the edge mixes in the padding
        assert known.sum() > 25
        assert (seen - SHAPE[:, axis])[known].abs().max() < 0.02


def test_points_that_leave_the_view_are_masked(plan):
    batch = RandRois(plan, Jitter(shift=0.5))(*collated([{"image": torch.ones(1, 400, 300), "points": SHAPE}] * 20))
    known = batch["points"].isfinite().all(-1)
    assert 0 < known.sum() < known.numel()
    assert geometry.inside(batch["points"][known], plan.view).all()


def test_the_papers_box_is_shared_by_the_batch_and_covers_1_to_15_percent():
    for _ in range(30):
        images = RandBoxes()({"image": torch.full((3, 1, 128, 160), 2.0)})["image"]
        assert (images == images[0]).all()
        assert 0.009 < (images != 2).float().mean() < 0.152


def test_the_papers_intensity_change_stays_in_its_bounds():
    signed = 2 * RandShiftScale()({"image": torch.tensor([0.0, 1.0]).repeat(500, 1, 1, 1)})["image"][:, 0, 0] - 1
    scale = (signed[:, 1] - signed[:, 0]) / 2
    for values, centre in ((scale, 1), (signed.mean(1) / scale, 0)):
        assert 0.14 < (values - centre).abs().max() <= 0.1501


@pytest.mark.parametrize("shape", [(64, 96), (32, 32, 64)])
def test_the_cover_mask_marks_what_was_painted_and_labels_stay(shape):
    batch = {"image": torch.rand(8, 1, *shape), "points": 10 + 15 * torch.rand(8, 4, len(shape))}
    covered = RandOcclusion(probability=1, cut_probability=0)(batch)
    changed, painted = covered["image"] != batch["image"], covered["occlusion"] == 1
    assert not changed[~painted].any()
    assert changed[painted].float().mean() > 0.99
    assert covered["occlusion"].flatten(1).any(1).all()
    assert covered["points"] is batch["points"]


def test_a_missing_label_gives_no_gradient():
    logits = torch.randn(1, 2, 16, 24, requires_grad=True)
    batch = {"points": torch.tensor([[[10.0, 12], [torch.nan, torch.nan]]])}
    LandmarkLoss()((HeatmapOutput(logits, None, SoftmaxHeatmaps(), 2), None), batch).backward()
    assert logits.grad[0, 0].abs().sum() > 1
    assert not logits.grad[0, 1].any()


def test_the_two_losses_are_balanced_on_the_first_batch_only():
    reading, points = HeatmapOutput(torch.randn(1, 2, 16, 24), None, SoftmaxHeatmaps(), 2), 20 * torch.rand(1, 2, 2)
    batch, loss = {"points": points, "final": torch.tensor([True])}, LandmarkLoss()
    alone = loss((reading, None), batch).item()
    assert loss((reading, points + 60), batch).item() == pytest.approx(2 * alone)
    assert loss((reading, points + 30), batch).item() == pytest.approx(1.25 * alone)


def test_a_trained_networks_small_first_error_gets_the_weight_of_an_untrained_ones():
    output = HeatmapOutput(torch.randn(1, 2, 16, 24), None, SoftmaxHeatmaps(), 2)
    points = torch.tensor([23.5, 15.5]) + torch.tensor([[[10, 10], [-10, 10]]])  # from the centre of 48 x 32
    batch, loss = {"points": points, "final": torch.tensor([True])}, LandmarkLoss()
    alone = loss((output, None), batch).item()
    assert loss((output, points + 1), batch).item() == pytest.approx(1.01 * alone)
    assert loss((output, points + 10), batch).item() == pytest.approx(2 * alone)


class HostTraffic(TorchDispatchMode):
    """Notes each operator that makes a GPU wait for the host, and each tensor that is built on the host."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        name = operator.__name__.partition(".")[0]
        by_mask = name.startswith("index") and any(
            getattr(each, "dtype", None) == torch.bool for each in tree_leaves(arguments)
        )
        from_list = name == "lift_fresh" and arguments[0].ndim
        if by_mask or from_list or name in ("_local_scalar_dense", "nonzero", "masked_select", "_linalg_check_errors"):
            self.calls.append(name)
        return operator(*arguments, **keywords or {})


@pytest.mark.parametrize("dims", [2, 3])
def test_a_training_step_never_waits_for_the_host(dims):
    size, points = [70, 90, 50][:dims], 10 + 30 * torch.rand(3, 5, dims)
    plan = derive_plan(points, [size] * 3, 4096 if dims == 2 else 32**3)
    jitter = Jitter(0.3, 1.2, 1.1, 0.05, 0.02)
    augment = Augment(RandRois(plan, jitter, jitter), [RandScanner(), RandShiftScale(), RandBoxes(), RandOcclusion()])
    network = Localizer(CompactUNet(dims, 6), SoftmaxHeatmaps(), plan.view, plan.mean_shape, plan.pose, 90)
    inputs, loss = (torch.rand(3, 1, *size[::-1]), torch.tensor([size] * 3).float(), points), LandmarkLoss()

    def step():
        batch = augment.on_device(*inputs)
        loss(TrainingInferer()(batch["image"], network), batch).backward()

    step()  # constants go to the device once
    with HostTraffic() as traffic:
        step()
        torch.ones(1).item()
    assert traffic.calls == ["_local_scalar_dense"]  # only the last line's
