"""Labels for the nodes of a batch of views: PLCA, with a queue for each feature scale."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.adapt.network import Nodes, Sight
from tpt_fast.adapt.training import Training
from tpt_fast.methods.propagation.label_queue import LabelQueue
from tpt_fast.methods.propagation.transduction import evenness, settle
from tpt_fast.models.traits import traits_of

_CONTENDERS = 8  # a class is solved for if it is among this many best of any node
_MOST_SETTLED = 1024
_SETTLING_ROUNDS = 12
_SHARPNESS = 3.0


class Corrector:
    def __init__(self, training: Training, pictures: int, most_nodes: int, source: Sequence[Sight]) -> None:
        """`source` is what the untrained network made of one view each of a fair sample of the pictures."""
        # A longer queue would only hold stale copies of the same views.
        nodes = training.views * most_nodes
        settings = replace(training, queue=min(training.queue, nodes * max(0, pictures - training.batch)))
        self._plca, adaptive = training.plca, training.balance == "adaptive"
        settings = replace(settings, balance="full") if adaptive else settings
        scales = [_joined(views) for views in _by_scale(source)]
        self._queues = [
            LabelQueue(settings, nodes * training.batch, training.views, p.shape[1], features) for features, p in scales
        ]
        self._priors = [class_prior(scale) if adaptive else None for scale in scales]

    def __call__(self, sights: Sequence[Sight]) -> list[Tensor]:
        """For each view, the labels of all its nodes, scale after scale."""
        by_scale = zip(self._queues, self._priors, _by_scale(sights), strict=True)
        return list(map(torch.cat, zip(*(self._correct(*each) for each in by_scale), strict=True)))

    def state(self) -> dict[str, Tensor]:
        return {f"{n}.{name}": value for n, queue in enumerate(self._queues) for name, value in queue.state().items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for n, queue in enumerate(self._queues):
            queue.restore({name: state[f"{n}.{name}"] for name in queue.state()})

    def _correct(self, queue: LabelQueue, prior: Tensor | None, views: Sequence[Nodes]) -> tuple[Tensor, ...]:
        features, p = _joined(views)
        if self._plca and len(p):
            labels = queue.correct(features, p, p.topk(min(_CONTENDERS, p.shape[1])).indices.unique(), prior)
        else:
            labels = p.argmax(1)
        return labels.split([len(view.p) for view in views])


def class_prior(source: Nodes) -> Tensor:
    """The mix of classes that labels are held to: the source's own, made more even as far as many seem present.

    It is fixed before training, or a class that gained would be expected to gain more. A poor model scatters three
    classes over as many labels as ten, so the evenness is judged after like nodes have agreed on their labels.
    """
    if len(source.p) < 2:
        return source.p.new_ones(source.p.shape[1])
    features, p = (values[:_MOST_SETTLED] for values in source)
    logits = p.clamp(min=1e-12).log()
    settled = settle(
        F.normalize(features, dim=-1),
        logits - logits.mean(1, keepdim=True),
        len(p),
        traits_of("clip").settling,
        _SETTLING_ROUNDS,
    )
    return (source.p.sum(0) + 1) ** (1 - evenness((_SHARPNESS * settled).softmax(1).sum(0)))


def _by_scale(sights: Sequence[Sight]) -> list[Sequence[Nodes]]:
    return list(zip(*(sight.scales for sight in sights), strict=True))


def _joined(views: Sequence[Nodes]) -> Nodes:
    return Nodes(*map(torch.cat, zip(*views, strict=True)))
