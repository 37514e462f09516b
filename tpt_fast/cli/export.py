"""`tpt-fast export`"""

from pathlib import Path
from typing import Any

import click

from tpt_fast.cli.export_portable import export_portable, state_option
from tpt_fast.cli.options import (
    classifier_arguments,
    gpu_option,
    labels_option,
    method_option,
    model_options,
    threshold_options,
)


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="BUNDLE|NAME.onnx",
    help="A new folder, or one file that needs only ONNX Runtime.",
)
@state_option
@labels_option()
@method_option
@threshold_options
@gpu_option
@click.option("--fixed-labels", is_flag=True, help="Leave out what only other labels would need: half the size.")
@model_options
def export(out: Path, state: Path | None, gpu: bool | None, fixed_labels: bool, **settings: Any) -> None:
    """Write the model, labels and settings to a folder that runs with no network: see --bundle."""
    arguments = classifier_arguments(settings)

    from tpt_fast.classifier import Classifier
    from tpt_fast.pipeline.bundle import check_destination
    from tpt_fast.pipeline.fixed_labels import check_options
    from tpt_fast.portable import is_portable

    if is_portable(out) or state:
        export_portable(out, state, gpu, arguments)
        return
    check_destination(out)
    check_options(gpu, fixed_labels)
    Classifier(**arguments).export(out, gpu=gpu, fixed_labels=fixed_labels)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    click.echo(f"Wrote {out} ({size / 1e6:,.0f} MB). Use it with --bundle.", err=True)
