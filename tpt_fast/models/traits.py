"""The constants that differ between families of models. `python -m benchmarks.fit` writes the numbers."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

from tpt_fast.models.manifest import Family

TRAITS_FILE = Path(__file__).with_name("traits.json")

# The seven that OpenAI found best on ImageNet (CLIP repository, MIT licence). The user's prompt is the eighth.
TEMPLATES = (
    "itap of a {}.",
    "a bad photo of the {}.",
    "a origami {}.",
    "a photo of the large {}.",
    "a {} in a video game.",
    "art of the {}.",
    "a photo of the small {}.",
)


class Settling(NamedTuple):
    """Of `transduction.settle`."""

    step: float
    sharpness: float
    propagation: float
    ridge: float
    least_balancing: float
    balancing: float
    """Added when all classes are in view."""
    prior_count: float
    mean_removal: float


class Presence(NamedTuple):
    """The weights in a label's log odds of being in the picture. `python -m benchmarks.presence fit` writes them."""

    level: float
    """Of its logit with the model's bias. Only a sigmoid loss gives that a meaning, so CLIP's is 0."""
    standing: float
    """Of its lead over the everyday things' mean, in their standard deviations."""
    over_things: float
    """Of its lead over the best of those."""
    over_places: float
    """Of its lead over the best of the empty places."""
    offset: float


class Traits(NamedTuple):
    templates: tuple[str, ...]
    """That our methods add to the prompt. A SigLIP prompt costs 35 of CLIP's, and more of them gained nothing."""
    is_multilingual: bool
    confidence: float
    """What our methods' logits are multiplied by to give calibrated scores."""
    stream_confidence: float
    """Likewise after `settle`. Neighbours are not independent witnesses, so their agreement overstates."""
    settling: Settling
    presence: Presence
    tile_presence: Presence
    """Stricter, since each tile is one more chance of a false alarm."""


@functools.cache
def traits_of(family: Family) -> Traits:
    fitted = json.loads(TRAITS_FILE.read_bytes())[family]
    fitted["settling"] = Settling(**fitted["settling"])
    fitted |= {key: Presence(**fitted[key]) for key in ("presence", "tile_presence")}
    return Traits(TEMPLATES if family == "clip" else (), family == "siglip2", **fitted)
