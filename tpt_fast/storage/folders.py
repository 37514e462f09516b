"""Walks folders and expands patterns. Both follow links, come to an end, and pass over what systems leave behind."""

import functools
import glob
import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# The bins, thumbnails and snapshots of Synology, QNAP, NetApp, Windows, macOS and Linux, in lower case.
_CLUTTER = {
    *("@eadir", "#recycle", "#snapshot", "@sharebin", "@sharesnap", "@tmp"),
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),
    *("$recycle.bin", "system volume information"),
    *("__macosx", "network trash folder", "temporary items", "lost+found"),
}


class Listing(NamedTuple):
    folder: str
    files: list[str]
    problem: str | None = None


def walk(*tops: str) -> Iterator[Listing]:
    """Each folder once. Links come last, so that a folder goes by its own name if that is met too."""
    waiting, seen = deque(sorted(tops, key=_link_count)), set[str]()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder or ".") as listing:
                entries = {os.path.join(folder, each.name): each for each in listing if not _is_clutter(each.name)}
        except OSError as error:
            yield Listing(folder, [], error.strerror)
            continue
        files = []
        for path, entry in sorted(entries.items()):
            if not (os.path.isdir(path) if entry.is_symlink() else entry.is_dir()):  # the entry raises for a loop
                files.append(path)
            elif os.path.realpath(path) == os.path.join(real, entry.name):
                waiting.appendleft(path)
            elif not _leads_up(path):
                waiting.append(path)
        yield Listing(folder, files)


def expand(pattern: str) -> list[str]:
    """As `glob` does, but by the rules of `walk`. What the pattern spells out is never passed over."""
    above, name = os.path.split(pattern)
    if not glob.has_magic(pattern) or above == pattern:
        return [pattern] if os.path.lexists(pattern or ".") else []
    folders = [folder for folder in expand(above) if os.path.isdir(folder or ".")]
    if name == "**":
        return in_order(path for listing in walk(*folders) for path in (listing.folder, *listing.files))
    if not glob.has_magic(name):
        return [path for folder in folders if os.path.lexists(path := os.path.join(folder, name))]
    return in_order(
        path
        for folder in folders
        for match in glob.glob(name, root_dir=folder or ".")
        if match.lower() not in _CLUTTER and not _leads_up(path := os.path.join(folder, match))
    )


def once_each(paths: Iterable[str]) -> list[str]:
    """Of the paths that end at one entry of one folder, the one through the fewest links."""
    real, link_count = functools.cache(os.path.realpath), functools.cache(_link_count)
    chosen = dict[tuple[str, str], str]()
    for path in sorted(in_order(paths), key=lambda path: link_count(os.path.dirname(path))):
        chosen.setdefault((real(os.path.dirname(path)), os.path.basename(path)), path)
    return in_order(chosen.values())


def in_order(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: path.split(os.sep))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _leads_up(path: str) -> bool:
    """Whether it is a link to a folder that holds it."""
    if not os.path.isdir(path):
        return False
    target = os.path.join(os.path.realpath(path), "")
    return any(os.path.join(os.path.realpath(parent), "").startswith(target) for parent in _parents(path))


def _link_count(folder: str) -> int:
    return sum(map(os.path.islink, (folder, *_parents(folder))))


def _parents(path: str) -> Iterator[str]:
    path = os.path.abspath(path)
    while path != (path := os.path.dirname(path)):
        yield path
