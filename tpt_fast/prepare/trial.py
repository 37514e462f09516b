"""The job of `pipeline.trial`: views, towers, kernels and graphs on one route, against the CPU."""

import sys
from typing import TYPE_CHECKING

from tpt_fast.runtime.child import parent_s_job

if TYPE_CHECKING:
    from torch import Tensor

    from tpt_fast.pipeline.engine import Engine

_LARGEST_ERRORS = {
    "features": 0.05,
    "features in a batch": 0.05,
    "label features": 0.05,
    "exact step": 0.3,
    "step on close calls": 0.3,
}
"""Relative to each result's length. A step follows its gradient's sign, so rounding changes it more."""


def answers(engine: "Engine") -> dict[str, "Tensor"]:
    """The two steps are given as the change that they make in the logits."""
    import torch

    from tpt_fast.classifier import Classifier
    from tpt_fast.models import photos
    from tpt_fast.vision.decode import decode
    from tpt_fast.vision.pictures import DecodedPictures

    pictures = [decode(path) for path in photos.FOR_CHECKING[:2]]
    classifier = Classifier(photos.CAPTIONS[:4], engine, "zero-shot", prompt="a picture of a {}.")

    def logits(method: str) -> "Tensor":
        tuner = classifier.with_method(method)
        return torch.stack([torch.from_numpy(tuner.classify(picture).logits) for picture in pictures])

    with engine.device.scope():
        batch = DecodedPictures(list(map(engine.device.upload, pictures)), classifier.eyes)
        features = {
            "features": batch.subset([1]).features().cpu(),
            "features in a batch": batch.features().cpu(),
            "label features": classifier.label_set.tuning.start.features.cpu(),
        }
    return features | {
        "exact step": logits("tpt-kl:views=2,keep=1,kl=1") - logits("zero-shot"),
        "step on close calls": logits("fast:margin=99,damping=1") - logits("fast:margin=99,damping=0"),
    }


def disagreement(found: dict[str, "Tensor"], expected: dict[str, "Tensor"]) -> str | None:
    for name, allowed in _LARGEST_ERRORS.items():
        error = float((found[name] - expected[name]).norm() / expected[name].norm())
        if not error <= allowed:
            return f"it differs from the CPU in its {name}, by {error:.0%}"
    return None


def main() -> None:
    fields, way = parent_s_job()

    from tpt_fast.models.source import ModelSource
    from tpt_fast.pipeline.engine import Route, engine_for

    source, route = ModelSource(*fields), Route(*way)
    try:
        found = answers(engine_for(source, route))
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split())[:500])
    sys.exit(disagreement(found, answers(engine_for(source, Route("cpu", "torch", "fp32")))))


if __name__ == "__main__":
    main()
