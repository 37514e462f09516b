"""The GPU check: tests, kernel times and pipeline times, within 8 minutes, with no network and no weights.

    python benchmarks/gpu_check.py

It runs from a plain checkout. Each part is a process of its own, so one that fails or hangs costs only its rows.
What is not timed runs first, side by side. Then the timed parts take turns, the most telling first.
"""

import argparse
import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SECONDS = 470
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

    def default(self, backend: str, pair: str, device: str) -> None:
        command = "-m", "benchmarks.gpu_default", pair, device, "--backend", backend
        self.add("pipeline", self.rows(f"default {backend}", 150, *command))

    def add(self, part: str, rows: list[dict[str, Any]]) -> None:
        self.report[part] += rows
        self.out.write_text(json.dumps(self.report, indent=2) + "\n")


def current_commit() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()
    return "unknown"


def run_parts(check: Check, pair: str, small: bool) -> None:
    device, clip = "cpu" if small else "cuda", pair.rpartition("+")[2]
    if not small:
        names = check.run("gpu", 60, "-c", "import torch; print(torch.cuda.get_device_name())")
        if not names:
            sys.exit("torch sees no GPU; --small runs the check on a CPU")
        check.report["gpu"] = names[-1]
    counts = [3] if small else [100, 1000]
    job = ["tpt-kl:views=2", "--size", "64x48", "--seconds", "0"] if small else ["tpt-kl", "--seconds", "1"]
    options = ["--model", clip, "--device", device, "--method", *job]

    run_untimed(check, pair, device)
    check.pipeline("torch", counts, options)
    check.default("torch", pair, device)
    for backend in ("onnxruntime", "tensorrt"):
        check.pipeline(backend, counts, options)
        if f"pipeline {backend} {counts[0]}" not in check.report["not_measured"] and not small:
            check.default(backend, pair, device)
    check.add("profile", check.rows("profile", 40, "-m", "benchmarks.operator_profile", clip, device))
    check.add("kernels", check.rows("kernels", 60, "-m", "benchmarks.kernel_times", device))


def run_untimed(check: Check, pair: str, device: str) -> None:
    """The tests, each model's first-use trial, and the rival's compilation."""
    tests = ["tests/kernels/test_adamw.py"]
    if device != "cpu":
        # Only these are collected, since the others import packages that the check does not need.
        tests = ["-n", "4", *(str(file) for file in ROOT.glob("tests/**/test_*.py") if "mark.gpu" in file.read_text())]
    pytest = "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-m", "gpu", *tests
    load = "import sys, tpt_fast; print(tpt_fast.Classifier('a b'.split(), *sys.argv[1:], backend='torch').backend)"
    with ThreadPoolExecutor() as pool:
        tested = pool.submit(check.run, "tests", 200, *pytest)
        trials = {
            model: pool.submit(check.run, f"trial {model}", 150, "-c", load, model, "zero-shot", device)
            for model in pair.split("+")
        }
        if device != "cpu":
            pool.submit(check.run, "compiling", 200, "-m", "benchmarks.gpu_default", pair, device, "--compile-only")
    check.report["tests"] = "".join(tested.result()[-1:])
    check.report["trials_passed"] = {model: "".join(trial.result()[-1:]) for model, trial in trials.items()}
    check.add("pipeline", [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, help="default: benchmarks/results/gpu.json, or with --small gpu-small.json")
    parser.add_argument("--model", default="ViT-B-16-SigLIP2:random+ViT-B-16:random", help="a pair")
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
        print("{kernel:9} {shape:24} {form:9} {ms:9.3f} ms".format_map(row))
    for row in check.report["pipeline"]:
        shown = "method", "job", "backend", "labels", "ms", "speedup", "stage_ms"
        print(*(f"{name} {row[name]}" for name in shown if name in row), sep="; ")
    print(f"tests: {check.report['tests']}\nnot measured: {check.report['not_measured']}\nwritten to {out}")
    sys.exit("tests" in check.report["not_measured"] or not (check.report["pipeline"] and check.report["kernels"]))


if __name__ == "__main__":
    main()
