"""What int8 and the glance miss that fp32 finds, into benchmarks/results/shortcuts.json.

TPT_FAST_DATA=... python -m benchmarks.shortcuts
"""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.data import data_folder, load_set, save_report
from tpt_fast import Classifier, read_labels
from tpt_fast.camera import Watch
from tpt_fast.vision.decode import decode

SMALL = 0.05  # of the photo's area
THIRDS = {name: (220 * place, 0, 200, 360) for place, name in enumerate(("left", "middle", "right"))}
CLIPS: list[tuple[str, list[str], dict[str, Any]]] = [
    ("car-detection", ["car seen from above", "stretch of empty asphalt"], {}),
    ("car-detection", ["car", "empty road"], {}),
    ("car-detection", ["car", "no car"], {}),
    ("bottle-detection", ["water bottle", "empty shelf"], THIRDS),
    ("bottle-detection", ["hand holding a bottle", "bottles on a table"], {}),
    ("solidWhiteRight", ["car", "highway", "city street", "parking lot", "tunnel"], {}),
]


def questions() -> Iterator[tuple[np.ndarray, list[str], float]]:
    """Each class in each COCO photo, first in a list with one or with nine other labels, and its largest box's area."""
    folder, rng = data_folder("detection"), random.Random(0)
    names = read_labels(folder / "labels.txt")
    for path in sorted((folder / "images").iterdir()):
        boxes, picture = np.loadtxt(folder / "labels" / f"{path.stem}.txt", ndmin=2), decode(path).numpy()
        present = {names[int(box[0])]: box[3] * box[4] for box in sorted(boxes, key=lambda box: box[3] * box[4])}
        for name, area in present.items():
            yield picture, [name, "empty scene"], area
            yield picture, [name, *rng.sample(sorted(set(names) - set(present)), 9)], area


def photos(quick: Classifier, exact: Classifier) -> dict[str, Any]:
    rows = []
    for picture, labels, area in questions():
        ours, theirs = (each.with_labels(labels).classify(picture) for each in (quick, exact))
        found, expected = ours.index == 0, theirs.index == 0
        missed = expected and not found
        rows.append(
            (area < SMALL, True, ours.glanced, expected, missed and ours.glanced, missed, found and not expected)
        )
    table, names = np.array(rows), ("questions", "glanced", "found_in_fp32", "missed_at_a_glance", "missed", "gained")
    parts = {"all": table, "small": table[table[:, 0]]}
    return {name: dict(zip(names, part[:, 1:].sum(0).tolist(), strict=True)) for name, part in parts.items()}


def changes(classifier: Classifier, clip: str, regions: dict[str, Any]) -> list[str]:
    events = Watch(classifier, data_folder("video") / f"{clip}.mp4", regions=regions)
    return [f"{event.since:.1f} {event.roi or ''}: {event.label}" for event in events if event.kind == "change"]


def exact_recipe() -> dict[str, float]:
    """`tpt-kl` in int8 against fp32, on ten pictures of each of four sets."""
    rows = []
    for name in ("flowers102", "pets", "caltech101", "eurosat"):
        labels, samples = load_set(name)
        quick, exact = (Classifier(labels, method="tpt-kl", device="cpu", precision=each) for each in ("int8", "fp32"))
        for sample in samples[:10]:
            ours, theirs = quick.classify(sample.path), exact.classify(sample.path)
            rows.append((1, ours.index == theirs.index, ours.label == sample.label, theirs.label == sample.label))
    return dict(zip(("pictures", "same", "right_in_int8", "right_in_fp32"), np.sum(rows, 0).tolist(), strict=True))


def main() -> None:
    quick, exact = (Classifier(["a", "b"], device="cpu", precision=each) for each in ("auto", "fp32"))
    report: dict[str, Any] = {"photos": photos(quick, exact), "tpt-kl": exact_recipe()}
    print(report, flush=True)
    for clip, labels, regions in CLIPS:
        found = {
            name: changes(each.with_labels(labels), clip, regions)
            for name, each in (("default", quick), ("fp32", exact))
        }
        report[f"{clip}: {', '.join(labels)}"] = found
        print(clip, *found.items(), sep="\n  ", flush=True)
    save_report("shortcuts", report)


if __name__ == "__main__":
    main()
