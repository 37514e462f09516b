"""`tpt-fast watch`"""

import functools
import sys
from pathlib import Path
from typing import Any

import click

from tpt_fast.camera.settings import Intake, Rules
from tpt_fast.cli.options import (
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
@click.argument("sources", nargs=-1, metavar="[NAME=]SOURCE...")
@click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file in place of the SOURCEs: cameras with their own labels and options, MQTT, a webhook and a page.",
)
@labels_option()
@method_option
@click.option("--fps", type=_POSITIVE, default=Intake.fps, help="How many frames a second are looked at.")
@roi_option
@click.option(
    "--confirm", type=click.IntRange(1), default=Rules.confirm, help="How many frames must agree on a change."
)
@click.option(
    "--min-change",
    type=click.FloatRange(0),
    default=Rules.min_change,
    help="In grey levels. A frame in which nothing changed this much reuses the last answer.",
)
@click.option(
    "--min-detail",
    type=click.FloatRange(0),
    default=Rules.min_detail,
    help="In grey levels. A frame with no edge this strong is black or blocked. With 0, no view is unknown.",
)
@threshold_options
@click.option("--every-frame", is_flag=True, help="Print a row for every frame that is looked at.")
@click.option("--snapshots", type=_FOLDER, help="Save a picture of each change in this folder.")
@click.option(
    "--snapshots-mb", type=_POSITIVE, default=1000.0, help="Past this size, the oldest snapshots are deleted."
)
@click.option("--annotate", type=click.Path(dir_okay=False, path_type=Path), help="Write a video with labels on it.")
@click.option("--state", type=_FOLDER, help="Keep each stream's lessons and memory in this folder, between runs.")
@click.option(
    "--timeout", type=_POSITIVE, default=Intake.timeout, help="Seconds without a frame before a source is offline."
)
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
def watch(sources: tuple[str, ...], config: Path | None, **_: Any) -> None:
    """Print a row whenever the label of a SOURCE changes.

    A SOURCE is a video file, an RTSP or HTTP URL, or a USB camera's number.
    """
    if bool(sources) == bool(config):
        raise click.UsageError("Give either one or more SOURCEs, or a --config that holds them.")
    require_extra("camera")

    from tpt_fast.cli.watch_plan import read_plan
    from tpt_fast.site.reloading import Reloader
    from tpt_fast.site.web.hosting import PageHost, check_port

    reloader = Reloader(functools.partial(read_plan, click.get_current_context()))
    plan = reloader.read()  # refuses a slip before the wait for torch
    check_port(plan.page)

    from tpt_fast.cli.watch_output import Reporter
    from tpt_fast.site.running import Site

    site = Site(plan)
    with (
        stopping_on_signals(site.stop),
        PageHost(site, reloader) as host,
        Reporter(plan.form) as reporter,
        reloader.following(host.apply),
    ):
        site.subscribe(reporter)
        site.run()
    sys.exit(int(any(what == "error" for _, what in site.counts)))
