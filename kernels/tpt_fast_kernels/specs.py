"""What the kernels and their twins are asked to do."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from torch import Tensor

Selection = Literal["entropy", "vote"]
type Rgb = tuple[float, float, float]


class Crop(NamedTuple):
    """One view: cut a window, scale it, take a square of the result, and mirror it.

    Where the square reaches past the scaled window, it holds the normalisation's mean colour.
    """

    top: int
    left: int
    height: int
    width: int
    scaled_height: int
    scaled_width: int
    square_top: int = 0
    square_left: int = 0
    flip: bool = False
    bicubic: bool = False


type Cuts = Sequence[tuple[Tensor, Sequence[Crop]]]
"""Pictures, uint8 [H, W, 3] with any strides, and the views of each."""


class Norm(NamedTuple):
    weight: Tensor
    bias: Tensor
    eps: float


class Loss(NamedTuple):
    """entropy·H(mean of the kept views) + kl·mean KL(view ‖ mean of all views)."""

    keep: int
    selection: Selection = "entropy"
    entropy: float = 1.0
    kl: float = 0.0


class AdamW(NamedTuple):
    lr: float = 0.005
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.01
