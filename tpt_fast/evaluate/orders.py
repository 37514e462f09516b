"""The orders in which pictures reach a method. Only methods with memory can tell them apart."""

from collections.abc import Sequence

from tpt_fast.evaluate.dataset import Sample, random_rank


def arrange(
    samples: Sequence[Sample], order: str, limit: int | None, seed: int, classes: int, repeats: int
) -> list[Sample]:
    """From shuffled `samples`, at most `limit` different pictures."""
    by_chance = sorted({sample.label for sample in samples}, key=lambda label: random_rank(label, seed))
    if order == "few-classes":
        samples = [sample for sample in samples if sample.label in by_chance[:classes]]
    chosen = list(samples[:limit])
    if order == "by-class":
        place = {label: number for number, label in enumerate(by_chance)}
        return sorted(chosen, key=lambda sample: place[sample.label])
    if order == "repeated":
        # Copies are not independent trials, so one of a run counts: the last, which the others could mislead.
        return [sample._replace(scored=copy == repeats) for sample in chosen for copy in range(1, repeats + 1)]
    return chosen
