"""`tpt-fast watch`"""

import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from tpt_fast.camera.sources import name_sources, regions_by_source
from tpt_fast.cli.options import (
    classifier_arguments,
    for_states,
    format_option,
    labels_option,
    method_option,
    model_options,
    roi_option,
    threshold_options,
    top_option,
)
from tpt_fast.cli.signals import stopping_on_signals
from tpt_fast.runtime.extras import require_extra


def _pairs(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write KEY=VALUE, as in video_size=1280x720")
    return dict(text.split("=", 1) for text in texts)


_POSITIVE = click.FloatRange(0, min_open=True)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="[NAME=]SOURCE...")
@labels_option()
@method_option
@click.option("--fps", type=_POSITIVE, default=4.0, help="How many frames a second are looked at.")
@roi_option
@click.option("--confirm", type=click.IntRange(1), default=3, help="How many frames must agree on a change.")
@click.option(
    "--min-change",
    type=click.FloatRange(0),
    default=12.0,
    help="In grey levels. A frame in which nothing changed this much reuses the last answer.",
)
@threshold_options
@click.option("--every-frame", is_flag=True, help="Print a row for every frame that is looked at.")
@click.option("--snapshots", type=_FOLDER, help="Save a picture of each change in this folder.")
@click.option("--annotate", type=click.Path(dir_okay=False, path_type=Path), help="Write a video with labels on it.")
@click.option("--state", type=_FOLDER, help="Keep what online, ist or tda has learnt in this folder, between runs.")
@click.option("--timeout", type=_POSITIVE, default=10.0, help="Seconds without a frame before a source is offline.")
@click.option("--input-format", help="FFmpeg's name for the kind of source, such as avfoundation or dshow.")
@click.option(
    "--input-option",
    "input_options",
    multiple=True,
    callback=_pairs,
    metavar="KEY=VALUE",
    help="For FFmpeg, such as video_size=1280x720, framerate=30 or input_format=mjpeg. It can be repeated.",
)
@top_option
@format_option
@model_options
def watch(
    sources: tuple[str, ...],
    snapshots: Path | None,
    annotate: Path | None,
    every_frame: bool,
    top: int,
    form: str,
    **settings: Any,
) -> None:
    """Print a row whenever the label of a SOURCE changes.

    A SOURCE is a video file, an RTSP or HTTP URL, or a USB camera's number.
    """
    require_extra("camera")
    input_format = settings.pop("input_format")
    named = name_sources((_split_name(text, input_format) for text in sources), input_format)
    loop = ("fps", "regions", "confirm", "min_change", "state", "timeout", "input_options")
    options = {name: settings.pop(name) for name in loop}
    regions_by_source(options["regions"], list(named))  # refuses a wrong one before the wait for torch
    arguments = classifier_arguments(settings)
    arguments = for_states(arguments, options["state"].glob("*.state")) if options["state"] else arguments

    from tpt_fast.camera.watch import Watch
    from tpt_fast.classifier import Classifier
    from tpt_fast.cli.watch_output import Recorder, Reporter

    with ExitStack() as stack:
        recorder = stack.enter_context(Recorder(list(named), snapshots, annotate))
        classifier = Classifier(**arguments)
        events = stack.enter_context(Watch(classifier, named, every_frame=True, **options))
        reporter = stack.enter_context(Reporter(classifier, list(named), list(options["regions"]), form))
        stack.enter_context(stopping_on_signals(events.stop))
        stack.callback(events.close)  # saves the state while signals are still handled
        failed = False
        for event in events:
            failed |= event.kind == "error"
            extra = recorder.add(event)
            reporter.report(event, event.row(top) | extra if every_frame or event.kind != "frame" else None)
    sys.exit(int(failed))


def _split_name(text: str, input_format: str | None) -> tuple[str | None, str]:
    # FFmpeg's own device names hold an equals sign too: video=Integrated Camera.
    pattern = r"([\w-]+)=(\w+://.+|/.+)" if input_format else r"([\w-]+)=(.+)"
    given = None if os.path.isfile(text) else re.fullmatch(pattern, text)  # noqa: PTH113
    return (given[1], given[2]) if given else (None, text)
