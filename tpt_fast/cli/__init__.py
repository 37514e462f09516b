"""The `tpt-fast` command. Each subcommand imports the heavy libraries only when it runs."""

import atexit
import gc
import sys
import warnings
from typing import Any

import click

from tpt_fast import __version__
from tpt_fast.cli.adapt import adapt
from tpt_fast.cli.arguments import Commands
from tpt_fast.cli.bench import bench
from tpt_fast.cli.classify import classify
from tpt_fast.cli.doctor import doctor
from tpt_fast.cli.evaluate import evaluate
from tpt_fast.cli.export import export
from tpt_fast.cli.serve import serve
from tpt_fast.cli.watch import watch
from tpt_fast.errors import TptFastError


class _WrongCall(click.ClickException):
    exit_code = 2


class _Commands(Commands):
    def invoke(self, context: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            warnings.filterwarnings("ignore", module="PIL")  # about metadata, and without the file's name
            try:
                return super().invoke(context)
            except TptFastError as error:
                raise _WrongCall(str(error)) from error
            except BrokenPipeError:
                raise  # click ends quietly
            except OSError as error:
                place = error.filename2 or error.filename
                raise click.ClickException(
                    f"{place}: {error.strerror}" if place else error.strerror or str(error)
                ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Classify pictures by your own labels, adapting CLIP to each picture."""
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Python would spend a third of a second on torch's objects. Triton, though, reports any that are left as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


for _command in (classify, bench, evaluate, watch, serve, export, adapt, doctor):
    main.add_command(_command)
