"""A model before and after a change, in per cent, with the 95% interval of the difference."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.stats import bootstrap
from torch import Tensor
from torchmetrics.detection import MeanAveragePrecision
from torchmetrics.functional.classification import multiclass_jaccard_index
from torchvision.ops import box_convert

from tpt_fast.adapt import Objects
from tpt_fast.evaluate.metrics import paired_difference

RESAMPLES = 200


def top1(before: np.ndarray, after: np.ndarray) -> dict[str, float]:
    """From which answers were right."""
    gain, error = paired_difference(after, before)
    return _figures(before.mean(), after.mean(), gain - error, gain + error)


def by_resampling(
    measure: Callable[[list[Any], list[Any]], float], truth: list[Any], before: list[Any], after: list[Any]
) -> dict[str, float]:
    """For a measure that is no mean over pictures: a paired bootstrap."""

    def gain(places: np.ndarray) -> float:
        drawn, old, new = ([each[int(place)] for place in places] for each in (truth, before, after))
        return measure(new, drawn) - measure(old, drawn)

    drawing = {"n_resamples": RESAMPLES, "method": "percentile", "rng": 0}
    low, high = bootstrap([np.arange(len(truth))], gain, vectorized=False, **drawing).confidence_interval
    return _figures(measure(before, truth), measure(after, truth), low, high)


def mean_average_precision(found: list[Objects], truth: list[dict[str, Tensor]]) -> float:
    """COCO's, over overlaps from 0.5 to 0.95."""
    return float(MeanAveragePrecision(backend="faster_coco_eval")([each._asdict() for each in found], truth)["map"])


def mean_iou(masks: list[Tensor], truth: list[Tensor], classes: int) -> float:
    """Pixels of value `classes` have no label."""
    ours, theirs = torch.stack(masks), torch.stack(truth)
    return float(multiclass_jaccard_index(ours, theirs, classes, ignore_index=classes, validate_args=False))


def read_boxes(picture: Path, shape: Sequence[int], classes: Sequence[int]) -> dict[str, Tensor]:
    """From YOLO's text file for the picture."""
    text = (picture.parent.parent / "labels" / f"{picture.stem}.txt").read_text()
    rows = torch.tensor(list(map(float, text.split()))).view(-1, 5)
    boxes = box_convert(rows[:, 1:], "cxcywh", "xyxy") * torch.tensor([shape[1], shape[0]] * 2)
    return {"boxes": boxes, "labels": torch.tensor(classes)[rows[:, 0].long()]}


def read_mask(picture: Path) -> Tensor:
    return torch.from_numpy(np.array(Image.open(picture.parent.parent / "masks" / f"{picture.stem}.png"))).long()


def _figures(source: float, adapted: float, low: float, high: float) -> dict[str, float]:
    figures = {"source": source, "after": adapted, "gain": adapted - source, "gain_low": low, "gain_high": high}
    return {name: 100 * float(value) for name, value in figures.items()}
