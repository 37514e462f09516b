"""Compiles every kernel for a GPU that need not be there, through the wrappers' own launches.

That way Triton specialises the arguments as it would for real: a 1, for one, becomes a constant.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from tpt_fast_kernels import triton_kernels
from tpt_fast_kernels.specs import AdamW, Crop, Loss, Norm

target = GPUTarget("cuda", int(sys.argv[1]), 32)
triton.runtime.driver.set_active(
    SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
)
compiled = {}


def compile_only(kernel, grid):
    def launch(*arguments, **options):
        compiled[kernel.fn.__name__] = kernel.run(*arguments, grid=grid, warmup=True, **options).asm

    return launch


JITFunction.__getitem__ = compile_only
kernels = triton_kernels()
kernels.loss_gradient(torch.zeros(1, 1, 2), Loss(1), None)
kernels.loss_gradient(torch.zeros(1, 64, 1000), Loss(6, kl=0.1), None)
kernels.loss_gradient(torch.zeros(2, 256, 20_000, dtype=torch.float16), Loss(25, "vote"), None)
for step in (1, 2):
    kernels.adamw_step(torch.zeros(4, 512), torch.zeros(4, 512), torch.zeros(2, 4, 512), step, AdamW())
for width, dtype in ((1, torch.float32), (1920, torch.float16)):
    picture, out = torch.zeros(8, width, 3, dtype=torch.uint8), torch.zeros(1, 3, 224, 224, dtype=dtype)
    kernels.render_views([(picture, [Crop(0, 0, 8, width, 224, 224)])], (0, 0, 0), (1, 1, 1), out)
norm, total = Norm(torch.zeros(512), torch.zeros(512), 1e-5), torch.zeros(1, 2, 64, 512)
for dtype, extra, stops in ((torch.float16, total, torch.zeros(2, 64).int()), (torch.float32, None, None)):
    kernels.add_norm(total, extra, extra, norm, dtype)
    kernels.add_norm_gradient(total, norm, total.to(dtype), extra)
    qkv = total.repeat(1, 1, 1, 3).to(dtype)
    kernels.attention_gradient(qkv, 8, stops, kernels.attention(qkv, 8, stops))
print(json.dumps({name: {"bytes": len(asm["cubin"]), "mma": "mma" in asm["ptx"]} for name, asm in compiled.items()}))
