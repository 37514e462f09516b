import socket
import zipfile

import open_clip
import psutil
import pytest
import torch
from open_clip.transformer import QuickGELU
from PIL import Image
from safetensors.torch import save_file

from tests.support import run_python, start_command, tiny_folder, wait_until
from tpt_fast import Classifier
from tpt_fast.errors import ModelError
from tpt_fast.models.original import load_original
from tpt_fast.models.source import ModelSource, parse_models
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
        ("roberta-ViT-B-32", "a Hugging Face model"),
        ("coca_ViT-B-32:random", "adds a class token"),
        ("ViT-L-14-CLIPA:datacomp1b", "bert-base-uncased, is neither"),
        ("ViT-B-16-SigLIP2-naflex", "fixed size"),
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


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("openai/clip-vit-base-patch16", "ViT-B-16"),
        ("hf-hub:openai/clip-vit-large-patch14-336", "ViT-L-14-336"),
        ("google/siglip2-base-patch16-224", "ViT-B-16-SigLIP2:webli"),
        ("google/siglip-large-patch16-384", "ViT-L-16-SigLIP-384"),
    ],
)
def test_so_do_hugging_face_s_names(theirs, ours):
    source = ModelSource.parse(theirs)
    assert source == ModelSource.parse(ours)
    assert source.weights in open_clip.list_pretrained_tags_by_model(source.architecture)


def test_pairs_and_paths_with_a_plus(tmp_path):
    (tmp_path / "c++.pt").touch()
    assert list(map(str, parse_models("RN50 + ViT-B/32"))) == ["RN50", "ViT-B-32"]
    assert len(parse_models(f"RN50:{tmp_path}/c++.pt")) == 1
    for name in ("RN50+", "RN50+RN50+RN50"):
        with pytest.raises(ModelError, match="one model, or two"):
            parse_models(name)


def test_a_torchscript_file_is_answered_with_the_name_that_works(tmp_path):
    with zipfile.ZipFile(tmp_path / "ViT-B-16.pt", "w") as archive:
        archive.writestr("ViT-B-16/constants.pkl", "")
    with pytest.raises(ModelError, match="name the model ViT-B-16 with no file"):
        load_original(ModelSource.parse(f"ViT-B-16:{tmp_path}/ViT-B-16.pt"))


def test_a_failed_download_names_its_cause(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        done = run_python("-c", "import tpt_fast; tpt_fast.Classifier(['a', 'b'], 'hf-hub:some/model')", env=env)
    assert "cannot download open_clip_config.json of some/model" in done.stderr
    assert "refused" in done.stderr


def test_a_file_of_weights_gets_its_architecture_s_preprocessing(tmp_path):
    save_file(open_clip.create_model("MobileCLIP2-S0").state_dict(), tmp_path / "weights.safetensors")
    config = load_original(ModelSource.parse(f"MobileCLIP2-S0:{tmp_path}/weights.safetensors")).visual.preprocess_cfg
    assert (tuple(config["mean"]), config["interpolation"]) == ((0, 0, 0), "bilinear")


def test_any_other_tower_matches_open_clip_with_its_own_preprocessing(tmp_path, photos):
    """As MobileCLIP2's: a timm image tower, and text that is not causal but is read at its end token."""
    config = {
        "embed_dim": 32,
        "vision_cfg": {"timm_model_name": "test_convnext", "timm_pool": "avg", "image_size": 64},
        "text_cfg": {"context_length": 16, "width": 32, "heads": 2, "layers": 1, "no_causal_mask": True},
    }
    preprocess = {
        "preprocess_cfg": {"mean": [0] * 3, "std": [1] * 3, "interpolation": "bilinear", "resize_mode": "squash"}
    }
    name = tiny_folder(tmp_path, open_clip.CLIP, config, preprocess)
    model, _, prepare = open_clip.create_model_and_transforms(name)
    with torch.no_grad():
        image = model.eval().encode_image(prepare(Image.open(photos["coffee"]))[None], normalize=True)
        text = model.encode_text(open_clip.tokenize(["a photo of a cup.", "a photo of a red cat."], 16), normalize=True)
    found = Classifier(["cup", "red cat"], name, "zero-shot", "cpu").classify(photos["coffee"]).cosines
    assert found == pytest.approx((text @ image[0]).numpy(), abs=1e-5)


def test_the_exporter_ends_with_the_process_that_started_it(tmp_path, tiny_model):
    (tmp_path / "labels.txt").write_text("a\nb")
    arguments = "classify", "x.png", "--labels", tmp_path / "labels.txt", "--model", tiny_model
    with start_command(*arguments, env={"TPT_FAST_CACHE": str(tmp_path / "cache")}) as parent:
        (child,) = wait_until(psutil.Process(parent.pid).children)
        parent.kill()
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert not list(tmp_path.rglob("seal.json"))
