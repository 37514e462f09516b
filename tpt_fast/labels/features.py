"""The features of labels and their examples. Each is computed once, then found in a bundle or the cache."""

import functools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.labels.names import Labels
from tpt_fast.labels.wording import Wording
from tpt_fast.models.store import ModelFiles
from tpt_fast.runtime.device import Device
from tpt_fast.runtime.progress import progress
from tpt_fast.storage.cache import code_key, key_of
from tpt_fast.storage.feature_store import Encode, stored_features
from tpt_fast.text.packed import packed


class Features:
    """For one model and one list of labels."""

    def __init__(self, files: ModelFiles, device: Device) -> None:
        self._files, self._device = files, device
        self.found: dict[str, Tensor] = {}
        """All that were needed so far, which is what a bundle keeps."""

    def of_words(self, labels: Labels, wordings: Sequence[Wording], shelf: str = "labels") -> Tensor:
        """[C, E]: the unit mean over `wordings`."""
        setup = key_of([wording.key for wording in wordings])
        keys = [key_of(phrasings, setup) for phrasings in labels.phrasings]
        maker = self._device.text_dtype, code_key("tpt_fast.text", "tpt_fast_kernels")
        return self.find(shelf, keys, str(maker), functools.partial(self._encode, labels, wordings))

    def find(self, shelf: str, keys: Sequence[str], maker: str, encode: Encode) -> Tensor:
        """A row for each key. The cache serves only the same `maker`; a bundle's features serve anywhere."""
        key = key_of(keys)
        features = self._files.bundled_features(key)
        if features is None:
            features = stored_features(f"{self._files.cache_name}/{shelf}", [key_of(k, maker) for k in keys], encode)
        self.found[key] = features.to(self._device.where, copy=True)
        return self.found[key]

    def _encode(self, labels: Labels, wordings: Sequence[Wording], chosen: Sequence[int]) -> Tensor:
        contexts = [wording.context for wording in wordings]
        with self._device.giving_way():
            tokens = [[wording.prompts(labels, index) for index in chosen] for wording in wordings]
        groups = [packed(wording.reader.tower, each) for wording, each in zip(wordings, tokens, strict=True)]
        with progress(f"Encoding labels for {self._files.source}", sum(len(each.chunks) for each in groups)) as advance:
            parts = [group.features(context, advance)[0] for group, context in zip(groups, contexts, strict=True)]
        return F.normalize(torch.stack(parts).sum(0), dim=-1)
