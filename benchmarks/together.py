"""`together` against the default on half 2 of the sets, into benchmarks/results/together.json.

    TPT_FAST_DATA=... python -m benchmarks.together

Its constants were fitted on half 1. Both methods answer from the same cached features.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from benchmarks.data import SETS, save_report
from benchmarks.features import HALF_2, seen
from benchmarks.folders import KINDS, PAIR, Drawn, draw
from tpt_fast import Classifier
from tpt_fast.evaluate.metrics import calibration_error
from tpt_fast.methods.fast import Fast, Looks
from tpt_fast.methods.together import Gathering
from tpt_fast.vision.pictures import Pictures

DRAWS = 30
FEWER_DRAWS = {"all classes": 1, "equal classes": 10, "bursts": 10}


class Encoded(NamedTuple):
    """Stands in for pictures. No set has both few enough labels and large enough pictures for a glance."""

    models: Sequence[Tensor]

    def features(self) -> Tensor:
        return self.models[0][:, None]

    def second(self) -> "Encoded":
        return Encoded(self.models[1:])

    def subset(self, indices: Sequence[int]) -> "Encoded":
        return Encoded([each[list(indices)] for each in self.models])


@functools.cache
def default_logits(name: str) -> Tensor:
    """For the set's whole list of labels, with the prompt step."""
    views = [seen(name, model) for model in PAIR]
    classifier, pictures = Classifier(views[0].labels.labels, device="cpu"), Encoded([view.features for view in views])
    with classifier.engine.device.scope():
        looked = Looks(Fast(), classifier.label_set).from_clean(cast(Pictures, pictures), views[0].features)
    return looked.evidence.logits


def outcomes(name: str, drawn: Drawn) -> Tensor:
    """[N, 4] for the scored pictures: whether `together` is right, its score, and the same for the default."""
    gathering = Gathering(drawn.labels, drawn.features)
    gathering.settle()
    ours = torch.cat([gathering.evidence(part).calibrated for part in gathering.parts])
    is_usual = len(drawn.features) == 2 and len(drawn.labels) == default_logits(name).shape[1]
    is_usual = is_usual and drawn.truth.equal(seen(name, PAIR[0]).truth[drawn.places])
    both = ours, drawn.labels.traits.confidence * (default_logits(name)[drawn.places] if is_usual else drawn.default)
    columns = [column for each in both for column in (each.argmax(1) == drawn.truth, each.softmax(1).amax(1))]
    is_first = drawn.places.diff(prepend=torch.tensor([-1])) != 0
    return torch.stack(columns, dim=1)[is_first & (drawn.truth >= 0) & (drawn.places % 2 == 1)]


def figures(title: str, kind: str, part: slice, models: Sequence[str] = PAIR) -> dict[str, Any]:
    def error(table: Tensor) -> float:
        return 100 * calibration_error([{"correct": right, "score": score} for right, score in table.tolist()])

    sets = {}
    for name in SETS:
        seeds = range(FEWER_DRAWS.get(kind, DRAWS))
        table = torch.cat([outcomes(name, draw(name, kind, seed, part, models)) for seed in seeds])
        ours, _, default, _ = (100 * table.mean(0)).tolist()
        sets[name] = {"answers": len(table), "default": default, "together": ours, "gain": ours - default}
        sets[name] |= {"default_ece": error(table[:, 2:]), "together_ece": error(table[:, :2])}
    means = {field: float(np.mean([row[field] for row in sets.values()])) for field in sets[SETS[0]]}
    summary = "{gain:+.1f}: {default:.1f} to {together:.1f}, ECE {default_ece:.1f} to {together_ece:.1f}"
    print(f"{title:40}", *(f"{row['gain']:+5.1f}" for row in sets.values()), "|", summary.format_map(means), flush=True)
    return {**means, "sets": sets}


def main() -> None:
    whole = slice(None)
    studies: dict[str, tuple[Any, ...]] = {
        "whole set, half 2 scored": ("all classes", whole),
        "three whole classes, half 2 scored": ("three classes", whole),
        **{f"whole set, {model} alone": ("all classes", whole, [model]) for model in PAIR},
        **{f"three classes, {model} alone": ("three classes", HALF_2, [model]) for model in PAIR},
        **{kind: (kind, HALF_2) for kind in KINDS},
    }
    save_report("together", {title: figures(title, *study) for title, study in studies.items()})


if __name__ == "__main__":
    main()
