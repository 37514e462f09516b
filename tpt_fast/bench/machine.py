"""What a measurement ran on, and how much memory it took."""

import platform
import re
import sys
from pathlib import Path

import psutil
import torch


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*:\s*(.+)", info.read_text()) if info.exists() else None
    name = named[1] if named else platform.processor() or platform.machine()
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


def peak_host_bytes() -> int:
    """This process's largest resident size so far."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # getrusage would count the parent's memory from before the exec
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def gpu_bytes_in_use(device: torch.device) -> int:
    """By everything on the card, since torch does not see what ONNX Runtime holds. Neither gives memory back."""
    free, total = torch.cuda.mem_get_info(device)
    return total - free
