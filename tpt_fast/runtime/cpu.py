"""What this process's CPUs offer."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from threadpoolctl import ThreadpoolController

_forks: list[int] = []


def has_avx512() -> bool:
    """As torch sees it, so ATEN_CPU_CAPABILITY=avx2 turns it off."""
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def has_bf16() -> bool:
    return has_avx512() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def usable_threads() -> int:
    """As many as torch is set to, within the container's or the service's CPU quota."""
    return max(1, math.ceil(min(torch.get_num_threads(), cpu_quota())))


@functools.cache
def cpu_quota(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """In cores: the tightest of this process's control group and those above it."""
    quotas = [math.inf]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # not there, or "max"
                place = root / controllers / folder.relative_to("/")
                quota, period = map(int, " ".join((place / name).read_text() for name in files).split())
                quotas += [quota / period] * (quota > 0)
    return min(quotas)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """For this thread alone. `torch.set_num_threads` would also reach the host's new threads."""
    torch.get_num_threads()  # a thread's first call sets its count, and would undo ours
    before = [(library, library.get_num_threads()) for library in _openmp().lib_controllers]
    for library, _ in before:
        library.set_num_threads(1 if _forks else count)
    try:
        yield
    finally:
        for library, threads in before:
            library.set_num_threads(threads)


@functools.cache
def _openmp() -> ThreadpoolController:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    return ThreadpoolController().select(user_api="openmp")


def _after_fork() -> None:
    """OpenMP's threads do not survive it, and the child would wait for them for ever."""
    _forks.append(os.getpid())
    torch.set_num_threads(1)
