"""What `tpt-fast watch` prints: rows, and a status line."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import click
from tqdm import tqdm

from tpt_fast.camera.events import Event, clock_time
from tpt_fast.camera.scene import Scene
from tpt_fast.cli.output import NO_LABEL, TAGS, Column, Row, printable, row_writer, widest
from tpt_fast.prediction import ROW_FIELDS, TAG_FIELDS
from tpt_fast.site.plan import SitePlan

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
    "reason",
)


class Reporter:
    """Rows on standard output, and on a terminal a line that shows how each source stands."""

    _write: Callable[[Row], None]

    def __init__(self, form: str) -> None:
        self._form = form
        self._header: object = None
        self._states: dict[str, dict[str | None, str]] = {}
        self._line = tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True, disable=not sys.stderr.isatty())

    def arrange(self, plan: SitePlan, scenes: Mapping[str, Scene]) -> None:
        self._line.clear()
        classifiers = [scene.classifier for scene in scenes.values()]
        if plan.form != self._form:
            click.echo(f"Warning: rows stay in the format {self._form} until the next start", err=True)
        if self._form == "table" and self._header is None:
            for model in dict.fromkeys(f"{'+'.join(each.models)}, {each.backend}" for each in classifiers):
                click.echo(model, err=True)
        regions = [region for scene in scenes.values() for region in scene.viewpoint.regions]
        columns = _columns(list(scenes), regions, [label for each in classifiers for label in each.labels])
        tags = any(each.settings.tags for each in classifiers)
        fields, columns = (*_FIELDS, *TAG_FIELDS * tags), [*columns, *[TAGS] * tags]
        header = [(column.title, column.width) for column in columns] if self._form == "table" else fields
        if header != self._header:
            self._header, self._write = header, row_writer(self._form, fields, columns)
        self._states = {
            name: {roi: state for roi, state in self._states.get(name, {}).items() if roi in scene.viewpoint.boxes}
            or {None: "connecting"}
            for name, scene in scenes.items()
        }
        self._show("")

    def hear(self, event: Event, row: Row | None) -> None:
        if row is not None:
            self._line.clear()
            self._write(row)
        if event.prediction is None and event.reason is None:
            self._states[event.source] = {None: event.kind}
        else:
            self._states[event.source].pop(None, None)
            answer = event.prediction
            state = f"{event.label or NO_LABEL} {answer.score:.2f}" if answer else _unknown(event.reason)
            self._states[event.source][event.roi] = state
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


def _unknown(reason: str | None) -> str:
    return f"(unknown: {reason})"


def _when(seconds: float) -> str:
    if date := clock_time(seconds):
        return f"{date.astimezone():%Y-%m-%d %H:%M:%S}"
    return f"{int(seconds // 60)}:{seconds % 60:05.2f}"


def _columns(sources: Sequence[str], regions: Sequence[str], labels: Sequence[str]) -> list[Column]:
    def what(row: Row) -> str:
        if "reason" in row:
            return _unknown(row["reason"])
        if "label" in row:
            return row["label"] or NO_LABEL
        return f"{row['event']}: {row['error']}" if "error" in row else row["event"]

    return [
        Column("time", 19, lambda row: _when(row["time"])),
        Column("source", widest(["source", *sources]), lambda row: row["source"]),
        *([Column("roi", widest(["roi", *regions]), lambda row: row.get("roi", ""))] if regions else []),
        Column("label", widest([NO_LABEL, _unknown("blocked"), *labels]), what),
        Column("score", 5, lambda row: f"{row['score']:.3f}" if "score" in row else ""),
        Column("age", 6, lambda row: f"{row['age']:.2f} s" if "age" in row else ""),
        Column("was", 0, lambda row: row.get("previous") or ""),
    ]
