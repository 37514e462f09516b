"""The model as open_clip runs it: what every prepared part is made from, and checked against."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import open_clip
import torch
from PIL import Image
from torch import Tensor

from tpt_fast.models import photos
from tpt_fast.models.manifest import Family, Fit, Manifest
from tpt_fast.models.original import download, load_original, model_config, refusal, text_tower
from tpt_fast.models.source import RANDOM_TAG, ModelSource
from tpt_fast.runtime.linear import QuickLinear
from tpt_fast.text.prompts import DEFAULT_TEMPLATE, Tokens
from tpt_fast.text.tokenizer import CLEANINGS, JSON_FILE, Tokenizer
from tpt_fast_export.convert import Converted, activation_name, convert

_FITS: dict[str, Fit] = {"shortest": "crop", "longest": "pad", "squash": "squash"}
_LARGEST_ENGLISH_VOCABULARY = 100_000


class Reference:
    def __init__(self, source: ModelSource) -> None:
        self.source = source

    @cached_property
    def model(self) -> Any:
        return load_original(self.source)

    @cached_property
    def vit(self) -> Converted | None:
        return convert(self.model.visual)

    @cached_property
    def tokenizer_file(self) -> Path | None:
        """None for CLIP's, which random weights take too, as they must need no download."""
        repository = self._text_config.get("hf_tokenizer_name")
        if not repository or self.source.weights == RANDOM_TAG:
            return None
        beside = Path(self.source.architecture.removeprefix("local-dir:"), JSON_FILE)
        return beside if self.source.weights is None and beside.is_file() else download(repository, JSON_FILE)

    @cached_property
    def manifest(self) -> Manifest:
        model, text, config = self.model, text_tower(self.model), self._text_config
        blocks, preprocess, size = text.transformer.resblocks, model.visual.preprocess_cfg, model.visual.image_size
        size, *other_side = size if isinstance(size, tuple | list) else [size]
        cleaning = config.get("tokenizer_kwargs", {}).get("clean", "whitespace" if self.tokenizer_file else "lower")
        if other_side not in ([], [size]) or preprocess["interpolation"] not in ("bicubic", "bilinear"):
            raise refusal(self.source, "its pictures are not squares, resized with a bicubic or bilinear filter")
        if cleaning not in CLEANINGS:
            raise refusal(self.source, f"its tokenizer cleans text by {cleaning!r}")
        family: Family = "clip"
        if config.get("hf_tokenizer_name"):
            family = "siglip2" if config["vocab_size"] > _LARGEST_ENGLISH_VOCABULARY else "siglip"
        ends: dict[str, Any] = {"start_tokens": (), "end_token": 1} if family != "clip" else {}
        pads_with_end = family == "siglip"
        return Manifest(
            image_size=size,
            image_is_vit=self.vit is not None,
            mean=list(preprocess["mean"]),
            std=list(preprocess["std"]),
            logit_scale=float(model.logit_scale.exp()),
            text_layers=len(blocks),
            text_heads=blocks[0].attn.num_heads,
            text_activation=activation_name(blocks[0].mlp.gelu),
            norm_eps=text.ln_final.eps,
            max_tokens=text.context_length,
            text_cleaning=cleaning,
            family=family,
            fit=_FITS[preprocess["resize_mode"]],
            bicubic=preprocess["interpolation"] == "bicubic",
            takes_half_size=family == "siglip2" and self.vit is not None and size % (2 * self.vit[0].patch) == 0,
            logit_bias=float(getattr(model, "logit_bias", None) or 0),
            text_is_causal=not config.get("no_causal_mask"),
            text_pools_last=config.get("pool_type") == "last",
            padding_token=int(pads_with_end),
            **ends,
        )

    def pixels(self, paths: Sequence[Path]) -> Tensor:
        prepare = open_clip.transform.image_transform_v2(
            open_clip.transform.PreprocessCfg(**self.model.visual.preprocess_cfg), is_train=False
        )
        return torch.stack([prepare(Image.open(path)) for path in paths])

    @cached_property
    def photo_features(self) -> Tensor:
        with QuickLinear():
            return self.model.encode_image(self.pixels(photos.FOR_CHECKING))

    def captions(self, folder: Path) -> tuple[list[Tokens], Tensor]:
        """The photos' captions as the tokenizer in `folder` reads them, and their unit features."""
        manifest, tokenizer = self.manifest, Tokenizer(folder, self.manifest.text_cleaning)
        texts = (DEFAULT_TEMPLATE.format(caption) for caption in photos.CAPTIONS)
        prompts = [(*manifest.start_tokens, *tokenizer.encode(text), manifest.end_token) for text in texts]
        padded = [(*prompt, *[manifest.padding_token] * (manifest.max_tokens - len(prompt))) for prompt in prompts]
        with QuickLinear():
            return prompts, self.model.encode_text(torch.tensor(padded), normalize=True)

    @cached_property
    def _text_config(self) -> dict[str, Any]:
        return model_config(self.source)["text_cfg"]
