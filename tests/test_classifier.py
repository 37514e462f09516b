import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from tests.support import LABELS, run_python, seeded_randn
from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_frame, made_up_labels
from tpt_fast.errors import DeviceError, ImageError, LabelError, SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.labels.tuning import Tuning
from tpt_fast.labels.wording import Wording
from tpt_fast.methods import METHODS
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import ModelFiles
from tpt_fast.pipeline.runtime import load_engine
from tpt_fast.runtime.device import Device
from tpt_fast.text.reader import Reader


@pytest.fixture(scope="module", params=["tpt-kl:views=4", "fast:margin=99"])
def tuner(request, engine):
    return Classifier(LABELS, engine, request.param)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_knows_a_cat(engine, photos, method):
    many = hasattr(METHODS[method], "views")
    prediction = Classifier(LABELS, engine, f"{method}:views=6" if many else method).stream().classify(photos["cat"])
    assert (prediction.label, prediction.index, prediction.views) == ("cat", 0, 6 if many else 1)
    assert prediction.tuned == ("tpt" in method or method == "ist")
    assert prediction.top(2)[0] == ("cat", prediction.score)
    assert prediction.scores.sum() == pytest.approx(1, abs=1e-4)
    assert (np.diff(prediction.scores[prediction.ranking()]) <= 1e-7).all()
    assert 0.2 < prediction.cosine < 0.35
    assert prediction.backend.startswith("onnxruntime-cpu fp32")


def test_every_form_of_a_picture_gives_one_answer(tuner, photos, tmp_path):
    image = Image.open(photos["coffee"]).resize((1920, 1080))
    image.save(path := tmp_path / "frame.bmp")
    array = np.array(image)
    expected = tuner.classify(path).logits
    for form in (str(path), path.read_bytes(), image, array, torch.from_numpy(array).permute(2, 0, 1) / 255):
        np.testing.assert_array_equal(tuner.classify(form).logits, expected)
    np.testing.assert_array_equal(tuner.classify(array[..., ::-1], color="bgr").logits, expected)


def test_an_answer_depends_on_neither_order_nor_thread_nor_batch(tuner, photos):
    paths = [*photos.values(), photos["cat"]]
    alone = [tuner.classify(path) for path in paths]
    assert [prediction.label for prediction in alone] == [*photos, "cat"]
    assert all(prediction.tuned for prediction in alone)
    np.testing.assert_array_equal(alone[0].logits, alone[-1].logits)
    with ThreadPoolExecutor(2) as pool:
        threaded = list(pool.map(tuner.classify, paths))
    for results in (threaded, list(tuner.classify_many(paths[::-1]))[::-1]):
        np.testing.assert_allclose([r.logits for r in results], [r.logits for r in alone], atol=1e-3)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu", torch.bfloat16)])
def test_the_hosts_modes_change_nothing(engine, tuner, photos, mode):
    with mode():
        found = Classifier(LABELS, engine, tuner.method).classify(photos["cat"])
    np.testing.assert_array_equal(found.logits, tuner.classify(photos["cat"]).logits)


def test_the_host_is_left_as_it_was(engine, photos):
    load_engine("ViT-B-32", "cpu", precision="int8")
    script = f"""
import os, random, sys, numpy, torch, PIL.Image
def state():
    return (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
            torch.get_num_threads(), torch.is_grad_enabled(), torch.get_float32_matmul_precision(),
            torch.backends.cudnn.benchmark, PIL.Image.MAX_IMAGE_PIXELS, os.environ.get("TOKENIZERS_PARALLELISM"))
before = state()
from tpt_fast import Classifier
classifier = Classifier(["cat", "dog"], "ViT-B-32", "fast:margin=99", "cpu")
print(classifier.classify({str(photos["cat"])!r}).label)
assert "open_clip" not in sys.modules and "huggingface_hub" not in sys.modules  # so no network either
classifier.with_method("tpt:views=4,augmix=true").classify({str(photos["cat"])!r})
assert state() == before
"""
    done = run_python("-c", script)
    assert (done.returncode, done.stdout) == (0, "cat\n"), done.stderr


def test_the_seed_chooses_the_crops(engine, photos):
    first, second = (Classifier(LABELS, engine, "average:views=4,keep=1", seed=seed) for seed in (0, 1))
    assert np.abs(first.classify(photos["cat"]).logits - second.classify(photos["cat"]).logits).max() > 0.01


def test_thresholds_give_none_of_these(engine, photos):
    strangers = ["submarine", "tractor"]
    open_minded = Classifier(strangers, engine, "zero-shot").classify(photos["cat"])
    for limit in ({"threshold": open_minded.score + 0.001}, {"min_cosine": open_minded.cosine + 0.001}):
        refused = Classifier(strangers, engine, "zero-shot", **limit).classify(photos["cat"])
        assert (refused.label, refused.index, refused.cosine) == (None, None, open_minded.cosine)
        assert refused.top(1) == open_minded.top(1)


@pytest.mark.parametrize(("fit", "seen"), [("crop", False), ("pad", True), ("squash", True)])
def test_a_subject_at_the_edge_needs_a_fit_that_keeps_it(engine, photos, fit, seen):
    frame = Image.new("RGB", (1280, 720), "grey")
    frame.paste(Image.open(photos["cat"]).resize((275, 400)), (0, 160))
    prediction = Classifier(["cat", "grey wall"], engine, "zero-shot", fit=fit).classify(frame)
    assert (prediction.label == "cat") == seen


