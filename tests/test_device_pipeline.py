"""The GPU's path on a model with random weights. Without a GPU it runs on the CPU, with Triton's interpreter."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support import seeded_randn
from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_frame, made_up_labels
from tpt_fast.errors import DeviceError
from tpt_fast.methods import parse_method
from tpt_fast.pipeline.engine import load_engine
from tpt_fast.runtime.device import Device
from tpt_fast.text.tower import _attend
from tpt_fast_kernels import triton_kernels

pytestmark = pytest.mark.gpu

NAMES = made_up_labels(30)
FRAMES = [made_up_frame(96 + 7 * seed, 70, seed) for seed in range(3)]


@pytest.fixture(scope="module", params=["torch", "onnxruntime"])
def half_engine(request, tiny_model, where):
    pytest.importorskip("triton")
    try:
        engine = load_engine(tiny_model, str(where), request.param, "fp16")
    except DeviceError as error:
        if request.param == "torch" or where.type == "cpu":
            raise
        pytest.skip(str(error))
    engine.device.kernels = triton_kernels()
    return engine


@pytest.fixture(scope="module")
def reference(tiny_model):
    return load_engine(tiny_model, "cpu", "torch")


@pytest.mark.parametrize(
    "method",
    [
        "zero-shot",
        "tpt-kl:views=4,keep=0.5",
        "tpt:views=3,keep=1,steps=2,augmix=true",
        "fast:margin=99,int8=false,damping=2",
    ],
)
def test_half_precision_and_triton_agree_with_the_cpu_path(half_engine, reference, method):
    classifier = Classifier(NAMES, half_engine, method)
    assert classifier.backend.endswith("fp16, triton kernels")
    expected = Classifier(NAMES, reference, method)
    unmoved = expected.with_method(method if method == "zero-shot" else f"{method},lr=0")
    for frame, batched in zip(FRAMES, classifier.classify_many(FRAMES), strict=True):
        logits = expected.classify(frame).logits
        np.testing.assert_allclose(batched.logits, logits, atol=0.15)
        if batched.tuned:  # or a lost gradient could pass
            assert np.abs(logits - unmoved.classify(frame).logits).max() > 0.3


def test_a_replay_forgets_the_last_picture(half_engine, where):
    classifier = Classifier(NAMES, half_engine, "tpt-kl:views=3")
    first, other = classifier.classify(FRAMES[0]), classifier.classify(FRAMES[1])
    again = classifier.classify(torch.from_numpy(FRAMES[0]).to(where))
    np.testing.assert_allclose(again.logits, first.logits, atol=0.01)
    assert np.abs(first.logits - other.logits).max() > 0.1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA graphs need a GPU")
def test_replays_follow_their_input_and_outlive_other_graphs(where):
    device = Device(where)
    with device.scope():
        weight = seeded_randn(4096, 64).to(where)
        project = device.replayable(lambda x: (x @ weight,))
        inputs = [seeded_randn(rows, 4096, seed=seed).to(where) for seed, rows in enumerate([*range(1, 11), 10, 5, 1])]
        results = []
        for x in inputs:  # more shapes than graphs are kept
            results += project(x)
            torch.cuda.empty_cache()
        torch.testing.assert_close(results, [x @ weight for x in inputs], atol=1e-2, rtol=1e-3)


def test_the_gpus_attention_call_has_the_right_shapes():
    query, key = (torch.empty(3, 8, length, 64, device="meta", requires_grad=True) for length in (41, 56))
    mixed = _attend(query, key, key, torch.empty(3, 1, 41, 56, device="meta"))
    assert [gradient.shape for gradient in torch.autograd.grad(mixed.sum(), (query, key))] == [query.shape, key.shape]


class NoWaiting(TorchDispatchMode):
    """Fails on whatever would read a GPU's value on the host, or upload one, and so break a CUDA graph."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name = operator.__name__.split(".")[0]
        assert name not in ("_local_scalar_dense", "nonzero", "masked_select", "bincount", "equal", "lift_fresh"), name
        if name.startswith("index") and isinstance(arguments[1], list):
            assert all(index is None or index.dtype != torch.bool for index in arguments[1])
        return operator(*arguments, **(options or {}))


@pytest.mark.parametrize("method", ["tpt-kl:steps=2", "tpt-vote", "c-tpt"])
def test_the_prompt_step_never_waits_for_the_device(reference, method):
    labels = Classifier(NAMES, reference, method).label_set
    views = torch.nn.functional.normalize(seeded_randn(16, 32), dim=-1)
    with reference.device.scope(), NoWaiting():
        logits, *_ = parse_method(method).step(labels, labels.start, views)
    assert logits.isfinite().all()
