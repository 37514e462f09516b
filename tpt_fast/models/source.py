"""What a model name refers to. This needs neither the network nor open_clip."""

from dataclasses import dataclass
from pathlib import Path

from tpt_fast.errors import ModelError
from tpt_fast.storage.cache import checksum, key_of

DEFAULT_MODEL = "ViT-B-16"
RANDOM_TAG = "random"

_ADAPTED = " adapted"
_WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


@dataclass(frozen=True)
class ModelSource:
    architecture: str
    """An open_clip name, or `hf-hub:...` or `local-dir:...`, which bring their own weights."""
    weights: str | None
    """An open_clip tag, `random`, or the path of a file."""
    key: str
    """Identifies the weights: by content if they are local, by name if they are published."""
    bundled: str | None = None
    """The folder in a bundle that holds the model's prepared parts. Nothing is then downloaded or built."""
    adapted_from: str | None = None
    """The name of the model that these weights were trained from."""

    @classmethod
    def parse(cls, name: str) -> "ModelSource":
        if name.startswith("hf-hub:"):
            return cls(name, None, key_of(name))
        if name.startswith("local-dir:"):
            return cls._of_folder(Path(name.removeprefix("local-dir:")).expanduser())
        if name.endswith(_WEIGHT_SUFFIXES) and ":" not in name:
            raise ModelError(f"a weights file needs its architecture: write ViT-B-16:{name}, or whichever it is")
        architecture, _, weights = name.partition(":")
        architecture = architecture.replace("/", "-")  # OpenAI writes ViT-B/16
        if weights.endswith(_WEIGHT_SUFFIXES) or "/" in weights:
            path = Path(weights).expanduser().absolute()
            if not path.is_file():
                raise ModelError(f"the weights file {weights} does not exist")
            return cls(architecture, str(path), key_of(architecture, checksum(path)))
        weights = weights or "openai"
        if weights == "openai":
            architecture = architecture.removesuffix("-quickgelu")
        return cls(architecture, weights, key_of(architecture, weights))

    @classmethod
    def _of_folder(cls, folder: Path) -> "ModelSource":
        if not folder.is_dir():
            raise ModelError(f"the model folder {folder} does not exist")
        files = sorted(path for path in folder.iterdir() if path.suffix in (*_WEIGHT_SUFFIXES, ".json"))
        return cls(f"local-dir:{folder.absolute()}", None, key_of(*map(checksum, files)))

    @property
    def is_published(self) -> bool:
        if self.weights is None:
            return self.architecture.startswith("hf-hub:")
        return self.weights != RANDOM_TAG and not Path(self.weights).is_absolute()

    def __str__(self) -> str:
        if self.adapted_from:
            return f"{self.adapted_from.removesuffix(_ADAPTED)}{_ADAPTED}"
        return self.architecture if self.weights in (None, "openai") else f"{self.architecture}:{self.weights}"
