"""Loads a model with open_clip, which is slow to import: a start from a warm cache does without this module."""

import difflib
import json
from pathlib import Path
from typing import Any

import open_clip
import torch
from open_clip.tokenizer import SimpleTokenizer
from safetensors.torch import save

from tpt_fast.errors import ModelError
from tpt_fast.models.source import RANDOM_TAG, ModelSource
from tpt_fast_export.tower import folded_quick_gelu, has_standard_blocks

_UNSUPPORTED_TEXT = ("hf_model_name", "hf_tokenizer_name", "no_causal_mask", "embed_cls", "variable_text")


def load_original(source: ModelSource) -> Any:
    """The frozen fp32 model on the CPU."""
    architecture = _architecture(source)
    weights = None if source.weights == RANDOM_TAG else source.weights
    try:
        _check_config(source, open_clip.get_model_config(architecture))
        with torch.random.fork_rng(devices=[]):  # open_clip draws initial weights from the global generator
            torch.default_generator.manual_seed(0)
            model = open_clip.create_model(architecture, weights, require_pretrained=source.weights != RANDOM_TAG)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"cannot load {source}: {str(error)[:500]}") from error
    text = text_tower(model)
    if not has_standard_blocks(getattr(text, "transformer", None)) or getattr(text, "attn_mask", None) is None:
        raise _refusal(source)
    if source.weights == RANDOM_TAG:
        model.logit_scale.data.fill_(torch.tensor(100.0).log())
    return model.eval().requires_grad_(False)


def load_tokenizer(source: ModelSource) -> SimpleTokenizer:
    tokenizer = open_clip.get_tokenizer(_architecture(source))
    if not isinstance(tokenizer, SimpleTokenizer):
        raise _refusal(source)
    return tokenizer


def save_original(model: Any, source: ModelSource, folder: Path) -> None:
    """As an open_clip folder. Weights that fp16 holds exactly, as most of OpenAI's, take half the room."""
    weights = {
        name: (value.half() if value.is_floating_point() and value.half().float().equal(value) else value)
        .cpu()
        .contiguous()
        for name, value in model.state_dict().items()
    }
    (folder / "open_clip_model.safetensors").write_bytes(save(weights))
    config = {
        "model_cfg": open_clip.get_model_config(_architecture(source)),
        "preprocess_cfg": model.visual.preprocess_cfg,
    }
    (folder / "open_clip_config.json").write_text(json.dumps(config))


def text_tower(model: Any) -> Any:
    return getattr(model, "text", model)


def text_weights(text: Any) -> dict[str, torch.Tensor]:
    """As `TextTower` takes them, with QuickGELU folded into SiLU. Gradients flow back to the model's own."""
    blocks = text.transformer.resblocks
    weights = {"tokens": text.token_embedding.weight, "positions": text.positional_embedding}
    weights |= text.ln_final.named_parameters("ln_final")
    for number, block in enumerate(blocks):
        weights |= block.named_parameters(str(number))
        weights |= {f"{number}.{name}": value for name, value in folded_quick_gelu(block).items()}
    if isinstance(text.text_projection, torch.nn.Linear):
        weights |= text.text_projection.named_parameters("projection")
    else:
        weights["projection.weight"] = text.text_projection.T
    return {name.replace("in_proj_", "in_proj."): value for name, value in weights.items()}


def _architecture(source: ModelSource) -> str:
    """The open_clip name with the right activation: the wrong one loads without complaint and is less accurate."""
    if source.weights is None:
        return source.architecture
    name = source.architecture.removesuffix("-gelu")
    known = open_clip.list_models()
    if name not in known:
        near = ", ".join(difflib.get_close_matches(name, known)) or "ViT-B-16, ViT-B-32, RN50"
        raise ModelError(f"unknown model {name!r}; did you mean {near}?")
    _check_config(source, open_clip.get_model_config(name))
    tags = open_clip.list_pretrained_tags_by_model(name)
    if source.weights == RANDOM_TAG or Path(source.weights).is_absolute():
        quick = "openai" in tags and name == source.architecture
    elif source.weights in tags:
        quick = open_clip.get_pretrained_cfg(name, source.weights).get("quick_gelu", False)
    else:
        raise ModelError(f"{name} has no weights {source.weights!r}; write {name}:TAG with one of: {', '.join(tags)}")
    return f"{name}-quickgelu" if quick and f"{name}-quickgelu" in known else name


def _check_config(source: ModelSource, config: dict[str, Any] | None) -> None:
    """Refuses before anything large is downloaded."""
    text = (config or {}).get("text_cfg", {})
    if any(map(text.get, _UNSUPPORTED_TEXT)) or text.get("pool_type", "argmax") != "argmax":
        raise _refusal(source)


def _refusal(source: ModelSource) -> ModelError:
    return ModelError(f"{source} is not supported: prompt tuning here needs CLIP's causal text tower and tokenizer")
