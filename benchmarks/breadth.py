"""Every method and size of job through every interface, into benchmarks/results/breadth.json.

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
from tpt_fast.methods import METHODS
from tpt_fast.storage import cache

PHOTOS = "chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png", "hubble_deep_field.jpg"
LARGEST_BATCH = 4


class Case(NamedTuple):
    method: str = "fast"
    size: tuple[int, int] = (1920, 1080)
    labels: int = 100
    model: str = "ViT-B-16"
    files: int | None = None
    new_labels: Literal["none", "one", "all"] = "none"
    interfaces: tuple[str, ...] = tuple(INTERFACES)

    @property
    def results(self) -> int:
        """How many are waited for."""
        return 1 if METHODS[self.method].views_at_once > 8 else min(self.files or 12, 12)


CASES = {
    **{f"{n:,} new labels": Case(labels=n, new_labels="all", interfaces=("classify",)) for n in (100, 1000, 10_000)},
    **{name: Case(name) for name in METHODS},
    "thumbnail": Case(size=(96, 64)),
    "48 megapixels": Case(size=(8000, 6000)),
    **{f"{count:,} labels": Case(labels=count) for count in (2, 1000, 10_000)},
    "one file": Case(files=1),
    "100,000 files": Case(files=100_000, interfaces=("library", "classify", "eval")),
    **{model: Case(model=model) for model in ("ViT-B-32", "RN50")},
    "1 new label in 10,000": Case(labels=10_000, new_labels="one", interfaces=("classify",)),
    **{
        f"{method}, 10,000 labels": Case(method, labels=10_000, interfaces=("classify",))
        for method in ("tpt-kl", "mta", "online", "ist", "tda")
    },
    "tpt-kl, 48 megapixels": Case("tpt-kl", size=(8000, 6000), interfaces=("classify",)),
}


def write_photos(folder: Path, size: tuple[int, int], count: int, files: int) -> None:
    """`count` different ones. Their grain is new each time, so that no cache has them."""
    folder.mkdir(parents=True)
    for number in range(count):
        photo = Image.open(Path(skimage.data.data_dir, PHOTOS[number % len(PHOTOS)]))
        photo = photo if number < len(PHOTOS) else ImageOps.mirror(photo)  # type: ignore[assignment]
        as_a_camera_saves(photo, size, folder / f"{number:06}.jpg", seed=None)
    for number in range(count, files):
        (folder / f"{number:06}.jpg").hardlink_to(folder / f"{number % count:06}.jpg")


def set_up(case: Case, scratch: Path) -> Job:
    labels = made_up_labels(case.labels)
    warm = Classifier(labels[:2] if case.new_labels == "all" else labels, case.model, "zero-shot").with_method("fast")
    if case.new_labels == "all":
        cache.prune(f"{warm.engine.files.cache_name}/labels", keep=0)
    if case.new_labels == "one":
        labels[-1] = f"thing {secrets.randbelow(10**6)}"
    job = Job(scratch / "pictures" / labels[0], scratch / "labels.txt", case.model, case.method)
    job.labels.write_text("\n".join(labels))
    write_photos(job.folder, case.size, case.results, case.files or case.results)
    return job


def measure(job: Job, interface: str, wanted: int) -> dict[str, float | None]:
    with closing(INTERFACES[interface](job)) as results:  # type: ignore[type-var]
        times, memory = zip(*((each.seconds, each.peak_mb) for each in islice(results, wanted)), strict=True)
    later = times[LARGEST_BATCH - 1 :]
    each = 1000 * (later[-1] - later[0]) / (len(later) - 1) if len(later) > 1 else None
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
                report.setdefault(name, {})[interface] = figures = measure(job, interface, case.results)
                print(name, interface, {key: value and round(value, 2) for key, value in figures.items()}, flush=True)
                save_report("breadth", report)


if __name__ == "__main__":
    main()
