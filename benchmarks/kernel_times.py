"""Each kernel against eager PyTorch and `torch.compile`, launches included, as JSON Lines.

python -m benchmarks.kernel_times cuda
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from tpt_fast.bench.inputs import made_up_frame
from tpt_fast.runtime.device import Device, find_device
from tpt_fast.vision.crops import Framing, RandomCrops
from tpt_fast_kernels import TWINS, triton_kernels
from tpt_fast_kernels.specs import AdamW, Loss, Norm

Case = tuple[str, str, str, tuple[Any, ...]]


def cases(device: Device) -> Iterator[Case]:
    """The kernel, its shape in words, its name in `Kernels`, and its arguments."""
    randn = partial(torch.randn, device=device.where)
    for views, labels in [(64, 100), (64, 1000), (256, 20_000)] if device.is_gpu else [(4, 10)]:
        arguments = 3 * randn(1, views, labels), Loss(max(1, views // 10), kl=0.1), None
        yield "loss", f"{views} views, {labels} labels", "loss_gradient", arguments
    yield "adamw", "4x512", "adamw_step", (randn(4, 512), randn(4, 512), randn(2, 4, 512), 1, AdamW())
    tokens, rows = (64 * 197, 64) if device.is_gpu else (2, 1)
    x, bias = randn(tokens, 768).to(device.dtype), randn(768).to(device.dtype)
    yield "norm", f"{tokens}x768", "add_norm", (x, x.clone(), bias, Norm(bias, bias, 1e-5), device.dtype)
    heads = 8 if device.is_gpu else 1
    qkv, stops = randn(1, rows, 64, 3 * 64 * heads).to(device.dtype), randn(rows, 64).int().fill_(64)
    yield "attention", f"{rows} rows", "attention", (qkv, heads, stops)
    yield "attention", f"{rows} rows, gradient", "attention_gradient", (qkv, heads, stops, qkv.chunk(3, -1)[0].clone())
    views, width, height, size = (64, 1920, 1080, 224) if device.is_gpu else (1, 64, 48, 32)
    picture = torch.from_numpy(made_up_frame(width, height, 0)).to(device.where)
    crops = [view.crop for view in RandomCrops(views).views(height, width, Framing(size, "crop", 0))]
    out = randn(views, 3, size, size).to(device.dtype)
    yield "views", f"{views} of {width}x{height}", "render_views", ([(picture, crops)], (120.0,) * 3, (60.0,) * 3, out)


def median_ms(function: Callable[..., Any], arguments: tuple[Any, ...], device: Device) -> float:
    calls = 20 if device.is_gpu else 1
    times = []
    for _ in range(8 if device.is_gpu else 2):
        device.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            function(*arguments)
        device.synchronize()
        times.append(1000 * (time.perf_counter() - start) / calls)
    return statistics.median(times[1:])  # the first round compiles


def main() -> None:
    device = Device(find_device(sys.argv[1]), "fp32" if sys.argv[1] == "cpu" else "fp16")
    compile_ = partial(torch.compile, dynamic=False, backend="inductor" if device.is_gpu else "eager")
    forms: dict[str, Callable[[str], Callable[..., Any]]] = {
        "triton": partial(getattr, triton_kernels()),
        "eager": partial(getattr, TWINS),
        "compiled": lambda name: compile_(getattr(TWINS, name)),  # last, as it may use up the time
    }
    for form, function_named in forms.items():
        for kernel, shape, name, arguments in cases(device):
            ms = median_ms(function_named(name), arguments, device)
            print(json.dumps({"kernel": kernel, "shape": shape, "form": form, "ms": ms}), flush=True)


if __name__ == "__main__":
    main()
