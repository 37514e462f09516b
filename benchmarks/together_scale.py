"""`together`'s own time and memory for 100,000 pictures, into benchmarks/results/together-scale.json.

    python -m benchmarks.together_scale

The pictures' and labels' features are made up, and none is a copy of another. The models are real and loaded: their
speed is measured in the same process, and they count toward its memory. It needs an idle machine.
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.data import save_report
from benchmarks.processes import Measured
from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_frame, made_up_labels
from tpt_fast.labels.features import Features
from tpt_fast.labels.wording import Wording
from tpt_fast.pipeline.sightings import Sighting, Sightings, sightings_of

PICTURES, LABELS = 100_000, (10, 1000)


def made_up_text(_: Features, labels: Sequence[str], wordings: Sequence[Wording], *__: object) -> Tensor:
    width = 512 if wordings[0].reader.files.manifest.family == "clip" else 768
    return F.normalize(torch.randn(len(labels), width))


def made_up_sightings(classifier: Classifier, truth: Tensor) -> Iterator[Sighting]:
    """Each is a little like its label's words, and more like the others of its class."""
    texts = [labels.best_text.cpu() for labels in (classifier.label_set, classifier.label_set.second) if labels]
    for classes in truth.split(1000):
        parts = [0.1 * text[classes] + 0.5 * text[classes].roll(1, 1) for text in texts]
        noisy = [F.normalize(part + F.normalize(torch.randn_like(part))) for part in parts]
        yield from (Sighting(row.tobytes(), b"", (640, 480), "") for row in torch.cat(noisy, dim=1).numpy())


def measure(label_count: int) -> dict[str, Any]:
    torch.manual_seed(0)
    with mock.patch.object(Features, "of_words", made_up_text):
        classifier = Classifier(made_up_labels(label_count), method="together")
    frames = [made_up_frame(640, 480, seed) for seed in range(classifier.batch_size * 6)]
    for _ in range(2):
        start = time.perf_counter()
        list(sightings_of(classifier.batches(frames, [None]), classifier.judge))
        encoding = PICTURES * (time.perf_counter() - start) / len(frames)
    truth, sightings = torch.randint(label_count, (PICTURES,)), Sightings(classifier.judge)
    for sighting in made_up_sightings(classifier, truth):
        sightings.add(sighting)
    start, times, right = time.perf_counter(), [], 0
    for prediction, label in zip(sightings.answers(), truth.tolist(), strict=True):
        times.append(time.perf_counter() - start)
        right += getattr(prediction, "index", None) == label
    return {
        "first_answer_s": times[0],
        "last_answer_s": times[-1],
        "encoding_s": encoding,
        "per_cent_of_encoding": 100 * times[-1] / encoding,
        "top1": 100 * right / PICTURES,
    }


def main() -> None:
    if sys.argv[1:]:
        print(json.dumps(measure(int(sys.argv[1]))))
        return
    report: dict[str, Any] = {"pictures": PICTURES}
    for count in LABELS:
        with Measured([sys.executable, "-m", "benchmarks.together_scale", count]) as process:
            report[f"{count} labels"] = json.loads("".join(process.lines())) | {"peak_mb": process.peak_mb}
        print(count, report[f"{count} labels"], flush=True)
    save_report("together-scale", report)


if __name__ == "__main__":
    main()
