"""The prompt step for a list of labels: on all of them, or on a few for each picture."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tpt_fast.errors import SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.labels.wording import Wording
from tpt_fast.runtime.graphs import in_batches
from tpt_fast.runtime.progress import progress
from tpt_fast.text.packed import ForwardPass, Prompts, packed
from tpt_fast.text.prompts import Phrasings
from tpt_fast.text.step import tune
from tpt_fast.text.table import PromptTable, table_shape
from tpt_fast_kernels.specs import AdamW

Contest = Callable[[Tensor, Tensor, Tensor], Tensor]
"""One step for each picture on its own few labels, as the change in its views' mean logits [B, K].

It takes views [B, N, E], label indices [B, K] and the loss's gradient by their logits [B, N, K].
"""

STEP_TOKENS = 2**15
"""Of all the pictures that take a step at once."""

_LARGEST_TABLE, _LARGEST_CONTEST = 2**22, 2**11  # tokens; a few very long labels would inflate all the others


class Tuning:
    def __init__(self, labels: Labels, wording: Wording) -> None:
        if not wording.has_context:
            raise SettingsError(f"tuning changes the words before the label, and {wording.template!r} has none")
        self._labels, self._wording, self._tower = labels, wording, wording.reader.tower
        self._prompts = functools.cache(functools.partial(wording.prompts, labels))
        self._contests: dict[tuple[int, AdamW], Contest] = {}

    @functools.cached_property
    def start(self) -> ForwardPass:
        """The first forward pass over all labels, which is the same for every picture."""
        prompts = packed(self._tower, self._all_prompts())
        with progress("Encoding labels", len(prompts.chunks)) as advance:
            return ForwardPass(prompts, self._wording.context, advance=advance)

    def contest(self, count: int, adamw: AdamW) -> Contest:
        """For `count` labels a picture: in fixed shapes on a GPU, and on a CPU in the fewest tokens."""
        if (count, adamw) not in self._contests:
            in_table = self.fixed_contest(count, adamw) if self._tower.device.is_gpu else None
            self._contests[count, adamw] = in_table or self.packed_contest(adamw)
        return self._contests[count, adamw]

    def packed_contest(self, adamw: AdamW) -> Contest:
        tower, prompts, context = self._tower, self._prompts, self._wording.context

        @functools.lru_cache(maxsize=1)  # a camera's close calls, and those among few labels, have the same contenders
        def start_for(chosen: tuple[int, ...]) -> ForwardPass:
            return ForwardPass(packed(tower, list(map(prompts, chosen))), context)

        def contest(views: Tensor, contenders: Tensor, by_logits: Tensor) -> Tensor:
            pictures = zip(contenders.tolist(), views.split(1), by_logits.split(1), strict=True)
            return torch.cat([_change(start_for(tuple(chosen)), own, by, adamw) for chosen, own, by in pictures])

        return contest

    def fixed_contest(self, count: int, adamw: AdamW) -> Contest | None:
        prompts, context = self._all_prompts(), self._wording.context
        depth, width = table_shape(self._tower, prompts)
        if len(prompts) * depth * width > _LARGEST_TABLE or count * depth * width > _LARGEST_CONTEST:
            return None
        select: Callable[[Tensor], Prompts] = PromptTable(self._tower, prompts).select

        def step(views: Tensor, contenders: Tensor, by_logits: Tensor) -> tuple[Tensor]:
            start = ForwardPass(select(contenders), context.expand(len(views), -1, -1), budget=2**62)
            return (_change(start, views, by_logits, adamw),)

        run = in_batches(self._tower.device.replayable(step), STEP_TOKENS // 4 // (count * depth * width))
        return lambda *batches: run(*batches)[0]

    def _all_prompts(self) -> Sequence[Phrasings]:
        _ = self._wording.context  # it may need the device
        with self._tower.device.giving_way():
            return list(map(self._prompts, range(len(self._labels))))


def _change(start: ForwardPass, views: Tensor, by_logits: Tensor, adamw: AdamW) -> Tensor:
    scale = start.prompts.tower.manifest.logit_scale
    moved = tune(start, lambda _: scale * (by_logits.mT @ views), adamw) - start.features
    return scale * (views @ moved.mT).mean(1)
