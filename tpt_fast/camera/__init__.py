"""Watching cameras and video files for a change of label."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tpt_fast.camera.events import Event
    from tpt_fast.camera.feeds import Frame
    from tpt_fast.camera.watch import Watch

__all__ = ["Event", "Frame", "Watch"]

_HOMES = {"Event": "events", "Frame": "feeds", "Watch": "watch"}


def __getattr__(name: str) -> Any:
    # Lazy, so that a mistyped source is refused without the wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
