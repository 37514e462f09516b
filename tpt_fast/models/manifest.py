"""The facts about a model that the runtime needs beside its weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

MANIFEST_FILE = "manifest.json"
TEXT_FILE = "text.safetensors"
GRAPH_FILE = "image.onnx"
LABEL_FEATURES_FILE = "labels.safetensors"


@dataclass(frozen=True)
class Manifest:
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

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls(**json.loads((folder / MANIFEST_FILE).read_bytes()))
