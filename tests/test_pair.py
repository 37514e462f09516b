"""The default pair, with real weights."""

import json

import numpy as np
import open_clip
import pytest
import torch
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st
from open_clip.tokenizer import SimpleTokenizer, get_clean_fn
from PIL import Image
from tokenizers import Tokenizer as Published

from tests.support import LABELS, pillow_crop
from tpt_fast import Classifier
from tpt_fast.bench.plain import PlainTpt
from tpt_fast.cli import main
from tpt_fast.errors import StateError
from tpt_fast.methods import parse_method
from tpt_fast.models.original import download
from tpt_fast.pipeline.runtime import load_engine
from tpt_fast.storage.state_file import Identity, read_state, write_state
from tpt_fast.text.tokenizer import Tokenizer

SIGLIP2, CLIP = "ViT-B-16-SigLIP2", "ViT-B-16"
CLOSE = ["tabby cat", "tiger cat", "ginger cat", "house cat", "rocket", "coffee"]
WORDS = st.text(st.sampled_from("abcdeilnorst  _-.'é고양이猫кшж12<>&🐈"), max_size=30)


@pytest.fixture(scope="module")
def default():
    return Classifier(LABELS, device="cpu")


@pytest.fixture(scope="module")
def tokenizers(default):
    published = Published.from_file(str(download(f"timm/{SIGLIP2}", "tokenizer.json")))
    return [engine.reader.tokenizer for engine in default.engines], published, SimpleTokenizer()


@given(WORDS)
@example("Émile's &amp; CAFÉ_bar, 12.5")
def test_tokens_are_open_clip_s(tokenizers, text):
    (siglip, clip), published, simple = tokenizers
    assert clip.encode(text) == simple.encode(text)
    whole = published.encode(get_clean_fn("canonicalize")(f"a photo of {text}"), add_special_tokens=False).ids
    assert siglip.encode("a photo of ") + siglip.encode(text, after_space=True) == whole


def test_a_bundle_without_a_tokenizer_gets_clip_s(tmp_path):
    assert Tokenizer(tmp_path, "lower").encode("Tabby cats.") == open_clip.tokenizer.SimpleTokenizer().encode(
        "tabby cats."
    )


def test_siglip2_s_features_and_step_are_open_clip_s(photos):
    engine, image = load_engine(SIGLIP2, "cpu"), Image.open(photos["cat"])
    views = [image, pillow_crop(image, 20, 40, 240, 200, True)]
    oracle = PlainTpt(CLOSE[:3], engine.files.source, parse_method("tpt-kl:keep=1,lr=0.05"), torch.device("cpu"))
    classifier = Classifier(CLOSE[:3], engine, oracle.recipe)
    theirs = oracle.model.encode_image(oracle.to_input(oracle.centre(image))[None])
    ours = classifier._pictures([classifier._read(image, "rgb", None)]).features()[0]
    assert torch.cosine_similarity(ours, theirs) > 0.9999
    assert torch.cosine_similarity(classifier.label_set.plain_text, oracle.text_features(oracle.context)).min() > 0.9999
    expected = oracle.tuned_logits([oracle.centre(view) for view in views]).numpy()
    np.testing.assert_allclose(classifier.classify_views(views).logits, expected, rtol=0, atol=0.05)
    assert np.abs(classifier.with_method("zero-shot").classify(image).logits - expected).max() > 0.2


def test_clear_calls_take_one_model_and_close_ones_both(default, photos):
    clear = default.classify(photos["rocket"])
    assert (clear.label, clear.models, clear.glanced, clear.backend) == (
        "rocket",
        (SIGLIP2,),
        True,
        "onnxruntime-cpu int8, torch kernels",
    )
    close = default.with_labels(CLOSE, "fast:margin=99,damping=0,glance=0")
    first, second = (Classifier(CLOSE, model, "fast:margin=0,glance=0", "cpu") for model in (SIGLIP2, CLIP))
    expected = 0.7 * first.classify(photos["cat"]).logits + 0.3 * second.classify(photos["cat"]).logits
    asked, tuned = close.classify(photos["cat"]), close.with_method("fast:margin=99").classify(photos["cat"])
    np.testing.assert_allclose(asked.logits, expected, atol=1e-4)
    assert (asked.models, asked.tuned, tuned.tuned) == ((SIGLIP2, CLIP), False, True)
    assert np.abs(tuned.logits - asked.logits).max() > 0.02


