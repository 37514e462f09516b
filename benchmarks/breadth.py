"""Jobs of each size through every interface, into benchmarks/results/breadth.json.

    python -m benchmarks.breadth [PATTERN]

One thing varies at a time. PATTERN chooses among names such as `48 megapixels/serve`. It needs an idle machine.
"""

import re
import secrets
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import skimage.data
from PIL import Image, ImageOps

from benchmarks.data import earlier_report, save_report
from benchmarks.interfaces import INTERFACES, Job
from benchmarks.weather import as_a_camera_saves
from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_labels
from tpt_fast.models.source import DEFAULT_PAIR

PHOTOS = "chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png", "hubble_deep_field.jpg"
LARGEST_BATCH, RESULTS = 8, 32
COMMANDS = "classify", "watch", "serve"


class Case(NamedTuple):
    method: str = "fast"
    size: tuple[int, int] = (1920, 1080)
    labels: int = 100
    model: str = DEFAULT_PAIR
    files: int | None = None
    new_labels: Literal["none", "one", "all"] = "none"
    interfaces: tuple[str, ...] = tuple(INTERFACES)
    flags: tuple[str, ...] = ()


CASES = {
    **{f"{n:,} new labels": Case(labels=n, new_labels="all", interfaces=("classify",)) for n in (100, 1000)},
    "1080p": Case(),
    "online": Case("online"),
    **{flag: Case(flags=(flag,), interfaces=COMMANDS) for flag in ("--reject", "--tags")},
    "thumbnail": Case(size=(96, 64)),
    "48 megapixels": Case(size=(8000, 6000)),
    **{f"{count:,} labels": Case(labels=count) for count in (2, 1000)},
    "100,000 files": Case(files=100_000, interfaces=("library", "classify")),
    "ViT-B-16": Case(model="ViT-B-16"),
    "1 new label in 1,000": Case(labels=1000, new_labels="one", interfaces=("classify",)),
}


def write_photos(folder: Path, size: tuple[int, int], count: int, files: int) -> None:
    """`count` different ones. Their grain is new each time, so that no cache has them."""
    folder.mkdir(parents=True)
    for number in range(count):
        photo = Image.open(Path(skimage.data.data_dir, PHOTOS[number % len(PHOTOS)]))
        photo = photo if number // len(PHOTOS) % 2 else ImageOps.mirror(photo)  # type: ignore[assignment]
        as_a_camera_saves(photo, size, folder / f"{number:06}.jpg", seed=None)
    for number in range(count, files):
        (folder / f"{number:06}.jpg").hardlink_to(folder / f"{number % count:06}.jpg")


def set_up(case: Case, scratch: Path) -> Job:
    labels = made_up_labels(case.labels)
    Classifier(labels[:2] if case.new_labels == "all" else labels, case.model, case.method)
    if case.new_labels == "all":
        labels = [f"{label} {secrets.randbelow(10**6)}" for label in labels]
    if case.new_labels == "one":
        labels[-1] = f"thing {secrets.randbelow(10**6)}"
    job = Job(scratch / "pictures" / labels[0], scratch / "labels.txt", case.model, case.method, case.flags)
    job.labels.write_text("\n".join(labels))
    write_photos(job.folder, case.size, RESULTS, case.files or RESULTS)
    return job


def measure(job: Job, interface: str, wanted: int) -> dict[str, float]:
    with closing(INTERFACES[interface](job)) as results:  # type: ignore[type-var]
        times, memory = zip(*((each.seconds, each.peak_mb) for each in islice(results, wanted)), strict=True)
    later = times[LARGEST_BATCH - 1 :]
    each = 1000 * (later[-1] - later[0]) / (len(later) - 1)
    return {"first_s": times[0], "then_ms": each, "peak_mb": memory[-1]}


def main() -> None:
    pattern = "".join(sys.argv[1:2])
    report = earlier_report("breadth") if pattern else {}
    for name, case in CASES.items():
        if not (chosen := [each for each in case.interfaces if re.search(pattern, f"{name}/{each}")]):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            job = set_up(case, Path(scratch))
            for interface in chosen:
                report.setdefault(name, {})[interface] = figures = measure(job, interface, RESULTS)
                print(name, interface, {key: round(value, 2) for key, value in figures.items()}, flush=True)
                save_report("breadth", report)


if __name__ == "__main__":
    main()
