"""Fits a family's `confidence`, `stream_confidence` and `settling` in traits.json, on half 1 of the sets.

TPT_FAST_DATA=... python -m benchmarks.fit siglip2|siglip|clip
"""

import argparse
import json
import random
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.data import SETS
from benchmarks.features import HALF_1, seen
from tpt_fast.methods import Fast
from tpt_fast.methods.propagation.transduction import settle
from tpt_fast.models.traits import TRAITS_FILE, Settling

MODELS = {"siglip2": ("ViT-B-16-SigLIP2", "ViT-B-16"), "siglip": ("ViT-B-16-SigLIP",), "clip": ("ViT-B-16",)}
START = Settling(0.4, 1.5, 5.0, 1.0, 0.1, 4.0, 2.0, 0.2)
STEPS = 60

Half = tuple[Tensor, Tensor, Tensor]
"""The first model's features, `fast`'s logits without its step, and the truth."""


def half_of(name: str, models: tuple[str, ...]) -> Half:
    first, last, method = seen(name, models[0]), seen(name, models[-1]), Fast()
    best, second = first.logits.topk(2).values.unbind(1)
    answers = torch.where(
        (best - second < method.margin)[:, None], first.logits.lerp(last.logits, method.opinion), first.logits
    )
    return first.features[HALF_1], answers[HALF_1], first.truth[HALF_1]


def pasts(truth: Tensor, rng: random.Random) -> Iterator[list[int]]:
    """What a stream may have seen: pictures of all classes, of three, and of some that came one after another."""
    places, classes = range(len(truth)), truth.unique().tolist()
    for _ in range(5):  # the usual case
        yield rng.sample(places, rng.randint(8, min(len(truth), 384)))
    for count in (3, rng.randint(1, len(classes))):
        present = rng.sample(classes, count)
        members = [place for place, label in enumerate(truth.tolist()) if label in present]
        yield rng.sample(members, min(len(members), rng.randint(8, 200)))


def fit_confidence(halves: list[Half]) -> float:
    def loss(confidence: float) -> float:
        return sum(float(F.cross_entropy(confidence * answers, truth)) for _, answers, truth in halves)

    return min((step / 100 for step in range(50, 151)), key=loss)


def fit_settling(halves: list[Half]) -> tuple[Settling, float]:
    logs, rng = torch.tensor([*START, 0.8]).log().requires_grad_(), random.Random(0)
    optimiser = torch.optim.Adam([logs], 0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        for features, logits, truth in halves:
            for past in pasts(truth, rng):
                *constants, confidence = logs.exp()
                centred = logits[past] - logits[past].mean(1, keepdim=True)
                settled = settle(features[past], centred, len(past), Settling(*constants))
                F.cross_entropy(confidence * settled, truth[past]).backward()
        logs.grad.nan_to_num_()  # type: ignore[union-attr]
        optimiser.step()
        schedule.step()
    *constants, confidence = (round(value, 2) for value in logs.exp().tolist())
    return Settling(*constants), confidence


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=MODELS)
    family = parser.parse_args().family
    halves, traits = [half_of(name, MODELS[family]) for name in SETS], json.loads(TRAITS_FILE.read_bytes())
    settling, stream_confidence = fit_settling(halves)
    fitted = {
        "confidence": fit_confidence(halves),
        "stream_confidence": stream_confidence,
        "settling": settling._asdict(),
    }
    traits[family] |= fitted
    TRAITS_FILE.write_text(json.dumps(traits, indent=1) + "\n")
    print(fitted)


if __name__ == "__main__":
    main()
