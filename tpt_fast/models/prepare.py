"""Builds parts of a model's cache. It runs as a process of its own: see `store`."""

import functools
import json
import logging
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from open_clip.tokenizer import get_clean_fn
from open_clip.transformer import QuickGELU
from safetensors import SafetensorError
from safetensors.torch import save_file

from tpt_fast.errors import ModelError
from tpt_fast.models.manifest import GRAPH_FILE, TEXT_FILE, Manifest
from tpt_fast.models.original import load_original, load_tokenizer, save_original, text_tower, text_weights
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import ORIGINAL, TEXT
from tpt_fast.runtime.device import DTYPES
from tpt_fast.storage import cache
from tpt_fast_export.int8 import Int8Ops, smooth_outliers
from tpt_fast_export.ops import FusedAttentionOps, FusedOps, PlainOps
from tpt_fast_export.tower import inference_tower, is_standard_vit

_MIN_COSINE = {"fp32": 0.99999, "fp16": 0.999, "int8": 0.95}
_OPERATORS = {"plain": PlainOps(), "attention": FusedAttentionOps(), "fused": FusedOps()}
_CLEANINGS = ("lower", "whitespace", "canonicalize")

_model = functools.cache(load_original)


def write_text(source: ModelSource, folder: Path) -> None:
    model, tokenizer = _model(source), load_tokenizer(source)
    text = text_tower(model)
    blocks = text.transformer.resblocks
    save_file({name: value.contiguous() for name, value in text_weights(text).items()}, folder / TEXT_FILE)
    activation, preprocess = blocks[0].mlp.gelu, model.visual.preprocess_cfg
    Manifest(
        image_size=_image_size(model.visual),
        image_is_vit=is_standard_vit(model.visual),
        mean=list(preprocess["mean"]),
        std=list(preprocess["std"]),
        logit_scale=float(model.logit_scale.exp()),
        text_layers=len(blocks),
        text_heads=blocks[0].attn.num_heads,
        text_activation="silu" if isinstance(activation, QuickGELU) else f"gelu-{activation.approximate}",
        norm_eps=text.ln_final.eps,
        max_tokens=text.context_length,
        text_cleaning=next(name for name in _CLEANINGS if get_clean_fn(name) is tokenizer.clean_fn),
    ).write(folder)


def write_image(source: ModelSource, precision: str, operators: str, folder: Path) -> None:
    # Imported here, because the PyTorch back end has to work where ONNX Runtime does not.
    from tpt_fast_export.graph import write_graph
    from tpt_fast_export.verify import VerificationError, synthetic_pixels, verify_graph

    visual = _model(source).visual
    if precision == "int8" and not is_standard_vit(visual):
        raise ModelError(f"{source} has no int8 form")
    size, dtype = _image_size(visual), DTYPES.get(precision, torch.float32)
    tower = inference_tower(visual, Int8Ops() if precision == "int8" else _OPERATORS[operators], dtype)
    if precision == "int8":
        smooth_outliers(tower.visual, synthetic_pixels(4, size, seed=1))
    write_graph(tower, size, dtype, folder / GRAPH_FILE)
    try:
        verify_graph(folder / GRAPH_FILE, visual, size, dtype, _MIN_COSINE[precision])
    except VerificationError as error:
        raise ModelError(f"{source} in {precision}: {error}") from error


def _image_size(visual: Any) -> int:
    size = visual.image_size
    return size[0] if isinstance(size, tuple | list) else size


def _write(source: ModelSource, part: str, folder: Path) -> None:
    if part == TEXT:
        write_text(source, folder)
    elif part == ORIGINAL:
        save_original(_model(source), source, folder)
    else:
        precision, operators = part.split("-")
        write_image(source, precision, operators, folder)


def main() -> None:
    """Only the first part must succeed. The failure of another is reported when it is asked for."""
    fields, cache_name, (needed, *likely) = json.loads(sys.argv[1])
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    def build(part: str) -> None:
        cache.entry(f"{cache_name}/{part}", functools.partial(_write, ModelSource(*fields), part))

    try:
        build(needed)
    except ModelError as error:
        sys.exit(str(error))
    except (OSError, SafetensorError) as error:
        sys.exit(f"cannot write the cache: {error}; set TPT_FAST_CACHE to a writable folder with room")
    for part in likely:
        with suppress(Exception):
            build(part)


if __name__ == "__main__":
    main()
