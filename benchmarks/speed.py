"""The CPU figures, through `tpt-fast bench`, into benchmarks/results/cpu.json. Run it on an idle machine.

TPT_FAST_DATA=... python -m benchmarks.speed [JOB ...]
"""

import json
import subprocess
import sys

from benchmarks.data import RESULTS, data_folder, earlier_report, load_set


def sample_of(name: str, count: int) -> list[str]:
    folder, samples = data_folder(name), load_set(name)[1][:count]
    return ["--labels", str(folder / "labels.txt"), "--images", str(count), *(sample.path for sample in samples)]


def jobs() -> dict[str, list[str]]:
    exact = ["--method", "tpt-kl", "--images", "2"]
    always_tuned = ["--method", "fast:margin=100", "--images", "10"]
    return {
        "exact-100": [*exact, "--labels", "100", "--compare", "--seconds", "40"],
        "exact-10": [*exact, "--labels", "10"],
        "exact-1000": [*exact, "--labels", "1000", "--compare"],
        "fast-flowers102": [*sample_of("flowers102", 150), "--compare", "--seconds", "45"],
        "fast-imagenet": sample_of("imagenet", 60),
        "fast-tuned-100": [*always_tuned, "--labels", "100"],
    }


def main() -> None:
    path, known = RESULTS / "cpu.json", jobs()
    reports = earlier_report("cpu")
    for name in sys.argv[1:] or known:
        command = [sys.executable, "-m", "tpt_fast", "bench", "--device", "cpu", "--format", "jsonl", *known[name]]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        reports[name] = json.loads(output, parse_float=lambda number: round(float(number), 3))
        print(name, reports[name], flush=True)
        path.write_text(json.dumps(reports, indent=1) + "\n")


if __name__ == "__main__":
    main()
