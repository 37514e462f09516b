"""Made-up labels and frames, so that timing needs no data."""

import random
from itertools import product

import numpy as np
from PIL import Image

_FIRST = """red green blue small large old young wild striped spotted golden silver wooden woolly giant common
northern southern desert mountain river garden electric folding miniature crested horned painted"""
_SECOND = """cat dog horse owl heron beetle salmon lizard tulip orchid maple cactus lorry tractor canoe bicycle kettle
teapot violin trumpet ladder hammer lantern umbrella jacket sandal helmet castle bridge barn tower fountain melon
pretzel mushroom turnip"""
_THIRD = (
    "toy statue model poster sign drawing stamp badge mural sticker puppet carving sketch logo print icon kit shop box"
)


def made_up_labels(count: int) -> list[str]:
    """Distinct names. Packed, they take about as many tokens a label as ImageNet's do: four."""
    parts = product(_FIRST.split(), _SECOND.split(), ["", *_THIRD.split()])
    names = [" ".join(filter(None, words)) for words in parts]
    return random.Random(0).sample(names, count)


def made_up_frame(width: int, height: int, seed: int) -> np.ndarray:
    """Soft blobs of colour."""
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 16, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))
