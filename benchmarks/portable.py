"""The portable file, and what it leaves out, into benchmarks/results/portable.json.

python -m venv bare && bare/bin/pip install onnxruntime numpy pillow
TPT_FAST_DATA=... python -m benchmarks.portable file --python bare/bin/python
TPT_FAST_DATA=... python -m benchmarks.portable accuracy
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.data import SETS, earlier_report, load_set, save_report
from benchmarks.examples import Known
from benchmarks.features import HALF_2, seen
from tpt_fast import Classifier
from tpt_fast.methods import parse_method
from tpt_fast.models.source import DEFAULT_PAIR

FIRST, SECOND = DEFAULT_PAIR.split("+")
ONE_LOOK = "fast:margin=0,glance=0,damping=0"
LAUNCHES = 9

_EXAMPLE = Path(__file__).parent.parent / "docs/examples/portable.py"
# The process reads its own peak as it ends, since polling would miss much of so short a life.
_MEASURED = f"import runpy; runpy.run_path({str(_EXAMPLE)!r}); print(open('/proc/self/status').read())"
_STAGES = {
    "the file": ONE_LOOK,
    "with the second opinion": "fast:damping=0",
    "and the prompt step": "fast",
    "and the memory": "online",
}


def launch(python: str, model: Path, pictures: Sequence[Path]) -> tuple[list[str], float, float]:
    """The example's labels, its seconds from launch to exit, and its peak megabytes."""
    start = time.perf_counter()
    output = subprocess.check_output([python, "-I", "-c", _MEASURED, model, *pictures], text=True)
    seconds, peak = time.perf_counter() - start, 1024 * int(re.findall(r"VmHWM:\s*(\d+)", output)[0]) / 1e6
    return [line.split("\t")[0] for line in output.splitlines()[: len(pictures)]], seconds, peak


def best_launch(python: str, model: Path, picture: Path) -> dict[str, float]:
    _, seconds, peaks = zip(*(launch(python, model, [picture]) for _ in range(LAUNCHES)), strict=True)
    return {"seconds": min(seconds), "peak_mb": max(peaks)}


def measure_file(python: str, folder: Path) -> dict[str, Any]:
    labels, samples = load_set("pets")
    paths, model, large = [Path(sample.path) for sample in samples], folder / "pets.onnx", folder / "large.jpg"
    pair = Classifier(labels, device="cpu")
    pair.stream().export(model)
    Image.open(paths[0]).convert("RGB").resize((4032, 3024)).save(large, quality=92)
    answers = launch(python, model, paths)[0]
    starts = {"a pet": best_launch(python, model, paths[0]), "12 megapixels": best_launch(python, model, large)}

    def agreement(others: Sequence[str | None]) -> float:
        return 100 * float(np.mean([ours == other for ours, other in zip(answers, others, strict=True)]))

    alone = pair.with_model(FIRST)
    library = {"one look": alone.with_method(ONE_LOOK), "fast on that model": alone, "fast on the pair": pair}
    return {
        "mb": model.stat().st_size / 1e6,
        "launch": starts,
        "pets": len(paths),
        "top1": agreement([sample.label for sample in samples]),
        "agreement": {
            name: agreement([each.label for each in classifier.classify_many(paths)])
            for name, classifier in library.items()
        },
    }


def measure_accuracy() -> dict[str, dict[str, float]]:
    report: dict[str, dict[str, float]] = {stage: {} for stage in _STAGES}
    for name in SETS:
        first, second = seen(name, FIRST), seen(name, SECOND)
        labels = Classifier(first.labels.labels, device="cpu").label_set
        pictures: Any = Known([first.features[HALF_2], second.features[HALF_2]])
        for stage, method in _STAGES.items():
            with labels.device.scope():
                answer = parse_method(method).prepare(labels)
                logits = answer(pictures).logits
            report[stage][name] = 100 * float(torch.eq(logits.argmax(1), first.truth[HALF_2]).float().mean())
    return {stage: sets | {"mean": float(np.mean(list(sets.values())))} for stage, sets in report.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["file", "accuracy"])
    parser.add_argument("--python", default=sys.executable, help="What runs the example.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = measure_file(arguments.python, Path(folder)) if arguments.part == "file" else measure_accuracy()
    print(found)
    save_report("portable", earlier_report("portable") | {arguments.part: found})


if __name__ == "__main__":
    main()
