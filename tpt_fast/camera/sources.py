"""The sources of a watch, each under a name of its own. Checking them needs no heavy library."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tpt_fast.camera.addresses import Address, hide_secrets, parse_address
from tpt_fast.errors import SettingsError, SourceError
from tpt_fast.runtime.extras import require_extra

if TYPE_CHECKING:
    from tpt_fast.camera.feeds import Frame
    from tpt_fast.vision.decode import ImageInput
    from tpt_fast.vision.regions import Region

type CheckedSource = Address | Iterable[Frame | ImageInput]
type Source = str | int | os.PathLike[str] | CheckedSource


def name_sources(given: Iterable[tuple[str | None, Source]], input_format: str | None) -> dict[str, CheckedSource]:
    """One with no name is called after its address."""
    checked = [(name, _checked(source, input_format)) for name, source in given]
    unnamed = [source for name, source in checked if not name and isinstance(source, Address)]
    distinct = iter(_told_apart(unnamed))
    named: dict[str, CheckedSource] = {}
    for number, (name, source) in enumerate(checked, 1):
        if not name and isinstance(source, Address):
            source = next(distinct)
            name = source.name
        name = name or f"frames {number}"
        if name in named:
            raise SourceError(f"two sources are both called {name}; give each a name of its own")
        named[name] = source
    if not named:
        raise SourceError("there is no source to watch")
    return named


def identity_of(name: str, source: CheckedSource) -> str:
    """What its saved states belong to: the name that the user gave it, or else its address."""
    return source.identity if isinstance(source, Address) and name == source.name else name


def regions_by_source(regions: Mapping[str, "Region"], sources: Sequence[str]) -> dict[str, dict[str, "Region"]]:
    by_source: dict[str, dict[str, Region]] = {source: {} for source in sources}
    for full_name, box in regions.items():
        owner, _, name = full_name.rpartition("/")
        if owner and owner not in sources:
            raise SettingsError(
                f"the region '{hide_secrets(full_name)}' names no source; they are: {', '.join(sources)}"
            )
        for source in [owner] if owner else sources:
            by_source[source][name] = tuple(box)
    return by_source


def _checked(source: Source, input_format: str | None) -> CheckedSource:
    if isinstance(source, str | int | os.PathLike):
        require_extra("camera")
        return parse_address(source, input_format)
    if not isinstance(source, Address | Iterable) or getattr(source, "ndim", 4) != 4:
        raise SourceError("a source is a path, a URL, a camera's number, or an iterable of frames")
    return source


def _told_apart(addresses: Sequence[Address]) -> Iterable[Address]:
    """Those that differ only in what is not shown, such as a recorder's channels, are numbered."""
    identities = Counter(address.identity for address in addresses)
    for address in addresses:
        targets = list(dict.fromkeys(other.target for other in addresses if other.name == address.name))
        yield replace(
            address,
            name=f"{address.name}#{targets.index(address.target) + 1}" if len(targets) > 1 else address.name,
            identity=address.target if identities[address.identity] > 1 else address.identity,
        )
