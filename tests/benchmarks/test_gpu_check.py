import json

from tests.support import ROOT, run_python


def test_the_check_runs_small_and_goes_on_after_a_failure(tiny_model, tmp_path):
    arguments = "--small", "--model", f"{tiny_model}+{tiny_model}", "--out", tmp_path / "gpu.json"
    done = run_python(ROOT / "benchmarks/gpu_check.py", *arguments, env={"PYTHONPATH": ""}, cwd=tmp_path)
    report = json.loads((tmp_path / "gpu.json").read_text())
    assert list(report["not_measured"]) == ["pipeline tensorrt 3"], done.stderr  # there is no TensorRT on a CPU
    assert report["gpu"] is None and report["commit"] and report["versions"]["torch"]
    exact, default = (
        [row for row in report["pipeline"] if (row["method"] == "fast") == ours] for ours in (False, True)
    )
    assert [row["backend"].split("-")[0] for row in exact] == ["torch", "onnxruntime"]
    assert all(row["labels"] == 3 and row["ms"] > 0 and row["plain_ms"] > 0 for row in exact)
    assert [row["tuned_share"] == row["close_share"] == 0.25 and row["rival_ms"] > 0 for row in default] == [True] * 2
    assert {row["kernel"] for row in report["kernels"]} == {"loss", "adamw", "views", "norm", "attention"}
    assert {row["form"] for row in report["kernels"]} == {"triton", "eager", "compiled"}
    assert " passed" in report["tests"] and report["profile"]
