"""What several test files need."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

ROOT = Path(__file__).parent.parent
LABELS = ["cat", "coffee", "astronaut", "rocket", "dog"]


def run_python(*arguments, env=None, **options):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(env or {})}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def pillow_crop(image, top, left, height, width, flip, size=224):
    view = image.crop((left, top, left + width, top + height)).resize((size, size), Image.Resampling.BILINEAR)
    return view.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else view


def seeded_randn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


class Remembering:
    """Encodes each distinct request once, for `Engine.wrapped`."""

    def __init__(self, encode):
        self.name, self._encode, self._seen = encode.name, encode, {}

    def __call__(self, requests):
        key = tuple((picture.numpy().tobytes(), tuple(views)) for picture, views in requests)
        if key not in self._seen:
            self._seen[key] = self._encode(requests)
        return self._seen[key]


class FixedViews:
    """Pictures [B, N, E] that are already features."""

    def __init__(self, features):
        self._features = features

    def features(self, plan=None, *, clean=True, unit=True):
        chosen = self._features[:, 0 if clean else 1 : None if plan else 1]
        return torch.nn.functional.normalize(chosen, dim=-1) if unit else chosen

    def subset(self, indices):
        return FixedViews(self._features[list(indices)])

    def __len__(self):
        return len(self._features)

    def glances(self):
        return {}


def blotches(seed, size=(96, 64)):
    """A picture unlike that of any other seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (2, 3, 3), np.uint8)
    return np.asarray(Image.fromarray(cells).resize(size, Image.Resampling.BILINEAR))


def start_command(*arguments, env=None, **options):
    """`tpt-fast` in a process of its own."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(env or {})}
    command = [sys.executable, "-m", "tpt_fast", *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def need_program(name):
    """CI installs them all, so there a missing one is a failure."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("TPT_FAST_ALL_TESTS") else pytest.skip)(f"{name} is not on the PATH")
    return path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def write_video(path, pictures, rate=10, options=None):
    import av

    with av.open(f"file:{path}", "w", options=options or {}) as container:
        stream = container.add_stream("h264", rate=rate)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


def tiny_folder(folder, kind, config, preprocess=None, **settings):
    """A small model with seeded random weights, as a local folder."""
    from safetensors.torch import save_file

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = kind(**config, **settings)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config} | (preprocess or {})))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"
