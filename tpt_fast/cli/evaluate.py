"""`tpt-fast eval`"""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from tpt_fast.cli.classify import cache_option
from tpt_fast.cli.options import (
    METHOD_HELP,
    classifier_arguments,
    executor,
    format_option,
    labels_option,
    model_options,
    ray_options,
    threshold_options,
)
from tpt_fast.cli.output import NO_LABEL, Column, Row, printable, row_writer
from tpt_fast.runtime.extras import missing_modules


@click.command("eval")
@click.argument(
    "folders",
    nargs=-1,
    required=True,
    metavar="FOLDER...",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@labels_option()
@click.option(
    "--method",
    "methods",
    multiple=True,
    help=f"Repeat it to compare several; zero-shot always runs. {METHOD_HELP}  [default: ensemble, fast]",
)
@click.option(
    "--split",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CoOp split file. Its test part is read in place of class folders.",
)
@click.option("--half", type=click.IntRange(1, 2), help="Use one random half: choose settings on 1, and report 2.")
@click.option("--limit", type=click.IntRange(1), help="Use this many pictures of each FOLDER, chosen at random.")
@click.option(
    "--order",
    type=click.Choice(["shuffled", "by-class", "few-classes", "repeated"]),
    default="shuffled",
    help="How the pictures reach online, ist and tda, which answer each from those before it.",
)
@click.option("--classes", type=click.IntRange(1), default=3, help="How many are present in few-classes.")
@click.option("--repeats", type=click.IntRange(1, 1000), default=5, help="How often a picture comes in repeated.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for records and charts. A run goes on from the records there.  [default: eval-NAME_OF_FOLDER]",
)
@threshold_options
@cache_option
@ray_options
@format_option
@model_options
def evaluate(
    folders: tuple[Path, ...],
    methods: tuple[str, ...],
    split: Path | None,
    half: int | None,
    out: Path | None,
    cache: bool,
    form: str,
    **settings: Any,
) -> None:
    """Compare methods on FOLDER, which holds a folder of pictures for each class.

    A folder such as cat+dog holds pictures with several labels, and the folder none those that fit no label.
    Several FOLDERs follow each other in one stream, as a change of scene.
    """
    from tpt_fast.evaluate import dataset, orders

    if split and len(folders) > 1:
        raise click.UsageError("--split describes one FOLDER")
    order = {name: settings.pop(name) for name in ("order", "limit", "classes", "repeats")}
    execute = executor(settings.pop("ray"), settings.pop("workers"), settings["device"])
    arguments = classifier_arguments(settings)
    names, seed, stream = arguments["labels"], arguments["seed"], []
    for folder in folders:
        found = dataset.read_split(folder, split, names) if split else dataset.read_class_folders(folder, names)
        samples = dataset.shuffled(dataset.without_examples(found, names), seed)
        if len(samples) < len(found):
            click.echo(f"Left out {len(found) - len(samples)} picture(s) that are the labels' examples", err=True)
        stream += orders.arrange(samples[half - 1 :: 2] if half else samples, seed=seed, **order)

    from tpt_fast.evaluate import metrics, run
    from tpt_fast.jobs.records import RecordFile
    from tpt_fast.methods import describe_method

    methods = methods or ("ensemble", describe_method(arguments.pop("method", "fast")))
    title, total = "+".join(folder.resolve().name for folder in folders), sum(sample.scored for sample in stream)
    out = out or Path(f"eval-{title}")
    if stream and not any(sample.truths for sample in stream):
        raise click.UsageError(f"all the pictures are under {dataset.NO_CLASS!r}; it needs some that fit a label too")
    records, failures = run.evaluate(stream, arguments, methods, RecordFile(out / "records.jsonl"), execute, cache)
    for failure in failures:
        click.echo(f"Left out {printable(str(failure))}", err=True)

    count = len(records[run.BASELINE])
    if metrics.labelled(records[run.BASELINE]):
        summaries = [metrics.summarise(rows, records[run.BASELINE]) for rows in records.values()]
        labelled = {name: metrics.labelled(rows) for name, rows in records.items()}
        _save(summaries, labelled, f"{title}: {count} pictures, {order['order']}", out)
        write = row_writer(form, list(summaries[0]), _columns(summaries))
        for summary in summaries:
            write(summary)
        if form == "table":
            _advise(summaries[-1], summaries[0])
    if count < total or not count:
        raise click.ClickException(f"{total - count} of {total} pictures could not be read")


def _save(summaries: Sequence[Row], records: Mapping[str, Any], title: str, out: Path) -> None:
    from tpt_fast.storage.atomic import replace_file

    replace_file(out / "summary.json", json.dumps(summaries, indent=2).encode())
    click.echo(f"{printable(title)}. Records are in {out}.", err=True)
    if missing_modules("eval"):
        click.echo("No charts were drawn: they need matplotlib, which the `eval` extra installs.", err=True)
        return
    from tpt_fast.evaluate import charts

    charts.draw_accuracy_against_time(summaries, printable(title), out / "accuracy.png")
    charts.draw_reliability(records, printable(title), out / "reliability.png")


def _advise(summary: Row, baseline: Row) -> None:
    if baseline["model"] != summary["model"].split("+")[0]:
        click.echo("The gain includes a change of model. With --model, every row has the same first one.", err=True)
    lines = {
        "weakest labels": [
            "{label} {right}/{images}, mostly ".format_map(each) + (each["taken_for"] or NO_LABEL)
            for each in summary["weakest_labels"]
        ],
        "--threshold": [
            "{threshold} answers {answered:.0f}%, {top1:.0f}% of them right".format_map(each)
            for each in summary["thresholds"]
        ],
    }
    for title, parts in lines.items():
        if parts:
            click.echo(printable(f"{summary['method']}, {title}: {'; '.join(parts)}"), err=True)


def _columns(summaries: Sequence[Row]) -> list[Column]:
    def number(field: str, form: str = ".1f") -> Callable[[Row], str]:
        return lambda row: "-" if row[field] is None else format(row[field], form)

    scores_rejection = any(row["unfit_images"] or row["kept"] < 100 for row in summaries)
    tags = {"mAP": number("tags_map"), "tags right": number("tags_precision"), "tags found": number("tags_recall")}
    cells: dict[str, Callable[[Row], str]] = {
        "method": lambda row: row["method"],
        "top-1": number("top1"),
        "gain (95%)": lambda row: "{gain:+.1f} ({gain_low:+.1f} to {gain_high:+.1f})".format_map(row),
        "top-5": number("top5"),
        "recall": number("mean_recall"),
        "ECE": number("calibration_error"),
        **({"kept": number("kept"), "rejected": number("rejected")} if scores_rejection else {}),
        **(tags if summaries[0]["tags_map"] is not None else {}),
        "disagree": number("disagreement"),
        "tuned": number("tuned", ".0f"),
        "ms": number("ms", ",.0f"),
        "model": lambda row: row["model"],
        "back end": lambda row: row["backend"],
    }
    return [Column(title, max(map(len, [title, *map(cell, summaries)])), cell) for title, cell in cells.items()]
