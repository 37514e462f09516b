import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import blotches
from tpt_fast import Classifier, Label
from tpt_fast.labels.features import Features
from tpt_fast.labels.presence import VOCABULARY
from tpt_fast.storage import cache
from tpt_fast.storage.feature_store import stored_features
from tpt_fast.vision.views import ViewEncoder


@given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=8), min_size=1, max_size=4))
def test_each_key_is_encoded_in_one_list_only(tmp_path_factory, lists):
    seen = set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TPT_FAST_CACHE", str(tmp_path_factory.mktemp("cache")))
        for numbers in lists:

            def encode(places, numbers=numbers):
                assert not seen & {numbers[place] for place in places}
                return torch.tensor([[float(numbers[place])] for place in places])

            assert stored_features("shelf", list(map(str, numbers)), encode)[:, 0].tolist() == numbers
            seen.update(numbers)


def test_an_edited_list_encodes_only_what_changed_and_gives_the_same(tiny_engine, tmp_path, monkeypatch, photos):
    monkeypatch.setenv("TPT_FAST_CACHE", str(tmp_path))
    before = [f"thing {number}" for number in range(20)]
    after, encoded, encode = ["new", *reversed(before[1:])], [], Features._encode
    monkeypatch.setattr(Features, "_encode", lambda *given: encoded.append(len(given[3])) or encode(*given))

    def logits(labels, **settings):
        return Classifier(labels, tiny_engine, "ensemble", **settings).classify(photos["cat"]).logits

    logits(before)
    edited = logits(after)
    logits(after, prompt="a sketch of a {}.")
    cache.prune(f"{tiny_engine.files.cache_name}/labels", keep=0)
    torch.testing.assert_close(edited, logits(after), rtol=0, atol=1e-4)
    assert encoded == [20, len(VOCABULARY), 1, 20, len(VOCABULARY), 20]  # which is encoded once for each prompt


def test_examples_are_encoded_once_for_each_fit_and_travel_in_a_bundle(tiny_engine, tmp_path, monkeypatch):
    labels, calls, encode = [Label("cat", examples=[blotches(7)]), "dog"], [], ViewEncoder.__call__
    first = Classifier(labels, tiny_engine, "zero-shot")
    first.export(tmp_path / "bundle")
    monkeypatch.setattr(ViewEncoder, "__call__", lambda *given: calls.append(None) or encode(*given))
    again = Classifier(labels, tiny_engine, "zero-shot")
    monkeypatch.setenv("TPT_FAST_CACHE", str(tmp_path / "empty"))
    bundled = Classifier.load(tmp_path / "bundle", device="cpu")
    assert not calls
    assert all(each.label_set.examples.features.equal(first.label_set.examples.features) for each in (again, bundled))
    bundled.with_fit("pad")
    assert len(calls) == 1


def test_a_list_in_use_outlasts_any_number_of_others(tmp_path, monkeypatch):
    monkeypatch.setenv("TPT_FAST_CACHE", str(tmp_path))
    monkeypatch.setattr("tpt_fast.storage.feature_store._STORED_LISTS", 3)
    encoded = []

    def use(name, count):
        keys = [f"{name}{number}" for number in range(count)]
        stored_features("shelf", keys, lambda places: encoded.append(name) or torch.zeros(len(places), 1))

    use("long", 1000)
    for number in range(8):
        use("daily", 5)
        use(f"passing{number}-", 5)
    use("long", 1000)
    use("passing0-", 5)
    assert [encoded.count(name) for name in ("long", "daily", "passing0-")] == [1, 1, 2]
