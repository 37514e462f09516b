"""Predict-as-you-go accuracy on half 2 of each set, into benchmarks/results/streams-STUDY.json.

TPT_FAST_DATA=... python -m benchmarks.streams online|ist|ablations
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F

from benchmarks.data import SETS, ByMethod, contrast, evaluate, load_set, save_report, summarise
from tpt_fast import Classifier
from tpt_fast.evaluate.dataset import Sample
from tpt_fast.evaluate.orders import arrange
from tpt_fast.methods import Ist
from tpt_fast.methods.propagation.label_queue import LabelQueue
from tpt_fast.models.source import DEFAULT_PAIR
from tpt_fast.pipeline.runtime import load_engine
from tpt_fast.vision.decode import read

IST_MODEL, IST_SETS, IST_PICTURES = "ViT-B-32", ("flowers102", "eurosat", "cifar10"), 200
SWITCHES = (("cifar10", "eurosat"), ("eurosat", "flowers102"), ("flowers102", "dtd_lowres"))
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    **{f"alpha={alpha}": {"alpha": alpha} for alpha in (0.0, 0.5, 0.9, 0.99)},
    **{f"iterations={count}": {"iterations": count} for count in (2, 5)},
    "distance=cosine": {"distance": "cosine"},
    "neighbours=52,alpha=0.99,balance=full": {"neighbours": 52, "alpha": 0.99, "balance": "full"},
}


def streams_of(samples: list[Sample], order: str, limit: int) -> Iterator[list[Sample]]:
    """Three classes of a small set are few pictures, so such streams are drawn until there are `limit` in all."""
    if order != "few-classes":
        yield arrange(samples, order, limit, seed=0, classes=0, repeats=3)
        return
    while limit > 0 and len({sample.label for sample in samples}) >= 3:
        stream = arrange(samples, order, None, seed=0, classes=3, repeats=1)
        samples, limit = [sample for sample in samples if sample not in stream], limit - len(stream)
        yield stream


def in_orders(
    limits: dict[str, int], sets: tuple[str, ...], methods: tuple[str, ...], **arguments: Any
) -> dict[str, Any]:
    def records(name: str, order: str) -> ByMethod:
        labels, samples = load_set(name)
        runs = [
            evaluate(name, stream, labels, methods, **arguments)
            for stream in streams_of(samples[1::2][:400], order, limits[order])
        ]
        return {method: [record for run in runs for record in run[method]] for method in runs[0]}

    return {order: compared(order, {name: records(name, order) for name in sets}, methods) for order in limits}


def compared(title: str, records: dict[str, ByMethod], methods: tuple[str, ...]) -> dict[str, Any]:
    return summarise(title, records) | {"first over last": contrast(records, methods[0], methods[-1])}


def online() -> dict[str, Any]:
    methods = "online", "tda", "fast"
    limits = {"shuffled": 400, "few-classes": 200, "by-class": 200, "repeated": 100}
    report = in_orders(limits, SETS, methods, model=DEFAULT_PAIR)
    after = {}
    for pair in SWITCHES:
        (first_labels, first), (second_labels, second) = map(load_set, pair)
        stream = [sample._replace(scored=False) for sample in first[1::2][:200]] + second[1::2][:200]
        after[" to ".join(pair)] = evaluate(
            "switches", stream, [*first_labels, *second_labels], methods, model=DEFAULT_PAIR
        )
    return {"model": DEFAULT_PAIR, **report, "switch": compared("switch", after, methods)}


def ist() -> dict[str, Any]:
    limits = {"shuffled": IST_PICTURES, "few-classes": 100, "by-class": IST_PICTURES}
    return {"model": IST_MODEL, **in_orders(limits, IST_SETS, ("ist", "ensemble"), model=IST_MODEL)}


def ablations() -> dict[str, Any]:
    """The per cent of views whose corrected label is right. There is no prompt step."""
    engine = load_engine(IST_MODEL)
    report: dict[str, Any] = {"model": IST_MODEL, "shuffled": {}, "few-classes": {}}
    for name, order in [*((name, "shuffled") for name in IST_SETS), *((name, "few-classes") for name in IST_SETS[1:])]:
        labels, samples = load_set(name)
        stream = next(streams_of(samples[1::2][:400], order, IST_PICTURES))
        classifier = Classifier(labels, engine, "ensemble")
        pictures = classifier._pictures([read(sample.path) for sample in stream])
        features = pictures.features(Ist().view_plan, clean=False, unit=False)
        p = classifier.label_set.logits(F.normalize(features, dim=-1), classifier.label_set.best_text).softmax(-1)
        truth = torch.tensor([list(labels).index(sample.label) for sample in stream])
        for title, changes in ABLATIONS.items():
            queue = LabelQueue(replace(Ist(), **changes), Ist().views, Ist().views, len(labels), features[0])
            contenders = p.mean(1).topk(min(Ist().contenders, len(labels))).indices
            corrected = torch.stack(list(map(queue.correct, features, p, contenders)))
            report[order].setdefault(title, {})[name] = 100 * float((corrected == truth[:, None]).float().mean())
    print(report)
    return report


def main() -> None:
    studies: dict[str, Callable[[], dict[str, Any]]] = {"online": online, "ist": ist, "ablations": ablations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    name = parser.parse_args().study
    save_report(f"streams-{name}", studies[name]())


if __name__ == "__main__":
    main()
