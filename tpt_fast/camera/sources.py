"""The sources of a watch, each under a name of its own."""

import os
from collections.abc import Iterable
from typing import TypeAlias

from tpt_fast.camera.addresses import Address, parse_address
from tpt_fast.camera.feeds import Frame
from tpt_fast.errors import SourceError
from tpt_fast.runtime.extras import require_extra
from tpt_fast.vision.decode import ImageInput

CheckedSource: TypeAlias = Address | Iterable[Frame | ImageInput]
Source: TypeAlias = str | int | os.PathLike[str] | CheckedSource


def name_sources(given: Iterable[tuple[str | None, Source]], input_format: str | None) -> dict[str, CheckedSource]:
    """One with no name is called after its address."""
    named: dict[str, CheckedSource] = {}
    for number, (name, source) in enumerate(given, 1):
        if isinstance(source, str | int | os.PathLike):
            require_extra("camera")
            source = parse_address(source, input_format)
        elif not isinstance(source, Address | Iterable) or getattr(source, "ndim", 4) != 4:
            raise SourceError("a source is a path, a URL, a camera's number, or an iterable of frames")
        name = name or (source.name if isinstance(source, Address) else f"frames {number}")
        if name in named:
            raise SourceError(f"two sources are both called {name}; give each a name of its own")
        named[name] = source
    if not named:
        raise SourceError("there is no source to watch")
    return named
