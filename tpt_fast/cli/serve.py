"""`tpt-fast serve`"""

import socket
import warnings
from typing import Any

import click

from tpt_fast.cli.options import classifier_arguments, labels_option, method_option, model_options, threshold_options
from tpt_fast.runtime.extras import require_extra


@click.command()
@labels_option()
@method_option
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free one.")
@click.option("--token", envvar="TPT_FAST_TOKEN", show_envvar=True, help="What callers must send as a Bearer token.")
@click.option("--queue", type=click.IntRange(1), default=32, help="Past this many waiting requests, answer 503.")
@click.option("--max-body", type=click.IntRange(1), default=32, help="In MB. Past it, answer 413.")
@threshold_options
@model_options
def serve(host: str, port: int, token: str | None, queue: int, max_body: int, **settings: Any) -> None:
    """Answer POST /classify over HTTP, and serve a page to try it."""
    require_extra("serve")
    from tpt_fast.serve.guards import is_loopback

    if token is not None and not (token and token.isascii() and token.isprintable() and " " not in token):
        raise click.BadParameter("it must be ASCII without spaces, and not empty", param_hint="--token")
    if token is None and not is_loopback(host):
        raise click.UsageError(f"others can reach {host or 'every address'}, so it needs a token: set TPT_FAST_TOKEN")
    arguments = classifier_arguments(settings)
    # Bound first, so that a port in use does not wait for the model.
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise click.UsageError(f"cannot listen on {host}, port {port}: {error.strerror}") from error

        import uvicorn

        from tpt_fast.classifier import Classifier
        from tpt_fast.serve.app import create_app

        classifier = Classifier(**arguments)
        warnings.filterwarnings("ignore", ".*repeats")  # from here on they are callers' labels
        app = create_app(classifier, token=token, queue=queue, max_body=max_body * 2**20)
        listener.listen()
        name = f"[{host}]" if ":" in host else host
        click.echo(f"Serving on http://{name}:{listener.getsockname()[1]} with {classifier.backend}", err=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])
