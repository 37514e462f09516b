import json
from pathlib import Path

import pytest

from tests.support import run_python
from tpt_fast_kernels import kernels_for


@pytest.mark.parametrize("architecture", [80, 87, 90])
def test_every_kernel_compiles(architecture):
    pytest.importorskip("triton")
    done = run_python(Path(__file__).with_name("compile_all.py"), architecture, env={"TRITON_INTERPRET": "0"})
    assert done.returncode == 0, done.stderr[-3000:]
    compiled = json.loads(done.stdout)
    assert set(compiled) == {
        f"{name}_kernel" for name in ("statistics", "select", "mean", "gradient", "adamw", "views")
    }
    assert all(kernel["bytes"] > 0 for kernel in compiled.values())
    assert compiled["views_kernel"]["mma"]


@pytest.mark.gpu
def test_a_gpu_gets_triton_and_a_cpu_the_twins(where):
    kernels, obstacle = kernels_for(where)
    assert (kernels.name, obstacle) == ("triton" if where.type == "cuda" else "torch", None)
