"""Our default: each costlier look is spent only where it can change the answer.

1. A glance at half the size settles the clearest pictures, where that pays.
2. View 0 meets the labels. A clear winner is the answer.
3. A close call gets a second opinion: from the pair's second model, or from a second view.
4. If it is still undecided, the prompt takes one step on the few contending labels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, Effort, Evidence, Method
from tpt_fast.vision.crops import Inset, ViewPlan
from tpt_fast.vision.pictures import Pictures
from tpt_fast_kernels.specs import AdamW, Loss

_MOST_LABELS_FOR_A_GLANCE = 32  # among more, it settles too few pictures to pay for itself
_FAINTEST_GLANCE = -7.0  # a logit with SigLIP's bias. Under it no label is really seen, and a small thing may be missed
_WIDER_WITH_EXAMPLES = 2.5  # where most labels have some: a second model gains more from examples than from words


@dataclass(frozen=True, kw_only=True)
class Fast(Method):
    margin: float = 1.0
    """A call is close when the best two logits are nearer than this."""
    glance: float = 3.0
    """The lead with which a glance settles a picture. 0 turns glances off."""
    opinion: float = 0.3
    """The second model's share in a close call."""
    doubt: float = 0.25
    """In a pair, the share of `margin` under which a call is still undecided."""
    contenders: int = 8
    """How many labels are tuned."""
    kl: float = 0.1
    attraction: float = 1.0
    """The weight of a term that draws all likely labels toward the picture. Entropy alone mostly backs the leader."""
    damping: float = 0.5
    """The share of the step's change in logits that is used. 0 turns tuning off."""
    int8: bool = True
    """Unless a precision is named, run in int8 where that is faster: a ViT on a CPU."""
    lr: float = 0.005

    def __post_init__(self) -> None:
        for name in ("margin", "glance", "doubt", "kl", "attraction", "damping", "lr"):
            self._require(name, 0)
        self._require("opinion", 0, 1)
        self._require("contenders", 2, whole=True)

    @property
    def is_ours(self) -> bool:
        return True

    @property
    def prefers_int8(self) -> bool:
        return self.int8

    @property
    def view_plan(self) -> ViewPlan:
        return Inset()

    def prepare(self, labels: LabelSet) -> Answerer:
        return Looks(self, labels)


class Looked(NamedTuple):
    evidence: Evidence
    opinions: dict[int, Tensor]
    """By place: the second model's unit feature of each picture that it was asked about."""


class Looks:
    def __init__(self, method: Fast, labels: LabelSet) -> None:
        self._method, self._labels, self._text = method, labels, labels.best_text
        self._adviser = labels.second or labels
        self._adviser_text = self._adviser.best_text
        if method.damping:
            _ = self._adviser.tuning  # a prompt that cannot be tuned is refused now, and not at the first close call
        self._looks_again = labels.second is not None or not labels.is_half_a_pair
        self._glances = method.glance > 0 and len(labels) <= _MOST_LABELS_FOR_A_GLANCE and not labels.asks_presence

    def __call__(self, pictures: Pictures) -> Evidence:
        settled = self._settled_at_a_glance(pictures) if self._glances and self._labels.examples is None else {}
        if not settled:
            return self.from_clean(pictures, pictures.features()[:, 0]).evidence
        rest = [place for place in range(len(pictures)) if place not in settled]
        seen = settled | dict(zip(rest, pictures.subset(rest).features()[:, 0] if rest else (), strict=True))
        evidence, _ = self.from_clean(pictures, torch.stack([seen[place] for place in range(len(pictures))]))
        return evidence._replace(
            efforts=[each._replace(glanced=n in settled) for n, each in enumerate(evidence.efforts)]
        )

    def from_clean(self, pictures: Pictures, clean: Tensor) -> Looked:
        """`clean` [B, E] holds the pictures' view 0."""
        logits, efforts, opinions = self._labels.logits(clean, self._text), [Effort()] * len(clean), {}
        if self._looks_again and (close := _nearer_than(logits, self._margin)):
            rows = torch.tensor(close, device=logits.device)
            views, effort = self._more_views(pictures.subset(close), clean[rows])
            logits[rows], tuned = self._revised(views, logits[rows])
            for row, place in enumerate(close):
                efforts[place] = effort._replace(tuned=row in tuned)
            opinions = dict(zip(close, views[:, 0], strict=True)) if self._labels.second else {}
        return Looked(Evidence(logits, self._labels.traits.confidence * logits, clean, self._text, efforts), opinions)

    @property
    def _margin(self) -> float:
        labels, examples = self._labels, self._labels.examples  # a lesson may change them at any time
        is_wider = labels.second and examples is not None and 2 * len(examples.columns) >= len(labels)
        return self._method.margin * (_WIDER_WITH_EXAMPLES if is_wider else 1)

    def _settled_at_a_glance(self, pictures: Pictures) -> dict[int, Tensor]:
        if not (glances := pictures.glances()):
            return {}
        logits = self._labels.logits(torch.stack(list(glances.values())), self._text)
        lead = max(self._method.glance, self._method.margin)
        unsure = _nearer_than(logits.clamp(min=_FAINTEST_GLANCE - self._labels.logit_bias - lead), lead)
        return {place: feature for row, (place, feature) in enumerate(glances.items()) if row not in unsure}

    def _more_views(self, pictures: Pictures, clean: Tensor) -> tuple[Tensor, Effort]:
        """[B, N, E], in the adviser's eyes."""
        if self._labels.second:
            return pictures.second().features(), Effort(views=2, models=2)
        extra = pictures.features(self._method.view_plan, clean=False)
        views = torch.cat([clean[:, None], extra], dim=1) if extra.numel() else clean[:, None]
        return views, Effort(views=views.shape[1])

    def _revised(self, views: Tensor, first: Tensor) -> tuple[Tensor, list[int]]:
        """The logits, and the rows that were tuned."""
        method = self._method
        share, doubt = (method.opinion, method.doubt) if self._labels.second else (1.0, 1.0)
        view_logits = self._adviser.logits(views, self._adviser_text)  # [B, N, C]
        logits = first.lerp(view_logits.mean(1), share)
        if tuned := _nearer_than(logits, doubt * method.margin) if method.damping else []:
            rows = torch.tensor(tuned, device=logits.device)
            logits[rows] = self._stepped(views[rows], view_logits[rows], logits[rows], share * method.damping)
        return logits, tuned

    def _stepped(self, views: Tensor, view_logits: Tensor, logits: Tensor, weight: float) -> Tensor:
        method, count = self._method, views.shape[1]
        contenders = logits.topk(min(method.contenders, logits.shape[1])).indices.sort().values  # [B, K]
        contest = view_logits.gather(2, contenders[:, None].expand(-1, count, -1))  # [B, N, K]
        _, by_logits, _ = self._labels.device.kernels.loss_gradient(contest, Loss(keep=count, kl=method.kl), None)
        by_logits -= method.attraction / count * contest.softmax(-1)  # of the views' mean log-sum-exp
        change = self._adviser.tuning.contest(contenders.shape[1], AdamW(method.lr))(views, contenders, by_logits)
        return logits.scatter_add(1, contenders, weight * (change - change.mean(1, keepdim=True)))


def _nearer_than(logits: Tensor, margin: float) -> list[int]:
    """The rows whose best two are. This is where the host waits for the device."""
    leaders = logits.topk(min(2, logits.shape[1])).values.tolist()
    return [row for row, (best, *second) in enumerate(leaders) if second and best - second[0] < margin]
