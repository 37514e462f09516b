from contextlib import closing

import torch

from tpt_fast.bench.inputs import made_up_frame
from tpt_fast.jobs.feature_cache import FeatureCache
from tpt_fast.vision.crops import Framing, RandomCrops
from tpt_fast.vision.views import Request


def test_views_are_encoded_once_across_runs(tiny_engine, tmp_path, monkeypatch):
    monkeypatch.setenv("TPT_FAST_CACHE", str(tmp_path))
    (tmp_path / tiny_engine.files.cache_name).mkdir(parents=True)
    views = RandomCrops(30).views(50, 60, Framing(64, "crop", 0))
    first, second = (torch.from_numpy(made_up_frame(60, 50, seed)) for seed in (0, 1))
    encoded = []

    def counting(requests):
        encoded.append(len(requests[0].views))
        return tiny_engine.vision(requests)

    counting.name = "counting"
    for request, new in ((Request(first, views[:20]), 20), (Request(first, views), 10), (Request(second, views), 30)):
        encoded.clear()
        with closing(FeatureCache(tiny_engine)) as cache:
            torch.testing.assert_close(cache.around(counting)([request]), tiny_engine.vision([request]))
        assert encoded[0] == new
