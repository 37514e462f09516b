"""A classifier's settings apart from its model, labels and method. `Classifier` says what each means."""

import os
from dataclasses import dataclass
from typing import get_args

from tpt_fast.errors import SettingsError
from tpt_fast.text.prompts import split_template
from tpt_fast.vision.crops import Fit


@dataclass(frozen=True)
class Settings:
    seed: int
    prompt: str
    coop: str | os.PathLike[str] | None
    fit: Fit | None
    threshold: float
    min_cosine: float
    reject: bool = False
    tags: bool = False

    def __post_init__(self) -> None:
        split_template(self.prompt)
        if self.fit not in (None, *get_args(Fit)):
            raise SettingsError(f"fit must be whole, crop, pad or squash, not {self.fit!r}")
        if not (0 <= self.threshold <= 1 and -1 <= self.min_cosine <= 1):
            raise SettingsError(
                f"threshold is from 0 to 1 and min_cosine from -1 to 1, not {self.threshold}, {self.min_cosine}"
            )
