"""The prompts of some labels as a function of the context, in bounded memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.text.packing import Layout, lay_out, padded_row, trees
from tpt_fast.text.prompts import Phrasings
from tpt_fast.text.tower import Rows, Tape, TextTower, through_unit

TAPE_BUDGET = 2**30

_CPU_ROW, _GPU_ROW = 128, 64  # tokens: a wider row repeats the context less often, and attends further
_CPU_CHUNK, _GPU_CHUNK = 768, 8192  # tokens: matrix products are at full speed by here, and temporaries stay small
_LARGEST_COTANGENT = 16.0  # leaves fp16 about three decades of room above and five below

Advance = Callable[[], object]


class Prompts(NamedTuple):
    """A label's feature is the unit mean over its phrasings."""

    tower: TextTower
    chunks: Sequence[Callable[[], Rows]]
    label_count: int
    owners: Tensor  # [phrasings]: the label of each
    places: Tensor  # [phrasings]: which of the chunks' prompts each is
    present: Tensor | None = None  # [G, phrasings, 1]: 0 for those that only fill a fixed shape

    def features(self, context: Tensor, advance: Advance = lambda: None) -> Tensor:
        """[B, labels, E] under `context` [B, n, D]."""
        return self.by_label(self.joined(lambda rows: self.tower(rows, context), advance)[0])

    def joined(self, encode: Callable[[Rows], Tensor], advance: Advance) -> tuple[Tensor, list[int]]:
        """The features of all the chunks' prompts, and how many each chunk has."""
        # One buffer: small results that were kept apart would pin the heap between them, by gigabytes in all.
        whole, sizes = None, list[int]()
        for chunk in self.chunks:
            part = encode(chunk())
            whole = part.new_empty(len(part), len(self.places), part.shape[2]) if whole is None else whole
            whole.narrow(1, sum(sizes), part.shape[1]).copy_(part)
            sizes.append(part.shape[1])
            advance()
        assert whole is not None
        return whole.narrow(1, 0, sum(sizes)), sizes

    def by_label(self, distinct: Tensor) -> Tensor:
        if len(self.places) == self.label_count:
            return distinct.index_select(1, self.places)
        return F.normalize(self._sums(distinct), dim=-1)

    def by_prompt(self, distinct: Tensor, gradient: Tensor) -> Tensor:
        """A gradient by `by_label`'s result, as one by its argument."""
        if len(self.places) > self.label_count:
            gradient = self._masked(through_unit(self._sums(distinct), gradient).index_select(1, self.owners))
        return gradient.new_zeros(len(gradient), *distinct.shape[1:]).index_add_(1, self.places, gradient)

    def _sums(self, distinct: Tensor) -> Tensor:
        sums = distinct.new_zeros(len(distinct), self.label_count, distinct.shape[2])
        return sums.index_add_(1, self.owners, self._masked(distinct.index_select(1, self.places)))

    def _masked(self, values: Tensor) -> Tensor:
        return values if self.present is None else values * self.present


def packed(tower: TextTower, labels: Sequence[Phrasings]) -> Prompts:
    """With as few tokens as the model allows. A chunk is put on the device when it is called."""
    manifest, is_gpu = tower.manifest, tower.device.is_gpu
    distinct = sorted({prompt for phrasings in labels for prompt in phrasings})
    place = {prompt: index for index, prompt in enumerate(distinct)}
    pairs = [(label, place[prompt]) for label, phrasings in enumerate(labels) for prompt in phrasings]
    if manifest.text_is_causal:
        width = max(_GPU_ROW if is_gpu else _CPU_ROW, 2 * max(map(len, distinct)))
        rows = list(trees(distinct, width))
    else:
        width = manifest.max_tokens
        rows = [padded_row(prompt, width, manifest.padding_token, manifest.text_pools_last) for prompt in distinct]
    size = max(1, (_GPU_CHUNK if is_gpu else _CPU_CHUNK) // width)
    chunks = [_Chunk(tower, lay_out(rows[start : start + size])) for start in range(0, len(rows), size)]
    return Prompts(tower, chunks, len(labels), *torch.tensor(pairs, device=tower.device.where).T.contiguous())


class _Chunk:
    """It holds each word's vector once, since 20,000 padded prompts would take 4 GB."""

    def __init__(self, tower: TextTower, layout: Layout) -> None:
        words, tokens = torch.from_numpy(layout.tokens).unique(return_inverse=True)
        self._tower, self._words = tower, tower.word_vectors(words.numpy())
        self._tokens = tokens.to(tower.device.where)
        self._positions, self._stops, self._ends = (
            torch.from_numpy(each).to(tower.device.where) for each in layout[1:]
        )

    def __call__(self) -> Rows:
        embeddings = F.embedding(self._tokens, self._words) + F.embedding(self._positions, self._tower.positions)
        return Rows(embeddings[None], self._stops if self._tower.manifest.text_is_causal else None, self._ends[None])


class ForwardPass:
    """The features under a context, and gradients from there for any number of pictures.

    It keeps tapes up to `budget` bytes. Chunks past that are computed again for each gradient.
    """

    def __init__(
        self, prompts: Prompts, context: Tensor, budget: int = TAPE_BUDGET, advance: Advance = lambda: None
    ) -> None:
        self.prompts, self.context, self.spare_budget = prompts, context, budget
        self.kept: list[tuple[Rows, Tape] | None] = []
        self.chunk_tokens = 0
        self._distinct, self._sizes = prompts.joined(self._encode, advance)
        self.features = prompts.by_label(self._distinct)

    def _encode(self, rows: Rows) -> Tensor:
        tower, tape, tokens = self.prompts.tower, Tape(), rows.embeddings.shape[1:3].numel()
        size = len(self.context) * tokens * tower.tape_bytes
        keep = size <= self.spare_budget
        self.kept.append((rows, tape) if keep else None)
        self.spare_budget, self.chunk_tokens = self.spare_budget - size * keep, max(self.chunk_tokens, tokens)
        return tower(rows, self.context, tape if keep else None)

    def context_gradient(self, feature_gradient: Tensor) -> Tensor:
        """[B, n, D] from [B, labels, E]."""
        # A confident picture's gradient would vanish in fp16, so it travels at a fixed scale.
        scale = feature_gradient.abs().amax((1, 2), keepdim=True).clamp(min=1e-30) / _LARGEST_COTANGENT
        cotangents = self.prompts.by_prompt(self._distinct, feature_gradient / scale).split(self._sizes, dim=1)
        tower, parts = self.prompts.tower, []
        for chunk, kept, cotangent in zip(self.prompts.chunks, self.kept, cotangents, strict=True):
            rows, tape = kept or (chunk(), Tape())
            if not kept:
                tower(rows, self.context, tape)
            parts.append(tower.context_gradient(rows, tape, cotangent, self.context.shape[1]))
        return sum(parts[1:], parts[0]) * scale
