"""Which weights of a network change, and how."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from tpt_fast.adapt.training import Training
from tpt_fast.errors import SettingsError

_NORMS = (_BatchNorm, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)
_WEIGHT_DECAY = 0.001


class Weights:
    """Plain SGD on the parameters that train, with IST's moving average over each batch."""

    def __init__(self, network: nn.Module, training: Training) -> None:
        self._network, self._training = network, training
        live = training.batch_norm == "live"
        self._live = [module for module in network.modules() if live and isinstance(module, _BatchNorm)]
        if live and not self._live:
            raise SettingsError(f"{type(network).__name__} has no BatchNorm layer that could be live")
        norms = (module for module in network.modules() if isinstance(module, _NORMS) and module not in self._live)
        frozen = {parameter for module in norms for parameter in module.parameters()}
        self._trained = [each for each in network.parameters() if each.requires_grad and each not in frozen]
        if not self._trained:
            raise SettingsError(f"{type(network).__name__} has no parameter that requires a gradient")
        self._changing = [*self._trained, *(buffer for module in self._live for buffer in module.buffers())]
        self._optimizer = torch.optim.SGD(self._trained, training.lr, weight_decay=_WEIGHT_DECAY)

    @property
    def are_finite(self) -> bool:
        return all(value.isfinite().all() for value in self._changing)

    def state(self) -> dict[str, Tensor]:
        return {str(n): value.detach().to("cpu", copy=True).contiguous() for n, value in enumerate(self._changing)}

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        for n, value in enumerate(self._changing):
            value.copy_(state[str(n)])

    def forget_statistics(self) -> None:
        for module in self._live:
            module.reset_running_stats()

    @torch.no_grad()
    def restore_unused_statistics(self, state: Mapping[str, Tensor]) -> None:
        """A layer that never ran, as in an auxiliary head, has gathered none."""
        unused = {buffer for module in self._live if not module.num_batches_tracked for buffer in module.buffers()}
        for n, value in enumerate(self._changing):
            if value in unused:
                value.copy_(state[str(n)])

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Around one batch. Live BatchNorm uses its statistics, and gathers the mean of all batches' for later."""
        before, momenta = [each.detach().clone() for each in self._trained], [each.momentum for each in self._live]
        for module in self._live:
            module.train().momentum = None
        try:
            yield
        finally:
            for module, momentum in zip(self._live, momenta, strict=True):
                module.eval().momentum = momentum
        for parameter, earlier in zip(self._trained, before, strict=True):
            parameter.data.lerp_(earlier, self._training.average)

    def step(self, loss: Tensor) -> None:
        self._optimizer.zero_grad()  # of any that the caller left
        loss.backward(inputs=self._trained)
        self._optimizer.step()
        self._optimizer.zero_grad()
