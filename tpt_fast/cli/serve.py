"""`tpt-fast serve`"""

import warnings
from pathlib import Path
from typing import Any

import click

from tpt_fast.cli.options import classifier_arguments, labels_option, method_option, model_options, threshold_options
from tpt_fast.cli.signals import stopping_on_signals
from tpt_fast.runtime.extras import require_extra


@click.command()
@labels_option()
@method_option
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free one.")
@click.option("--token", envvar="TPT_FAST_TOKEN", show_envvar=True, help="What callers must send as a Bearer token.")
@click.option("--queue", type=click.IntRange(1), default=32, help="Past this many waiting requests, answer 503.")
@click.option("--max-body", type=click.IntRange(1), default=32, help="In MB. Past it, answer 413.")
@click.option(
    "--state", type=click.Path(file_okay=False, path_type=Path), help="Keep the streams in this folder, between runs."
)
@threshold_options
@model_options
def serve(
    host: str, port: int, token: str | None, queue: int, max_body: int, state: Path | None, **settings: Any
) -> None:
    """Answer POST /classify over HTTP, and serve a page to try it."""
    require_extra("serve")
    from tpt_fast.serve.web.access import check_exposure
    from tpt_fast.serve.web.server import Server, bound_socket

    check_exposure(host, token)
    arguments = classifier_arguments(settings)
    with bound_socket(host, port) as listener:
        from tpt_fast.classifier import Classifier
        from tpt_fast.serve.app import create_app

        classifier = Classifier(**arguments)
        warnings.filterwarnings("ignore", ".*(repeats|negation)")  # from here on they are callers' labels
        app = create_app(classifier, token=token, queue=queue, max_body=max_body * 2**20, state=state)
        server = Server(app, listener)
        with stopping_on_signals(server.stop):
            click.echo(f"Serving on {server.url} with {classifier.backend}", err=True)
            server.run()
