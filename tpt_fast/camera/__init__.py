"""Watching cameras and video files for a change of label."""

from tpt_fast.camera.events import Event
from tpt_fast.camera.feeds import Frame
from tpt_fast.camera.watch import Watch

__all__ = ["Event", "Frame", "Watch"]
