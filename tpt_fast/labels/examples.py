"""What a label's example pictures add to its logit."""

from typing import NamedTuple

import torch
from torch import Tensor

# Each is a weight in logits, and how fast it falls off with the cosine.
_SAME_SCENE = 15.0, 20.0
_SAME_KIND = 8.0, 5.0


class Examples(NamedTuple):
    features: Tensor  # [M, E], unit
    owners: Tensor  # [M], label indices

    def evidence(self, images: Tensor, label_count: int) -> Tensor:
        """[..., E] to [..., C]. A label's nearest example counts, so having more of them is no head start.

        A picture that is nearly an example outweighs any wording. Mere likeness only ranks the labels that have
        examples among themselves, since any two photos are somewhat alike and the other labels would always lose.
        """
        distance = 1 - images @ self.features.T
        scene, kind = (weight * torch.exp(-rate * distance) for weight, rate in (_SAME_SCENE, _SAME_KIND))
        each = scene + kind - kind.amax(-1, keepdim=True)
        evidence = each.new_zeros(*images.shape[:-1], label_count)
        return evidence.scatter_reduce_(-1, self.owners.expand_as(each), each, "amax", include_self=False)
