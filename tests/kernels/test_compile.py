import json
from pathlib import Path

import pytest

from tests.support import run_python


@pytest.mark.parametrize("architecture", [80, 87, 90])
def test_every_kernel_compiles(architecture):
    pytest.importorskip("triton")
    done = run_python(Path(__file__).with_name("compile_all.py"), architecture, env={"TRITON_INTERPRET": "0"})
    assert done.returncode == 0, done.stderr[-3000:]
    compiled = json.loads(done.stdout)
    names = "statistics select mean gradient adamw views add_norm add_norm_gradient attention attention_gradient"
    assert set(compiled) == {f"{name}_kernel" for name in names.split()}
    assert all(kernel["bytes"] > 0 for kernel in compiled.values())
    assert compiled["views_kernel"]["mma"]
