"""Whether a file is still the one that an earlier result came from, told without reading it."""

import os
import stat
import time
from contextlib import suppress

import xxhash

from tpt_fast.storage.cache import code_key

_SECOND = 10**9
_COARSEST_TICK = 2 * _SECOND  # FAT's


def strict_stamp(path: str | os.PathLike[str]) -> tuple[int, ...] | None:
    """None for a pipe, or for what is not there.

    Tools that edit or copy pictures often restore the time of modification, so that and the size are not enough.
    """
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116 (pathlib is several times slower)
            modified, now = status.st_mtime_ns, time.time_ns()
            may_change_unseen = modified % _SECOND == 0 and abs(now - modified) < _COARSEST_TICK
            return status.st_size, now if may_change_unseen else modified, status.st_ctime_ns, status.st_ino
    return None


def file_key(path: str, *reading: object) -> bytes | None:
    """Stands for the file as it is now, read in that way by this code."""
    if (stamp := strict_stamp(path)) is None:
        return None
    code = code_key("tpt_fast.vision", "tpt_fast.jobs", "tpt_fast_kernels", "tpt_fast_export")
    return xxhash.xxh3_128_digest(ascii((code, os.path.abspath(path), stamp, reading)).encode())  # noqa: PTH100
