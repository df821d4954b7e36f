"""Several independently trained localizers that act as one."""

from collections.abc import Sequence

from torch import Tensor, nn

from anatomark.looking import Look
from anatomark.networks.findings import Findings, as_tensor, pooled
from anatomark.networks.localizer import Localizer


class Ensemble(nn.Module):
    """Its members share one training plan, and each aligns the image for itself."""

    def __init__(self, members: Sequence[Localizer]) -> None:
        super().__init__()
        self.members: Sequence[Localizer] = nn.ModuleList(members)  # type: ignore[assignment]
        self.working_side = members[0].working_side
        self.receive, self.release = members[0].receive, members[0].release

    def glance(self, images: Tensor) -> Look:
        return self.members[0].glance(images)

    def locate(self, images: Tensor, first: Look | None = None, samples: int = 0) -> Findings:
        return pooled([member.locate(images, None if n else first, samples) for n, member in enumerate(self.members)])

    def forward(self, images: Tensor) -> Tensor:
        return as_tensor(self.locate(images))


Network = Localizer | Ensemble


def first_member(network: Network) -> Localizer:
    return network.members[0] if isinstance(network, Ensemble) else network
