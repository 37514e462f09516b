"""Accuracy on seven sets, through the code behind `tpt-fast eval`, into benchmarks/results/accuracy-STUDY.json.

    TPT_FAST_DATA=... python -m benchmarks.accuracy STUDY

A run goes on from its records, which are kept in the cache. Times are only meaningful on an idle machine.
"""

import argparse
from typing import Any, NamedTuple

from benchmarks.data import SETS, evaluate, load_set, save_report, summarise


class Study(NamedTuple):
    methods: tuple[str, ...]
    sets: tuple[str, ...] = SETS
    limit: int | None = None
    timed: bool = True


OTHERS = ("average", "zero", "mta", "tpt", "tpt-kl", "tpt-vote", "c-tpt")

STUDIES = {
    "fast": Study(("ensemble", "fast:damping=0", "fast")),
    "all": Study(("ensemble", "fast", *OTHERS), limit=40, timed=False),
    "times": Study(OTHERS, sets=("flowers102",), limit=4),
    "shortcuts": Study(
        (
            "fast:margin=100,contenders=102,int8=false",
            "fast:margin=100,int8=false",
            "fast:int8=false",
            "fast",
            "fast:attraction=0",
        ),
        sets=("flowers102",),
        limit=40,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    name = parser.parse_args().study
    study, records = STUDIES[name], {}
    for each in study.sets:
        labels, samples = load_set(each)
        records[each] = evaluate(each, samples[: study.limit], labels, study.methods)
    parts = {"all": slice(None)} | ({} if study.limit else {"half 1": slice(0, None, 2), "half 2": slice(1, None, 2)})
    report: dict[str, Any] = {"model": "ViT-B-16"}
    for part, chosen in parts.items():
        report[part] = summarise(part, records, chosen, timed=study.timed)
    save_report(f"accuracy-{name}", report)


if __name__ == "__main__":
    main()
