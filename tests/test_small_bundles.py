"""What a bundle leaves out, and what that costs."""

import json
import shutil

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from tests.support import LABELS, ROOT, blotches, run_python, seeded_randn, write_video
from tpt_fast import Classifier, Label
from tpt_fast.cli import main
from tpt_fast.errors import LabelError, ModelError, SettingsError
from tpt_fast.text.words import WORDS, WordTable

EVERY_LOOK = "fast:margin=99,doubt=1"

# Memory is counted from torch's own, which depends on its build.
OBSERVED = """
import json, sys, psutil, torch
before = psutil.Process().memory_info().rss
from tpt_fast.cli import main
try:
    main()
finally:
    print(json.dumps([list(sys.modules), (psutil.Process().memory_info().rss - before) / 1e6]))
"""


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


@pytest.fixture(scope="module")
def default():
    return Classifier(LABELS, method=EVERY_LOOK, device="cpu")


@pytest.fixture(scope="module")
def bundles(default, tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    default.export(folder / "open")
    default.export(folder / "fixed", fixed_labels=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A pair, as the bundles `open` and `fixed` in the working folder."""
    shutil.unpack_archive(ROOT / "tests/stored/bundle-2.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_the_default_pair_s_bundles_are_small(bundles):
    assert megabytes(bundles / "open") <= 711
    assert megabytes(bundles / "fixed") <= 350


@pytest.mark.parametrize(("command", "bundle"), [("classify", "fixed"), ("watch", "open")])
def test_running_one_takes_little_memory_and_nothing_that_builds_models(command, bundle, bundles, photos, tmp_path):
    frames = [np.array(Image.open(photos["cat"]).resize((640, 480)))] * 10
    source = photos["cat"] if command == "classify" else write_video(tmp_path / "cat.mp4", frames)
    options = "--bundle", bundles / bundle, "--format", "jsonl"
    done = run_python("-c", OBSERVED, command, source, *options, env={"TPT_FAST_CACHE": str(tmp_path / "empty")})
    assert done.returncode == 0, done.stderr
    row, *_, (modules, more_megabytes) = map(json.loads, done.stdout.splitlines())
    assert (row["label"], row["tuned"]) == ("cat", True)
    assert {"torchvision", "open_clip", "onnx", "triton", "onnxruntime"} & set(modules) == {"onnxruntime"}
    assert more_megabytes < 600


def test_fixed_labels_answer_and_learn_as_the_model_does(default, bundles, photos):
    streams = Classifier.load(bundles / "fixed", device="cpu").stream(), default.stream()
    for lesson, label in [(None, "cat"), ("dog", "dog")]:
        for stream in streams * bool(lesson):
            stream.teach(photos["cat"], lesson)
        found, expected = (stream.classify(photos["cat"]) for stream in streams)
        assert (found.label, found.tuned) == (label, True)
        np.testing.assert_allclose(found.logits, expected.logits, atol=0.02)
        np.testing.assert_allclose(found.presence, expected.presence, atol=1e-4)


def test_rounding_hardly_moves_other_labels(default, bundles):
    labels = ["Émile's café", "forklift", "Great Pyrenees"]
    ours, exact = (each.with_labels(labels).label_set for each in (Classifier.load(bundles / "open"), default))
    for found, expected in [(ours, exact), (ours.second, exact.second)]:
        assert torch.cosine_similarity(found.best_text, expected.best_text).min() > 0.999


@pytest.fixture(scope="module")
def siglip2_words(default):
    tokenizer = default.engine.reader.tokenizer
    return tokenizer, tokenizer.unreachable()


@given(st.text(max_size=40))
@example("<unk> <0x41> ΟΔΟΣ İstanbul ǅ，Ａ &lt;b&gt; \t▁▁")  # noqa: RUF001
def test_no_text_needs_a_word_that_is_left_out(siglip2_words, text):
    tokenizer, left_out = siglip2_words
    assert left_out.isdisjoint(tokenizer.encode(text) + tokenizer.encode(text, after_space=True))


@given(st.lists(st.sampled_from(["exact", "coarse", "absent"]), min_size=1, max_size=9), st.sampled_from([8, 96, 128]))
def test_a_cut_table_gives_each_word_as_promised(kinds, width):
    whole = seeded_randn(len(kinds), width) * torch.arange(len(kinds))[:, None]
    exact, coarse = ({token for token, kind in enumerate(kinds) if kind == each} for each in ("exact", "coarse"))
    table = WordTable(WordTable({WORDS: whole}).cut(exact | {0}, coarse))
    for token, kind in enumerate(["exact", *kinds[1:]]):
        if kind == "absent":
            with pytest.raises(SettingsError, match="--fixed-labels"):
                table[torch.tensor([token])]
        else:
            error = (table[torch.tensor([token])] - whole[token]).abs().max()
            assert error <= (kind == "coarse") * whole[token].abs().max() / 253


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"labels": ["tea", "coffee"]}, LabelError, "takes no other labels"),
        ({"prompt": "one {}"}, SettingsError, "--fixed-labels"),
        ({"method": "tpt"}, SettingsError, "--fixed-labels"),  # on the first model, which has no text tower
        ({"precision": "fp32"}, ModelError, "--precision fp32"),
    ],
)
def test_what_fixed_labels_cannot_do_is_refused_at_the_start(tiny, changes, error, cause):
    Classifier.load("open", device="cpu").export("new", fixed_labels=True)
    with pytest.raises(error, match=cause):
        Classifier.load("new", device="cpu", **changes)


def test_a_method_that_takes_no_step_keeps_no_text_tower(tiny, tmp_path):
    Classifier.load("open", device="cpu", method="fast:damping=0").export("new", fixed_labels=True)
    assert megabytes(tmp_path / "new/second/text") < 0.01 < megabytes(tmp_path / "fixed/second/text")
    loaded = Classifier.load("new", device="cpu", method="fast:damping=0,margin=99")
    assert loaded.classify(blotches(0)).models == ("tiny-siglip", "tiny")
    with pytest.raises(SettingsError, match="--fixed-labels"):
        Classifier.load("new", device="cpu", method="fast")


def test_fixed_labels_take_other_names_examples_and_a_memory(tiny):
    labels = [Label("animal", ["cat", "dog"]), Label("rocket", examples=[blotches(5)])]
    stream = Classifier.load("fixed", device="cpu", labels=labels, method="online", reject=True).stream()
    stream.teach(blotches(6), "animal")
    assert [stream.classify(blotches(seed)).label for seed in (5, 6)] == ["rocket", "animal"]


def test_the_command_fixes_labels_for_good_and_eval_has_its_baseline(tiny, tmp_path):
    def run(call):
        return CliRunner().invoke(main, [*call.split(), "--device", "cpu"], catch_exceptions=False)

    (tmp_path / "site/pet").mkdir(parents=True)
    Image.fromarray(blotches(0)).save("site/pet/0.png")
    (tmp_path / "other.txt").write_text("tea\ncoffee")
    assert run("export --bundle open --fixed-labels --out first").exit_code == 0
    assert run("export --bundle first --threshold 0.6 --out second").exit_code == 0
    assert run("eval site --bundle second --method fast").exit_code == 0
    assert "no other labels" in run("classify site --bundle second --labels other.txt").stderr
    assert "leave --gpu out" in run("export --bundle open --fixed-labels --gpu --out third").stderr
