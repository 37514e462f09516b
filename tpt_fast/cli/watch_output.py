"""Where the events of `tpt-fast watch` go: rows, a status line, snapshots and video."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import av
import click
from tqdm import tqdm

from tpt_fast.camera.events import Event
from tpt_fast.camera.recording import AnnotatedVideo, clock_time, save_snapshot
from tpt_fast.classifier import Classifier
from tpt_fast.cli.output import NO_LABEL, Column, Row, printable, row_writer, widest
from tpt_fast.prediction import ROW_FIELDS
from tpt_fast.storage.files import file_stem

_FIELDS = (
    "event",
    "source",
    "time",
    "roi",
    *ROW_FIELDS,
    "previous",
    "since",
    "age",
    "dropped",
    "reused",
    "snapshot",
    "error",
)


class Reporter:
    """Rows on standard output, and on a terminal a line that shows how each source stands."""

    def __init__(self, classifier: Classifier, sources: Sequence[str], regions: Sequence[str], form: str) -> None:
        if form == "table":
            click.echo(f"{classifier.engine.files.source}, {classifier.backend}", err=True)
        self._write = row_writer(form, _FIELDS, _columns(sources, regions, classifier.labels))
        self._states: dict[str, dict[str | None, str]] = {source: {None: "connecting"} for source in sources}
        self._line = tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True, disable=not sys.stderr.isatty())
        self._show("")

    def report(self, event: Event, row: Row | None) -> None:
        if row is not None:
            self._line.clear()
            self._write(row)
        if event.prediction is None:
            self._states[event.source] = {None: event.kind}
        else:
            self._states[event.source].pop(None, None)
            self._states[event.source][event.roi] = f"{event.label or NO_LABEL} {event.prediction.score:.2f}"
        self._show(f"{_when(event.time)}  " + (f"age {event.age:.2f} s  " if event.age else ""))

    def _show(self, start: str) -> None:
        parts = (
            f"{source[-24:]}{f' {roi}' if roi else ''}: {state}"
            for source, states in self._states.items()
            for roi, state in states.items()
        )
        self._line.set_description_str(printable(start + " | ".join(parts)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()


class Recorder:
    """A full disk ends the recording with a warning, and not the watch."""

    def __init__(self, sources: Sequence[str], snapshots: Path | None, video: Path | None) -> None:
        self._snapshots = snapshots
        self._videos: dict[str, AnnotatedVideo] = {}
        for number, source in enumerate(sources if video else (), 1):
            assert video is not None
            own = video.with_stem(f"{video.stem}-{number}-{file_stem(source)}")
            self._videos[source] = AnnotatedVideo(own if len(sources) > 1 else video)
        if snapshots:
            snapshots.mkdir(parents=True, exist_ok=True)

    def add(self, event: Event) -> dict[str, str]:
        """What it adds to the event's row."""
        if event.prediction and event.source in self._videos:
            try:
                self._videos[event.source].add(event)
            except (OSError, av.FFmpegError) as error:
                self._videos.pop(event.source).abandon()
                click.echo(f"Warning: the annotated video ends here: {error}", err=True)
        if event.kind == "change" and self._snapshots:
            try:
                return {"snapshot": str(save_snapshot(event, self._snapshots))}
            except OSError as error:
                click.echo(f"Warning: a snapshot was not saved: {error}", err=True)
        return {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for video in self._videos.values():
            try:
                video.close()
            except (OSError, av.FFmpegError) as error:
                click.echo(f"Warning: the annotated video lacks its end: {error}", err=True)


def _when(seconds: float) -> str:
    if date := clock_time(seconds):
        return f"{date.astimezone():%Y-%m-%d %H:%M:%S}"
    return f"{int(seconds // 60)}:{seconds % 60:05.2f}"


def _columns(sources: Sequence[str], regions: Sequence[str], labels: Sequence[str]) -> list[Column]:
    def what(row: Row) -> str:
        if "label" in row:
            return row["label"] or NO_LABEL
        return f"{row['event']}: {row['error']}" if "error" in row else row["event"]

    return [
        Column("time", 19, lambda row: _when(row["time"])),
        Column("source", widest(["source", *sources]), lambda row: row["source"]),
        *([Column("roi", widest(["roi", *regions]), lambda row: row.get("roi", ""))] if regions else []),
        Column("label", widest([NO_LABEL, *labels]), what),
        Column("score", 5, lambda row: f"{row['score']:.3f}" if "score" in row else ""),
        Column("age", 6, lambda row: f"{row['age']:.2f} s" if "age" in row else ""),
        Column("was", 0, lambda row: row.get("previous") or ""),
    ]
