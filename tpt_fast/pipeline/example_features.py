"""The features of labels' example pictures, from a bundle or the cache where they can be."""

import os
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tpt_fast.errors import ImageError, LabelError
from tpt_fast.labels.examples import Examples
from tpt_fast.labels.names import Labels
from tpt_fast.pipeline.engine import Engine
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.feature_store import stored_features
from tpt_fast.vision.crops import Fit
from tpt_fast.vision.decode import Picture, pixel_key, read
from tpt_fast.vision.pictures import Pictures


def encode_examples(
    labels: Labels, engine: Engine, fit: Fit, as_pictures: Callable[[Sequence[Picture]], Pictures]
) -> Examples | None:
    pairs = [(index, example) for index, examples in enumerate(labels.examples) for example in examples]
    if not pairs:
        return None

    def picture(place: int) -> Picture:  # read again where needed, as a thousand may not fit in memory
        index, example = pairs[place]
        try:
            return read(example)
        except ImageError as error:
            which = example if isinstance(example, str | os.PathLike) else "an example"
            raise LabelError(f"{labels.origin(index)}: {which}: {error}") from error

    def encode(places: Sequence[int]) -> Tensor:
        return torch.stack([as_pictures([picture(place)]).features()[0, 0] for place in places])

    keys = [key_of(pixel_key(picture(place).pixels), fit, engine.vision.name) for place in range(len(pairs))]
    features = engine.files.bundled_label_features(key := key_of(keys))
    if features is None:
        features = stored_features(f"{engine.files.cache_name}/examples", keys, encode)
    owners = torch.tensor([index for index, _ in pairs], device=engine.device.where)
    return Examples(features.to(engine.device.where, copy=True), owners, key)
