"""A list of prompts as a differentiable function of the context, in bounded memory."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.text.packing import build_tree, split_by_size
from tpt_fast.text.prompts import Phrasings
from tpt_fast.text.tower import EmbeddedTree, TextTower

ACTIVATION_BUDGET = 2**30

_CPU_CHUNK_TOKENS = 768  # matrix products are at full speed by here, and a chunk's temporaries stay small
_GPU_CHUNK_TOKENS = 6144
_LARGEST_COTANGENT = 16.0  # leaves fp16 about three decades of room above and five below


class PackedPrompts:
    """A label's feature is the unit mean over its phrasings."""

    def __init__(self, tower: TextTower, labels: Sequence[Phrasings]) -> None:
        self.tower = tower
        self._label_count = len(labels)
        distinct = sorted({prompt for phrasings in labels for prompt in phrasings})
        place = {prompt: index for index, prompt in enumerate(distinct)}
        pairs = [(label, place[prompt]) for label, phrasings in enumerate(labels) for prompt in phrasings]
        self._owners, self._places = torch.tensor(pairs, device=tower.device.where).T.contiguous()
        chunks = split_by_size(distinct, _GPU_CHUNK_TOKENS if tower.device.is_gpu else _CPU_CHUNK_TOKENS)
        self.trees = [tower.embed(build_tree(chunk)) for chunk in chunks]

    def features(self, context: Tensor, advance: Callable[[], object] = lambda: None) -> Tensor:
        """[labels, E]"""
        parts = []
        for tree in self.trees:
            parts.append(self.tower(tree, context))
            advance()
        return self.by_label(torch.cat(parts))

    def by_label(self, distinct: Tensor) -> Tensor:
        """From the trees' outputs to [labels, E]."""
        if len(self._places) == self._label_count:
            return distinct[self._places]
        return F.normalize(self._sums(distinct), dim=-1)

    def by_prompt(self, distinct: Tensor, gradient: Tensor) -> Tensor:
        """A gradient by `by_label`'s result, as one by its argument."""
        if len(self._places) > self._label_count:
            sums = self._sums(distinct)
            lengths = sums.norm(dim=-1, keepdim=True)
            gradient = ((gradient - sums * (gradient * sums).sum(-1, keepdim=True) / lengths**2) / lengths)[
                self._owners
            ]
        return torch.zeros_like(distinct).index_add_(0, self._places, gradient)

    def _sums(self, distinct: Tensor) -> Tensor:
        return distinct.new_zeros(self._label_count, distinct.shape[1]).index_add_(
            0, self._owners, distinct[self._places]
        )


class ForwardPass:
    """The features at one context, and gradients from there for any number of images.

    It keeps activations up to `budget` bytes. Chunks past that are recomputed for each gradient.
    """

    def __init__(
        self,
        prompts: PackedPrompts,
        context: Tensor,
        budget: int = ACTIVATION_BUDGET,
        advance: Callable[[], object] = lambda: None,
    ) -> None:
        self.prompts = prompts
        self.context = context
        self._leaf = context.detach().requires_grad_()
        self._outputs: list[Tensor] = []
        self.spare_budget = budget
        for tree in prompts.trees:
            size = len(tree.embeddings) * prompts.tower.activation_bytes
            keep = size <= self.spare_budget
            self.spare_budget -= size * keep
            self._outputs.append(self._run(tree, keep))
            advance()
        self._distinct = torch.cat([output.detach() for output in self._outputs])
        self.features = prompts.by_label(self._distinct)

    def context_gradient(self, feature_gradient: Tensor) -> Tensor:
        # A confident image's gradient would vanish in fp16, so it travels at a fixed scale.
        scale = feature_gradient.abs().amax().clamp(min=1e-30) / _LARGEST_COTANGENT
        sizes = [len(output) for output in self._outputs]
        cotangents = self.prompts.by_prompt(self._distinct, feature_gradient / scale)
        total = torch.zeros_like(self.context)
        for tree, output, cotangent in zip(self.prompts.trees, self._outputs, cotangents.split(sizes), strict=True):
            kept = output.requires_grad
            source = output if kept else self._run(tree, True)
            with torch.enable_grad():  # handed the cotangent itself, autograd would import SymPy, which takes a second
                total += torch.autograd.grad((source * cotangent).sum(), self._leaf, retain_graph=kept)[0]
        return total * scale

    def _run(self, tree: EmbeddedTree, differentiable: bool) -> Tensor:
        with torch.set_grad_enabled(differentiable):
            return self.prompts.tower(tree, self._leaf)
