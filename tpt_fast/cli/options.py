"""The options that commands share."""

import gc
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tpt_fast.errors import StateError
from tpt_fast.runtime.extras import require_extra

if TYPE_CHECKING:
    from tpt_fast.jobs.executor import Executor


METHOD_HELP = (
    "fast, tpt, tpt-kl, tpt-vote, c-tpt, zero-shot, ensemble, average, zero or mta; with memory: online, ist or tda; "
    "for a whole folder: together. Settings follow a colon, as in tpt-kl:views=16,augmix=true."
)


def labels_option[Command: Callable[..., Any]](**settings: Any) -> Callable[[Command], Command]:
    defaults: dict[str, Any] = {
        "help": "One label a line, or a .csv, .tsv, .json or .yaml file, or a .toml file with phrasings and examples."
    }
    return click.option("--labels", metavar="FILE", **(defaults | settings))


method_option = click.option("--method", default="fast", help=METHOD_HELP)

format_option = click.option("--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table")


gpu_option = click.option(
    "--gpu/--no-gpu", default=None, help="Add what a GPU needs to the bundle.  [default: if this runs on one]"
)

top_option = click.option("--top", type=click.IntRange(1), default=5, help="How many labels a JSON or CSV row lists.")


def threshold_options[Command: Callable[..., Any]](command: Command) -> Command:
    score = click.option(
        "--threshold", type=click.FloatRange(0, 1), default=0.0, help='Under this score, say "none of these".'
    )
    cosine = click.option(
        "--min-cosine", type=click.FloatRange(-1, 1), default=-1.0, help="Likewise under this cosine."
    )
    reject = click.option("--reject/--no-reject", help="Likewise when no label is in the picture.")
    tags = click.option("--tags/--no-tags", help="List every label that is in the picture. It takes four more views.")
    return score(cosine(reject(tags(command))))


def ray_options[Command: Callable[..., Any]](command: Command) -> Command:
    address = click.option(
        "--ray", metavar="ADDRESS", help="Share the work out on this Ray cluster, or on a `local` one."
    )
    workers = click.option(
        "--workers", type=click.IntRange(1), help="With --ray.  [default: one for each GPU, or for each two CPUs]"
    )
    return address(workers(command))


def executor(address: str | None, workers: int | None, device: str) -> "Executor":
    if address is None:
        if workers:
            raise click.UsageError("--workers needs --ray")
        from tpt_fast.jobs.executor import in_this_process

        return in_this_process
    require_extra("ray")
    from tpt_fast.cluster.executor import RayExecutor

    return RayExecutor(address, workers, device)


def for_states(arguments: dict[str, Any], states: Iterable[Path]) -> dict[str, Any]:
    """With no model named, a run goes on with that of the newest among its saved `states`."""
    from tpt_fast.pipeline.states import model_of
    from tpt_fast.storage.state_file import read_identity

    if arguments["model"] is None:
        for path in sorted(filter(Path.is_file, states), key=lambda path: -path.stat().st_mtime):
            with suppress(StateError):  # restoring it says what is wrong
                return arguments | {"model": model_of(read_identity(path))}
    return arguments


def _regions(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    regions = {}
    for text in texts:
        name, _equals, box = text.rpartition("=")
        numbers = [number.strip() for number in box.split(",")]
        if len(numbers) != 4 or not all(map(str.isdecimal, numbers)) or min(map(int, numbers[2:])) < 2:
            raise click.BadParameter(f"write [NAME=]LEFT,TOP,WIDTH,HEIGHT in whole pixels, at least 2x2, not {text!r}")
        if (name or box) in regions:
            raise click.BadParameter(f"{name or box!r} is given twice")
        regions[name or box] = tuple(map(int, numbers))
    return regions


roi_option = click.option(
    "--roi",
    "regions",
    multiple=True,
    callback=_regions,
    metavar="[NAME=]LEFT,TOP,WIDTH,HEIGHT",
    help="Classify this part of each picture, in pixels. Repeat it for a row for each part.",
)


def model_options[Command: Callable[..., Any]](command: Command) -> Command:
    """These reach the command under the names of `Classifier`'s arguments."""
    options = [
        click.option(
            "--model",
            help="ViT-B-16-SigLIP2, ViT-B-16, an open_clip NAME or NAME:TAG, NAME:PATH for a file of weights, or a "
            "pair A+B.  [default: ViT-B-16-SigLIP2+ViT-B-16, and ViT-B-16 for the papers' methods]",
        ),
        click.option(
            "--bundle",
            type=click.Path(path_type=Path),
            help="A folder from `tpt-fast export`. It holds the model, and default labels and settings.",
        ),
        click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N."),
        click.option("--seed", default=0, help="Chooses the random crops."),
        click.option("--prompt", default="a photo of a {}.", help="The words around each label."),
        click.option(
            "--coop", type=click.Path(resolve_path=True), metavar="FILE", help="A CoOp checkpoint to start tuning from."
        ),
        click.option(
            "--fit",
            type=click.Choice(["whole", "crop", "pad", "squash"]),
            help="How a picture is made square; crop keeps only its middle.  "
            "[default: whole, and the model's own for the papers' methods]",
        ),
        click.option(
            "--backend",
            type=click.Choice(["auto", "onnxruntime", "tensorrt", "torch"]),
            default="auto",
            help="What runs the image tower.",
        ),
        click.option(
            "--precision",
            type=click.Choice(["auto", "fp32", "fp16", "int8"]),
            default="auto",
            help="auto is fp16 on a GPU. On a CPU it is int8, and fp32 for the papers' methods.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def classifier_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """`Classifier`'s arguments from the shared options. Those that were typed win over a bundle's."""
    from tpt_fast.labels.files import read_labels
    from tpt_fast.models.source import parse_models

    arguments = dict(options)
    bundle, labels = arguments.pop("bundle"), arguments.pop("labels")
    if bundle is None and labels is None:
        raise click.UsageError("Missing option '--labels'. Only a --bundle brings its own.")
    if labels is not None:
        arguments["labels"] = read_labels(labels) if isinstance(labels, str) else labels
    _import_torch()
    if bundle is None:
        return arguments | {"model": arguments["model"] and parse_models(arguments["model"])}

    from tpt_fast.pipeline.bundle import read_bundle

    return read_bundle(bundle, typed(arguments))


def _import_torch() -> None:
    """It makes many objects and no garbage, so collecting meanwhile only costs time."""
    gc.disable()
    import torch  # noqa: F401

    gc.enable()


def typed(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user gave."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source(name) is not ParameterSource.DEFAULT}
