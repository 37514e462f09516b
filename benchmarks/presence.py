"""Rejection and tags, into benchmarks/results/presence.json; `fit` writes the `presence` constants in traits.json.

    TPT_FAST_DATA=... python -m benchmarks.presence [fit]

The constants are fitted on half 1 of the sets, the COCO photos and CamVid's frames.
All is scored on half 2, and COCO also whole.
"""

import json
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor
from torchmetrics.functional.classification import binary_average_precision

from benchmarks.data import SETS, data_folder, save_report
from benchmarks.features import HALF_1, HALF_2, seen
from benchmarks.scoring import read_boxes, read_mask
from tpt_fast import Classifier, read_labels
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Evidence
from tpt_fast.models.traits import TRAITS_FILE, Presence
from tpt_fast.pipeline.tiles import Tiles
from tpt_fast.pipeline.verdict import findings
from tpt_fast.vision.decode import decode
from tpt_fast.vision.pictures import DecodedPictures

MODELS = {"siglip2": "ViT-B-16-SigLIP2", "clip": "ViT-B-16"}
UNRELATED = {  # the sets whose pictures hardly ever show a set's labels
    "flowers102": ("pets", "eurosat", "cifar10"),
    "pets": ("flowers102", "eurosat", "dtd_lowres"),
    "caltech101": ("flowers102", "pets", "eurosat", "dtd_lowres"),
    "eurosat": ("flowers102", "pets", "caltech101", "cifar10"),
    "dtd_lowres": ("pets", "caltech101", "cifar10"),
    "cifar10": ("flowers102", "eurosat", "dtd_lowres"),
    "imagenet": ("flowers102", "eurosat", "dtd_lowres"),
}
ABSENT_ODDS = 5.0  # how much more often a label that is asked about is taken to be absent than present
SCENE_WEIGHT = 2.0  # of COCO and of the street, in sets
DRAWS, CAMVID_CAR = 200, 8

Case = tuple[Tensor, bool, float]
"""Terms for pairs of a picture and a label, whether those labels are there, and the weight of them all."""


def coco() -> tuple[list[str], list[Path], Tensor]:
    """Its labels and photos, and which are in which."""
    labels = read_labels(data_folder("detection") / "labels.txt")
    paths = sorted((data_folder("detection") / "images").iterdir())
    boxed = (read_boxes(path, (1, 1), range(len(labels)))["labels"] for path in paths)
    return list(labels), paths, torch.stack([each.bincount(minlength=len(labels)) > 0 for each in boxed])


def street_crops(half: slice) -> Iterator[tuple[Tensor, bool]]:
    """Parts of CamVid's frames, as a camera's regions would be, with whether a car is in each."""
    for path in sorted((data_folder("segmentation") / "images").iterdir())[half]:
        pixels, is_car, rng = decode(path), read_mask(path) == CAMVID_CAR, random.Random(path.name)
        for _ in range(12):
            side = rng.uniform(0.3, 0.5)
            starts = rng.uniform(0.3, 1 - side), rng.uniform(0, 1 - side)
            window = tuple(slice(int(a * n), int((a + side) * n)) for a, n in zip(starts, is_car.shape, strict=True))
            if not 0 < (covered := float(is_car[window].float().mean())) < 0.03:
                yield pixels[window].contiguous(), covered > 0


def terms(labels: LabelSet, features: Tensor) -> Tensor:
    """[..., C, 5]: what the log odds are linear in."""
    logits = labels.logit_scale * features @ labels.best_text.T
    bars = [labels.background.bar(features, Presence(*unit)) for unit in torch.eye(5)[:4].tolist()]
    columns = [slope * (logits - height) for height, slope in bars]
    columns[0] *= bool(labels.background.logit_bias)
    return torch.stack([*columns, -torch.ones_like(logits)], -1)


def cases(model: str) -> Iterator[Case]:
    for name in SETS:
        labels, features, truth = seen(name, model)
        yield terms(labels, features)[range(len(truth)), truth][HALF_1], True, 1.0
        for other in UNRELATED[name]:
            unrelated = terms(labels, seen(other, model).features[HALF_1][:90])[:, truth.unique()]
            yield unrelated.flatten(0, 1), False, 1 / len(UNRELATED[name])


