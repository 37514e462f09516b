import json
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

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
    from tpt_fast.pipeline.engine import load_engine

    return load_engine("ViT-B-32", "cpu")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A small CLIP with seeded random weights and plain GELU, as a local folder."""
    import open_clip
    from safetensors.torch import save_file

    config = {
        "embed_dim": 32,
        "vision_cfg": {"image_size": 64, "layers": 2, "width": 64, "head_width": 32, "patch_size": 16},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 64, "heads": 2, "layers": 2},
    }
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = open_clip.CLIP(**config, init_logit_scale=3.0)
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"


@pytest.fixture(scope="session")
def tiny_engine(tiny_model):
    from tpt_fast.pipeline.engine import load_engine

    return load_engine(tiny_model, "cpu")
