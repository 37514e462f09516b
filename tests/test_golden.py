"""The TPT authors' outputs on fixed views."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support import Remembering, pillow_crop
from tpt_fast import Classifier, read_labels
from tpt_fast.pipeline.runtime import load_engine
from tpt_fast.vision.crops import Framing, View, clean_view
from tpt_fast.vision.decode import decode
from tpt_fast.vision.views import Request
from tpt_fast_kernels.specs import Crop

RECIPES = {"tpt": "tpt", "tpt-kl": "entropy_kl", "tpt-vote": "majority"}


class Case:
    def __init__(self, shared, name):
        self.stored = np.load(shared / "golden" / f"{name}.npz")
        self.model = str(self.stored["model"])
        self.labels = read_labels(shared / "data" / str(self.stored["labels"]))
        self.image = Image.open(shared / "data" / str(self.stored["image"])).convert("RGB")
        self.crops = self.stored["crops"].tolist()
        self.views = [self.image, *(pillow_crop(self.image, *crop) for crop in self.crops)]

    def selected(self, key):
        return sorted(self.stored["majority_selected" if key == "majority" else "tpt_selected"])

    def results(self, engine):
        classifier = Classifier(self.labels, engine.wrapped(Remembering), "zero-shot")
        for method, key in RECIPES.items():
            yield key, classifier.with_method(method).classify_views(self.views), self.stored[f"{key}_logits"]


class Fp32Accumulation(TorchDispatchMode):
    """fp16 products as tensor cores do them: summed in fp32, then rounded. A CPU's own are up to 200 times slower."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if (
            operator.__name__.split(".")[0] in ("mm", "addmm", "bmm", "convolution")
            and arguments[0].dtype == torch.half
        ):
            return operator(*(a.float() if torch.is_tensor(a) else a for a in arguments), **(options or {})).half()
        return operator(*arguments, **(options or {}))


@pytest.fixture(scope="module", params=["eurosat-vit-b-32", "flowers102-vit-b-16", "pets-vit-b-16", "pets-rn50"])
def case(request, shared):
    return Case(shared, request.param)


def test_logits_and_selection(case):
    for key, prediction, expected in case.results(load_engine(case.model, "cpu")):
        np.testing.assert_allclose(prediction.logits, expected, rtol=0, atol=0.05, err_msg=key)
        assert np.flatnonzero(prediction.view_votes >= 0).tolist() == case.selected(key)


def test_our_own_views_give_the_stored_features(case):
    picture = decode(case.image)
    crops = [View(Crop(*crop[:4], 224, 224, flip=bool(crop[4]))) for crop in case.crops]
    views = [clean_view(*picture.shape[:2], Framing(224, "crop", 0)), *crops]
    features = load_engine(case.model, "cpu").vision([Request(picture, views)])
    assert torch.cosine_similarity(features, torch.from_numpy(case.stored["features"])).min() >= 0.999


def check_half(case, engine):
    for key, prediction, expected in case.results(engine):
        assert "fp16" in prediction.backend
        assert prediction.index == expected.argmax(), key
        swapped = list(set(np.flatnonzero(prediction.view_votes >= 0)) ^ set(case.selected(key)))
        if swapped:  # one case's sixth and seventh views tie to four decimals, and another view makes another step
            entropies = torch.distributions.Categorical(logits=torch.tensor(case.stored["view_logits"])).entropy()
            assert np.ptp(entropies[swapped].numpy()) < 0.02, key
        else:
            moved = np.abs(expected - case.stored["view_logits"][0]).max()
            assert np.abs(prediction.logits - expected).max() < 0.25 * moved, key  # a lost gradient would miss by all


def test_half_precision_keeps_the_answers(case):
    engine = load_engine(case.model, "cpu", "torch", "fp16")
    with Fp32Accumulation():
        check_half(case, engine)


def test_the_fp16_graph_keeps_the_answers(shared):
    engine = load_engine("ViT-B-32", "cpu", "onnxruntime", "fp16")
    with Fp32Accumulation():
        check_half(Case(shared, "eurosat-vit-b-32"), engine)
