"""File names: the pictures that paths, folders and patterns stand for, and names for new files."""

import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tpt_fast.errors import ImageError
from tpt_fast.storage.folders import expand, in_order, once_each, walk

# HEIF's suffixes, and other names of JPEG and TIFF.
_UNKNOWN_TO_PILLOW = (".heic", ".heics", ".heif", ".heifs", ".hif", ".jfi", ".jif", ".pjp", ".pjpeg", ".btf", ".tf8")
# Pillow knows these and cannot decode them, or needs another program to; and today a .pcd file is a point cloud.
_NOT_PICTURES = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "PALM", "PCD", "PDF", "WMF")

Found = tuple[str, str | None]
"""A path, and what is wrong with it if it leads to no picture."""


def find_pictures(names: Iterable[str]) -> Iterator[Found]:
    """In the order given, with each folder's and pattern's pictures sorted."""
    for name in names:
        if os.path.isdir(name):
            yield from pictures_under(name) or [(name, "the folder holds no pictures")]
        elif not is_pattern(name):
            yield name, None
        else:
            matches = expand(name)
            found = dict(pictures_under(*filter(os.path.isdir, matches)))
            found |= {match: None for match in matches if _is_picture(match) and not os.path.isdir(match)}
            yield from [(path, found[path]) for path in once_each(found)] or [(name, "no picture matches the pattern")]


def is_pattern(name: str) -> bool:
    return glob.has_magic(name) and not os.path.lexists(name)


def pictures_in(*names: str | os.PathLike[str]) -> list[str]:
    """As `find_pictures`, for a job that cannot do without any of `names`."""
    found = list(find_pictures(os.fspath(name) for name in names))
    for path, problem in found:
        if problem:
            raise ImageError(f"{path}: {problem}")
    return [path for path, _ in found]


def pictures_under(*folders: str) -> list[Found]:
    found = dict[str, str | None]()
    for listing in walk(*folders):
        found |= {listing.folder: listing.problem} if listing.problem else {}
        found |= dict.fromkeys(filter(_is_picture, listing.files))
    return [(path, found[path]) for path in in_order(found)]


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
    """Only for choosing among a folder's files. A file that is named outright is read whatever its name."""
    return os.path.splitext(path)[1].lower() in _picture_suffixes()


@functools.cache
def _picture_suffixes() -> set[str]:
    from PIL import Image

    known = Image.registered_extensions().items()
    return {suffix for suffix, kind in known if kind not in _NOT_PICTURES}.union(_UNKNOWN_TO_PILLOW)
