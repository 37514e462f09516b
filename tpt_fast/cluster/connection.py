"""Joining a Ray cluster, or starting one that only this machine can reach."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from unittest import mock

from tpt_fast.errors import SettingsError

_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0"}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, on every system
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Ray prints its news, such as a worker's death, so standard output leads to standard error meanwhile."""
    local = address == "local"
    with mock.patch.dict(os.environ, _PRIVATE | (_LOOPBACK_ONLY if local else {})), redirect_stdout(sys.stderr):
        import ray  # it reads those settings as it is imported

        try:
            _start_local() if local else ray.init(address, **_QUIET)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise SettingsError(f"cannot use the Ray cluster {address}: {error}") from error
        try:
            yield
        finally:
            ray.shutdown()


def _start_local() -> None:
    import ray

    # Even with the dashboard and usage reports off, Ray's API server asks cloud metadata servers where it runs,
    # and no option stops it. The search for TPUs asks them too.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, _node_ip_address="127.0.0.1", **_QUIET)
