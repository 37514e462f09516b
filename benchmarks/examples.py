"""Example pictures against words alone and two other rules, into benchmarks/results/examples.json.

    TPT_FAST_DATA=... python -m benchmarks.examples [--half 1]

The labels are a set's classes that have pictures. Examples come from the other half first, and the rest of this half
is scored. imagenet has one picture a class, so it has none to spare. No rule takes `fast`'s prompt step.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.data import SETS, save_report
from benchmarks.features import seen
from tpt_fast import Classifier, Prediction
from tpt_fast.methods import Fast
from tpt_fast.pipeline.lessons import Lesson
from tpt_fast.pipeline.verdict import Judge

METHOD, DRAWS = Fast(damping=0), 40


class Case(NamedTuple):
    shots: int
    every: int = 1
    """Every nth class has examples."""
    is_named: bool = True
    """If not, those classes are called `class 7` and the like."""
    are_mistakes: bool = False
    """The examples are `shots` pictures in all that the words get wrong."""


CASES = {
    "1 a class": Case(1),
    "3 a class": Case(3),
    "3 for half the classes": Case(3, 2),
    "3 for a tenth": Case(3, 10),
    "5 corrections": Case(5, are_mistakes=True),
    "3 a class, no words": Case(3, is_named=False),
    "3 and no words for a tenth": Case(3, 10, is_named=False),
}


class Known(NamedTuple):
    """Pictures whose features under each model are at hand."""

    by_model: Sequence[Tensor]

    def features(self) -> Tensor:
        return self.by_model[0][:, None]

    def glances(self) -> dict[int, Tensor]:
        return {}

    def second(self) -> "Known":
        return Known(self.by_model[1:])

    def subset(self, indices: Sequence[int]) -> "Known":
        return Known([each[indices] for each in self.by_model])


def ours(classifier: Classifier, shown: Known, owners: Tensor, asked: Known) -> list[Prediction]:
    stream, keys = classifier.stream(), [engine.files.source.key for engine in classifier.engines]
    stream.lessons = tuple(
        Lesson("", classifier.labels[owner], dict(zip(keys, features, strict=True)))
        for owner, *features in zip(owners.tolist(), *shown.by_model, strict=True)
    )
    evidence = METHOD.prepare(stream.label_set)(asked)  # type: ignore[arg-type]
    return Judge(stream.label_set, stream.settings, stream.models, "")(evidence, [(0, 0)] * len(evidence.logits))


def nearest_example(classifier: Classifier, shown: Known, owners: Tensor, asked: Known) -> Tensor:
    """The rule of version 0.1, under the pair."""
    opinions, both = [], (classifier.label_set, classifier.label_set.second or classifier.label_set)
    for labels, examples, features in zip(both, shown.by_model, asked.by_model, strict=True):
        distances, words = 1 - features @ examples.T, labels.logits(features, labels.best_text)
        kind = 8 * torch.exp(-5 * distances)
        each = 15 * torch.exp(-20 * distances) + kind - kind.amax(1, keepdim=True)
        opinions.append(words + (0 * words).scatter_reduce(1, owners.expand_as(each), each, "amax", include_self=False))
    is_close = -opinions[0].topk(2).values.diff() < METHOD.margin
    return torch.where(is_close, opinions[0].lerp(opinions[1], METHOD.opinion), opinions[0]).argmax(1)


def logistic_regression(shown: Known, owners: Tensor, asked: Known, penalty: float) -> Tensor:
    """On both models' features, side by side."""
    examples, head = (
        torch.cat([*shown.by_model], 1),
        torch.nn.Linear(sum(e.shape[1] for e in shown.by_model), int(owners.max()) + 1),
    )
    optimiser = torch.optim.LBFGS(
        list(map(torch.nn.init.zeros_, head.parameters())), max_iter=60, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.cross_entropy(head(examples), owners, reduction="sum") + penalty / 2 * head.weight.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return head(torch.cat([*asked.by_model], 1)).argmax(1)


def draw(case: Case, truth: list[int], is_wrong: list[bool], half: int, rng: random.Random) -> list[int]:
    order = sorted(range(len(truth)), key=lambda place: (place % 2 == half, rng.random()))
    if case.are_mistakes:
        return [place for place in order if is_wrong[place]][: case.shots]
    chosen = range(rng.randrange(case.every) * case.is_named, max(truth) + 1, case.every)
    return [place for label in chosen for place in [each for each in order if truth[each] == label][: case.shots]]


def scored(name: str, case: Case, half: int) -> dict[str, float]:
    sets, rng = [seen(name, model) for model in ("ViT-B-16-SigLIP2", "ViT-B-16")], random.Random(0)
    (classes, truth), pictures = sets[0].truth.unique(return_inverse=True), Known([each.features for each in sets])
    names = [
        sets[0].labels.labels[label] if case.is_named or n % case.every else f"class {n}"
        for n, label in enumerate(classes.tolist())
    ]
    classifier = Classifier(names, method=METHOD, device="cpu")
    alone = torch.tensor([each.index for each in ours(classifier, pictures.subset([]), truth[:0], pictures)])
    right, gains, scores = defaultdict[str, list[bool]](list), defaultdict[int, list[int]](list), []
    kept = []
    for _ in range(DRAWS):
        chosen = draw(case, truth.tolist(), (alone != truth).tolist(), half, rng)
        rest = sorted({*range(half, len(truth), 2)} - {*chosen})
        task = pictures.subset(chosen), truth[chosen], pictures.subset(rest)
        predictions = ours(classifier, *task)
        answers = {"words": alone[rest], "ours": torch.tensor([each.index for each in predictions])}
        answers["nearest example"] = nearest_example(classifier, *task)
        if case.every == 1 and not case.are_mistakes:
            answers |= {f"logistic regression {each}": logistic_regression(*task, each) for each in (0.1, 0.01, 0.001)}
        for rule, answer in answers.items():
            right[rule] += (answer == truth[rest]).tolist()
        for place, found in zip(rest, answers["ours"], strict=True):
            gains[place].append(int(found == truth[place]) - int(alone[place] == truth[place]))
        scores += [each.score for each in predictions]
        kept += [bool(each.tags) for each in predictions]
    by_picture = [np.mean(each) for each in gains.values()]
    figures = {rule: np.mean(each) for rule, each in right.items()}
    figures |= {"gain_error": 1.96 * np.std(by_picture) / len(by_picture) ** 0.5, "mean_score": np.mean(scores)}
    figures["kept_by_reject"] = np.mean(kept)
    return {key: 100 * float(value) for key, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", type=int, choices=(1, 2), default=2, help="half 1 is for choosing, and is not saved")
    half, report = parser.parse_args().half, dict[str, Any]()
    for title, case in CASES.items():
        sets = {name: scored(name, case, half - 1) for name in SETS if name != "imagenet"}
        means = {
            key: float(np.mean([row[key] for row in sets.values()])) for key in sets["pets"] if key != "gain_error"
        }
        report[title] = means | {"sets": sets}
        gains = (f"{name} {row['ours'] - row['words']:+.1f} ± {row['gain_error']:.1f}" for name, row in sets.items())
        print(f"{title}:", *(f"{key} {value:.1f};" for key, value in means.items()), "\n   ", *gains, flush=True)
    if half == 2:
        save_report("examples", report)


if __name__ == "__main__":
    main()
