"""Work in a process of its own, so that its gigabytes, crashes and global settings stay out of the host."""

import json
import logging
import os
import subprocess
import sys
import threading
import warnings
from typing import Any


def run_child(module: str, job: object, seconds: float | None = None) -> str | None:
    """Runs a module that calls `parent_s_job`. Returns what went wrong, if anything did."""
    reader, writer = os.pipe()
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", module, json.dumps(job)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            stdin=reader,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return f"it did not end within {seconds:.0f} s"
    finally:
        os.close(reader)
        os.close(writer)
    if done.returncode < 0:
        return f"it was killed by signal {-done.returncode}{'; is memory short?' * (done.returncode == -9)}"
    return (done.stderr.strip()[-2000:] or f"it ended with status {done.returncode}") if done.returncode else None


def parent_s_job() -> Any:
    """From here on the child is quiet, and ends as soon as its parent does."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # nothing is ever written, so this waits for the pipe to close
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    return json.loads(sys.argv[1])
