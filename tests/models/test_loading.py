import open_clip
import pytest
from open_clip.transformer import QuickGELU

from tpt_fast.errors import ModelError
from tpt_fast.models.original import load_original
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import ModelFiles


@pytest.mark.parametrize(("name", "quick"), [("ViT-B-32", True), ("ViT-B-32-gelu", False)])
def test_a_local_file_keeps_quick_gelu_unless_told_otherwise(name, quick):
    path = open_clip.download_pretrained(open_clip.get_pretrained_cfg("ViT-B-32", "openai"))
    model = load_original(ModelSource.parse(f"{name}:{path}"))
    for tower in (model, model.visual):
        assert isinstance(tower.transformer.resblocks[0].mlp.gelu, QuickGELU) == quick


def test_local_weights_are_keyed_by_content(tmp_path):
    def key(name, content):
        (tmp_path / name).write_bytes(content)
        return ModelSource.parse(f"RN50:{tmp_path / name}").key

    assert key("a.pt", b"one") == key("b.pt", b"one") != key("a.pt", b"two")
    assert ModelSource.parse("RN50") == ModelSource.parse("RN50-quickgelu:openai")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ViT-B16", "did you mean ViT-B-16"),
        ("ViT-B-16:nope", "one of: openai"),
        ("ViT-B-16-SigLIP:webli", "causal text tower"),
        ("roberta-ViT-B-32", "causal text tower"),
        ("weights.pt", "needs its architecture"),
        ("RN50:gone/weights.pt", "does not exist"),
    ],
)
def test_refusals(name, cause):
    with pytest.raises(ModelError, match=cause):
        load_original(ModelSource.parse(name))


def test_a_failure_while_preparing_reaches_the_caller(tmp_path, monkeypatch):
    monkeypatch.setenv("TPT_FAST_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match=r"^unknown model 'RN5'"):
        ModelFiles(ModelSource.parse("RN5"))


def test_openai_s_spelling_names_the_same_model():
    assert ModelSource.parse("ViT-B/16") == ModelSource.parse("ViT-B-16")
