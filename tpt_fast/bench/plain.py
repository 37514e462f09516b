"""TPT as its paper runs it, on open_clip and autograd: the baseline for speed and the tests' oracle.

It shares no arithmetic with the rest of the project on purpose. Every label takes the model's full 77 tokens, nothing
is kept between pictures, Pillow makes the views, and a GPU uses mixed precision with a gradient scaler.
"""

import math
from collections.abc import Sequence
from typing import Any

import psutil
import torch
import torch.nn.functional as F
from open_clip.tokenizer import SimpleTokenizer, get_clean_fn
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor
from torchvision import transforms
from torchvision.transforms import InterpolationMode

from tpt_fast.methods import Tpt
from tpt_fast.models.original import download, load_original, model_config, text_tower
from tpt_fast.models.source import RANDOM_TAG, ModelSource
from tpt_fast.text.prompts import DEFAULT_TEMPLATE
from tpt_fast.text.tokenizer import JSON_FILE

_SAVED_FLOATS = 20  # for each token, layer and channel; measured as 37 MB a label with ViT-B-16 in fp32
_OTHER_BYTES = 2 * 10**9


def bytes_needed(labels: int, tokens: int, layers: int, width: int, device: torch.device) -> int:
    return _OTHER_BYTES + labels * tokens * layers * width * _SAVED_FLOATS * (3 if device.type == "cuda" else 4)


def bytes_free(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


class PlainTpt:
    def __init__(
        self,
        labels: Sequence[str],
        source: ModelSource,
        recipe: Tpt,
        device: torch.device,
        template: str = DEFAULT_TEMPLATE,
    ) -> None:
        self.recipe, self.device = recipe, device
        self.model = load_original(source).to(device)
        self._text = text_tower(self.model)
        prompts = [template.replace("{}", name.replace("_", " ")) for name in labels]
        tokens, self._first, self._context_length = _tokenize(source, prompts, template.partition("{}")[0])
        self._tokens = tokens.to(device)
        self._embedded = self._text.token_embedding(self._tokens)
        self.context = self._embedded[0, self._first : self._first + self._context_length].clone()
        config = self.model.visual.preprocess_cfg
        size = config["size"][0] if isinstance(config["size"], tuple) else config["size"]
        resize = transforms.Resize([size] * (1 + (config["resize_mode"] == "squash")), InterpolationMode.BICUBIC)
        self.centre = transforms.Compose([resize, transforms.CenterCrop(size)])
        self._crop = transforms.Compose([transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()])
        self.to_input = transforms.Compose([transforms.ToTensor(), transforms.Normalize(config["mean"], config["std"])])
        self._mixed = device.type == "cuda"
        self._scaler = torch.amp.GradScaler(device.type, init_scale=1000, enabled=self._mixed)

    def __call__(self, image: Image.Image) -> Tensor:
        return self.tuned_logits([self.centre(image), *(self._crop(image) for _ in range(self.recipe.views - 1))])

    def tuned_logits(self, views: Sequence[Image.Image]) -> Tensor:
        pixels = torch.stack([self.to_input(view) for view in views]).to(self.device)
        context = self.context.clone().requires_grad_()
        optimiser = torch.optim.AdamW([context], lr=self.recipe.lr)
        kept = None
        for _ in range(self.recipe.steps):
            with torch.autocast(self.device.type, enabled=self._mixed):
                logits, text = self._forward(pixels, context)
                kept = self._select(logits) if kept is None else kept
                loss = self._loss(logits, kept, text)
            optimiser.zero_grad()
            self._scaler.scale(loss).backward()
            self._scaler.step(optimiser)
            self._scaler.update()
        with torch.no_grad(), torch.autocast(self.device.type, enabled=self._mixed):
            return self._forward(pixels[:1], context)[0][0].float().cpu()

    def text_features(self, context: Tensor) -> Tensor:
        text: Any = self._text
        shared = context.expand(len(self._tokens), -1, -1)
        before, after = self._embedded[:, : self._first], self._embedded[:, self._first + self._context_length :]
        x = torch.cat([before, shared, after], dim=1)
        x = text.ln_final(text.transformer(x + text.positional_embedding, attn_mask=text.attn_mask))
        ends = (
            x[:, -1] if getattr(text, "pool_type", None) == "last" else x[torch.arange(len(x)), self._tokens.argmax(-1)]
        )
        projection = text.text_projection
        return F.normalize(projection(ends) if callable(projection) else ends @ projection, dim=-1)

    def _forward(self, pixels: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            images = self.model.encode_image(pixels, normalize=True)
        text = self.text_features(context)
        return self.model.logit_scale.exp() * images @ text.T, text

    def _select(self, logits: Tensor) -> Tensor:
        order = _entropy(logits.log_softmax(-1)).argsort()
        if self.recipe.selection == "vote":
            votes = logits.argmax(-1)[order]
            order = order[votes == votes[votes.bincount()[votes].argmax()]]
        return order[: max(1, int(len(logits) * self.recipe.keep))]

    def _loss(self, logits: Tensor, kept: Tensor, text: Tensor) -> Tensor:
        loss = plain_loss(logits, kept, self.recipe.entropy, self.recipe.kl)
        if self.recipe.dispersion:
            loss = loss - self.recipe.dispersion * (text - text.mean(0)).norm(dim=-1).mean()
        return loss


def _tokenize(source: ModelSource, prompts: list[str], lead: str) -> tuple[Tensor, int, int]:
    """The padded tokens, and the place and length of the context in them."""
    config = model_config(source)["text_cfg"]
    if not config.get("hf_tokenizer_name") or source.weights == RANDOM_TAG:
        tokenizer = SimpleTokenizer(context_length=config["context_length"], **config.get("tokenizer_kwargs", {}))
        return tokenizer(prompts), 1, len(tokenizer.encode(lead))
    published, clean = (
        Tokenizer.from_file(str(download(config["hf_tokenizer_name"], JSON_FILE))),
        get_clean_fn("canonicalize"),
    )
    length = len(published.encode(clean(lead), add_special_tokens=False))
    published.enable_padding(length=config["context_length"], pad_id=int(published.token_to_id("</s>") == 1))
    return torch.tensor([published.encode(clean(prompt)).ids for prompt in prompts]), 0, length


def plain_loss(logits: Tensor, kept: Tensor, entropy: float, kl: float) -> Tensor:
    """For logits [N, C] and the indices of the kept views."""
    log_p = logits.log_softmax(-1)
    loss = entropy * _entropy(_log_mean(log_p[kept]))
    return loss + kl * (log_p.exp() * (log_p - _log_mean(log_p))).sum(-1).mean() if kl else loss


def _log_mean(log_p: Tensor) -> Tensor:
    return log_p.logsumexp(0) - math.log(len(log_p))


def _entropy(log_p: Tensor) -> Tensor:
    return -(log_p.exp() * log_p).sum(-1)
