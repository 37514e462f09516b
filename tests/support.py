"""What several test files need."""

import os
import subprocess
import sys
from pathlib import Path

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

    def features(self, plan=None, *, clean=True):
        return self._features[:, 0 if clean else 1 : None if plan else 1]

    def subset(self, indices):
        return FixedViews(self._features[list(indices)])

    def drafts(self):
        return self
