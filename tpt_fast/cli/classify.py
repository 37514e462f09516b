"""`tpt-fast classify`"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tpt_fast.cli.options import (
    classifier_arguments,
    executor,
    for_states,
    format_option,
    labels_option,
    method_option,
    model_options,
    ray_options,
    roi_option,
    threshold_options,
    top_option,
)
from tpt_fast.cli.output import NO_LABEL, TAGS, Column, Row, row_writer, widest
from tpt_fast.cli.signals import stopping_on_signals
from tpt_fast.storage.files import find_pictures

if TYPE_CHECKING:
    from tpt_fast.pipeline.predictor import Predictor

cache_option = click.option(
    "--cache/--no-cache", default=True, help="Keep the pictures' features, so that a rerun encodes only what is new."
)


@click.command()
@click.argument("pictures", nargs=-1, required=True)
@labels_option()
@method_option
@roi_option
@threshold_options
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep a stream's lessons and memory in this file, between runs.",
)
@cache_option
@ray_options
@top_option
@format_option
@model_options
def classify(
    pictures: tuple[str, ...], regions: dict[str, Any], state: Path | None, top: int, form: str, **settings: Any
) -> None:
    """Classify PICTURES: files, folders, or patterns such as 'shots/**/*.jpg'."""
    address, workers, keeps = settings.pop("ray"), settings.pop("workers"), settings.pop("cache")
    if state and (address or len(regions) > 1):
        raise click.UsageError("--state holds one stream in this process: it takes no --ray, and one --roi at most")
    arguments = classifier_arguments(settings)
    arguments = for_states(arguments, [state]) if state else arguments
    found = list(find_pictures(pictures))
    execute = executor(address, workers, settings["device"])

    from tpt_fast.cluster.rows import cluster_rows
    from tpt_fast.jobs.feature_cache import FeatureCache, size_limit
    from tpt_fast.jobs.rows import row_starts, rows_of
    from tpt_fast.methods import sees_all_first
    from tpt_fast.prediction import ROW_FIELDS, TAG_FIELDS
    from tpt_fast.runtime.progress import progress

    readable, failures = [source for source, problem in found if not problem], 0
    limit = size_limit() if keeps else 0
    with ExitStack() as stack:
        signalled = list[bool]()
        if state and not sees_all_first(arguments["method"]):  # so that the memory is saved, and between two pictures
            stack.enter_context(stopping_on_signals(lambda: signalled.append(True)))
        if address:
            results = cluster_rows(execute, arguments, readable, regions, top, limit)
        else:
            predictor = stack.enter_context(_predictor(arguments, state, form))
            results = rows_of(predictor, readable, regions, top, FeatureCache(limit))
        tags = arguments.get("tags", False)
        fields = ["source", *["roi"] * bool(regions), *ROW_FIELDS, *TAG_FIELDS * tags, "error"]
        columns = _columns([source for source, _ in found], list(regions), arguments["labels"])
        write = row_writer(form, fields, [*columns[:-1], TAGS] if tags else columns)
        # Rows on the terminal show the progress themselves, and a bar would garble them.
        advance = stack.enter_context(progress("Classifying", len(found), bar=not sys.stdout.isatty()))
        for source, problem in found:
            rows = [start | {"error": problem} for start in row_starts(source, regions)] if problem else next(results)
            failures += any("error" in row for row in rows)
            for row in rows:
                write(row)
            advance()
            if signalled:
                raise click.Abort
        next(results, None)  # lets the job finish
    if failures:
        raise click.ClickException(f"{failures} of {len(found)} inputs failed")


@contextmanager
def _predictor(arguments: dict[str, Any], state: Path | None, form: str) -> Iterator["Predictor"]:
    from tpt_fast.classifier import Classifier
    from tpt_fast.methods import describe_method

    classifier = Classifier(**arguments)
    if form == "table":
        method = describe_method(classifier.method)
        click.echo(f"{'+'.join(classifier.models)}, {method}, {classifier.backend}", err=True)
    if state is None:
        yield classifier
        return
    stream = classifier.stream()
    if state.exists():
        stream.restore(state)
    try:
        yield stream
    finally:
        stream.save(state)


def _columns(sources: Sequence[str], regions: Sequence[str], labels: Sequence[str]) -> list[Column]:
    def if_read(cell: Callable[[Row], str]) -> Callable[[Row], str]:
        return lambda row: "" if "error" in row else cell(row)

    def label(row: Row) -> str:
        return f"error: {row['error']}" if "error" in row else row["label"] or NO_LABEL

    def runner_up(row: Row) -> str:
        others = row["top"][row["label"] is not None :]
        return f"{others[0]['label']} {others[0]['score']:.3f}" if others else ""

    return [
        Column("source", widest(["source", *sources[:1000]]), lambda row: row["source"]),
        *([Column("roi", widest(["roi", *regions]), lambda row: row["roi"])] if regions else []),
        Column("label", widest([NO_LABEL, *labels]), label),
        Column("score", 5, if_read(lambda row: f"{row['score']:.3f}")),
        Column("cosine", 6, if_read(lambda row: f"{row['cosine']:.3f}")),
        Column("tuned", 5, if_read(lambda row: "yes" if row["tuned"] else "no")),
        Column("views", 5, if_read(lambda row: str(row["views"]))),
        Column("next best", 0, if_read(runner_up)),
    ]
