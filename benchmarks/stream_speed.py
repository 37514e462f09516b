"""What a full memory costs, into benchmarks/results/stream-STUDY.json. Times need an idle machine.

TPT_FAST_DATA=... python -m benchmarks.stream_speed times|memory
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.data import load_set, save_report
from benchmarks.plain_plca import plain_plca
from tpt_fast import Classifier
from tpt_fast.methods import Online
from tpt_fast.methods.propagation.label_queue import LabelQueue, Plca

ENTRIES, WIDTH, CLASSES, NEW_VIEWS = 10_000, 768, 100, 512


@dataclass
class Features:
    """Pictures that are already encoded."""

    values: Any

    def features(self, *_: Any, **__: Any) -> Any:
        return self.values[:, None]


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def clustered(count: int, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Made-up features around 100 classes, and noisy probabilities."""
    truth = torch.randint(CLASSES, (count,))
    features = 0.25 * centres[truth] + 0.35 * torch.randn(count, WIDTH)
    return features, (4 * torch.eye(CLASSES)[truth] + 2 * torch.randn(count, CLASSES)).softmax(1)


def plca(centres: Tensor) -> dict[str, float]:
    features, p = clustered(ENTRIES + 2 * NEW_VIEWS, centres)
    queue = LabelQueue(Plca(neighbours=52, alpha=0.99, balance="full"), NEW_VIEWS, 1, CLASSES, features)
    queue.correct(features[: ENTRIES + NEW_VIEWS], p[: ENTRIES + NEW_VIEWS], torch.arange(CLASSES))
    ours = []
    for _ in range(8):  # long enough for the lists' spares to be in ordinary use
        new = clustered(NEW_VIEWS, centres)
        ours.append(seconds(partial(queue.correct, *new, torch.arange(CLASSES))))
    plain = [seconds(partial(plain_plca, features[NEW_VIEWS:], p[NEW_VIEWS:])) for _ in range(2)]
    return {
        "ms": 1000 * float(np.median(ours)),
        "plain_ms": 1000 * min(plain),
        "speedup": min(plain) / float(np.median(ours)),
    }


def online_beside_fast(centres: Tensor) -> dict[str, float]:
    labels, samples = load_set("flowers102")
    fast = Classifier(labels[:CLASSES])
    stream = fast.with_method("online").stream()
    stream._memory.restore({"features": F.normalize(clustered(ENTRIES, centres)[0])})
    times = [[seconds(partial(each.classify, sample.path)) for each in (fast, stream)] for sample in samples[:41]]
    fast_ms, online_ms = (1000 * np.mean(times[1:], axis=0)).tolist()
    return {"fast_ms": fast_ms, "online_ms": online_ms, "ratio": online_ms / fast_ms}


def memory_over_time(centres: Tensor) -> dict[int, float]:
    """Resident megabytes. Few pictures take part in each answer, to keep this to minutes; the memory is the default."""
    method = Online(margin=0, recent=16, similar=4)
    memory = method.new_memory(Classifier(load_set("flowers102")[0][:CLASSES], method=method).label_set)
    resident = {}
    for seen in range(1000, 100_001, 1000):
        memory(Features(F.normalize(clustered(1000, centres)[0])))  # type: ignore[arg-type]
        if seen % ENTRIES == 0:
            resident[seen] = psutil.Process().memory_info().rss / 1e6
    return resident


def main() -> None:
    studies: dict[str, Any] = {"times": (plca, online_beside_fast), "memory": (memory_over_time,)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    name = parser.parse_args().study
    torch.manual_seed(0)
    centres, report = torch.randn(CLASSES, WIDTH), dict[str, Any]()
    for part in studies[name]:
        report[part.__name__] = part(centres)
        print(part.__name__, report[part.__name__], flush=True)
    save_report(f"stream-{name}", report)


if __name__ == "__main__":
    main()
