"""One job through each interface, in a process of its own. Each yields once for every result that its user gets."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.processes import TPT_FAST, Measured

_SCRIPT = """
import os, sys
from tpt_fast import Classifier, read_labels
folder, labels, model, method = sys.argv[1:]
stream = Classifier(read_labels(labels), model, method).stream()
for name in sorted(os.listdir(folder)):
    print(stream.classify(os.path.join(folder, name)).label, flush=True)
"""


class Job(NamedTuple):
    folder: Path
    """Of JPEG files. It is named after a label, and its parent holds nothing else."""
    labels: Path
    model: str
    method: str
    flags: tuple[str, ...]
    """For the commands."""

    @property
    def options(self) -> list[object]:
        return ["--labels", self.labels, "--model", self.model, "--method", self.method, *self.flags]


def library(job: Job) -> Iterator[Measured]:
    with Measured([sys.executable, "-c", _SCRIPT, *job[:4]]) as process:
        yield from (process for _ in process.lines())


def classify(job: Job) -> Iterator[Measured]:
    with Measured([*TPT_FAST, "classify", job.folder, *job.options, "--format", "jsonl"]) as process:
        yield from (process for _ in process.lines())


def evaluate(job: Job) -> Iterator[Measured]:
    records, seen = job.labels.with_name("out") / "records.jsonl", 0
    with Measured(
        [*TPT_FAST, "eval", job.folder.parent, *job.options, "--no-cache", "--out", records.parent]
    ) as process:
        for _ in process.running():
            done = records.read_text().count(f'"method": {json.dumps(job.method)}') if records.exists() else 0
            yield from [process] * (done - seen)
            seen = done


def watch(job: Job) -> Iterator[Measured]:
    clip = job.labels.with_name("clip.mjpeg")  # which is JPEG files end to end, read as 25 a second
    clip.write_bytes(b"".join(path.read_bytes() for path in sorted(job.folder.iterdir())))
    every_frame = "--fps", 25, "--min-change", 0, "--every-frame", "--format", "jsonl"
    with Measured([*TPT_FAST, "watch", clip, *job.options, *every_frame]) as process:
        yield from (process for _ in process.lines())


def serve(job: Job) -> Iterator[Measured]:
    with Measured([*TPT_FAST, "serve", "--port", 0, *job.options]) as process:
        client = httpx.Client(base_url=address_of(process), timeout=None, trust_env=False)
        for path in sorted(job.folder.iterdir()):
            client.post("/classify?stream=one", content=path.read_bytes()).raise_for_status()
            yield process


def address_of(server: Measured) -> str:
    return next(found[0] for _ in server.running() if (found := re.search(r"http://\S+", "".join(server.messages))))


INTERFACES: dict[str, Callable[[Job], Iterator[Measured]]] = {
    "library": library,
    "classify": classify,
    "eval": evaluate,
    "watch": watch,
    "serve": serve,
}
