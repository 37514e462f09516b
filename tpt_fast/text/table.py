"""All labels' tokens in one table on the device, so that choosing some needs no help from the host."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.text.packed import Prompts
from tpt_fast.text.packing import lay_out, padded_row
from tpt_fast.text.prompts import Phrasings
from tpt_fast.text.tower import Rows, TextTower


def table_shape(tower: TextTower, labels: Sequence[Phrasings]) -> tuple[int, int]:
    """The phrasings of each label, and the tokens of each phrasing."""
    longest = max(len(prompt) for phrasings in labels for prompt in phrasings)
    return max(map(len, labels)), longest if tower.manifest.text_is_causal else tower.manifest.max_tokens


class PromptTable:
    """A label with fewer phrasings than another repeats its last, which then does not count."""

    def __init__(self, tower: TextTower, labels: Sequence[Phrasings]) -> None:
        manifest, where = tower.manifest, tower.device.where
        depth, width = table_shape(tower, labels)
        prompts = [phrasings[min(n, len(phrasings) - 1)] for phrasings in labels for n in range(depth)]
        layout = lay_out(
            [padded_row(each, width, manifest.padding_token, manifest.text_pools_last) for each in prompts]
        )
        words, tokens = np.unique(layout.tokens, return_inverse=True)
        self._tower, self._words = tower, tower.word_vectors(words)
        self._tokens = torch.from_numpy(tokens).view(len(labels), depth, width).to(where)
        self._ends = torch.from_numpy(layout.ends % width).view(len(labels), depth).to(where)
        self._present = torch.tensor([[float(n < len(each)) for n in range(depth)] for each in labels], device=where)

    def select(self, chosen: Tensor) -> Prompts:
        """The labels `chosen` [B, K] for each picture. All shapes follow from that of `chosen`."""
        tower, (_, depth, width) = self._tower, self._tokens.shape
        places = torch.arange(chosen.shape[1] * depth, device=chosen.device)
        embeddings = F.embedding(self._tokens[chosen].flatten(1, 2), self._words) + tower.positions[:width]
        stops = (
            places.new_full((len(places), width), width, dtype=torch.int32) if tower.manifest.text_is_causal else None
        )
        rows = Rows(embeddings, stops, self._ends[chosen].flatten(1) + width * places)
        present = self._present[chosen].flatten(1)[..., None]
        return Prompts(tower, [lambda: rows], chosen.shape[1], places // depth, places, present)
