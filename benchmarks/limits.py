"""Each stated limit, met and passed, under a cap on memory and time, into benchmarks/results/limits.json.

    python -m benchmarks.limits [PATTERN]

PATTERN chooses among names such as `labels/met`. Labels that the cache holds are not encoded again.
"""

import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from benchmarks.data import earlier_report, save_report
from benchmarks.processes import TPT_FAST, Measured
from tpt_fast.bench.inputs import made_up_frame, made_up_labels
from tpt_fast.labels.files import MAX_FILE_BYTES
from tpt_fast.labels.names import MAX_EXAMPLES, MAX_LABELS
from tpt_fast.methods.base import MAX_VIEWS
from tpt_fast.methods.memory import MAX_ENTRIES
from tpt_fast.vision.decode import MAX_PIXELS

MOST_BYTES = 6 * 10**9
MOST_SECONDS = {"met": 600, "passed": 15}
SLOW_CASES = {"labels/met": 3600}  # the pair takes up to 90 ms a label
ROOM_FOR_A_LABEL = 59  # tokens, beside the prompt


def calls(folder: Path, over: int) -> Iterator[tuple[str, list[object]]]:
    """`classify`'s arguments for each limit, with `over` added to it."""

    def labels(text: str, name: str = "labels.txt") -> list[object]:
        (folder / name).write_text(text)
        return ["--labels", folder / name]

    Image.fromarray(made_up_frame(640, 480, 0)).save(small := folder / "small.jpg")
    yield "labels", [small, *labels("\n".join(made_up_labels(MAX_LABELS + over)))]
    yield "labels file", [small, *labels("cat\ndog".ljust(MAX_FILE_BYTES + over, "\n"))]
    yield "tokens", [small, *labels("cat\n" + "dog " * (ROOM_FOR_A_LABEL + over))]
    Image.fromarray(made_up_frame(640, 480, time.time_ns())).save(folder / "new.jpg")  # which no cache has
    yield "examples", [small, *labels(f"[cat]\n[dog]\nexamples = {['new.jpg'] * (MAX_EXAMPLES + over)}", "l.toml")]
    for name, mode in (("large.jpg", "RGB"), ("transparent.png", "RGBA"), ("deep.png", "I;16")):
        Image.new(mode, (20_000, MAX_PIXELS // 20_000 + over), 99).save(folder / name)
        yield f"pixels, {name}", [folder / name, *labels("cat\ndog")]
    for setting, limit in (("tpt:views", MAX_VIEWS), ("online:memory", MAX_ENTRIES), ("ist:queue", MAX_ENTRIES)):
        yield setting, [small, *labels("cat\ndog"), "--method", f"{setting}={limit + over}"]


def main() -> None:
    pattern = "".join(sys.argv[1:2])
    report = earlier_report("limits") if pattern else {}
    with tempfile.TemporaryDirectory() as folder:
        for over, outcome in enumerate(MOST_SECONDS):
            for name, arguments in calls(Path(folder), over):
                if not re.search(pattern, case := f"{name}/{outcome}"):
                    continue
                with Measured([*TPT_FAST, "classify", *arguments], MOST_BYTES) as process:
                    status = process.finish(SLOW_CASES.get(case, MOST_SECONDS[outcome]))
                    errors = "".join(process.messages)
                    figures = {"seconds": process.seconds, "peak_mb": process.peak_mb, "status": status}
                print(name, outcome, figures, errors.strip()[-150:], flush=True)
                if bool(status) != bool(over) or "Traceback" in errors:
                    raise SystemExit(errors)
                report.setdefault(name, {})[outcome] = figures
                save_report("limits", report)


if __name__ == "__main__":
    main()
