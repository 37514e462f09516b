"""The default method against zero-shot open_clip in fp16 under `torch.compile`, alone and from folders, as JSON Lines.

    python -m benchmarks.gpu_default ViT-B-16-SigLIP2:random+ViT-B-16:random cuda

Random weights have no clear or close calls of their own. So the margin is set to make a fifth of the pictures close,
and every one of those also takes the prompt step, which is more than real pictures ask for.
"""

import argparse
import io
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_frame, made_up_labels
from tpt_fast.methods import Fast
from tpt_fast.models import photos
from tpt_fast.models.original import load_original
from tpt_fast.models.source import parse_models
from tpt_fast.vision.card_jpegs import card_jpegs

LABELS, DISTINCT, RIVAL_BATCH = 100, 40, 64


class Rival:
    def __init__(self, model: str, device: str) -> None:
        self._where, on_gpu = torch.device(device), device != "cpu"
        self._dtype = torch.float16 if on_gpu else torch.float32
        visual = load_original(parse_models(model)[0]).visual.to(self._where, self._dtype)
        self._config = open_clip.transform.PreprocessCfg(**visual.preprocess_cfg)
        self._mean, self._std = torch.tensor([self._config.mean, self._config.std], device=device)[..., None, None]
        width = visual(torch.zeros(1, 3, *self._config.input_size[1:]).to(self._where, self._dtype)).shape[1]
        text = F.normalize(torch.randn(LABELS, width), dim=-1).to(self._where, self._dtype)
        settings: dict[str, Any] = {"mode": "reduce-overhead"} if on_gpu else {"backend": "eager"}
        self._scores = torch.compile(
            lambda x: (100 * F.normalize(visual(x)) @ text.T).softmax(1), dynamic=False, **settings
        )

    @torch.no_grad()
    def scores(self, pixels: Tensor) -> Tensor:
        return self._scores(pixels.to(self._where, non_blocking=True).to(self._dtype)).cpu()

    def frame(self, frame: np.ndarray) -> Tensor:
        """Resized on the card, which is several times quicker than open_clip's own transform."""
        pixels = torch.from_numpy(frame).to(self._where).permute(2, 0, 1)[None] / 255
        small = F.interpolate(pixels, self._config.input_size[1:], mode="bicubic", antialias=True)
        return self.scores(((small - self._mean) / self._std).contiguous())

    def loader(self, folder: Path, batch: int) -> Iterable[tuple[Tensor, Tensor]]:
        pictures = ImageFolder(folder, open_clip.transform.image_transform_v2(self._config, is_train=False))
        workers = len(os.sched_getaffinity(0))
        return DataLoader(
            pictures, batch, num_workers=workers, pin_memory=self._where.type == "cuda", persistent_workers=True
        )

    def compile(self, batch: int) -> None:
        for count in (1, batch):
            self.scores(torch.zeros(count, 3, *self._config.input_size[1:]))


def made_up_photo(width: int, height: int, seed: int) -> np.ndarray:
    """With a real photo's detail, so that its JPEG is as large as a real one."""
    detail = np.asarray(Image.open(photos.FOR_CHECKING[seed % len(photos.FOR_CHECKING)]))
    tiled = np.tile(detail, (height // len(detail) + 1, width // len(detail) + 1, 1))[:height, :width]
    return made_up_frame(width, height, seed) // 2 + tiled // 2


def write_folder(folder: Path, frames: Sequence[np.ndarray], count: int) -> list[Path]:
    (folder / "all").mkdir(parents=True)
    paths = [folder / "all" / f"{number:05}.jpg" for number in range(count)]
    for first, frame in enumerate(frames):
        Image.fromarray(frame).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        for path in paths[first :: len(frames)]:
            path.write_bytes(jpeg.getvalue())
    return paths


def with_a_fifth_close(classifier: Classifier, pictures: Sequence[Any]) -> Classifier:
    leads = [
        np.ptp(np.sort(each.logits)[-2:]) for each in classifier.with_method(Fast(margin=0)).classify_many(pictures)
    ]
    return classifier.with_method(Fast(margin=float(np.quantile(leads, 0.2)), doubt=1e6))


def timed(job: Callable[[], list[Any]], pictures: int, rounds: int) -> tuple[float, list[Any]]:
    """Milliseconds a picture, after a round that compiles and captures, and the last round's results."""
    job()
    start = time.perf_counter()
    results = [job() for _ in range(rounds)][-1]
    return 1000 * (time.perf_counter() - start) / rounds / pictures, results


def report(job: str, classifier: Classifier, ours: tuple[float, list[Any]], rival_ms: float) -> None:
    ms, results = ours
    row = {"method": "fast", "job": job, "backend": classifier.backend, "labels": LABELS, "ms": ms, "plain_ms": None}
    shares = {"close_share": np.mean([len(each.models) > 1 for each in results])}
    shares["tuned_share"] = np.mean([each.tuned for each in results])
    row["jpegs_on_card"] = card_jpegs(classifier.engine.device.where).is_better
    print(json.dumps(row | shares | {"rival_ms": rival_ms, "speedup": rival_ms / ms}), flush=True)


def time_frames(job: str, classifier: Classifier, rival: Rival, frames: list[np.ndarray], rounds: int) -> None:
    ours = with_a_fifth_close(classifier, frames)
    theirs, _ = timed(lambda: list(map(rival.frame, frames)), len(frames), rounds)
    report(job, ours, timed(lambda: list(map(ours.classify, frames)), len(frames), rounds), theirs)


def time_folder(job: str, ours: Classifier, rival: Rival, paths: list[Path], batch: int) -> None:
    loader = rival.loader(paths[0].parents[1], batch)
    theirs, _ = timed(lambda: [rival.scores(pixels) for pixels, _ in loader], len(paths), 1)
    report(job, ours, timed(lambda: list(ours.classify_many(paths)), len(paths), 1), theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("device")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--compile-only", action="store_true", help="fill torch's cache, beside other untimed work")
    given = parser.parse_args()
    on_gpu = given.device != "cpu"
    sizes, files, batch, rounds = (
        ([(1920, 1080), (500, 375)], 2048, RIVAL_BATCH, 10) if on_gpu else ([(64, 48)], 4, 2, 1)
    )
    rival = Rival(given.model, given.device)
    rival.compile(batch)
    if given.compile_only:
        return
    classifier = Classifier(made_up_labels(LABELS), given.model, device=given.device, backend=given.backend)
    for width, height in sizes:
        frames = [made_up_photo(width, height, seed) for seed in range(min(DISTINCT, files))]
        time_frames(f"a {width}x{height} frame", classifier, rival, frames, rounds)
        with tempfile.TemporaryDirectory() as folder:
            paths = write_folder(Path(folder), frames, files)
            ours = with_a_fifth_close(classifier, paths[: len(frames)])
            time_folder(f"{width}x{height} JPEGs", ours, rival, paths, batch)


if __name__ == "__main__":
    main()
