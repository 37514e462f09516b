"""A model's table of word vectors: whole, or cut down for a bundle."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from tpt_fast.errors import SettingsError

WORDS = "tokens"
"""The exact rows. The names of a cut table's other tensors begin with it too."""

EXPORT_AGAIN = "Export one for them from the model, or one without --fixed-labels"
LEFT_OUT = f"this bundle was exported with --fixed-labels, and lacks what this method and prompt need. {EXPORT_AGAIN}"

_PLACES, _CODES, _SCALES = (f"{WORDS}.{name}" for name in ("places", "codes", "scales"))
_ABSENT = -1
_GROUP = 64  # numbers that share a scale, so that an outlier coarsens only its own
_ROWS_AT_ONCE = 4096


class WordTable:
    """In a cut table each token has a place among the exact rows, or after them among the int8 ones, or none."""

    def __init__(self, stored: Mapping[str, Tensor]) -> None:
        # All are mapped, so that unused words are never read.
        self._exact = stored[WORDS].cpu()
        self._places = stored[_PLACES] if _PLACES in stored else torch.arange(len(self._exact), device="cpu")
        self._coarse = (stored[_CODES], stored[_SCALES]) if _CODES in stored else None

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, tokens: Tensor) -> Tensor:
        """[..., D] in fp32."""
        places = self._places[tokens]
        if (places == _ABSENT).any():
            raise SettingsError(LEFT_OUT)
        is_coarse = places >= len(self._exact)
        vectors = self._exact[places * ~is_coarse].float()
        if self._coarse:
            codes, scales = (each[places[is_coarse] - len(self._exact)] for each in self._coarse)
            vectors[is_coarse] = (codes * scales).flatten(1)
        return vectors

    def cut(self, exact: set[int], coarse: set[int]) -> dict[str, Tensor]:
        """The tensors of a table with only these tokens."""
        kept = torch.tensor([*sorted(exact), *sorted(coarse - exact)], dtype=torch.long)
        places = torch.full((len(self),), _ABSENT, dtype=torch.int32)
        places[kept] = torch.arange(len(kept), dtype=torch.int32)
        exact_rows = (self[each].to(self._exact.dtype) for each in kept[: len(exact)].split(_ROWS_AT_ONCE))
        table = {_PLACES: places, WORDS: torch.cat(list(exact_rows))}
        if len(kept) > len(exact):
            parts = (_in_int8(self[each]) for each in kept[len(exact) :].split(_ROWS_AT_ONCE))
            table[_CODES], table[_SCALES] = map(torch.cat, zip(*parts, strict=True))
        return table


def _in_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    groups = rows.unflatten(1, (-1, math.gcd(rows.shape[1], _GROUP)))
    scales = (groups.abs().amax(2, keepdim=True) / 127).clamp(min=torch.finfo(rows.dtype).tiny)
    return (groups / scales).round().to(torch.int8), scales
