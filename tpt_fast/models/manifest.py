"""The facts about a model that the runtime needs beside its weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

MANIFEST_FILE = "manifest.json"
TEXT_FILE = "text.safetensors"
VIT_FILE = "vit.safetensors"
GRAPH_FILE = "image.onnx"
REFUSAL_FILE = "refusal.txt"
LABEL_FEATURES_FILE = "labels.safetensors"
TERMS_FILE = "terms.json"

Family = Literal["clip", "siglip", "siglip2"]
Fit = Literal["crop", "pad", "squash"]


@dataclass(frozen=True)
class Manifest:
    """Bundles of format 1 lack the fields that have defaults."""

    image_size: int
    image_is_vit: bool
    mean: list[float]
    std: list[float]
    logit_scale: float
    text_layers: int
    text_heads: int
    text_activation: str
    norm_eps: float
    max_tokens: int
    text_cleaning: str
    family: Family = "clip"
    fit: Fit = "crop"
    bicubic: bool = True
    takes_half_size: bool = False
    """Whether its int8 graph does."""
    logit_bias: float = 0.0
    text_is_causal: bool = True
    text_pools_last: bool = False
    """A prompt's feature is that of its last padding token, and not of its end token."""
    start_tokens: tuple[int, ...] = (49406,)
    end_token: int = 49407
    padding_token: int = 0

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls(**json.loads((folder / MANIFEST_FILE).read_bytes()))


@dataclass(frozen=True)
class Terms:
    """What a model in a bundle may be asked to do."""

    fixed_labels: str | None = None
    """The key of the only labels that it reads."""

    def write(self, folder: Path) -> None:
        (folder / TERMS_FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> "Terms | None":
        """None in a bundle of format 1."""
        path = folder / TERMS_FILE
        return cls(**json.loads(path.read_bytes())) if path.exists() else None
