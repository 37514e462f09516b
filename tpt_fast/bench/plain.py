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
from PIL import Image
from torch import Tensor
from torchvision import transforms

from tpt_fast.methods import Tpt
from tpt_fast.models.original import load_original, load_tokenizer, text_tower
from tpt_fast.models.source import ModelSource
from tpt_fast.text.prompts import DEFAULT_TEMPLATE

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
        tokenizer = load_tokenizer(source)
        self._tokens = tokenizer([template.replace("{}", name.replace("_", " ")) for name in labels]).to(device)
        self._embedded = self._text.token_embedding(self._tokens)
        self._context_length = len(tokenizer.encode(template.partition("{}")[0]))
        self.context = self._embedded[0, 1 : 1 + self._context_length].clone()
        config = self.model.visual.preprocess_cfg
        size = config["size"][0] if isinstance(config["size"], tuple) else config["size"]
        self.centre = transforms.Compose(
            [transforms.Resize(size, transforms.InterpolationMode.BICUBIC), transforms.CenterCrop(size)]
        )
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
        x = torch.cat([self._embedded[:, :1], shared, self._embedded[:, 1 + self._context_length :]], dim=1)
        x = text.ln_final(text.transformer(x + text.positional_embedding, attn_mask=text.attn_mask))
        ends = x[torch.arange(len(x)), self._tokens.argmax(-1)]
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


def plain_loss(logits: Tensor, kept: Tensor, entropy: float, kl: float) -> Tensor:
    """For logits [N, C] and the indices of the kept views."""
    log_p = logits.log_softmax(-1)
    loss = entropy * _entropy(_log_mean(log_p[kept]))
    return loss + kl * (log_p.exp() * (log_p - _log_mean(log_p))).sum(-1).mean() if kl else loss


def _log_mean(log_p: Tensor) -> Tensor:
    return log_p.logsumexp(0) - math.log(len(log_p))


def _entropy(log_p: Tensor) -> Tensor:
    return -(log_p.exp() * log_p).sum(-1)
