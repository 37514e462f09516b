"""What the page draws: the scores before and after, and where each view was cut."""

from typing import Any

import torch

from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.prediction import Prediction
from tpt_fast.vision.crops import clean_view
from tpt_fast_kernels.specs import Crop


def explain(prediction: Prediction, predictor: Predictor, top: int) -> dict[str, Any]:
    before = torch.from_numpy(predictor.engine.files.manifest.logit_scale * prediction.cosines).softmax(0).tolist()
    after = torch.from_numpy(prediction.logits).softmax(0).tolist()
    (width, height), framing, plan = prediction.size, predictor.framing, predictor.method.view_plan
    views = [clean_view(height, width, framing)] * predictor.method.uses_clean_view
    views += plan.views(height, width, framing) if plan else ()
    votes = prediction.view_votes
    return {
        "size": prediction.size,
        "scores": [
            {"label": prediction.labels[index], "before": round(before[index], 6), "after": round(after[index], 6)}
            for index in prediction.ranking()[:top]
        ],
        "views": [
            {"box": _box(view.crop, framing.size), "flip": view.crop.flip, "kept": votes is None or bool(votes[n] >= 0)}
            for n, view in enumerate(views[: prediction.views])
        ],
    }


def _box(crop: Crop, size: int) -> list[int]:
    """Left, top, width and height in the picture. A padded view reaches past its edge."""
    across, down = crop.width / crop.scaled_width, crop.height / crop.scaled_height
    box = crop.left + crop.square_left * across, crop.top + crop.square_top * down, size * across, size * down
    return list(map(round, box))
