"""View features on disk, so that methods share them and a second run skips the image tower."""

import logging
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tpt_fast.pipeline.engine import Engine
from tpt_fast.storage.cache import cache_root, code_key, key_of
from tpt_fast.vision.decode import pixel_key
from tpt_fast.vision.encoders import max_batch
from tpt_fast.vision.views import Request, ViewFeatures

_TABLE = "CREATE TABLE IF NOT EXISTS features (encoder, picture, view, feature, UNIQUE (encoder, picture, view))"
_FIRST_TIMINGS = 3
_HITS_A_TIMING = 200

_log = logging.getLogger("tpt_fast")


class FeatureCache:
    """Features are found by the picture's pixels, the view and the encoder, so a changed file is never mistaken."""

    def __init__(self, engine: Engine) -> None:
        self.device = engine.device
        self.seconds_saved = 0.0
        """What the calls so far would have taken without the cache, less what they took."""
        self._path = cache_root() / engine.files.cache_name / "features.sqlite"
        self._database: sqlite3.Connection | None = None
        self._has_warned = False

    def close(self) -> None:
        """It opens again if it is used again."""
        if self._database:
            self._database.close()
        self._database = None

    def around(self, encode: ViewFeatures) -> ViewFeatures:
        """For `Engine.wrapped`."""
        return _CachedViews(self, encode)

    def read(self, encoder: str, picture: str) -> dict[str, bytes]:
        query = "SELECT view, feature FROM features WHERE encoder = ? AND picture = ?"
        return dict(self._transact(lambda database: database.execute(query, (encoder, picture))))

    def write(self, encoder: str, picture: str, features: dict[str, bytes]) -> None:
        rows = [(encoder, picture, view, feature) for view, feature in features.items()]
        self._transact(
            lambda database: database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
        )

    def _transact(self, work: Callable[[sqlite3.Connection], sqlite3.Cursor]) -> list[Any]:
        """A full, read-only or damaged cache costs only time."""
        try:
            if self._database is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
                self._database.execute(_TABLE)
            with self._database:
                return work(self._database).fetchall()
        except (sqlite3.Error, OSError) as error:
            if not self._has_warned:
                _log.warning("Going on without the feature cache: %s. It is safe to delete %s", error, self._path)
            self._has_warned = True
            return []


class _CachedViews:
    def __init__(self, cache: FeatureCache, encode: ViewFeatures) -> None:
        self.name = encode.name
        self._maker = key_of(encode.name, code_key("tpt_fast.vision", "tpt_fast_kernels"))
        self._cache, self._encode = cache, encode
        self._view_seconds: dict[int, list[float]] = defaultdict(list)
        self._hits = Counter[int]()

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        return torch.cat([self._features(request) for request in requests])

    def _features(self, request: Request) -> Tensor:
        start, cost = time.perf_counter(), 0.0
        picture, views = request
        key = pixel_key(picture)
        known = self._cache.read(self._maker, key)
        missing = [view for view in views if repr(view) not in known]
        if missing:
            features, cost = self._timed(Request(picture, missing))
            new = {repr(view): feature.tobytes() for view, feature in zip(missing, features, strict=True)}
            self._cache.write(self._maker, key, new)
            known |= new
        if len(missing) < len(views):
            cost += (len(views) - len(missing)) * self._seconds_a_view(request)
        result = torch.from_numpy(np.stack([np.frombuffer(known[repr(view)], np.float32) for view in views]))
        self._cache.seconds_saved += cost - (time.perf_counter() - start)
        return result.to(self._cache.device.where)

    def _seconds_a_view(self, request: Request) -> float:
        """Measured in this run for each batch size, and again now and then, so that one busy moment does not set it."""
        sample = Request(request.picture, request.views[-max_batch(self._cache.device) :])
        count = len(sample.views)
        measured = self._view_seconds[count]
        self._hits[count] += 1
        while len(measured) < _FIRST_TIMINGS + self._hits[count] // _HITS_A_TIMING:
            measured.append(self._timed(sample)[1] / count)
        return float(np.median(measured))

    def _timed(self, request: Request) -> tuple[np.ndarray, float]:
        start = time.perf_counter()
        return self._encode([request]).cpu().numpy(), time.perf_counter() - start
