import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from tests.support import run_python
from tpt_fast.cli import main
from tpt_fast.doctor.diagnosis import diagnose
from tpt_fast.doctor.facts import Facts

HEALTHY = Facts(
    {"torch": "2.11", "onnxruntime-gpu": "1.28"}, torch_cuda="13.0", gpu="H100", driver="580", ort_cuda="13.1"
)
ON_TORCH = {"is_tried": True, "route": "torch-cuda fp16, torch kernels", "route_failures": "no provider, no gcc"}


@pytest.mark.parametrize(
    ("changes", "problem", "runs"),
    [
        ({}, None, "not known yet"),
        ({"is_tried": True, "route": "onnxruntime-cuda fp16, triton kernels"}, None, "onnxruntime-cuda fp16, triton"),
        ({"is_tried": True, "route_failures": "no kernel image"}, "a C compiler", "onnxruntime-cpu"),
        ({"gpu": None, "driver": None}, None, "onnxruntime-cpu"),
        ({"ort_cuda": None, **ON_TORCH}, None, "torch-cuda fp16, torch"),
        ({"torch_cuda": "12.8", **ON_TORCH}, "onnxruntime-gpu for CUDA 12", "torch-cuda"),
        ({"gpu": None}, "update the driver", "onnxruntime-cpu"),
        ({"gpu": None, "torch_cuda": None}, "install a CUDA build", "onnxruntime-cpu"),
        ({"gpu": None, "driver": None, "ort_error": "broken"}, "pip install onnxruntime", "nothing"),
    ],
)
def test_findings(changes, problem, runs):
    *findings, outcome = diagnose(replace(HEALTHY, **changes))
    fixes = [finding.fix for finding in findings if finding.status == "problem"]
    assert [problem in fix for fix in fixes] == [True] * bool(problem)
    assert outcome.detail.startswith(runs)


def test_it_names_the_back_end_that_then_runs(tiny_model):
    from tpt_fast import Classifier

    result = CliRunner().invoke(main, ["doctor", "--format", "jsonl"])
    assert result.exit_code == 0
    outcome = json.loads(result.stdout.splitlines()[-1])
    assert outcome["detail"].split()[0].strip(",") == Classifier(["a", "b"], tiny_model, "zero-shot").backend.split()[0]


def test_it_ends_quietly():
    done = run_python("-m", "tpt_fast", "doctor")
    assert (done.returncode, done.stderr) == (0, "")


def test_it_finds_clashing_packages_even_when_nothing_imports(tmp_path):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    for name in ("torch", "onnxruntime"):
        (tmp_path / f"{name}.py").write_text("raise OSError('libcudart.so is missing')")
    done = run_python("-m", "tpt_fast", "doctor", cwd=tmp_path)
    assert done.returncode == 1
    assert "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime" in done.stdout
    assert "libcudart.so is missing" in done.stdout
