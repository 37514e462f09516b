"""One benchmark run: start-up, steady state, stages, memory, and plain TPT beside them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from PIL import Image

from tpt_fast.bench import machine
from tpt_fast.bench.stages import Stopwatch
from tpt_fast.classifier import Classifier
from tpt_fast.methods import Method, Tpt, describe_method, parse_method
from tpt_fast.pipeline.runtime import ModelChoice, Runtime, takes_a_pair
from tpt_fast.prediction import Prediction
from tpt_fast.runtime.device import find_device
from tpt_fast.runtime.progress import announced
from tpt_fast.stream import Stream
from tpt_fast.vision.decode import ImageInput, decode, read

Report = dict[str, Any]

_MIN_RUNS = 3


def run_benchmark(
    labels: Sequence[str],
    pictures: Sequence[ImageInput],
    *,
    method: str | Method,
    runs: int | None = None,
    seconds: float = 10.0,
    compare: bool = False,
    model: ModelChoice = None,
    device: str = "auto",
    backend: Any = "auto",
    precision: Any = "auto",
    **settings: Any,
) -> Report:
    """Times `runs` pictures, or without it as many as fit in `seconds` and at least three, going round `pictures`."""
    recipe, runtime, where = parse_method(method), Runtime(model, device, backend, precision), find_device(device)
    gpu_before = machine.gpu_bytes_in_use(where) if where.type == "cuda" else 0
    sources = runtime.models(takes_a_pair(recipe, settings.get("coop")))
    (engine, *_), model_seconds = _timed(lambda: runtime.engines(sources, None, recipe.prefers_int8))
    stopwatch = Stopwatch(engine.device)
    arguments = {**vars(runtime), **settings, "wrap": lambda each: each.wrapped(stopwatch.watch)}
    classifier, label_seconds = _timed(lambda: Classifier(labels, method=recipe, **arguments))
    stream = classifier.stream()
    _, first_seconds = _timed(lambda: stream.classify(pictures[0]))

    with announced(f"Timing {describe_method(method)} ..."):
        stopwatch.running = not engine.device.is_gpu  # on a CPU, watching costs nothing
        results, times = zip(*_repeat(stream.classify, pictures, runs, seconds), strict=True)
        used = list(islice(cycle(pictures), len(times)))
        stages = _stages(stream, stopwatch, used, sum(times))
        throughput = _throughput(classifier, used[: max(1, int(2 * seconds / np.mean(times)))])
    report = {
        "hardware": machine.describe_hardware(engine.device.where),
        "backend": classifier.backend,
        "model": "+".join(classifier.models),
        "method": describe_method(method),
        "labels": len(labels),
        **_effort(results),
        "images": len(times),
        "images_per_second": throughput,
        "mean_ms": 1000 * float(np.mean(times)),
        "p50_ms": 1000 * float(np.percentile(times, 50)),
        "p95_ms": 1000 * float(np.percentile(times, 95)),
        "stage_ms": {stage: 1000 * total / len(times) for stage, total in stages.items()},
        "startup_s": {"model": model_seconds, "labels": label_seconds, "first_image": first_seconds},
        "peak_memory_mb": machine.peak_host_bytes() / 1e6,
    }
    if engine.device.is_gpu:
        report["gpu_memory_mb"] = (machine.gpu_bytes_in_use(where) - gpu_before) / 1e6
    if compare:
        report |= _compare(classifier, pictures, seconds, report["mean_ms"], settings.get("prompt"))
    return report


def _effort(results: Sequence[Prediction]) -> Report:
    efforts = [(result.views, result.tuned, result.glanced, len(result.models) > 1) for result in results]
    views, *shares = np.mean(efforts, axis=0).tolist()
    names = "tuned_share", "glanced_share", "second_opinion_share"
    return {"views": int(views) if views.is_integer() else views, **dict(zip(names, shares, strict=True))}


def _throughput(classifier: Classifier, pictures: list[ImageInput]) -> float:
    if classifier.engine.device.is_gpu:  # new batch sizes are captured as graphs first
        list(classifier.classify_many(pictures))
    return len(pictures) / _timed(lambda: list(classifier.classify_many(pictures)))[1]


def _stages(stream: Stream, stopwatch: Stopwatch, used: list[ImageInput], total: float) -> dict[str, float]:
    if not stopwatch.running:
        stopwatch.running = True
        _, total = _timed(lambda: [stream.classify(picture) for picture in used])
    upload = stream.engine.device.upload
    for picture in used:
        stopwatch.time("decode", lambda image: upload(read(image, view_size=stream.view_size()).pixels), picture)
    stopwatch.running = False
    stages = {stage: stopwatch.seconds[stage] for stage in ("decode", "views", "image_tower")}
    return stages | {"text": max(0.0, total - sum(stages.values()))}


def _compare(
    classifier: Classifier, pictures: Sequence[ImageInput], seconds: float, mean_ms: float, prompt: str | None
) -> Report:
    from tpt_fast.bench import plain

    engine = classifier.engines[-1]  # of a pair, the one that is tuned
    where, manifest = engine.device.where, engine.files.manifest
    shape = len(classifier.labels), manifest.max_tokens, manifest.text_layers, engine.reader.tower.width
    needed, free = plain.bytes_needed(*shape, where), plain.bytes_free(where)
    if needed > free:
        return {"plain_skipped": f"plain TPT needs about {needed / 1e9:.0f} GB here, and {free / 1e9:.0f} GB are free"}
    # An exact recipe meets the same recipe, and any other method the paper's. AugMix would only slow the baseline.
    recipe = classifier.method if isinstance(classifier.method, Tpt) else Tpt()
    with announced("Timing plain TPT ..."), torch.random.fork_rng(devices=[]):
        baseline = plain.PlainTpt(
            classifier.labels, engine.files.original_source(), recipe, where, prompt or plain.DEFAULT_TEMPLATE
        )
        images = [Image.fromarray(decode(picture).cpu().numpy()) for picture in pictures[:8]]
        baseline(images[0])  # like ours, its first run is not timed: it takes its gigabytes from the system then
        times = [elapsed for _, elapsed in _repeat(baseline, images, None, seconds, minimum=1)]
    plain_ms = 1000 * float(np.mean(times))
    return {
        "plain_ms": plain_ms,
        "plain_images": len(times),
        "plain_views": recipe.views,
        "speedup": plain_ms / mean_ms,
    }


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def _repeat(
    function: Callable[[Any], Any], inputs: Iterable[Any], runs: int | None, seconds: float, minimum: int = _MIN_RUNS
) -> Iterator[tuple[Any, float]]:
    deadline = time.perf_counter() + seconds
    for count, value in enumerate(islice(cycle(inputs), runs)):
        if runs is None and count >= minimum and time.perf_counter() > deadline:
            return
        yield _timed(lambda: function(value))  # noqa: B023