def test_min_cosine_is_judged_at_full_size(photos):
    assert not Classifier(LABELS, device="cpu", min_cosine=0).classify(photos["rocket"]).glanced


def test_a_state_keeps_the_pair_where_its_second_model_stays_out(default):
    named = default.with_model(f"{SIGLIP2}+{CLIP}")
    for classifier in (named.with_method("zero-shot"), default.with_labels(["고양이", "커피"])):
        assert (classifier.models, classifier.stream().identity.model_name) == ((SIGLIP2,), f"{SIGLIP2}+{CLIP}")
    assert default.with_method("tda").stream().identity.model_name == CLIP


def test_a_glance_settles_nothing_where_no_label_is_really_seen(default, photos):
    glance = default._pictures([default._read(photos["rocket"], "rgb", None)]).glances()[0]
    unrelated = default.with_labels(["lighthouse", "goldfish"])
    logits = unrelated.label_set.logits(glance, unrelated.label_set.best_text)
    assert logits[0] - logits[1] > 3
    assert not unrelated.classify(photos["rocket"]).glanced


# A product's last bits depend on the batch. The last block's rounding to int8, and a step, magnify them.
@pytest.mark.parametrize("settings, rounding", [("int8=false,damping=0", 1e-3), ("int8=true", 0.05)])
def test_an_answer_depends_on_neither_order_nor_batch(default, photos, settings, rounding):
    classifier = default.with_labels(CLOSE, f"fast:doubt=9,{settings}")
    pictures = [*photos.values(), np.array(Image.open(photos["cat"]).resize((64, 48)))]
    alone, batched = list(map(classifier.classify, pictures)), list(classifier.classify_many(pictures[::-1]))[::-1]
    assert {each.glanced for each in alone} == {each.tuned for each in alone} == {False, classifier.method.int8}
    assert [(p.label, p.glanced, p.tuned) for p in batched] == [(p.label, p.glanced, p.tuned) for p in alone]
    np.testing.assert_allclose([each.logits for each in batched], [each.logits for each in alone], atol=rounding)


@pytest.mark.parametrize(
    "labels", ["кошка кофе космонавт ракета", "고양이 커피 우주비행사 로켓", "猫 咖啡 宇航员 火箭"]
)
def test_other_scripts_are_read_by_siglip2_alone(default, photos, labels):
    answers = default.with_labels(labels.split(), "fast:margin=99").classify_many(photos.values())
    assert [(each.index, each.models) for each in answers] == [(index, (SIGLIP2,)) for index in range(4)]


def test_the_papers_methods_keep_clip_in_fp32_unless_a_model_is_named(default, photos):
    paper = default.with_method("zero-shot")
    assert (paper.models, paper.framing.fit, paper.backend) == ((CLIP,), "crop", "onnxruntime-cpu fp32, torch kernels")
    assert paper.with_method("online").models == (SIGLIP2, CLIP)
    assert default.with_model(f"{SIGLIP2}+{CLIP}").with_method("zero-shot").models == (SIGLIP2,)


def test_a_state_of_format_1_goes_on_with_its_own_model(default, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    identity = Identity(default.engines[1].files.source.key, [], "online")
    write_state(tmp_path / "state", identity, {"features": torch.eye(512)[:3].contiguous()})
    with pytest.raises(StateError, match="pass model='ViT-B-16'"):
        default.with_method("online").stream().restore("state")
    call = f"classify {photos['cat']} --labels labels.txt --method online --state state --format jsonl --device cpu"
    assert json.loads(CliRunner().invoke(main, call.split(), catch_exceptions=False).stdout)["models"] == [CLIP]
    assert len(read_state(tmp_path / "state")[1]["features"]) == 4


def test_a_bundle_holds_the_pair(default, photos, tmp_path, monkeypatch):
    original = default.with_labels(CLOSE, "fast:margin=99")
    original.export(tmp_path / "bundle")
    monkeypatch.setattr("tpt_fast.labels.features.stored_features", None)
    loaded = Classifier.load(tmp_path / "bundle", device="cpu")
    np.testing.assert_array_equal(*(each.classify(photos["cat"]).logits for each in (loaded, original)))
    monkeypatch.undo()
    assert loaded.with_method("ensemble").models == (CLIP,)
