import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tests.support import LABELS, ROOT, FixedViews, blotches, pillow_crop, seeded_randn
from tpt_fast import Classifier, Label
from tpt_fast.bench.plain import PlainTpt
from tpt_fast.errors import ImageError, StateError
from tpt_fast.methods import Online, Tpt, parse_method
from tpt_fast.pipeline.lessons import split_tensors
from tpt_fast.storage.state_file import Identity, read_state, write_state

METHODS = ["online:int8=false,memory=6,duplicate=1", "ist:queue=20,views=4,neighbours=9", "tda"]
PICTURES = [blotches(seed) for seed in range(14)]


def logits(predictor, pictures):
    return np.array([prediction.logits for prediction in predictor.classify_many(pictures)])


@pytest.fixture(params=METHODS)
def classifier(request, tiny_engine):
    return Classifier(LABELS, tiny_engine, request.param)


def test_a_stream_learns_from_its_own_past_alone(classifier):
    first, second = classifier.stream(), classifier.stream()
    alone = logits(classifier, PICTURES[:6])
    for picture, other, expected in zip(PICTURES[:6], PICTURES[6:], alone, strict=False):
        second.classify(other)
        np.testing.assert_allclose(first.classify(picture).logits, expected, atol=0.02)
    with pytest.warns(UserWarning, match=r"stream\(\)"):
        forgetful = np.array([classifier.classify(picture).logits for picture in PICTURES[:6]])
    assert np.abs(forgetful - alone).max() > 0.05
    first.reset()
    assert first.remembered == 0
    np.testing.assert_allclose(logits(first, PICTURES[:6]), alone, atol=0.02)


@pytest.mark.parametrize("seen", [0, 3, 9])
def test_a_restored_stream_goes_on_as_the_saved_one_does(classifier, tmp_path, seen):
    saved, restored = classifier.stream(), classifier.stream()
    logits(saved, PICTURES[:seen])
    saved.save(tmp_path / "state")
    restored.restore(tmp_path / "state")
    assert restored.remembered == saved.remembered
    np.testing.assert_allclose(logits(restored, PICTURES[seen:]), logits(saved, PICTURES[seen:]), atol=0.02)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_threads_take_turns_and_a_failed_batch_stops_at_the_failure(tiny_engine, tmp_path):
    stream = Classifier(LABELS, tiny_engine, "online:int8=false,duplicate=1").stream()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stream.classify, PICTURES[:10]))
        list(pool.map(stream.save, [tmp_path / "state"] * 20))
    with pytest.raises(ImageError):
        logits(stream, [PICTURES[10], b"junk", PICTURES[11]])
    assert stream.remembered == 11


def test_a_method_without_memory_has_an_empty_stream(tiny_engine):
    classifier = Classifier(LABELS, tiny_engine, "ensemble")
    stream = classifier.stream()
    np.testing.assert_array_equal(logits(stream, PICTURES), logits(classifier, PICTURES))
    assert stream.remembered == 0


def test_a_state_that_does_not_belong_is_refused_and_nothing_is_lost(tiny_engine, engine, tmp_path):
    method, path = "online:int8=false,duplicate=1", tmp_path / "state"
    stream = Classifier(LABELS, tiny_engine, method).stream()
    logits(stream, PICTURES[:4])
    stream.save(path)
    for labels, model, other, cause in [
        (LABELS, engine, method, "another model"),
        (LABELS, tiny_engine, "tda", "another method, online"),
        (LABELS, tiny_engine, f"{method},memory=3", "memory=4 or more"),
    ]:
        with pytest.raises(StateError, match=cause):
            Classifier(labels, model, other).stream().restore(path)

    whole, header = path.read_bytes(), json.loads(safe_open(path, "pt").metadata()["tpt-fast stream"])
    save_file(load_file(path), tmp_path / "later", {"tpt-fast stream": json.dumps(header | {"version": 3})})
    later = (tmp_path / "later").read_bytes()
    for data, cause in [
        (whole[:-9], "damaged"),
        (whole[:-1] + b"\x07", "checksum"),
        (later, "upgrade"),
        (b"cat", "not a"),
    ]:
        path.write_bytes(data)
        with pytest.raises(StateError, match=cause):
            stream.restore(path)
    with pytest.raises(StateError, match="not a stream's state"):
        stream.save(path)
    assert (stream.remembered, path.read_bytes()) == (4, b"cat")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"labels": LABELS[::-1]}, "another label set"),
        ({"labels": [Label("cat", ["kitten"]), *LABELS[1:]]}, "another label set"),
        ({"labels": [Label("cat", examples=PICTURES[:1]), *LABELS[1:]]}, "another label set"),
        ({"prompt": "a sketch of a {}."}, "another prompt"),
        ({"fit": "pad"}, "another fit, crop"),
    ],
)
def test_only_a_memory_that_holds_labels_is_bound_to_them(classifier, tiny_engine, tmp_path, change, cause):
    stream = classifier.stream()
    logits(stream, PICTURES[:3])
    stream.save(tmp_path / "state")
    other = Classifier(**{"labels": LABELS, "model": tiny_engine, "method": classifier.method, **change}).stream()
    if isinstance(classifier.method, Online):
        other.restore(tmp_path / "state")
        assert other.remembered == 3
    else:
        with pytest.raises(StateError, match=cause):
            other.restore(tmp_path / "state")


