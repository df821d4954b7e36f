"""Training in several processes, with DistributedDataParallel."""

from typing import Any

import torch.distributed as dist
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from anatomark import distributed
from anatomark.networks import Localizer
from anatomark.training.step import ViewInferer


class _Pass(nn.Module):
    """A training pass is not the localizer's own `forward`, and only a `forward` is synchronised."""

    def __init__(self, network: Localizer, inferer: ViewInferer) -> None:
        super().__init__()
        self.network, self.inferer = network, inferer

    def forward(self, views: Tensor) -> Any:
        return self.inferer(views, self.network)


class ParallelViewInferer(Inferer):
    """Also a handler: it wraps the network once the other handlers have loaded, frozen and fitted it."""

    def __init__(self, network: Localizer, validator: Engine, mixed_precision: bool = False) -> None:
        self.network, self.validator = network, validator
        self.parallel: nn.Module = _Pass(network, ViewInferer(mixed_precision))

    def attach(self, engine: Engine) -> None:
        if distributed.processes() == 1:
            return
        engine.add_event_handler(Events.STARTED, self._wrap)
        self.validator.add_event_handler(Events.STARTED, self.equalise)
        engine.add_event_handler(Events.TERMINATE, self.equalise)

    def _wrap(self) -> None:
        self.equalise()
        self.parallel = DistributedDataParallel(self.parallel)

    def equalise(self) -> None:
        """Gradients keep the parameters equal. The prior and the batch statistics are the first process's."""
        for buffer in self.network.buffers():
            dist.broadcast(whole := buffer.contiguous(), 0)
            buffer.copy_(whole)

    def __call__(self, inputs: Tensor, network: Localizer) -> Any:  # type: ignore[override]
        return self.parallel(inputs)
