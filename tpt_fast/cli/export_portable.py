"""`tpt-fast export --out NAME.onnx`"""

from pathlib import Path
from typing import Any

import click

from tpt_fast.cli.options import for_states

state_option = click.option(
    "--state",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For NAME.onnx: a stream's saved state, whose corrections go into the file.",
)


def export_portable(out: Path, state: Path | None, gpu: bool | None, arguments: dict[str, Any]) -> None:
    from tpt_fast.classifier import Classifier
    from tpt_fast.portable import check_new, is_portable

    if not is_portable(out):
        raise click.UsageError("--state is for --out NAME.onnx. Beside a bundle, copy the state file as it is.")
    if gpu:
        raise click.UsageError("--gpu is for bundles. A portable file is for CPUs.")
    check_new(out)
    stream = Classifier(**for_states(arguments, [state] if state else [])).stream()
    if state:
        stream.restore(state)
    held = stream.export(out)
    lines = [
        f"Wrote {out} ({out.stat().st_size / 1e6:,.0f} MB), and checked it against the library.",
        f"It holds {held.model} in {held.precision}, with the fit {held.fit}. "
        f"Labels: {len(held.labels):,}, examples: {held.examples:,}, corrections: {held.corrections:,}.",
        *["It leaves out:"] * bool(held.left_out),
        *(f"  {part}" for part in held.left_out),
    ]
    click.echo("\n".join(lines), err=True)
