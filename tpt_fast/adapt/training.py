"""The settings of self-training. Each kind of network has its own defaults."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from tpt_fast.errors import SettingsError
from tpt_fast.methods.base import MAX_VIEWS
from tpt_fast.methods.propagation.label_queue import Plca

BatchNorm = Literal["frozen", "live"]

_ENOUGH_PICTURES = 6000


@dataclass(frozen=True, kw_only=True)
class Training(Plca):
    passes: int = 10
    """Over the pictures. 1 is the paper's online setting."""
    views: int = 4
    batch: int = 64
    """How many pictures are labelled at once, between two averagings of the weights."""
    minibatch: int = 32
    """How many views make one step."""
    lr: float = 0.001
    average: float = 0.9
    """The share of the weights from before a batch that is kept."""
    batch_norm: BatchNorm = "frozen"
    plca: bool = True
    """Without it, the network's own answers are its labels."""
    neighbours: int = 24
    alpha: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("passes", 1, 1000, whole=True)
        self._require("views", 1, MAX_VIEWS, whole=True)
        self._require("batch", 1, 1024, whole=True)
        self._require("minibatch", 2, 1024, whole=True)
        self._require("lr", 0)
        self._require("average", 0, 1)
        self._require_choice("batch_norm", BatchNorm)
        if self.batch_norm == "live" and (self.views < 2 or self.minibatch < 3):
            raise SettingsError("live BatchNorm needs 2 views and a minibatch of 3 at least, or a view may be alone")


def training_for(defaults: Training, pictures: int, settings: dict[str, Any]) -> Training:
    """Unless they are set, a large folder takes fewer passes, and more views a picture make batches no larger."""
    if unknown := settings.keys() - vars(defaults).keys():
        raise SettingsError(f"there is no setting {min(unknown)!r}; there are: {', '.join(vars(defaults))}")
    views = replace(defaults, **settings).views
    passes, batch = math.ceil(_ENOUGH_PICTURES / pictures), max(1, defaults.batch * defaults.views // views)
    return replace(
        defaults, **{"passes": min(defaults.passes, passes), "batch": min(defaults.batch, batch), **settings}
    )
