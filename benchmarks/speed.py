"""The CPU figures, through `tpt-fast bench`, into benchmarks/results/cpu.json. Run it on an idle machine.

TPT_FAST_DATA=... python -m benchmarks.speed [JOB ...]
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from benchmarks.data import RESULTS, data_folder, earlier_report, load_set


def sample_of(name: str, count: int) -> list[str]:
    folder, samples = data_folder(name), load_set(name)[1][:count]
    return ["--labels", str(folder / "labels.txt"), "--images", str(count), *(sample.path for sample in samples)]


def jobs() -> dict[str, list[str]]:
    exact = ["--method", "tpt-kl", "--images", "2"]
    return {
        "exact-100": [*exact, "--labels", "100", "--compare", "--seconds", "0"],
        "exact-100-int8": [*exact, "--labels", "100", "--precision", "int8"],
        "exact-1000": [*exact, "--labels", "1000", "--compare"],
        "fast-flowers102": [*sample_of("flowers102", 100), "--compare", "--seconds", "20"],
        "fast-flowers102-busy": sample_of("flowers102", 100),
        "fast-flowers102-fp32": [*sample_of("flowers102", 100), "--precision", "fp32"],
        "fast-imagenet": sample_of("imagenet", 60),
        "fast-tuned-100": ["--method", "fast:margin=100", "--images", "20", "--labels", "100"],
    }


@contextmanager
def busy_neighbour() -> Iterator[None]:
    """A process that keeps one core busy."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    path, known = RESULTS / "cpu.json", jobs()
    reports = earlier_report("cpu")
    for name in sys.argv[1:] or known:
        command = [sys.executable, "-m", "tpt_fast", "bench", "--device", "cpu", "--format", "jsonl", *known[name]]
        with busy_neighbour() if name.endswith("busy") else nullcontext():
            output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        reports[name] = json.loads(output, parse_float=lambda number: round(float(number), 3))
        print(name, reports[name], flush=True)
        path.write_text(json.dumps(reports, indent=1) + "\n")


if __name__ == "__main__":
    main()
