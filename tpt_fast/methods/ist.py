"""IST's prompt variant (Ma, 2024): one prompt step toward labels that PLCA has corrected over the stream's past."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import MAX_VIEWS, Effort, Evidence
from tpt_fast.methods.memory import Memory, MemoryMethod, check_finite
from tpt_fast.methods.propagation.label_queue import LabelQueue, Plca
from tpt_fast.vision.crops import SimpAug, ViewPlan
from tpt_fast.vision.pictures import Pictures
from tpt_fast_kernels.specs import AdamW


@dataclass(frozen=True, kw_only=True)
class Ist(MemoryMethod, Plca):
    views: int = 8
    contenders: int = 16
    """How many of a picture's best labels are solved for and tuned."""
    templates: bool = True
    """Start from the template ensemble."""
    wait: bool = False
    """Tune nothing until the queue is full."""
    lr: float = 0.005

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("views", 1, MAX_VIEWS, whole=True)
        self._require("contenders", 2, whole=True)
        self._require("lr", 0)

    @property
    def views_at_once(self) -> int:
        return self.views

    @property
    def uses_clean_view(self) -> bool:
        return False

    @property
    def view_plan(self) -> ViewPlan:
        return SimpAug(self.views)

    def text_templates(self, labels: LabelSet) -> tuple[str, ...]:
        return labels.best_templates if self.templates else ()

    def new_memory(self, labels: LabelSet) -> Memory:
        return _Queue(self, labels, labels.ensemble(self.text_templates(labels)))


def loss_gradient(logits: Tensor, targets: Tensor) -> Tensor:
    """Of -(1/2n)·Σ ŷ·(log q + log r) by `logits` [n, K]. The KL term's is zero, since q starts as p."""
    by_class = logits.softmax(1) - targets
    by_view = logits.softmax(0) * targets.sum(0) - targets
    return (by_class + by_view) / (2 * len(logits))


class _Queue(Memory):
    def __init__(self, method: Ist, labels: LabelSet, text: Tensor) -> None:
        self._method, self._labels, self._text = method, labels, text
        self._tuning = labels.tuning
        self._queue = LabelQueue(method, method.views, method.views, len(labels), text)

    def __call__(self, pictures: Pictures) -> Evidence:
        raw = pictures.features(self._method.view_plan, clean=False, unit=False)[:, : self._method.views]
        raw = raw if raw.numel() else pictures.features(unit=False)  # the caller gave only a clean view
        check_finite(raw)
        views = F.normalize(raw, dim=-1)  # [B, N, E]
        view_logits = self._labels.logits(views, self._text)
        changes = list(map(self._step, raw, views, view_logits))
        untuned = view_logits.mean(1)
        logits = torch.stack(
            [each if change is None else each + change for each, change in zip(untuned, changes, strict=True)]
        )
        efforts = [Effort(change is not None, raw.shape[1]) for change in changes]
        return Evidence(logits, untuned, views.mean(1), self._text, efforts)

    def _step(self, raw: Tensor, views: Tensor, logits: Tensor) -> Tensor | None:
        """The change in one picture's logits."""
        method = self._method
        contenders = logits.mean(0).topk(min(method.contenders, logits.shape[1])).indices.sort().values
        with self._labels.device.all_threads():
            corrected = self._queue.correct(raw, logits.softmax(1), contenders)
        if method.wait and not self._queue.is_full:
            return None
        gradient = loss_gradient(logits[:, contenders], (corrected[:, None] == contenders).float())
        contest = self._tuning.contest(len(contenders), AdamW(method.lr))
        change = contest(views[None], contenders[None], gradient[None])[0]
        return torch.zeros_like(logits[0]).scatter_(0, contenders, change - change.mean())

    def __len__(self) -> int:
        return len(self._queue)

    def state(self) -> dict[str, Tensor]:
        return self._queue.state()

    def restore(self, state: Mapping[str, Tensor]) -> None:
        with self._labels.device.all_threads():
            self._queue.restore(state)