@pytest.mark.parametrize("name", ["online", "ist", "tda"])
def test_states_of_format_1_still_open(tiny_engine, name):
    """The files in tests/stored are never written again."""
    labels = Classifier(["cat", "dog", "bird"], tiny_engine, "ensemble").label_set
    identity, tensors = read_state(ROOT / f"tests/stored/{name}-1.state")
    assert identity == Identity("stored", [[label, [label], 0] for label in labels.labels], name)
    settings = parse_method(name if name != "online" else "online:int8=false")
    restored, rebuilt = settings.new_memory(labels), settings.new_memory(labels)
    restored.restore(tensors)
    rebuilt(FixedViews(seeded_randn(6, 9, 32)))
    assert len(restored) == len(rebuilt) > 0
    following = FixedViews(seeded_randn(3, 9, 32, seed=1))
    torch.testing.assert_close(restored(following).logits, rebuilt(following).logits, atol=0.02, rtol=0)


def test_online_remembers_the_second_model_s_opinions_for_that_model_alone(tiny_siglip, tiny_model, tmp_path):
    def stream(second):
        return Classifier(LABELS, f"{tiny_siglip}+{second}", "online:duplicate=1,margin=99,int8=false").stream()

    saved, restored, without, other = *(stream(tiny_model) for _ in range(3)), stream(tiny_siglip)
    logits(saved, PICTURES[:6])
    saved.save(tmp_path / "state")
    identity, tensors = read_state(tmp_path / "state")
    write_state(tmp_path / "bare", identity, {"features": tensors["features"]})
    for each, name in ((restored, "state"), (without, "bare"), (other, "state")):
        each.restore(tmp_path / name)
    expected = logits(saved, PICTURES[6:7])
    np.testing.assert_allclose(logits(restored, PICTURES[6:7]), expected, atol=1e-4)
    assert np.abs(logits(without, PICTURES[6:7]) - expected).max() > 1e-2
    assert other.remembered == 6


def test_a_state_of_format_2_still_opens():
    identity, tensors = read_state(ROOT / "tests/stored/online-2.state")
    lessons, memory = split_tensors(tensors)
    assert (identity.method, identity.fit, identity.model_name) == ("online", "whole", "ViT-B-16-SigLIP2+ViT-B-16")
    assert [each.label for each in lessons] == ["dog", None]
    stream = Classifier(["cat", "dog", "bird"], method="online", device="cpu").stream()
    stream.restore(ROOT / "tests/stored/online-2.state")
    assert stream.remembered == len(memory["features"]) > 0
    assert [stream.classify(picture).label for picture in PICTURES[:2]] == ["dog", None]


def test_ist_takes_the_step_that_autograd_takes(engine, photos):
    image = Image.open(photos["cat"])
    views = [image, *(pillow_crop(image, 9 * k, 25 * k, 260, 300, k % 2) for k in range(4))]
    oracle = PlainTpt(LABELS, engine.files.source, Tpt(), torch.device("cpu"))
    pixels = torch.stack([oracle.to_input(oracle.centre(view)) for view in views[1:]])
    features, context = oracle.model.encode_image(pixels, normalize=True), oracle.context.clone().requires_grad_()
    before = 100 * features @ oracle.text_features(context).T
    (-(before.log_softmax(1) + before.log_softmax(0))[:, LABELS.index("cat")].mean() / 2).backward()
    torch.optim.AdamW([context], lr=0.005).step()
    expected = (100 * features @ oracle.text_features(context).T).mean(0).detach().numpy()
    found = Classifier(LABELS, engine, "ist:templates=false").stream().classify_views(views).logits
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=0.05)
    assert np.ptp(expected - before.mean(0).detach().numpy()) > 0.5
