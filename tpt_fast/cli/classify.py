"""`tpt-fast classify`"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import click
from wcwidth import wcswidth

from tpt_fast.cli.options import format_option, labels_option, method_option, model_options, roi_option
from tpt_fast.cli.output import Column, Row, printable, row_writer
from tpt_fast.errors import ImageError
from tpt_fast.files import find_pictures

_FIELDS = ("source", "roi", "label", "index", "score", "cosine", "top", "tuned", "views", "backend", "error")
_NO_LABEL = "(none of these)"
_WIDEST_CELL = 60


@click.command()
@click.argument("pictures", nargs=-1, required=True)
@labels_option()
@method_option
@roi_option
@click.option("--threshold", type=click.FloatRange(0, 1), default=0.0, help='Under this score, say "none of these".')
@click.option("--min-cosine", type=click.FloatRange(-1, 1), default=-1.0, help="Likewise under this cosine.")
@click.option("--top", type=click.IntRange(1), default=5, help="How many labels a JSON or CSV row lists.")
@format_option
@model_options
def classify(
    pictures: tuple[str, ...], labels: str, regions: dict[str, Any], top: int, form: str, **settings: Any
) -> None:
    """Classify PICTURES: files, folders, or patterns such as 'shots/**/*.jpg'."""
    from tpt_fast.text.labels import read_labels

    names = read_labels(labels)
    found = list(find_pictures(pictures))

    from tpt_fast.classifier import Classifier
    from tpt_fast.progress import progress

    classifier = Classifier(names, **settings)
    if form == "table":
        click.echo(f"{classifier.engine.files.source}, {settings['method']}, {classifier.backend}", err=True)
    fields = [field for field in _FIELDS if regions or field != "roi"]
    write = row_writer(form, fields, _columns([source for source, _ in found], list(regions), names))
    readable = [source for source, problem in found if not problem]
    results = {
        name: classifier.classify_many(readable, roi=region, errors="return")
        for name, region in (regions or {"": None}).items()
    }
    failures = set()
    # Rows on the terminal show the progress themselves, and a bar would garble them.
    with progress("Classifying", len(found), bar=not sys.stdout.isatty()) as advance:
        for number, (source, problem) in enumerate(found):
            for name, answers in results.items():
                result = ImageError(problem) if problem else next(answers)
                row = {"source": source, "roi": name} if regions else {"source": source}
                if isinstance(result, ImageError):
                    failures.add(number)
                    write(row | {"error": str(result)})
                else:
                    write(row | result.row(source, top))
            advance()
    if failures:
        raise click.ClickException(f"{len(failures)} of {len(found)} inputs failed")


def _columns(sources: Sequence[str], regions: Sequence[str], labels: Sequence[str]) -> list[Column]:
    def width(texts: Sequence[str]) -> int:
        return min(_WIDEST_CELL, max(wcswidth(printable(text)) for text in texts))

    def if_read(cell: Callable[[Row], str]) -> Callable[[Row], str]:
        return lambda row: "" if "error" in row else cell(row)

    def label(row: Row) -> str:
        return f"error: {row['error']}" if "error" in row else row["label"] or _NO_LABEL

    def runner_up(row: Row) -> str:
        others = row["top"][row["label"] is not None :]
        return f"{others[0]['label']} {others[0]['score']:.3f}" if others else ""

    return [
        Column("source", width(["source", *sources[:1000]]), lambda row: row["source"]),
        *([Column("roi", width(["roi", *regions]), lambda row: row["roi"])] if regions else []),
        Column("label", width([_NO_LABEL, *labels]), label),
        Column("score", 5, if_read(lambda row: f"{row['score']:.3f}")),
        Column("cosine", 6, if_read(lambda row: f"{row['cosine']:.3f}")),
        Column("tuned", 5, if_read(lambda row: "yes" if row["tuned"] else "no")),
        Column("views", 5, if_read(lambda row: str(row["views"]))),
        Column("next best", 0, if_read(runner_up)),
    ]
