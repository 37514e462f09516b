"""A label and its negation on two clips, into benchmarks/results/absence.json. The events are model-labelled.

TPT_FAST_DATA=... python -m benchmarks.absence
"""

import tempfile
from pathlib import Path
from typing import Any

import av
from PIL import Image

from benchmarks.data import data_folder, save_report
from tpt_fast import Classifier, Label
from tpt_fast.camera import Watch

THIRDS = {"left": (0, 0, 200, 360), "middle": (220, 0, 200, 360), "right": (440, 0, 200, 360)}
CHANGES: dict[str, dict[str | None, list[float]]] = {  # the seconds at which something comes or goes
    "car": {None: [4.5, 8.5, 14.6, 18.9, 25.4, 27.8]},
    "bottle": {"left": [7.2, 11.4, 17.8, 27.4], "middle": [17.8, 22.2], "right": [32.2, 34.8]},
}
EXAMPLES = {  # the clip, the second, and how many columns from the left
    "car": ("car-detection", 6, None),
    "road": ("car-detection", 2, None),
    "bottle": ("bottle-detection", 1, 200),
    "gap": ("bottle-detection", 20, 200),
}
SHOTS = {"car": "car", "no car": "road", "bottle": "bottle", "no bottle": "gap"}
SLACK = 1.0  # seconds


def watch(thing: str, shown: str | None, method: str, folder: Path) -> dict[str, Any]:
    names = thing, f"no {thing}"
    labels = [Label(name, examples=[folder / f"{SHOTS[name]}.png"] * (name == shown)) for name in names]
    source, regions = data_folder("video") / f"{thing}-detection.mp4", THIRDS if thing == "bottle" else None
    events = [
        each for each in Watch(Classifier(labels, method=method), source, regions=regions) if each.kind == "change"
    ]
    is_right = True
    for region, expected in CHANGES[thing].items():
        first, *later = (each for each in events if each.roi == region)
        is_right &= first.label == names[thing == "car"] and len(later) == len(expected)
        is_right &= all(abs((each.since or 0) - time) <= SLACK for each, time in zip(later, expected, strict=False))
    return {"right": is_right, "changes": [f"{each.since:.1f} {each.roi or ''}: {each.label}" for each in events]}


def save_example(path: Path, clip: str, second: float, columns: int | None) -> None:
    with av.open(data_folder("video") / f"{clip}.mp4") as container:
        frame = next(frame for frame in container.decode(video=0) if (frame.time or 0) >= second)
    Image.fromarray(frame.to_ndarray(format="rgb24")[:, :columns]).save(path)


def main() -> None:
    report = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, example in EXAMPLES.items():
            save_example(Path(folder, f"{name}.png"), *example)
        for thing in CHANGES:
            for shown, method in ((None, "fast"), (thing, "fast"), (f"no {thing}", "fast"), (None, "online")):
                title = f"{thing}, {method}, " + (f"an example of {shown}" if shown else "words alone")
                report[title] = watch(thing, shown, method, Path(folder))
                print(title, report[title], flush=True)
    save_report("absence", report)


if __name__ == "__main__":
    main()
