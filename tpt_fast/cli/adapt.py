"""`tpt-fast adapt`"""

import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tpt_fast.cli.options import (
    classifier_arguments,
    format_option,
    gpu_option,
    labels_option,
    method_option,
    model_options,
    threshold_options,
    typed,
)
from tpt_fast.cli.output import Column, row_writer
from tpt_fast.storage.files import pictures_in

if TYPE_CHECKING:
    from tpt_fast.adapt.network import Network

_TRAINING = ("passes", "views", "lr", "batch_norm", "plca")
_OWN = "[default: the model's own]"

_Export = Callable[[Path, bool], None]
"""Takes the folder, and whether the weights changed."""


@click.command()
@click.argument("folders", nargs=-1, required=True, metavar="FOLDER...", type=click.Path(exists=True))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="BUNDLE", help="A new folder.")
@labels_option()
@click.option(
    "--task",
    type=click.Choice(["classification", "detection", "segmentation"]),
    default="classification",
    help="For detection, --model is a DETR. For segmentation it is a CLIP ViT, or deeplabv3_resnet50[:PATH].",
)
@click.option("--passes", type=click.IntRange(1), help=f"Over the pictures; 1 is the paper's online setting.  {_OWN}")
@click.option("--views", type=click.IntRange(1), help=f"Of each picture.  {_OWN}")
@click.option("--lr", type=click.FloatRange(0), help=f"The learning rate.  {_OWN}")
@click.option(
    "--batch-norm", type=click.Choice(["frozen", "live"]), default="frozen", help="live also adapts its statistics."
)
@click.option("--plca/--no-plca", default=True, help="Correct each view's label by its neighbours'.")
@click.option("--blocks", type=click.IntRange(1), default=1, help="How many of CLIP's last image blocks train.")
@click.option("--text-blocks", type=click.IntRange(0), default=0, help="And how many of its last text blocks.")
@click.option("--size", type=click.IntRange(32, 2048), help=f"Of a detector's or segmenter's square input.  {_OWN}")
@method_option
@threshold_options
@gpu_option
@format_option
@model_options
def adapt(folders: tuple[str, ...], out: Path, task: str, form: str, **options: Any) -> None:
    """Train a model on the unlabelled pictures in FOLDER, and write it out to run frozen: see --bundle.

    After a kill, the same command goes on from BUNDLE.checkpoint.
    """
    pictures = pictures_in(*folders)
    training = typed({name: options.pop(name) for name in _TRAINING})

    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it reports the published file's spare keys
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch's huge pages: a ResNet spends a fifth on page faults

    from tpt_fast import adapt as adaptation
    from tpt_fast.adapt.checkpoint import remove_checkpoint
    from tpt_fast.pipeline.bundle import check_destination

    check_destination(out)
    is_clip = task == "classification" or (
        task == "segmentation" and not (options["model"] or "").startswith("deeplab")
    )
    network, export = (_clip if is_clip else _other)(task, options)
    checkpoint = Path(f"{out.resolve()}.checkpoint")
    report = adaptation.adapt(
        network, pictures, checkpoint=checkpoint, device=options["device"], seed=options["seed"], **training
    )
    export(out, report.adapted)
    remove_checkpoint(checkpoint)
    row = {"out": str(out), **asdict(report)}
    row_writer(form, list(row), _COLUMNS)(row)
    if report.failures:
        raise click.ClickException(
            f"{len(report.failures)} of {len(pictures)} pictures were left out; {out} was written"
        )


def _clip(task: str, options: dict[str, Any]) -> tuple["Network", _Export]:
    from tpt_fast.adapt import ClipClassifier, ClipSegmenter
    from tpt_fast.classifier import Classifier
    from tpt_fast.models.source import PAPERS_MODEL

    gpu, shape = options.pop("gpu"), typed({name: options.pop(name) for name in ("blocks", "text_blocks", "size")})
    if task == "classification" and "size" in shape:
        raise click.UsageError("--size is for detection and segmentation; a classifier keeps its model's size")
    kind = ClipClassifier if task == "classification" else ClipSegmenter
    arguments = classifier_arguments(options)
    arguments["model"] = arguments["model"] or PAPERS_MODEL
    network = kind(source := Classifier(**arguments), **shape)

    def export(out: Path, adapted: bool) -> None:
        if adapted:
            network.export(out, gpu=gpu)
        else:  # masks need the whole model, which comes with the GPU's parts
            source.export(out, gpu=task == "segmentation" or gpu)

    return network, export


def _other(task: str, options: dict[str, Any]) -> tuple["Network", _Export]:
    from tpt_fast.adapt import DeepLab, Detr

    given = typed(options)
    used = {name: given.pop(name) for name in ("model", "size") if name in given}
    if unused := [f"--{name.replace('_', '-')}" for name in given if name not in ("device", "seed")]:
        click.echo(f"Warning: this model has its own classes and settings, and ignores {', '.join(unused)}", err=True)
    network = Detr(**used) if task == "detection" else DeepLab.load(**used)
    return network, lambda out, _: network.export(out)


_COLUMNS = [
    Column("weights", 8, lambda row: "adapted" if row["adapted"] else "original"),
    Column("retention", 9, lambda row: f"{row['retention']:.0%}"),
    Column("pictures", 8, lambda row: str(row["pictures"])),
    Column("passes", 6, lambda row: str(row["passes"])),
    Column("seconds", 7, lambda row: f"{row['seconds']:.0f}"),
    Column("back end", 15, lambda row: row["backend"]),
    Column("out", 0, lambda row: row["out"]),
]
