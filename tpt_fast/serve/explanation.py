"""What the page shows beside a result row. Only this file of the server looks inside a classifier or a method."""

import io
from typing import Any

import torch
from PIL import Image

from tpt_fast.classifier import Classifier
from tpt_fast.methods import METHODS, Method, describe_method, has_memory
from tpt_fast.pipeline.tiles import Tiles
from tpt_fast.prediction import Prediction
from tpt_fast.stream import Stream
from tpt_fast.vision.crops import Framing, View, clean_view
from tpt_fast.vision.decode import read
from tpt_fast_kernels.specs import Crop

PREVIEW_SIDE = 1024


def describe(classifier: Classifier) -> dict[str, Any]:
    own, framing = describe_method(classifier.method), classifier.framing
    costs = {
        name: {
            "views": least_views(method),
            "most_views": max(least_views(method), len(_views(method, framing.size, framing.size, framing))),
            "memory": has_memory(method),
        }
        for name, method in ({own: classifier.method} | METHODS).items()
    }
    model, labels = "+".join(classifier.models), list(classifier.labels)
    return {"model": model, "labels": labels, "method": own, "methods": list(METHODS), "costs": costs}


def least_views(method: Method) -> int:
    return method.views_at_once


def preview(image: bytes) -> bytes:
    """A JPEG of the picture as a classifier reads it. Browsers know fewer formats, and turn some differently."""
    picture, jpeg = Image.fromarray(read(image, view_size=PREVIEW_SIDE // 4).pixels.numpy()), io.BytesIO()
    picture.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    picture.save(jpeg, "JPEG", quality=90)
    return jpeg.getvalue()


def explain(prediction: Prediction, predictor: Classifier | Stream, top: int) -> dict[str, Any]:
    """The scores before and after, and where each view was cut."""
    before = torch.from_numpy(predictor.engine.files.manifest.logit_scale * prediction.cosines).softmax(0).tolist()
    after = torch.from_numpy(prediction.logits).softmax(0).tolist()
    if predictor.labels.absent or len(predictor.labels) == 1:  # the words alone give no such scores
        before = after = prediction.scores.tolist()
    (width, height), framing, votes = prediction.size, predictor.framing, prediction.view_votes
    tiles = len(Tiles().views(height, width, framing)) * predictor.settings.tags
    views = _views(predictor.method, height, width, framing)[: 1 if prediction.models[1:] else prediction.views - tiles]
    return {
        "size": prediction.size,
        "scores": [
            {"label": prediction.labels[index], "before": round(before[index], 6), "after": round(after[index], 6)}
            for index in prediction.ranking()[:top]
        ],
        "views": [
            {"box": _box(view.crop, framing.size), "flip": view.crop.flip, "kept": votes is None or bool(votes[n] >= 0)}
            for n, view in enumerate(views)
        ],
    }


def _views(method: Method, height: int, width: int, framing: Framing) -> list[View]:
    """All that it may take of one picture."""
    first, plan = [clean_view(height, width, framing)] * method.uses_clean_view, method.view_plan
    return [*first, *(plan.views(height, width, framing) if plan else ())]


def _box(crop: Crop, size: int) -> list[int]:
    """Left, top, width and height in the picture. A padded view reaches past its edge."""
    across, down = crop.width / crop.scaled_width, crop.height / crop.scaled_height
    box = crop.left + crop.square_left * across, crop.top + crop.square_top * down, size * across, size * down
    return list(map(round, box))
