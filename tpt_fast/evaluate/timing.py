"""A clock that runs as it would with no feature cache."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from tpt_fast.jobs.kept_views import KeptViews, Wanted
from tpt_fast.vision.views import Request, ViewFeatures

_FIRST_TIMINGS = 3
_HITS_A_TIMING = 200


class Clock:
    def __init__(self) -> None:
        self.seconds_saved = 0.0
        self._timings: dict[object, list[float]] = defaultdict(list)
        self._hits = Counter[object]()

    def __call__(self) -> float:
        return time.perf_counter() + self.seconds_saved

    def seconds_a_view(self, encode: ViewFeatures, sample: Request) -> float:
        """Measured in this run for each size of batch, and again now and then, so that no busy moment sets it."""
        kind = id(encode), len(sample.views), sample.views[0].halved
        self._hits[kind] += 1
        while len(self._timings[kind]) < _FIRST_TIMINGS + self._hits[kind] // _HITS_A_TIMING:
            start = time.perf_counter()
            encode([sample]).cpu()
            self._timings[kind].append((time.perf_counter() - start) / len(sample.views))
        return float(np.median(self._timings[kind]))


class ChargedViews(KeptViews):
    """For decoded pictures. A view that is found costs the clock what encoding it would have."""

    def __init__(self, clock: Clock, batch: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._clock, self._batch, self._cost = clock, batch, 0.0

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        start, self._cost = time.perf_counter(), 0.0
        for pixels, views in requests:
            if found := len(views) - len(self._missing(self._by_pixels[id(pixels)], views)):
                self._cost += found * self._clock.seconds_a_view(self._encode, Request(pixels, views[-self._batch :]))
        features = super().__call__(requests)
        self._clock.seconds_saved += self._cost - (time.perf_counter() - start)
        return features

    def _encode_and_keep(self, wanted: Sequence[Wanted]) -> None:
        start = time.perf_counter()
        super()._encode_and_keep(wanted)
        self._cost += time.perf_counter() - start