def fit(model: str) -> dict[str, Presence]:
    """Tiles are fitted second, and on COCO alone."""
    (names, paths, is_there), (crops, has_car) = coco(), zip(*street_crops(HALF_1), strict=True)
    classifier, is_there = Classifier(names, model, device="cpu"), is_there[HALF_1]
    views = DecodedPictures([decode(path) for path in paths[HALF_1]], classifier.eyes).features(Tiles())
    in_coco = terms(classifier.label_set, views).transpose(1, 2)  # [photos, C, views, 5]
    in_street = terms(classifier.label_set, DecodedPictures(crops, classifier.eyes).features()[:, 0])
    in_street = in_street[:, names.index("car")]
    street = [(in_street[torch.tensor(has_car) == truth], truth, SCENE_WEIGHT) for truth in (True, False)]
    groups = [
        *cases(model),
        *street,
        *((in_coco[is_there == truth][:, 0], truth, SCENE_WEIGHT) for truth in (True, False)),
    ]
    whole = minimised(lambda weights: loss_of([(each @ weights, truth, share) for each, truth, share in groups]))

    def tiled_loss(weights: Tensor) -> Tensor:
        best = (in_coco[:, :, 0] @ whole).maximum((in_coco[:, :, 1:] @ weights).amax(2))
        return loss_of([(best[is_there == truth], truth, 1.0) for truth in (True, False)])

    found = {"presence": whole, "tile_presence": minimised(tiled_loss)}
    return {key: Presence(*(round(each, 2) for each in weights.tolist())) for key, weights in found.items()}


def loss_of(groups: Sequence[Case]) -> Tensor:
    """Here the groups hold log odds."""
    losses = [
        weight * (F.softplus(-odds) if truth else ABSENT_ODDS * F.softplus(odds)).mean()
        for odds, truth, weight in groups
    ]
    return torch.stack(losses).sum()


def minimised(loss: Callable[[Tensor], Tensor]) -> Tensor:
    """No weight but the offset is negative, so that a higher logit never means a lower chance."""
    bounds = [(0, None)] * 4 + [(None, None)]

    def with_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        gradient, value = torch.func.grad_and_value(loss)(torch.tensor(values).float())
        return float(value), gradient.double().numpy()

    return torch.tensor(minimize(with_gradient, [0, 1.5, 0, 0, 4], jac=True, bounds=bounds).x).float()


def rejection(name: str, model: str) -> dict[str, float]:
    """With five labels. A label's presence does not depend on the others, so one table serves every draw."""
    (labels, features, truth), rng = seen(name, model), random.Random(0)

    def are_there(features: Tensor) -> Tensor:
        logits = labels.logits(features[HALF_2], labels.best_text)
        return findings(labels, Evidence(logits, logits, features[HALF_2], labels.best_text, [])).presence >= 0.5

    own, others = are_there(features), [are_there(seen(other, model).features) for other in UNRELATED[name]]
    draws = [rng.sample(truth.unique().tolist(), 5) for _ in range(DRAWS)]
    kept = torch.cat([own[torch.isin(truth[HALF_2], torch.tensor(five))][:, five].any(1) for five in draws])
    let_in = np.mean([float(each[:, five].any(1).float().mean()) for each in others for five in draws])
    return {"keeps": 100 * float(kept.float().mean()), "rejects": 100 * (1 - float(let_in))}


def tagging(model: str, tags: bool, part: slice) -> dict[str, float]:
    names, paths, is_there = coco()
    paths, is_there = paths[part], is_there[part]
    predictions = Classifier(names, model, device="cpu", tags=tags).classify_many(paths)
    presence = torch.from_numpy(np.array([each.presence for each in predictions]))
    precisions = [binary_average_precision(*each) for each in zip(presence.T, is_there.T, strict=True) if each[1].any()]
    found = presence >= 0.5
    shares = torch.stack(precisions), is_there[found], found[is_there]
    return {
        key: 100 * float(each.float().mean()) for key, each in zip(("mAP", "precision", "recall"), shares, strict=True)
    }


def yes_or_no(model: str) -> dict[str, float]:
    crops, truth = zip(*street_crops(HALF_2), strict=True)
    answers = Classifier(["car", "no car"], model, device="cpu").classify_many(crops)
    said, has_car = np.array([each.label == "car" for each in answers]), np.array(truth)
    found, false = 100 * float(said[has_car].mean()), 100 * float(said[~has_car].mean())
    return {"with_a_car": sum(truth), "found": found, "without": truth.count(False), "false_alarms": false}


def main() -> None:
    if sys.argv[1:] == ["fit"]:
        traits, fitted = json.loads(TRAITS_FILE.read_bytes()), {family: fit(model) for family, model in MODELS.items()}
        for family in traits:  # the first SigLIP takes its successor's
            traits[family] |= {key: each._asdict() for key, each in fitted.get(family, fitted["siglip2"]).items()}
        TRAITS_FILE.write_text(json.dumps(traits, indent=1) + "\n")
        return print(fitted)
    report: dict[str, Any] = {}
    for model in MODELS.values():
        report[model] = {
            "rejection": {name: rejection(name, model) for name in SETS},
            "coco": {
                f"{views}, {name}": tagging(model, tags, part)
                for views, tags in (("one view", False), ("tiles", True))
                for name, part in (("all", slice(None)), ("half 2", HALF_2))
            },
            "street crops": yes_or_no(model),
        }
        print(model, json.dumps(report[model], indent=1), flush=True)
    return save_report("presence", report)


if __name__ == "__main__":
    main()
