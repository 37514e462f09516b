"""The default pair's bundles: their sizes, `watch`'s memory, and what rounding costs other labels than their own.

TPT_FAST_DATA=... python -m benchmarks.bundles
"""

import tempfile
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.data import SETS, data_folder, save_report
from benchmarks.features import seen
from benchmarks.processes import TPT_FAST, Measured
from tpt_fast import Classifier
from tpt_fast.labels.label_set import LabelSet

OWN_LABELS = "car", "person", "bicycle", "empty road"
VIDEO = "video/car-detection.mp4"


def size_and_memory(bundle: Path) -> dict[str, float]:
    """Every frame is a close call, so that both models and the prompt step are loaded."""
    command = [*TPT_FAST, "watch", data_folder(VIDEO), "--bundle", bundle, "--method", "online:margin=99,doubt=1"]
    with Measured([*command, "--fps", 1]) as process:
        list(process.lines())
    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    return {"mb": size / 1e6, "watch_peak_mb": process.peak_mb}


def compare(name: str, rounded: LabelSet) -> tuple[Tensor, Tensor, Tensor]:
    """Each label's cosine to the model's own feature, and for each picture whether its answer changed, and the gain."""
    exact = seen(name, str(rounded.wording.reader.files.source))
    ours, theirs = rounded.logits(exact.features, rounded.best_text).argmax(1), exact.logits.argmax(1)
    cosines = torch.cosine_similarity(rounded.best_text.double(), exact.labels.best_text.double())
    return cosines, ours != theirs, (ours == exact.truth).int() - (theirs == exact.truth).int()


def rounding(bundle: Path) -> dict[str, dict[str, float]]:
    loaded, found = Classifier.load(bundle, device="cpu"), dict[str, list[tuple[Tensor, Tensor, Tensor]]]()
    for name in (name for name in SETS if name != "imagenet"):  # whose labels alone would take minutes
        labels = loaded.with_labels(seen(name, loaded.models[0]).labels.labels).label_set
        assert labels.second is not None
        for model, each in zip(loaded.models, (labels, labels.second), strict=True):
            found.setdefault(model, []).append(compare(name, each))
    return {model: _summary(*map(torch.cat, zip(*parts, strict=True))) for model, parts in found.items()}


def _summary(cosines: Tensor, changed: Tensor, gains: Tensor) -> dict[str, float]:
    return {
        "labels": len(cosines),
        "mean_cosine_lost_ppm": 1e6 * float(1 - cosines.mean()),
        "most_cosine_lost_ppm": 1e6 * float(1 - cosines.min()),
        "pictures": len(changed),
        "changed": int(changed.sum()),
        "more_right": int(gains.sum()),
    }


def main() -> None:
    classifier, report = Classifier(OWN_LABELS, device="cpu"), dict[str, object]()
    with tempfile.TemporaryDirectory() as scratch:
        for name, is_fixed in (("default", False), ("fixed_labels", True)):
            classifier.export(Path(scratch) / name, fixed_labels=is_fixed)
            report[name] = size_and_memory(Path(scratch) / name)
        report["rounding"] = rounding(Path(scratch) / "default")
    print(report)
    save_report("bundles", report)


if __name__ == "__main__":
    main()
