"""`tpt-fast bench`"""

import re
import time
from typing import Any

import click

from tpt_fast.cli.options import classifier_arguments, format_option, labels_option, method_option, model_options
from tpt_fast.cli.output import Row, printable, row_writer
from tpt_fast.storage.files import pictures_in

_MADE_UP_FRAMES = 8


@click.command()
@click.argument("pictures", nargs=-1)
@labels_option(help="A labels file, or a number of made-up labels.  [default: 100, or the bundle's]")
@method_option
@click.option("--compare", is_flag=True, help="Also time plain TPT: open_clip and autograd, as in the paper.")
@click.option("--images", "runs", type=click.IntRange(1), help="Time this many pictures, whatever --seconds says.")
@click.option("--seconds", type=click.FloatRange(0), default=10.0, help="About how long each timed part runs.")
@click.option("--size", default="1920x1080", help="Of the made-up frames.")
@format_option
@model_options
def bench(pictures: tuple[str, ...], labels: str | None, size: str, form: str, **settings: Any) -> None:
    """Time a method on this machine, on PICTURES or on made-up frames.

    `fast` works harder on close calls, and made-up frames nearly all are: time it on your own pictures.
    """
    start = time.perf_counter()
    from tpt_fast.bench.inputs import made_up_frame, made_up_labels
    from tpt_fast.bench.run import run_benchmark
    from tpt_fast.labels.names import MAX_LABELS
    from tpt_fast.vision.decode import MAX_PIXELS

    import_seconds = time.perf_counter() - start
    names: Any = labels if labels or settings["bundle"] else "100"
    if names and names.isdecimal():
        if not 2 <= int(names) <= MAX_LABELS:
            raise click.BadParameter(f"the number must be from 2 to {MAX_LABELS:,}", param_hint="--labels")
        names = made_up_labels(int(names))
    timing = {name: settings.pop(name) for name in ("runs", "seconds", "compare")}
    arguments = classifier_arguments(settings | {"labels": names})
    sides = re.fullmatch(r"(\d+)x(\d+)", size)
    if not sides or not 0 < int(sides[1]) * int(sides[2]) <= MAX_PIXELS:
        raise click.BadParameter("write WIDTHxHEIGHT, with at most 200 megapixels", param_hint="--size")
    inputs: list[Any] = pictures_in(*pictures)
    inputs = inputs or [made_up_frame(int(sides[1]), int(sides[2]), seed) for seed in range(_MADE_UP_FRAMES)]

    report = run_benchmark(pictures=inputs, **timing, **arguments)
    report["startup_s"] = {"imports": import_seconds, **report["startup_s"]}
    report["pictures"] = f"{len(inputs)} files" if pictures else f"made-up {size} frames"
    if form == "table":
        click.echo("\n".join(f"{name:<12}{printable(text)}" for name, text in _summary(report)))
    else:
        row_writer(form, list(report), [])(report)


def _summary(report: Row) -> list[tuple[str, str]]:
    def parts(values: Row, unit: str) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {value:,.1f} {unit}" for name, value in values.items())

    lines = [
        ("hardware", report["hardware"]),
        ("back end", report["backend"]),
        ("job", "{model}, {method}, {labels:,} labels, {views:.3g} views a picture".format_map(report)),
        ("pictures", "{pictures}; {images} timed, {tuned_share:.0%} tuned".format_map(report)),
        ("shortcuts", "{glanced_share:.0%} at a glance, {second_opinion_share:.0%} asked again".format_map(report)),
        ("start-up", parts(report["startup_s"], "s")),
        ("throughput", "{images_per_second:,.3g} images a second, batched".format_map(report)),
        ("latency", "mean {mean_ms:,.1f} ms, p50 {p50_ms:,.1f} ms, p95 {p95_ms:,.1f} ms".format_map(report)),
        ("stages", parts(report["stage_ms"], "ms")),
        ("peak memory", "{peak_memory_mb:,.0f} MB".format_map(report)),
    ]
    if "gpu_memory_mb" in report:
        lines.append(("GPU memory", "{gpu_memory_mb:,.0f} MB".format_map(report)))
    if "plain_ms" in report:
        lines.append(
            ("plain TPT", "mean {plain_ms:,.1f} ms over {plain_images}, {plain_views} views".format_map(report))
        )
        lines.append(("speed-up", "{speedup:.2f}x".format_map(report)))
    if "plain_skipped" in report:
        lines.append(("plain TPT", f"not run: {report['plain_skipped']}"))
    return lines
