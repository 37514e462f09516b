"""Time by stage. Each stage waits for the device, so the stages add up to more than a pipelined run takes."""

import collections
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from tpt_fast.runtime.device import Device
from tpt_fast.vision.encoders import Encoder
from tpt_fast.vision.views import ViewEncoder, ViewFeatures


class Stopwatch:
    def __init__(self, device: Device) -> None:
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self.running = False
        self._device = device

    def time[T](self, stage: str, function: Callable[..., T], *arguments: Any) -> T:
        if not self.running:
            return function(*arguments)
        self._device.synchronize()
        start = time.perf_counter()
        result = function(*arguments)
        self._device.synchronize()
        self.seconds[stage] += time.perf_counter() - start
        return result

    def watch(self, vision: ViewFeatures) -> ViewEncoder:
        """For `Engine.wrapped`."""
        assert isinstance(vision, ViewEncoder)
        render = vision.render
        return replace(
            vision,
            render=lambda requests: self.time("views", render, requests),
            encode=_TimedEncoder(vision.encode, self),
        )


class _TimedEncoder:
    def __init__(self, encoder: Encoder, stopwatch: Stopwatch) -> None:
        self.name = encoder.name
        self._encoder, self._stopwatch = encoder, stopwatch

    def __call__(self, pixels: Tensor) -> Tensor:
        return self._stopwatch.time("image_tower", self._encoder, pixels)
