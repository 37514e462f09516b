"""IST's self-training of weights (Ma, 2024), for any `Network`."""

import math
import sys
import time
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from tpt_fast.adapt.batches import Batches, Views, even_parts
from tpt_fast.adapt.checkpoint import Checkpoint
from tpt_fast.adapt.correction import Corrector
from tpt_fast.adapt.network import Network
from tpt_fast.adapt.training import Training
from tpt_fast.adapt.weights import Weights
from tpt_fast.runtime.progress import progress
from tpt_fast.storage.cache import key_of

_STATE = "state"
_SAVE_SECONDS = 30.0


class SelfTraining:
    def __init__(
        self, network: Network, training: Training, batches: Batches, corrector: Corrector, weights: Weights
    ) -> None:
        self._network, self._training = network, training
        self._batches, self._corrector, self._weights = batches, corrector, weights

    def run(self, pictures: int, checkpoint: Checkpoint) -> None:
        """From where `checkpoint` stands. NaN or infinity raises `FloatingPointError`."""
        passes, each_pass = self._training.passes, math.ceil(pictures / self._training.batch)
        done, due = self._resume(checkpoint), time.monotonic() + _SAVE_SECONDS
        for number in range(done // each_pass, passes):
            order = even_parts(self._shuffled(pictures, "pass", number), self._training.batch)[done % each_pass :]
            with progress(f"Adapting, pass {number + 1} of {passes}", len(order)) as advance:
                for places in order:
                    with self._weights.averaged():
                        self._learn(self._batches.load(places.tolist(), number), done)
                    if not self._weights.are_finite:
                        raise FloatingPointError
                    done += 1
                    if time.monotonic() > due or done % each_pass == 0:
                        checkpoint.write(_STATE, self._state(done))
                        due = time.monotonic() + _SAVE_SECONDS
                    advance()

    def _learn(self, pictures: Sequence[Views], batch_number: int) -> None:
        if not pictures:
            return
        network, inputs = self._network, torch.cat([picture.inputs for picture in pictures])
        minibatches = even_parts(self._shuffled(len(inputs), "batch", batch_number), self._training.minibatch)
        seen = {
            n: sight for part in minibatches for n, sight in zip(part.tolist(), network.look(inputs[part]), strict=True)
        }
        sights = [seen[n] for n in range(len(inputs))]
        if not all(value.isfinite().all() for sight in sights for nodes in sight.scales for value in nodes):
            raise FloatingPointError
        labels = self._corrector(sights)
        targets = [
            target
            for picture, own in zip(pictures, self._slices(len(pictures)), strict=True)
            for target in network.targets(sights[own], labels[own], picture.windows)
        ]
        with torch.enable_grad():
            for part in minibatches:
                self._weights.step(network.training_loss(inputs[part], [targets[n] for n in part]))

    def _slices(self, pictures: int) -> Iterator[slice]:
        views = self._training.views
        return (slice(n * views, (n + 1) * views) for n in range(pictures))

    def _shuffled(self, count: int, *occasion: object) -> Tensor:
        seed = int(key_of(self._training.seed, *occasion), 16)
        return torch.randperm(count, generator=torch.Generator().manual_seed(seed))

    def _state(self, done: int) -> dict[str, Tensor]:
        failed = torch.tensor(list(self._batches.failures), dtype=torch.long)
        return {"done": torch.tensor(done), "failed": failed, **self._weights.state(), **self._corrector.state()}

    def _resume(self, checkpoint: Checkpoint) -> int:
        """How many batches are done."""
        if (state := checkpoint.read(_STATE)) is None:
            self._weights.forget_statistics()
            return 0
        self._weights.restore(state)
        self._batches.retry(state["failed"].tolist())
        self._corrector.restore({name: value.to(self._network.where) for name, value in state.items()})
        print(f"Going on from the checkpoint, after {int(state['done'])} batches", file=sys.stderr, flush=True)
        return int(state["done"])
