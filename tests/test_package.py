import json
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT, run_python


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_classifies_when_installed_elsewhere(source, engine, photos, tmp_path):
    if source == "wheel":
        run_python("-m", "build", "--outdir", tmp_path, ROOT, check=True)  # the wheel is built from the sdist
        (target,) = tmp_path.glob("*.whl")
    elif subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True).returncode:
        pytest.skip("not a git checkout")
    else:
        target = f"git+{ROOT.as_uri()}"
    site = tmp_path / "site"
    run_python("-m", "pip", "install", "--no-deps", "--target", site, target, check=True)
    elsewhere = {"env": {"PYTHONPATH": str(site)}, "cwd": tmp_path}

    script = (
        "import tpt_fast as a, tpt_fast_kernels as b, tpt_fast_export as c; print(a.__file__, b.__file__, c.__file__)"
    )
    assert run_python("-c", script, **elsewhere).stdout.count(str(site)) == 3
    options = "--labels", ROOT / "docs/examples/labels.txt", "--model", "ViT-B-32", "--format", "jsonl"
    done = run_python(site / "bin/tpt-fast", "classify", photos["cat"], *options, **elsewhere)
    assert json.loads(done.stdout)["label"] == "cat", done.stderr


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [
        ("linux", "x86_64", {"onnxruntime-gpu", "triton"}),
        ("linux", "aarch64", {"onnxruntime", "triton"}),
        ("win32", "AMD64", {"onnxruntime-gpu"}),
        ("win32", "ARM64", {"onnxruntime"}),
        ("darwin", "arm64", {"onnxruntime"}),
    ],
)
def test_each_platform_gets_one_onnx_runtime(system, machine, expected):
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    platform = {"sys_platform": system, "platform_machine": machine}
    assert {need.name for need in needs if need.marker and need.marker.evaluate(platform)} == expected


@pytest.mark.parametrize(("asked", "used"), [("1500000000", "1000000"), ("30", "30")])
def test_a_mirrors_time_out_is_one_that_a_socket_can_wait_for(asked, used):
    script = (
        "import selectors, socket, tpt_fast; from huggingface_hub.constants import HF_HUB_ETAG_TIMEOUT as seconds\n"
        "selector, ends = selectors.DefaultSelector(), socket.socketpair()\n"
        "selector.register(ends[0], selectors.EVENT_WRITE); selector.select(seconds); print(seconds)"
    )
    done = run_python("-c", script, env={"HF_HUB_ETAG_TIMEOUT": asked})
    assert done.stdout.strip() == used, done.stderr
