"""The GPU check: tests, kernel times and pipeline times, within 8 minutes, with no network and no weights.

    python benchmarks/gpu_check.py

It runs from a plain checkout. Each part is a process of its own, so one that fails or hangs costs only its rows.
"""

import argparse
import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SECONDS = 460
PACKAGES = ("torch", "triton", "onnx", "onnxruntime", "onnxruntime-gpu", "open_clip_torch")


class Check:
    def __init__(self, out: Path, environment: dict[str, str], commit: str) -> None:
        self.out, self.environment = out, environment
        self.deadline = time.monotonic() + SECONDS
        installed = {dist.name.replace("-", "_"): dist.version for dist in importlib.metadata.distributions()}
        self.report: dict[str, Any] = {
            "gpu": None,
            "commit": commit,
            "versions": {name: installed.get(name.replace("-", "_")) for name in PACKAGES},
            **{part: [] for part in ("pipeline", "kernels", "profile")},
            "not_measured": {},
        }

    def run(self, part: str, seconds: float, *arguments: str) -> list[str]:
        """The lines that a Python command printed before it ended, failed or ran out of time."""
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds < 5:
            self.report["not_measured"][part] = "no time was left"
            return []
        print(f"{part} ...", file=sys.stderr, flush=True)
        with subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output, errors = process.communicate()[0], f"stopped after {seconds:.0f} s"
        if process.returncode:
            print(output[-3000:], errors[-3000:], sep="\n", file=sys.stderr)
            self.report["not_measured"][part] = (errors.strip() or output.strip() or "killed").splitlines()[-1]
        return output.splitlines()

    def rows(self, part: str, seconds: float, *arguments: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.run(part, seconds, *arguments) if line.startswith("{")]

    def pipeline(self, backend: str, label_counts: list[int], options: list[str]) -> None:
        for labels in label_counts:
            command = "-m", "tpt_fast", "bench", "--compare", "--format", "jsonl", "--backend", backend
            rows = self.rows(f"pipeline {backend} {labels}", 150, *command, "--labels", str(labels), *options)
            self.add("pipeline", [{"ms": row["mean_ms"], "plain_ms": None, **row} for row in rows])
            if not rows:
                return

    def add(self, part: str, rows: list[dict[str, Any]]) -> None:
        self.report[part] += rows
        self.out.write_text(json.dumps(self.report, indent=2) + "\n")


def current_commit() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()
    return "unknown"


def run_parts(check: Check, model: str, small: bool) -> None:
    device = "cpu" if small else "cuda"
    if not small:
        names = check.run("gpu", 60, "-c", "import torch; print(torch.cuda.get_device_name())")
        if not names:
            sys.exit("torch sees no GPU; --small runs the check on a CPU")
        check.report["gpu"] = names[-1]
    counts = [3] if small else [100, 1000, 10]
    job = ["--method", "tpt-kl:views=2", "--size", "64x48", "--seconds", "0"] if small else ["--method", "tpt-kl"]
    options = ["--model", model, "--device", device, "--seconds", "1", *job]

    check.pipeline("torch", counts, options)
    chosen = ["tests/kernels/test_adamw.py"] if small else ["tests/kernels", "tests/vision/test_augmix.py"]
    chosen += [] if small else ["tests/test_device_pipeline.py"]
    lines = check.run("tests", 120, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-m", "gpu", *chosen)
    check.report["tests"] = lines[-1] if lines else None
    check.add("kernels", check.rows("kernels", 90, "-m", "benchmarks.kernel_times", device))
    check.pipeline("onnxruntime", counts, options)
    check.add("profile", check.rows("profile", 40, "-m", "benchmarks.operator_profile", model, device))
    check.pipeline("tensorrt", counts, options)
    check.add("pipeline", [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, help="default: benchmarks/results/gpu.json, or with --small gpu-small.json")
    parser.add_argument("--model", default="ViT-B-16:random")
    parser.add_argument("--small", action="store_true", help="a quick run on the CPU, which only shows that it works")
    parser.add_argument("--commit", default=current_commit(), help="for a copy of the checkout that has no .git")
    arguments = parser.parse_args()
    out = arguments.out or (Path("gpu-small.json") if arguments.small else ROOT / "benchmarks/results/gpu.json")
    out.parent.mkdir(parents=True, exist_ok=True)

    paths = [ROOT, ROOT / "kernels", ROOT / "export", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        "TPT_FAST_CACHE": str(Path.home() / ".cache/tpt-fast"),  # so that platformdirs is not needed
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "TRITON_INTERPRET": str(int(arguments.small)),
    }
    check = Check(out, environment, arguments.commit)
    run_parts(check, arguments.model, arguments.small)

    for row in check.report["kernels"]:
        print("{kernel:6} {shape:24} {form:9} {ms:9.3f} ms".format_map(row))
    for row in check.report["pipeline"]:
        print("{backend}: {labels} labels, {ms:.2f} ms, plain {plain_ms}; stages {stage_ms}".format_map(row))
    print(f"tests: {check.report['tests']}\nnot measured: {check.report['not_measured']}\nwritten to {out}")
    sys.exit("tests" in check.report["not_measured"] or not (check.report["pipeline"] and check.report["kernels"]))


if __name__ == "__main__":
    main()
