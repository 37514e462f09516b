"""File names: the pictures that paths, folders and patterns stand for, and names for new files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tpt_fast.errors import ImageError

# Only for choosing among a folder's files. A file that is named outright is read whatever its name.
PICTURE_SUFFIXES = (
    *(".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
)

Found = tuple[str, str | None]
"""A path, and what is wrong with it if it leads to no picture."""


def find_pictures(names: Iterable[str]) -> Iterator[Found]:
    """In the order given, with each folder's and pattern's pictures sorted."""
    for name in names:
        if os.path.isdir(name):
            yield from list(pictures_under(name)) or [(name, "the folder holds no pictures")]
        elif os.path.lexists(name) or not glob.has_magic(name):
            yield name, None
        else:
            matches = sorted(glob.glob(name, recursive=True))
            found: dict[str, str | None] = {}  # `**` matches a folder and its files too
            for match in matches:
                found.update(pictures_under(match) if os.path.isdir(match) else [(match, None)] * _is_picture(match))
            yield from found.items() or [(name, "no picture matches the pattern")]


def pictures_in(*names: str | os.PathLike[str]) -> list[str]:
    """As `find_pictures`, for a job that cannot do without any of `names`."""
    found = list(find_pictures(os.fspath(name) for name in names))
    for path, problem in found:
        if problem:
            raise ImageError(f"{path}: {problem}")
    return [path for path, _ in found]


def pictures_under(folder: str, above: frozenset[str] = frozenset()) -> Iterator[Found]:
    """Follows links, except back to a folder above. Hidden files, such as a Mac's `._photo.jpg`, are left out."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry.path, entry.is_dir()) for entry in listing if not entry.name.startswith("."))
    except OSError as error:
        yield folder, error.strerror
        return
    for path, is_folder in entries:
        if is_folder:
            yield from pictures_under(path, above | {real})
        elif _is_picture(path):
            yield path, None


def file_stamp(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    with suppress(OSError):  # reading it reports that
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None


def file_stem(*texts: str | None) -> str:
    """Users' text as part of a file's name."""
    return "-".join(
        re.sub(r"\W+", "_", text).strip("_").encode()[-60:].decode(errors="ignore") for text in texts if text
    )


def _is_picture(path: str) -> bool:
    return path.lower().endswith(PICTURE_SUFFIXES)
