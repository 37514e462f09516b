"""The default against zero-shot SigLIP2 on each runtime, into benchmarks/results/race.json. It needs `.[rivals]`.

    TPT_FAST_DATA=... python -m benchmarks.race

Times are means from a file to an answer. The runners take turns on each few pictures, so that drift hits all alike.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.data import load_set, save_report
from benchmarks.rivals import MODEL, Rival, rivals
from tpt_fast import Classifier
from tpt_fast.evaluate.dataset import Sample, random_rank

OURS, TURN = "tpt-fast", 64
_TEN_CLASS_JOBS = 4
_WORST_LOSS = 2.0  # points of accuracy against fp32, past which a precision is nobody's choice

Job = tuple[Sequence[str], list[Sample]]
Runner = Callable[[Sequence[str]], list[int]]


def jobs(limit: int | None) -> dict[str, list[Job]]:
    caltech = load_set("caltech101")[1]
    classes = sorted({sample.label for sample in caltech}, key=lambda label: random_rank(label, 0))
    tens = [classes[start : start + 10] for start in range(0, 10 * _TEN_CLASS_JOBS, 10)]
    labels, flowers = load_set("flowers102")
    return {
        "ten caltech101 classes": [(ten, [each for each in caltech if each.label in ten][:limit]) for ten in tens],
        "flowers102": [(labels, flowers[:limit])],
    }


def runners(labels: Sequence[str], others: dict[str, Rival]) -> dict[tuple[str, str], Runner]:
    ours, text = Classifier(labels, device="cpu"), Classifier(labels, MODEL, "zero-shot", "cpu").label_set.plain_text
    ours.with_method("fast:margin=99").classify(np.zeros((99, 99, 3), np.uint8))  # loads all that close calls need
    return {
        (OURS, "alone"): lambda paths: [int(ours.classify(path).logits.argmax()) for path in paths],
        (OURS, "batched"): lambda paths: [int(each.logits.argmax()) for each in ours.classify_many(paths)],
        **{
            (name, way): partial(getattr(rival, way), text=text.numpy())
            for name, rival in others.items()
            for way in ("alone", "batched")
        },
    }


def race(parts: list[Job], others: dict[str, Rival]) -> dict[str, Any]:
    seconds, right = defaultdict[tuple[str, str], float](float), defaultdict[tuple[str, str], list[bool]](list)
    for labels, samples in parts:
        for start in range(0, len(samples), TURN):
            turn, field = samples[start : start + TURN], runners(labels, others)
            paths = [sample.path for sample in turn]
            for key, run in field.items():
                run(paths[:2])
                began = time.perf_counter()
                answers = run(paths)
                seconds[key] += time.perf_counter() - began
                right[key] += [labels[index] == sample.label for index, sample in zip(answers, turn, strict=True)]
    count, report = len(right[OURS, "alone"]), defaultdict[str, dict[str, float]](dict)
    for (name, way), total in seconds.items():
        report[name] |= {f"{way}_ms": 1000 * total / count, "top1": 100 * float(np.mean(right[name, "alone"]))}
    sound = [
        report[name] for name in others if report[name]["top1"] >= report["ONNX Runtime fp32"]["top1"] - _WORST_LOSS
    ]
    ratios = {way: min(row[f"{way}_ms"] for row in sound) / report[OURS][f"{way}_ms"] for way in ("alone", "batched")}
    return {"pictures": count, "runners": report, "against_the_fastest": ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, help="pictures of each job, for a quick look that saves nothing")
    limit, others = parser.parse_args().limit, rivals()
    features = [
        name for name, has in torch.cpu.get_capabilities().items() if has is True and name.startswith(("avx", "amx"))
    ]
    report: dict[str, Any] = {"cpu_features": sorted(features)}
    for name, parts in jobs(limit).items():
        report[name] = race(parts, others)
        print(name, report[name]["against_the_fastest"], *report[name]["runners"].items(), sep="\n  ", flush=True)
    if limit is None:
        save_report("race", report)


if __name__ == "__main__":
    main()
