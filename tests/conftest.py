import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.support import tiny_folder

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import it before tpt_fast
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel is defined

if workers := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):  # threads that fight for a core spin
    torch.set_num_threads(max(1, os.cpu_count() // workers))
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def where():
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("TPT_FAST_DATA"):
        pytest.skip("TPT_FAST_DATA is not set")
    return Path(os.environ["TPT_FAST_DATA"])


@pytest.fixture(scope="session")
def photos():
    """Public-domain and CC0 photos that ship with scikit-image."""
    import skimage.data

    files = {"cat": "chelsea.png", "coffee": "coffee.png", "astronaut": "astronaut.png", "rocket": "rocket.jpg"}
    return {label: Path(skimage.data.data_dir) / name for label, name in files.items()}


@pytest.fixture(scope="session")
def engine():
    """Real weights, of the quickest model."""
    from tpt_fast.pipeline.runtime import load_engine

    return load_engine("ViT-B-32", "cpu")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A CLIP with plain GELU."""
    import open_clip

    config = {
        "embed_dim": 32,
        "vision_cfg": {"image_size": 64, "layers": 2, "width": 64, "head_width": 32, "patch_size": 16},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 64, "heads": 2, "layers": 2},
    }
    return tiny_folder(tmp_path_factory.mktemp("tiny"), open_clip.CLIP, config, init_logit_scale=3.0)


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    """SigLIP's towers, with CLIP's tokenizer so that it needs no download."""
    import open_clip

    config = open_clip.get_model_config("ViT-B-16-SigLIP2") | {"embed_dim": 64}
    config["vision_cfg"] |= {
        "image_size": 64,
        "timm_model_kwargs": {"img_size": 64, "embed_dim": 64, "depth": 2, "num_heads": 2},
    }
    config["text_cfg"] |= {"vocab_size": 49408, "hf_tokenizer_name": None, "width": 64, "heads": 2, "layers": 2}
    config["text_cfg"]["context_length"] = 24
    preprocess = {"preprocess_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}}

    def build(custom_text, **settings):
        return open_clip.CustomTextCLIP(**settings)

    return tiny_folder(tmp_path_factory.mktemp("tiny-siglip"), build, config, preprocess, init_logit_scale=3.0)


@pytest.fixture(scope="session")
def tiny_engine(tiny_model):
    from tpt_fast.pipeline.runtime import load_engine

    return load_engine(tiny_model, "cpu")


@pytest.fixture
def as_on_avx512(monkeypatch):
    """The paths that such a CPU takes, on any CPU."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr("tpt_fast.runtime.cpu.has_avx512", lambda: True)
    monkeypatch.setattr("tpt_fast.runtime.cpu.has_bf16", lambda: True)
