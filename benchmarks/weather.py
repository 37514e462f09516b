"""Spoilt copies of pictures, the same on any machine."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from tpt_fast.evaluate.dataset import random_rank
from tpt_fast.vision.decode import decode


def clear(path: str | Path, seed: int) -> np.ndarray:
    return decode(path).numpy()


def noisy(path: str | Path, seed: int) -> np.ndarray:
    """Gaussian noise of 6% of full scale."""
    picture = clear(path, seed)
    return _bytes(picture + _chance(path, seed).normal(0, 0.06 * 255, picture.shape))


def foggy(path: str | Path, seed: int) -> np.ndarray:
    """Patches of light grey haze that let 10 to 35% of the scene through, and a sensor's noise."""
    picture, chance = clear(path, seed), _chance(path, seed)
    patches = Image.fromarray(chance.uniform(0.1, 0.35, (4, 4)).astype(np.float32))
    through = np.asarray(patches.resize(picture.shape[1::-1], Image.Resampling.BILINEAR))[..., None]
    return _bytes(through * picture + (1 - through) * 200 + chance.normal(0, 3, picture.shape))


def _chance(path: str | Path, seed: int) -> np.random.Generator:
    return np.random.default_rng(random_rank("/".join(Path(path).parts[-2:]), seed))


def _bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


def as_a_camera_saves(photo: Image.Image, size: tuple[int, int], file: Path | IO[bytes], seed: int | None) -> None:
    """A JPEG with grain, which gives it a real one's file size and detail in every pixel."""
    pixels = np.minimum(np.asarray(photo.convert("RGB").resize(size, Image.Resampling.BILINEAR)), 240)
    grain = np.random.default_rng(seed).integers(0, 12, (*pixels.shape[:2], 1), np.uint8)
    Image.fromarray(pixels + grain).save(file, "JPEG", quality=88)
