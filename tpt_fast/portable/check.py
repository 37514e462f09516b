"""A portable file beside the library, on real photos, before it is kept.

Rounding in int8 is chaotic, and a score may turn on a hair's breadth. So the tower's features need only be close to the
library's, and the scores must be the library's for those very features.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from tpt_fast.errors import BundleError
from tpt_fast.methods import Ensemble, Fast
from tpt_fast.models import photos
from tpt_fast.pipeline.engine import Engine
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.pipeline.verdict import Judge
from tpt_fast.portable.head import OUTPUTS
from tpt_fast.prediction import Prediction
from tpt_fast.vision.decode import decode
from tpt_fast.vision.ort_encoder import CPU
from tpt_fast.vision.pictures import DecodedPictures
from tpt_fast.vision.views import Request

_LEAST_COSINE = {"int8": 0.95, "fp32": 0.999}
_LARGEST_ERROR = 0.01  # in a score, or in presence


def check_against_library(model: bytes, predictor: Predictor, engine: Engine) -> None:
    """The file runs with none of our session options, as it will for its users."""
    pictures = [decode(path) for path in photos.FOR_CHECKING]
    pictures += [pictures[0][::8, ::8].contiguous(), pictures[1][:16].contiguous()]  # framed in other ways
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(model, providers=[CPU])
    runs = [session.run(OUTPUTS, {"image": picture.numpy()}) for picture in pictures]
    scores, presence, embeddings = map(np.stack, zip(*runs, strict=True))

    with engine.device.scope():
        seen = DecodedPictures(pictures, [predictor.eyes[0]._replace(encode=engine.vision)]).features()[:, 0]
    if not (cosine := (seen.numpy() * embeddings).sum(1).min()) >= _LEAST_COSINE[engine.device.precision]:
        raise _refusal(f"its features have a cosine of {cosine:.4f} to the library's")

    expected = _first_looks(predictor, pictures, torch.from_numpy(embeddings))
    for name, found in (("scores", scores), ("presence", presence)):
        if not (error := np.abs(found - [getattr(each, name) for each in expected]).max()) <= _LARGEST_ERROR:
            raise _refusal(f"its output `{name}` is {error:.3f} from the library's")


class _Known(NamedTuple):
    """In the place of a tower."""

    features: Tensor
    name: str = "the portable file"

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        return self.features


def _first_looks(predictor: Predictor, pictures: Sequence[Tensor], features: Tensor) -> list[Prediction]:
    labels = predictor.label_set
    method = Fast(margin=0, glance=0, damping=0) if predictor.method.is_ours else Ensemble(templates=labels.templates)
    with labels.device.scope():
        eye = predictor.eyes[0]._replace(encode=_Known(features.to(labels.device.where)))
        evidence = method.prepare(labels)(DecodedPictures(pictures, [eye]))
        judge = Judge(labels, predictor.settings, predictor.models, predictor.backend)
        return judge(evidence, [(each.shape[1], each.shape[0]) for each in pictures])


def _refusal(reason: str) -> BundleError:
    return BundleError(f"the portable file failed its check, and was not written: {reason}")
