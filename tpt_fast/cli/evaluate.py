"""`tpt-fast eval`"""

import json
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from tpt_fast.cli.options import METHOD_HELP, format_option, labels_option, model_options
from tpt_fast.cli.output import Column, Row, printable, row_writer
from tpt_fast.errors import ImageError


@click.command("eval")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@labels_option()
@click.option(
    "--method",
    "methods",
    multiple=True,
    default=["ensemble", "fast"],
    help=f"Repeat it to compare several; zero-shot always runs. {METHOD_HELP}",
)
@click.option(
    "--split",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CoOp split file. Its test part is read in place of class folders.",
)
@click.option("--half", type=click.IntRange(1, 2), help="Use one random half: choose settings on 1, and report 2.")
@click.option("--limit", type=click.IntRange(1), help="Use this many pictures, chosen at random.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for records and charts. A run goes on from the records there.  [default: eval-NAME_OF_FOLDER]",
)
@format_option
@model_options
def evaluate(
    folder: Path,
    labels: str,
    methods: tuple[str, ...],
    split: Path | None,
    half: int | None,
    limit: int | None,
    out: Path | None,
    form: str,
    **settings: Any,
) -> None:
    """Compare methods on FOLDER, which holds a folder of pictures for each class."""
    from tpt_fast.evaluate import dataset
    from tpt_fast.text.labels import read_labels

    names = read_labels(labels)
    samples = dataset.read_split(folder, split, names) if split else dataset.read_class_folders(folder, names)
    samples = dataset.shuffled(samples, settings["seed"])
    samples = (samples[half - 1 :: 2] if half else samples)[:limit]

    from tpt_fast.engine import load_engine
    from tpt_fast.evaluate import metrics, run
    from tpt_fast.evaluate.records import RecordFile
    from tpt_fast.methods import parse_method
    from tpt_fast.progress import progress

    records: dict[str, list[Any]] = {method: [] for method in (run.BASELINE, *methods)}
    for method in methods:
        parse_method(method)  # a typing mistake should not wait for the model
    title = folder.resolve().name
    out = out or Path(f"eval-{title}")
    record_file = RecordFile(out / "records.jsonl")
    engine = load_engine(*(settings.pop(name) for name in ("model", "device", "backend", "precision")))
    with progress("Evaluating", len(samples)) as advance:
        for outcome in run.evaluate(samples, names, engine, list(records), record_file, **settings):
            if isinstance(outcome, ImageError):
                click.echo(f"Left out {printable(str(outcome))}", err=True)
            else:
                for method, record in outcome.items():
                    records[method].append(record)
            advance()

    count = len(records[run.BASELINE])
    if count:
        summaries = [metrics.summarise(rows, records[run.BASELINE]) for rows in records.values()]
        _save(summaries, records, f"{title}: {count} pictures, {engine.files.source}", out)
        write = row_writer(form, list(summaries[0]), _columns(summaries))
        for summary in summaries:
            write(summary)
    if count < len(samples) or not count:
        raise click.ClickException(f"{len(samples) - count} of {len(samples)} pictures could not be read")


def _save(summaries: Sequence[Row], records: Mapping[str, Any], title: str, out: Path) -> None:
    (out / "summary.json").write_text(json.dumps(summaries, indent=2))
    click.echo(f"{printable(title)}. Records are in {out}.", err=True)
    if not find_spec("matplotlib"):
        click.echo("No charts were drawn: they need matplotlib, which the `eval` extra installs.", err=True)
        return
    from tpt_fast.evaluate import charts

    charts.draw_accuracy_against_time(summaries, printable(title), out / "accuracy.png")
    charts.draw_reliability(records, printable(title), out / "reliability.png")


def _columns(summaries: Sequence[Row]) -> list[Column]:
    def number(field: str, form: str = ".1f") -> Callable[[Row], str]:
        return lambda row: "-" if row[field] is None else format(row[field], form)

    cells: dict[str, Callable[[Row], str]] = {
        "method": lambda row: row["method"],
        "top-1": number("top1"),
        "gain (95%)": lambda row: "{gain:+.1f} ({gain_low:+.1f} to {gain_high:+.1f})".format_map(row),
        "top-5": number("top5"),
        "recall": number("mean_recall"),
        "ECE": number("calibration_error"),
        "disagree": number("disagreement"),
        "tuned": number("tuned", ".0f"),
        "ms": number("ms", ",.0f"),
        "back end": lambda row: row["backend"],
    }
    return [Column(title, max(map(len, [title, *map(cell, summaries)])), cell) for title, cell in cells.items()]
