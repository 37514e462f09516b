"""What a model name refers to. This needs neither the network nor open_clip."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tpt_fast.errors import ModelError
from tpt_fast.storage.cache import checksum, key_of

PAPERS_MODEL = "ViT-B-16"
DEFAULT_PAIR = f"ViT-B-16-SigLIP2+{PAPERS_MODEL}"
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
        name = _in_open_clip_s_words(name)
        if name.startswith("hf-hub:"):
            return cls(name, None, key_of(name))
        if name.startswith("local-dir:"):
            return cls._of_folder(Path(name.removeprefix("local-dir:")).expanduser())
        if name.endswith(_WEIGHT_SUFFIXES) and ":" not in name:
            raise ModelError(
                f"a weights file needs its architecture: write ViT-B-16:{name}, or whichever it is. "
                "OpenAI's own weights need no file: write ViT-B-16 alone"
            )
        architecture, _, weights = name.partition(":")
        architecture = architecture.replace("/", "-")  # OpenAI writes ViT-B/16
        if weights.endswith(_WEIGHT_SUFFIXES) or "/" in weights:
            path = Path(weights).expanduser().absolute()
            if not path.is_file():
                raise ModelError(f"the weights file {weights} does not exist")
            return cls(architecture, str(path), key_of(architecture, checksum(path)))
        weights = weights or _usual_tag(architecture)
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
        is_usual = self.weights in (None, _usual_tag(self.architecture))
        return self.architecture if is_usual else f"{self.architecture}:{self.weights}"


Models = tuple[ModelSource, ...]
"""One model, or a pair whose second is asked about the first one's close calls."""


def parse_models(name: "str | ModelSource | Models") -> Models:
    if not isinstance(name, str):
        return name if isinstance(name, tuple) else (name,)
    _, colon, path = name.partition(":")
    names = [name] if colon and Path(path).expanduser().exists() else name.split("+")  # a path may hold a plus
    if len(names) > 2 or not all(map(str.strip, names)):
        raise ModelError(f"name one model, or two as in {DEFAULT_PAIR}, not {name!r}")
    return tuple(ModelSource.parse(each.strip()) for each in names)


def name_of_key(key: str) -> str | None:
    """For published weights."""

    def candidates() -> Iterator[str]:
        yield from (PAPERS_MODEL, "ViT-B-32", "RN50")
        import open_clip  # slow, so last

        yield from map(":".join, open_clip.list_pretrained())

    return next((str(source) for source in map(ModelSource.parse, candidates()) if source.key == key), None)


def describe_models(models: Models) -> str:
    return "+".join(map(str, models))


def _usual_tag(architecture: str) -> str:
    return "webli" if "SigLIP" in architecture else "openai"


def _in_open_clip_s_words(name: str) -> str:
    """Hugging Face's names for the same weights, whose own repositories open_clip cannot read."""
    pattern = r"(?:hf-hub:)?(?:openai/clip-vit|google/(siglip2?))-(base|large)-patch(\d+)(?:-(\d+))?"
    if not (found := re.fullmatch(pattern, name)):
        return name
    siglip, size, patch, side = found.groups()
    words = "ViT", size[0].upper(), patch, (siglip or "").replace("siglip", "SigLIP"), (side or "").replace("224", "")
    return "-".join(filter(None, words))
