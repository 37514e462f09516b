"""Accuracy on seven sets, through the code behind `tpt-fast eval`, into benchmarks/results/accuracy-STUDY.json.

    TPT_FAST_DATA=... python -m benchmarks.accuracy STUDY

A run goes on from its records, which are kept in the cache.
"""

import argparse
from typing import Any, NamedTuple

from benchmarks.data import SETS, contrast, evaluate, load_set, save_report, summarise
from benchmarks.features import HALF_2
from tpt_fast.models.source import DEFAULT_PAIR, PAPERS_MODEL


class Study(NamedTuple):
    model: str
    methods: tuple[str, ...]
    pictures: slice
    contrasts: tuple[tuple[str, str], ...] = ()


FEW = slice(40)  # 64 views of more would take hours
UNTUNED, ALONE, EXACT = "fast:damping=0", "fast:margin=0", "fast:int8=false"

STUDIES = {
    "default": Study(
        DEFAULT_PAIR, ("fast", ALONE, UNTUNED, EXACT), HALF_2, ((UNTUNED, ALONE), ("fast", UNTUNED), ("fast", EXACT))
    ),
    "few": Study(DEFAULT_PAIR, ("fast",), FEW),
    "papers": Study(PAPERS_MODEL, ("ensemble", "average", "zero", "mta", "tpt", "tpt-kl", "tpt-vote", "c-tpt"), FEW),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    name = parser.parse_args().study
    study, records = STUDIES[name], {}
    for each in SETS:
        labels, samples = load_set(each)
        records[each] = evaluate(each, samples[study.pictures], labels, study.methods, model=study.model)
    report: dict[str, Any] = {"model": study.model, "all": summarise(name, records)}
    report |= {f"{new} over {old}": contrast(records, new, old) for new, old in study.contrasts}
    save_report(f"accuracy-{name}", report)


if __name__ == "__main__":
    main()
