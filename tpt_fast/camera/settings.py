"""How one source is read and judged. `Watch` says what each setting means. None of this needs a heavy library."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tpt_fast.camera.sources import CheckedSource, identity_of
from tpt_fast.errors import SettingsError

if TYPE_CHECKING:
    from tpt_fast.vision.regions import Region


@dataclass(frozen=True)
class Intake:
    fps: float = 4.0
    timeout: float = 10.0
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For FFmpeg. They may hold a password."""

    def __post_init__(self) -> None:
        if not (0 < self.fps < math.inf and 0 < self.timeout < math.inf):
            raise SettingsError("fps and timeout must be finite and above 0")


@dataclass(frozen=True)
class Rules:
    confirm: int = 3
    min_change: float = 12.0
    min_detail: float = 3.0
    state: Path | None = None

    def __post_init__(self) -> None:
        if not (self.confirm >= 1 and self.min_change >= 0 and self.min_detail >= 0):
            raise SettingsError("confirm must be at least 1, and min_change and min_detail at least 0")


@dataclass(frozen=True)
class Viewpoint:
    """All about a camera but its classifier."""

    name: str
    source: CheckedSource
    intake: Intake
    regions: Mapping[str, "Region"]
    rules: Rules

    @property
    def identity(self) -> str:
        return identity_of(self.name, self.source)

    @property
    def boxes(self) -> Mapping[str | None, "Region | None"]:
        """What is classified: its regions, or else the whole frame, under None."""
        return {**self.regions} or {None: None}  # type: ignore[dict-item]
