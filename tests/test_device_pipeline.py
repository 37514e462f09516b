"""The GPU's path on models with random weights. Without a GPU it runs on the CPU, with Triton's interpreter."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support import seeded_randn
from tpt_fast import Classifier, Label
from tpt_fast.bench.inputs import made_up_frame, made_up_labels
from tpt_fast.errors import DeviceError
from tpt_fast.labels.names import Labels
from tpt_fast.methods import METHODS, parse_method
from tpt_fast.models.source import ModelSource
from tpt_fast.pipeline.engine import Route, engine_for
from tpt_fast.runtime.device import Device
from tpt_fast_kernels.specs import AdamW

pytestmark = pytest.mark.gpu

ON_GPU = torch.cuda.is_available()
NAMES = made_up_labels(30 if ON_GPU else 5)
FRAMES = [made_up_frame(96 + 7 * seed, 70, seed) for seed in range(3 if ON_GPU else 2)]
TUNED = ["tpt-kl:views=4,keep=0.5", "tpt:views=3,keep=1,steps=2,augmix=true", "fast:margin=99,damping=2"]
OTHERS = [f"{name}:views=4,keep=1" if hasattr(each, "keep") else name for name, each in METHODS.items()]


@pytest.fixture(autouse=True)
def short_vocabulary(monkeypatch):
    """The interpreter would take minutes over the hundred words that presence is judged by."""
    things, places = ["dog", "car"], ["lawn"]
    monkeypatch.setattr("tpt_fast.labels.presence._THINGS", things)
    monkeypatch.setattr("tpt_fast.labels.presence._EMPTY_PLACES", places)
    monkeypatch.setattr("tpt_fast.labels.label_set.VOCABULARY", Labels.of(things + places))


def engine_on(model, *route):
    return engine_for(ModelSource.parse(model), Route(*route))


@pytest.fixture(scope="module", params=["torch", "onnxruntime"])
def half_engine(request, tiny_model, where):
    pytest.importorskip("triton")
    try:
        return engine_on(tiny_model, str(where), request.param, "fp16", True)
    except DeviceError as error:
        if request.param == "torch" or where.type == "cpu":
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def reference(tiny_model):
    return engine_on(tiny_model, "cpu", "torch", "fp32")


def check_agreement(engines, references, method):
    classifier, expected = (Classifier(NAMES, each, method) for each in (engines, references))
    assert classifier.backend.endswith("fp16, triton kernels")
    found, exact = ([each.logits for each in by.classify_many(FRAMES)] for by in (classifier, expected))
    np.testing.assert_allclose(found, exact, atol=0.15)
    if method in TUNED:  # or a lost gradient could pass
        unmoved = [each.logits for each in expected.with_method(f"{method},lr=0").classify_many(FRAMES)]
        assert np.abs(np.array(exact) - unmoved).max(1).min() > 0.3


@pytest.mark.parametrize("method", ["zero-shot", *TUNED, *OTHERS * ON_GPU])
def test_half_precision_and_triton_agree_with_the_cpu_path(half_engine, reference, method):
    if not ON_GPU and method != "zero-shot" and "onnxruntime" in half_engine.vision.name:
        pytest.skip("the interpreter is slow, and the text path is the same on both back ends")
    check_agreement(half_engine, reference, method)


@pytest.mark.parametrize("paired", [False, True])
def test_so_do_siglip_and_a_pair(tiny_siglip, tiny_model, where, paired):
    pytest.importorskip("triton")
    models = [tiny_siglip, tiny_model][: 1 + paired]
    engines = tuple(engine_on(model, str(where), "torch", "fp16", True) for model in models)
    check_agreement(engines, tuple(engine_on(model, "cpu", "torch", "fp32") for model in models), "fast:margin=99")


@pytest.mark.skipif(not ON_GPU, reason="CUDA graphs need a GPU")
@pytest.mark.parametrize("method", TUNED)
def test_replays_forget_the_last_picture_in_threads_side_by_side(half_engine, where, method):
    def answers(shift):
        classifier = Classifier(NAMES, half_engine, method)  # so that threads capture while others replay
        alone = [classifier.classify(frame).logits for frame in FRAMES[shift:] + FRAMES[:shift]]
        batched = classifier.classify_many([torch.from_numpy(frame).to(where) for frame in FRAMES] * (1 + shift))
        return np.roll(alone, shift, axis=0), [each.logits for each in batched][-len(FRAMES) :]

    expected = answers(0)[0]
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(answers, [0, 1, 2] * 3):
            np.testing.assert_allclose(found, [expected, expected], atol=0.1)
    assert np.abs(expected[0] - expected[1]).max() > 0.2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA graphs need a GPU")
def test_replays_follow_their_input_and_outlive_other_graphs(where):
    device = Device(where, "fp16")
    with device.scope():
        weight = seeded_randn(4096, 64).to(where)
        project = device.replayable(lambda x: (x[..., :4096] @ weight,))
        inputs = [seeded_randn(1 + n % 7, 4096 + n, seed=n).to(where) for n in [*range(30), 10, 5, 1]]
        results = []
        for x in inputs:  # more shapes than graphs are kept
            results += project(x)
            torch.cuda.empty_cache()
        torch.testing.assert_close(results, [x[:, :4096] @ weight for x in inputs], atol=1e-2, rtol=1e-3)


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
    views, start = torch.nn.functional.normalize(seeded_randn(2, 16, 32), dim=-1), labels.tuning.start
    with reference.device.scope(), NoWaiting():
        together = parse_method(method).step(labels, start, views)[0]
        alone = [parse_method(method).step(labels, start, each)[0] for each in views.split(1)]
    torch.testing.assert_close(together, torch.cat(alone), atol=0.02, rtol=0)


@pytest.mark.parametrize("model", ["tiny_model", "tiny_siglip"])
def test_the_step_in_fixed_shapes_gives_the_tree_s_answers_and_never_waits(model, request):
    engine = engine_on(request.getfixturevalue(model), "cpu", "torch", "fp32")
    names = [Label("pet", ["cat", "small dog", "a very small bird"]), "cat", Label("two", ["cat", "cat"]), *NAMES]
    tuning = Classifier(names, engine).label_set.tuning
    views = torch.nn.functional.normalize(seeded_randn(3, 2, tuning.start.features.shape[-1]), dim=-1)
    arguments = views, torch.tensor([[0, 1, 2], [3, 5, 7], [0, 4, 6]]), seeded_randn(3, 2, 3, seed=1)
    fixed, expected = tuning.fixed_contest(3, AdamW()), tuning.packed_contest(AdamW())(*arguments)
    with NoWaiting():
        found = fixed(*arguments)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)
    assert expected.abs().min() > 0.01