def test_classify_many_is_lazy_and_copies_reused_buffers(tiny_engine):
    classifier = Classifier(LABELS, tiny_engine, "zero-shot")
    frames, buffer = [made_up_frame(40, 30, seed) for seed in range(6)], np.empty((30, 40, 3), np.uint8)

    def endless_camera():
        for frame in itertools.cycle(frames):
            buffer[:] = frame
            yield buffer

    found = [prediction.logits for prediction in itertools.islice(classifier.classify_many(endless_camera()), 6)]
    np.testing.assert_allclose(found, [classifier.classify(frame).logits for frame in frames], atol=1e-4)


def test_a_bad_picture_fails_in_its_turn(tiny_engine, photos):
    classifier = Classifier(LABELS, tiny_engine, "zero-shot")
    images = [photos["cat"], b"no picture", photos["rocket"]]
    assert [isinstance(r, ImageError) for r in classifier.classify_many(images, errors="return")] == [
        False,
        True,
        False,
    ]
    results = classifier.classify_many(images)
    assert next(results).views == 1
    with pytest.raises(ImageError, match="known format"):
        next(results)


def test_memory_levels_off_as_labels_and_sizes_change(tiny_engine, as_on_avx512):
    rng, names = random.Random(0), made_up_labels(2000)
    classifier = Classifier(LABELS, tiny_engine, "tpt:views=3")

    def resident_after(frames):
        for _ in range(frames):
            frame = np.zeros((rng.randint(8, 500), rng.randint(8, 500), 3), np.uint8)
            classifier.with_labels(rng.sample(names, rng.randint(2, 40))).classify(frame)
        return psutil.Process(os.getpid()).memory_info().rss

    warm = resident_after(100)
    assert resident_after(300) - warm < 20e6  # keeping each label set would take over 100 MB


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"labels": "cat"}, LabelError, "list of names"),
        ({"method": "tip"}, SettingsError, "choose from fast"),
        ({"prompt": "a photo"}, SettingsError, "exactly one"),
        ({"prompt": "{} photo"}, SettingsError, "words before the label"),
        ({"fit": "zoom"}, SettingsError, "crop, pad or squash"),
        ({"threshold": 50}, SettingsError, "0 to 1"),
        ({"model": "ViT-B-32", "device": "gpu"}, DeviceError, "auto, cpu, cuda"),
        ({"model": "ViT-B-32", "device": "cuda:99"}, DeviceError, "install|there is no"),
        ({"model": "ViT-B-32", "device": "cpu", "backend": "tensorrt"}, DeviceError, "needs an NVIDIA GPU"),
    ],
)
def test_wrong_calls_name_their_cause(engine, arguments, error, cause):
    with pytest.raises(error, match=cause):
        Classifier(**{"labels": LABELS, "model": engine, **arguments})


def test_one_picture_is_not_many(tuner, photos):
    for single in (str(photos["cat"]), np.zeros((9, 9, 3), np.uint8)):
        with pytest.raises(SettingsError, match="several pictures"):
            tuner.classify_many(single)
    with pytest.raises(SettingsError, match="1 to 256"):
        tuner.classify_views([])
    assert tuner.classify_views([photos["cat"]]).views == 1


def test_a_region_is_the_same_as_that_part_alone(tuner, photos):
    array = np.array(Image.open(photos["coffee"]))
    expected = tuner.classify(array[30:330, :390]).logits
    np.testing.assert_array_equal(tuner.classify(array, roi=np.array([-10, 30.2, 400, 300])).logits, expected)
    with pytest.raises(SettingsError, match="in pixels"):
        tuner.classify(array, roi=(0, 0, 0.5, 1))


def test_an_overflow_is_an_error_and_not_an_answer(tiny_engine):
    def overflowing(requests):
        return tiny_engine.vision(requests) * torch.inf

    overflowing.name = "overflowing"
    with pytest.raises(DeviceError, match="NaN or infinity"):
        Classifier(LABELS, tiny_engine.wrapped(lambda _: overflowing), "zero-shot").classify(made_up_frame(9, 9, 0))


def test_a_large_jpeg_answers_as_its_pixels_do(engine, photos, tmp_path):
    Image.open(photos["cat"]).resize((3000, 2000)).save(path := tmp_path / "large.jpg")
    pixels, roi = np.array(Image.open(path)), (1000, 500, 300, 300)
    fast, exact = (Classifier(LABELS, engine, method) for method in ("fast", "average:views=2"))
    for reduced in (fast.classify(path), *fast.classify_many([path])):
        assert reduced.size == (3000, 2000)
        assert 0 < np.abs(reduced.cosines - fast.classify(pixels).cosines).max() < 0.003
    np.testing.assert_array_equal(exact.classify(path).logits, exact.classify(pixels).logits)
    np.testing.assert_array_equal(fast.classify(path, roi=roi).logits, fast.classify(pixels, roi=roi).logits)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_classifier_made_before_a_fork_answers_in_the_child(engine, photos):
    script = f"""
import os, signal, sys, tpt_fast
classifier = tpt_fast.Classifier(["cat", "rocket"], "ViT-B-32", "tpt:views=2", "cpu")
classifier.classify({str(photos["rocket"])!r})
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
print(*(each.label for each in classifier.classify_many([{str(photos["cat"])!r}])))
"""
    done = run_python("-c", script, env={"OMP_NUM_THREADS": "2"})
    assert (done.returncode, done.stdout) == (0, "cat\n"), done.stderr


def test_the_products_in_bf16_give_the_same_step(tiny_model, as_on_avx512):
    files = ModelFiles(ModelSource.parse(tiny_model))
    quick, exact = (Reader(files, Device(torch.device("cpu"), precision)) for precision in ("int8", "fp32"))
    starts = [Tuning(Labels.of(LABELS), Wording(reader, "one {}")).start for reader in (quick, exact)]
    gradients = [start.context_gradient(seeded_randn(1, 5, 32)).flatten() for start in starts]
    assert 0.999 < torch.cosine_similarity(*gradients, dim=0) < 0.9999999
