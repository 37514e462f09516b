"""The options that commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

METHOD_HELP = (
    "fast, tpt, tpt-kl, tpt-vote, c-tpt, zero-shot, ensemble, average, zero or mta. "
    "Settings follow a colon, as in tpt-kl:views=16,augmix=true."
)


def labels_option(**settings: Any) -> Callable[[Command], Command]:
    defaults: dict[str, Any] = {"required": True, "help": "A text file with one label a line."}
    return click.option("--labels", metavar="FILE", **(defaults | settings))


method_option = click.option("--method", default="fast", help=METHOD_HELP)

format_option = click.option("--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table")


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


def model_options(command: Command) -> Command:
    """These reach the command under the names of `Classifier`'s arguments."""
    options = [
        click.option(
            "--model",
            default="ViT-B-16",
            help="ViT-B-16, ViT-B-32, RN50, an open_clip NAME:TAG, NAME:PATH for a file of OpenAI's weights, "
            "or NAME-gelu:PATH for weights trained with plain GELU.",
        ),
        click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N."),
        click.option("--seed", default=0, help="Chooses the random crops."),
        click.option("--prompt", default="a photo of a {}.", help="The words around each label."),
        click.option("--coop", metavar="FILE", help="A CoOp checkpoint to start tuning from."),
        click.option(
            "--fit",
            type=click.Choice(["crop", "pad", "squash"]),
            default="crop",
            help="How a picture is made square; crop keeps only its middle.",
        ),
        click.option(
            "--backend",
            type=click.Choice(["auto", "onnxruntime", "tensorrt", "torch"]),
            default="auto",
            help="What runs the image tower.",
        ),
        click.option(
            "--precision",
            type=click.Choice(["auto", "fp32", "fp16"]),
            default="auto",
            help="auto is fp16 on a GPU and fp32 on a CPU.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
