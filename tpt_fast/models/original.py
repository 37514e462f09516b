"""Loads a model with open_clip, which is slow to import: a start from a warm cache does without this module."""

import difflib
import json
import zipfile
from pathlib import Path
from typing import Any

import huggingface_hub
import open_clip
import torch
from safetensors.torch import save
from torch import Tensor

from tpt_fast.errors import ModelError
from tpt_fast.models.source import RANDOM_TAG, ModelSource
from tpt_fast_export.convert import has_standard_blocks

_PREPROCESSING = "mean", "std", "interpolation", "resize_mode"
_UNSUPPORTED_TEXT = {
    "hf_model_name": "its text tower is a Hugging Face model",
    "embed_cls": "its text tower adds a class token",
    "variable_text": "its text tower takes prompts of varying length",
    "use_pad_mask": "its text tower masks its padding",
}


def load_original(source: ModelSource) -> Any:
    """The frozen fp32 model on the CPU."""
    architecture = _architecture(source)
    weights = None if source.weights == RANDOM_TAG else source.weights
    try:
        _check_config(source, model_config(source))
        with torch.random.fork_rng(devices=[]):  # open_clip draws initial weights from the global generator
            torch.default_generator.manual_seed(0)
            model = open_clip.create_model(
                architecture,
                weights,
                require_pretrained=source.weights != RANDOM_TAG,
                force_preprocess_cfg=_preprocessing(source),
            )
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"cannot load {source}: {str(error)[:500]}") from error
    if not has_standard_blocks(getattr(text_tower(model), "transformer", None)):
        raise refusal(source, "its text tower has blocks of another kind")
    if source.weights == RANDOM_TAG:
        model.logit_scale.data.fill_(torch.tensor(100.0).log())
    return model.eval().requires_grad_(False)


def model_config(source: ModelSource) -> dict[str, Any]:
    if source.architecture.startswith("hf-hub:"):  # open_clip would hide why a download failed
        path = download(source.architecture.removeprefix("hf-hub:"), "open_clip_config.json")
        return json.loads(path.read_bytes())["model_cfg"]
    return open_clip.get_model_config(_architecture(source)) or {}


def download(repository: str, name: str) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except Exception as error:
        raise ModelError(f"cannot download {name} of {repository}: {str(error.__cause__ or error)[:400]}") from error


def save_original(model: Any, source: ModelSource, folder: Path) -> None:
    """As an open_clip folder."""
    weights = {name: compact(value) for name, value in model.state_dict().items()}
    (folder / "open_clip_model.safetensors").write_bytes(save(weights))
    config = {"model_cfg": model_config(source), "preprocess_cfg": model.visual.preprocess_cfg}
    (folder / "open_clip_config.json").write_text(json.dumps(config))


def compact(value: Tensor) -> Tensor:
    """Weights that fp16 holds exactly, as most of OpenAI's, take half the room."""
    is_exact = value.is_floating_point() and value.half().float().equal(value)
    return (value.half() if is_exact else value).detach().cpu().contiguous()


def text_tower(model: Any) -> Any:
    return getattr(model, "text", model)


def text_weights(text: Any) -> dict[str, Tensor]:
    """As `TextTower` takes them. Gradients flow back to the model's own."""
    weights = {"tokens": text.token_embedding.weight, "positions": text.positional_embedding}
    weights |= text.ln_final.named_parameters("ln_final")
    weights |= text.transformer.resblocks.named_parameters()
    if isinstance(text.text_projection, torch.nn.Linear):
        weights |= text.text_projection.named_parameters("projection")
    else:
        weights["projection.weight"] = text.text_projection.T
    return {name.replace("in_proj_", "in_proj."): value for name, value in weights.items()}


def refusal(source: ModelSource, reason: str) -> ModelError:
    return ModelError(f"{source} is not supported: {reason}")


def _architecture(source: ModelSource) -> str:
    """The open_clip name with the right activation: the wrong one loads without complaint and is less accurate."""
    if source.weights is None:
        return source.architecture
    name = source.architecture.removesuffix("-gelu")
    known = open_clip.list_models()
    if name not in known:
        near = ", ".join(difflib.get_close_matches(name, known)) or "ViT-B-16-SigLIP2, ViT-B-16, ViT-B-32, RN50"
        raise ModelError(f"unknown model {name!r}; did you mean {near}?")
    _check_config(source, open_clip.get_model_config(name))
    tags = open_clip.list_pretrained_tags_by_model(name)
    if not source.is_published:
        _check_file(source)
        quick = "openai" in tags and name == source.architecture
    elif source.weights in tags:
        quick = open_clip.get_pretrained_cfg(name, source.weights).get("quick_gelu", False)
    else:
        raise ModelError(f"{name} has no weights {source.weights!r}; write {name}:TAG with one of: {', '.join(tags)}")
    return f"{name}-quickgelu" if quick and f"{name}-quickgelu" in known else name


def _preprocessing(source: ModelSource) -> dict[str, Any]:
    """A file of weights records none, and open_clip would take OpenAI's for every architecture."""
    name = source.architecture.removesuffix("-gelu")
    if source.weights is None or source.is_published or not (tags := open_clip.list_pretrained_tags_by_model(name)):
        return {}
    published = open_clip.get_pretrained_cfg(name, tags[0])
    return {key: published[key] for key in _PREPROCESSING if key in published}


def _check_file(source: ModelSource) -> None:
    if source.weights and zipfile.is_zipfile(source.weights):
        with zipfile.ZipFile(source.weights) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise ModelError(
                    f"{source.weights} is a TorchScript program, as OpenAI's own downloads are, and is not safe to "
                    f"load. For OpenAI's weights, name the model {source.architecture} with no file"
                )


def _check_config(source: ModelSource, config: dict[str, Any]) -> None:
    """Refuses before anything large is downloaded."""
    text = config.get("text_cfg", {})
    for key, reason in _UNSUPPORTED_TEXT.items():
        if text.get(key):
            raise refusal(source, reason)
    if "vision_cfg" not in config or "image_seq_len" in config["vision_cfg"]:
        raise refusal(source, "it has no image tower for pictures of a fixed size")
    if (tokenizer := text.get("hf_tokenizer_name")) and "siglip" not in tokenizer.lower():
        raise refusal(source, f"its tokenizer, {tokenizer}, is neither CLIP's nor SigLIP's")
    if text.get("pool_type", "argmax") not in ("argmax", *["last"] * bool(text.get("no_causal_mask"))):
        raise refusal(source, f"its text tower pools by {text['pool_type']!r}")
