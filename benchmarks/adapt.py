"""What `adapt` gains, into benchmarks/results/adapt-STUDY.json. It never sees a label.

TPT_FAST_DATA=... python -m benchmarks.adapt command|few-classes|cifar10|detection|segmentation
"""

import argparse
import functools
import json
import random
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import scoring, weather
from benchmarks.data import data_folder, load_set, save_report
from benchmarks.processes import TPT_FAST, Measured
from tpt_fast import Classifier, read_labels
from tpt_fast.adapt import ClipClassifier, ClipSegmenter, Detr, adapt
from tpt_fast.evaluate.dataset import Sample, shuffled
from tpt_fast.vision.decode import ImageInput

SEED = 1  # the defaults were chosen with 0
TRIPLES = 8
ARMS: dict[str, dict[str, Any]] = {"no PLCA": {"plca": False}, "IST": {}}
DENSE_PICTURES, DENSE_VIEWS, DENSE_SIZE = 24, 8, 320


def split(name: str, count: int) -> tuple[Sequence[str], list[Sample], list[Sample]]:
    """The labels, `count` pictures to adapt to, and 400 others."""
    labels, samples = load_set(name)
    samples = shuffled(samples, SEED)
    return labels, samples[:count], samples[count : count + 400]


@torch.no_grad()
def right_answers(network: ClipClassifier, pictures: Sequence[ImageInput], truth: Sequence[int]) -> np.ndarray:
    return np.equal([int(network.verdicts(network.inputs_of(picture)[0])[1]) for picture in pictures], truth)


def command() -> dict[str, Any]:
    """`tpt-fast adapt` with its defaults, and then its bundle."""
    labels, seen, held_out = split("eurosat", 600)
    with tempfile.TemporaryDirectory() as folder:
        bundle, source = Path(folder, "bundle"), Classifier(labels, "ViT-B-32")
        for number, sample in enumerate(seen):
            shutil.copy(sample.path, Path(folder, f"{number}.jpg"))
        call = ["adapt", folder, "--labels", data_folder("eurosat") / "labels.txt", "--model", "ViT-B-32"]
        with Measured([*TPT_FAST, *call, "--out", bundle, "--format", "jsonl"]) as process:
            (row,) = map(json.loads, process.lines())
            report = {"seconds": process.seconds, "peak_mb": process.peak_mb, "retention": row["retention"]}
        adapted = Classifier.load(bundle)
        for method in ("fast", "ensemble"):
            answers = (each.with_method(method).classify_many(s.path for s in held_out) for each in (source, adapted))
            right = (np.array([p.label == s.label for p, s in zip(each, held_out, strict=True)]) for each in answers)
            report[method] = scoring.top1(*right)
    return report


def few_classes() -> dict[str, Any]:
    """`command`'s split with only three classes present, drawn at random. All ten labels stay."""
    labels, seen, held_out = split("eurosat", 600)
    classifier, draw, report = Classifier(labels, "ViT-B-32", "ensemble"), random.Random(SEED), {}
    outcomes = []
    for present in (sorted(draw.sample(labels, 3)) for _ in range(TRIPLES)):
        tests, network = [sample for sample in held_out if sample.label in present], ClipClassifier(classifier)
        score = functools.partial(
            right_answers, network, [s.path for s in tests], [labels.index(s.label) for s in tests]
        )
        before, done = score(), adapt(network, [sample.path for sample in seen if sample.label in present])
        outcomes.append((before, score()))
        report[", ".join(present)] = scoring.top1(*outcomes[-1]) | {"adapted": done.adapted}
    return report | {"all": scoring.top1(*map(np.concatenate, zip(*outcomes, strict=True)))}


def cifar10() -> dict[str, Any]:
    labels, seen, held_out = split("cifar10", 200)
    classifier, truth = Classifier(labels, "RN50", "ensemble"), [labels.index(sample.label) for sample in held_out]
    report = {}
    for condition, spoil in (("clean", weather.clear), ("noisy", weather.noisy)):
        pictures, tests = ([spoil(sample.path, SEED) for sample in part] for part in (seen, held_out))
        score = functools.partial(right_answers, pictures=tests, truth=truth)
        before = score(ClipClassifier(classifier))
        for batch_norm in ("frozen", "live"):
            report[f"{condition}, {batch_norm}"] = _arms(
                lambda: ClipClassifier(classifier),
                pictures,
                lambda network: scoring.top1(before, score(network)),  # noqa: B023
                views=4,
                batch_norm=batch_norm,
            )
    return report


def detection() -> dict[str, Any]:
    paths, pictures = _fogged("detection")
    make = functools.partial(Detr, size=DENSE_SIZE)
    source, names = make(), read_labels(data_folder("detection") / "labels.txt")
    classes = [source.labels.index(name) for name in names]
    truth = [scoring.read_boxes(path, picture.shape, classes) for path, picture in zip(paths, pictures, strict=True)]

    def found(network: Detr) -> list[Any]:
        return [network.detect(picture, threshold=0.05) for picture in pictures]

    compare = functools.partial(scoring.by_resampling, scoring.mean_average_precision, truth, found(source))
    return _arms(make, pictures[:DENSE_PICTURES], lambda each: compare(found(each)), views=DENSE_VIEWS)


def segmentation() -> dict[str, Any]:
    paths, pictures = _fogged("segmentation")
    labels = read_labels(data_folder("segmentation") / "labels.txt")[:-1]  # the last is `unlabelled`
    make = functools.partial(ClipSegmenter, Classifier(labels, method="ensemble"), size=DENSE_SIZE)

    def masks(network: ClipSegmenter) -> list[torch.Tensor]:
        return list(map(network.segment, pictures))

    measure = functools.partial(scoring.mean_iou, classes=len(labels))
    compare = functools.partial(scoring.by_resampling, measure, list(map(scoring.read_mask, paths)), masks(make()))
    return _arms(make, pictures[:DENSE_PICTURES], lambda each: compare(masks(each)), views=DENSE_VIEWS)


def _fogged(name: str) -> tuple[list[Path], list[np.ndarray]]:
    paths = sorted((data_folder(name) / "images").iterdir())
    random.Random(SEED).shuffle(paths)
    return paths, [weather.foggy(path, SEED) for path in paths]


def _arms(
    make: Callable[[], Any], pictures: Sequence[ImageInput], score: Callable[[Any], dict[str, float]], **settings: Any
) -> dict[str, Any]:
    report = {}
    for arm, changes in ARMS.items():
        network = make()
        done = adapt(network, pictures, **settings, **changes)
        report[arm] = score(network) | {"adapted": done.adapted, "retention": done.retention}
        print(arm, settings, report[arm], flush=True)
    return report


def main() -> None:
    studies: list[Callable[[], dict[str, Any]]] = [command, few_classes, cifar10, detection, segmentation]
    by_name = {study.__name__.replace("_", "-"): study for study in studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=by_name)
    name = parser.parse_args().study
    report = by_name[name]()
    print(report)
    save_report(f"adapt-{name}", report)


if __name__ == "__main__":
    main()
