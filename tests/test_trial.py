"""The first-use trial. The CPU stands in for a card, and faults are planted in the trial's own process."""

import os
import sys

import pytest
import torch

from tpt_fast import Classifier
from tpt_fast.doctor import facts
from tpt_fast.errors import DeviceError
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import VIT, ModelFiles
from tpt_fast.pipeline import runtime, trial
from tpt_fast.pipeline.engine import Route

STAND_IN = Route("cpu", "torch", "fp16")
SPOIL = """
import dataclasses, os, signal, time, torch, tpt_fast.runtime.device as device
start = device.Device.__init__
def spoil(self, where, precision, triton=False):
    start(self, where, precision)
    good = self.kernels
    if precision == "fp16":
        self.kernels = dataclasses.replace(good, {})
device.Device.__init__ = spoil
"""


@pytest.fixture
def source(tiny_model, tmp_path, monkeypatch):
    source = ModelSource.parse(tiny_model)
    ModelFiles(source).part(VIT)
    monkeypatch.setattr(trial, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(trial, "describe_card", lambda _: ["card", "driver"])
    trial.verdict.cache_clear()
    yield source
    trial.verdict.cache_clear()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("name='sound'", None),
        ("render_views=lambda *given: given[-1].zero_()", "differs from the CPU in its features"),
        ("attention=lambda *given: good.attention(*given) * torch.nan", "NaN"),
        ("attention_gradient=lambda *given: -good.attention_gradient(*given)", "in its exact step"),
        ("add_norm=lambda *_: exec('raise RuntimeError(\"no kernel image\")')", "no kernel image"),
        ("add_norm=lambda *_: os.kill(os.getpid(), signal.SIGSEGV)", "killed by signal 11"),
        ("add_norm=time.sleep(600)", "did not end within"),
    ],
)
def test_each_way_to_fail_is_found(source, tmp_path, monkeypatch, fault, cause):
    (tmp_path / "sitecustomize.py").write_text(SPOIL.format(fault))
    monkeypatch.setattr(sys, "path", [os.fspath(tmp_path), *sys.path])
    monkeypatch.setattr(trial, "_SECONDS", 1 if "sleep" in fault else 300)
    failure = trial.verdict(source, STAND_IN)
    assert failure is None if cause is None else cause in failure


@pytest.mark.parametrize(("failure", "runs"), [(None, 2), ("no kernel image", 2), ("CUDA out of memory", 3)])
def test_a_verdict_is_kept_for_its_card_unless_the_trouble_may_pass(source, monkeypatch, failure, runs):
    calls = []
    monkeypatch.setattr(trial, "run_child", lambda *_: calls.append(None) or failure)
    for driver in ("old", "old", "new"):
        monkeypatch.setattr(trial, "describe_card", lambda _, driver=driver: ["card", driver])
        trial.verdict.cache_clear()
        assert trial.verdict(source, STAND_IN) == failure
    assert len(calls) == runs


@pytest.mark.parametrize(
    ("route", "cause"),
    [(Route("cuda:0", "tensorrt", "fp16"), r"tensorrt-cu"), (Route("cuda:0", "torch", "fp16", True), "capability 8.0")],
)
def test_what_is_lacking_needs_no_run(source, monkeypatch, route, cause):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert cause in trial.verdict(source, route)


@pytest.fixture
def card(source, monkeypatch):
    """Gives the failures by back end."""
    failures = {}
    monkeypatch.setattr(runtime, "find_device", lambda _: torch.device("cuda", 0))
    monkeypatch.setattr(trial, "_lacking", lambda _: None)
    monkeypatch.setattr(trial, "run_child", lambda _, job, __: failures.get(job[1].backend))
    return failures


def test_auto_takes_the_first_that_passes_and_doctor_agrees(source, card, caplog, monkeypatch):
    card["onnxruntime"] = "no kernel image"
    route = runtime.Runtime().gpu_route((source,))
    assert route == Route("cuda:0", "torch", "fp16", True)
    assert "onnxruntime-cuda fp16, triton kernels: no kernel image" in caplog.text
    monkeypatch.setattr(runtime.Runtime, "models", lambda *_, **__: (source,))
    facts._look_at_models(seen := facts.Facts(gpu="card"), None)
    assert seen.route == str(route) and seen.route_failures in caplog.text


def test_in_the_end_auto_takes_the_cpu_and_a_name_fails(source, card, caplog):
    card |= {"onnxruntime": "no kernel image", "torch": "it differs"}
    assert Classifier(["a", "b"], source, "zero-shot").backend.startswith("onnxruntime-cpu")
    assert "Running on the CPU" in caplog.text and "it differs" in caplog.text
    for named in ({"backend": "torch"}, {"device": "cuda"}):
        with pytest.raises(DeviceError, match="it differs"):
            Classifier(["a", "b"], source, "zero-shot", **named)
