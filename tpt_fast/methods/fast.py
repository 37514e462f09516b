"""Our default: the entropy + KL prompt step, spent only where it can change the answer.

1. View 0 meets a template ensemble. A clear winner is the answer.
2. A close call gets a second view: the whole picture, mirrored. If the two agree clearly, their mean is the answer.
3. Otherwise the prompt takes one step on the few contending labels, and part of the change is added to that mean.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.tuning import contest_step
from tpt_fast.methods.base import Answerer, Answers, Method
from tpt_fast.methods.zero_shot import best_text
from tpt_fast.vision.crops import ViewPlan, WholeMirrored
from tpt_fast.vision.pictures import Pictures
from tpt_fast_kernels.specs import AdamW, Loss


@dataclass(frozen=True, kw_only=True)
class Fast(Method):
    margin: float = 1.0
    """A call is close when the best two logits are nearer than this."""
    contenders: int = 8
    """How many labels are tuned."""
    kl: float = 0.1
    attraction: float = 1.0
    """The weight of a term that draws all likely labels toward the picture. Entropy alone mostly backs the leader."""
    damping: float = 0.5
    """The share of the step's change in logits that is used. 0 turns tuning off."""
    int8: bool = True
    """Encode the second view in int8, where that is faster: a ViT on a CPU."""
    lr: float = 0.005

    def __post_init__(self) -> None:
        for name in ("margin", "kl", "attraction", "damping", "lr"):
            self._require(name, 0)
        self._require("contenders", 2, whole=True)

    @property
    def uses_drafts(self) -> bool:
        return self.int8

    @property
    def view_plan(self) -> ViewPlan:
        return WholeMirrored()

    def prepare(self, labels: LabelSet) -> Answerer:
        labels.check_tunable()
        text = best_text(labels)
        return lambda pictures: self.answer(labels, text, pictures, pictures.features())

    def answer(self, labels: LabelSet, text: Tensor, pictures: Pictures, clean: Tensor) -> Answers:
        """`clean` [B, 1, E] holds the pictures' view 0."""
        logits, tuned, counts = self._look_again(labels, text, pictures, clean)
        return Answers(logits, logits.softmax(-1), clean[:, 0] @ text.T, tuned, counts)

    def _look_again(
        self, labels: LabelSet, text: Tensor, pictures: Pictures, clean: Tensor
    ) -> tuple[Tensor, list[bool], list[int]]:
        """View 0's logits with the close calls revised, whether each picture was tuned, and its view count."""
        logits = labels.logits(clean[:, 0], text)
        tuned, counts = [False] * len(logits), [1] * len(logits)
        if not (close := self._close_calls(logits)):
            return logits, tuned, counts
        again = pictures.subset(close)
        extra = (again.drafts() if self.int8 else again).features(self.view_plan, clean=False)
        views = torch.cat([clean[close], extra], dim=1) if extra.numel() else clean[close]  # [B', N, E]
        view_logits = labels.logits(views, text)
        means = view_logits.mean(1)
        undecided = self._close_calls(means) if self.damping else []
        if undecided:
            means[undecided] += self.damping * self._step(labels, views[undecided], view_logits[undecided])
        logits[close] = means
        for row, picture in enumerate(close):
            tuned[picture], counts[picture] = row in undecided, views.shape[1]
        return logits, tuned, counts

    def _close_calls(self, logits: Tensor) -> list[int]:
        best, second = logits.topk(2).values.unbind(-1)
        return (best - second < self.margin).nonzero()[:, 0].tolist()

    def _step(self, labels: LabelSet, views: Tensor, view_logits: Tensor) -> Tensor:
        """What one step does to each picture's logits [B, C]."""
        _, count, classes = view_logits.shape
        contenders = view_logits.mean(1).topk(min(self.contenders, classes)).indices  # [B, K]
        contest = view_logits.gather(2, contenders[:, None].expand(-1, count, -1))  # [B, N, K]
        _, logit_gradient, _ = labels.device.kernels.loss_gradient(contest, Loss(keep=count, kl=self.kl), None)
        logit_gradient -= self.attraction / count * contest.softmax(-1)  # of the views' mean log-sum-exp
        return contest_step(labels, views, contenders, logit_gradient, AdamW(self.lr))
