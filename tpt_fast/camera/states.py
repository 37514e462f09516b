"""Which file in a watch's state folder is which stream's."""

from contextlib import suppress
from pathlib import Path

from tpt_fast.errors import StateError
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.state_file import Identity, read_identity
from tpt_fast.stream import Stream

View = tuple[str, str | None, list[float] | None]
"""A source's identity, and a region's name and box."""


def state_path(folder: Path, stem: str, view: View, stream: Stream) -> Path:
    """Another model or a moved region gets another file, so no memory is overwritten.

    The key says whose a file is. The `stem` is for people, and is brought up to date.
    """
    ours = stream.identity if stream.remembers_labels else stream.identity._replace(labels=[])
    path = folder / f"{stem}-{_key(view, ours)}.state"
    if path.exists():
        return path
    newest_first = sorted(folder.glob("*.state"), key=lambda saved: -saved.stat().st_mtime_ns)
    for saved in newest_first:
        if saved.stem.endswith(_key(view, ours)) or (not ours.labels and _has_labels_in_key(saved, view, ours)):
            with suppress(OSError):  # a folder that cannot be written can still be read
                return saved.replace(path)
            return saved
    return path


def lessons_path(folder: Path, stem: str, view: View) -> Path:
    """It goes by the names of the source and the region alone."""
    source, region, box = view
    ending = f"-{key_of(source, region, box is None)}.lessons"  # a region may be called as a detector's boxes are
    return next(folder.glob(f"*{ending}"), folder / f"{stem}{ending}")


def thumbnail_path(folder: Path, lesson_id: str) -> Path:
    return folder / "lessons" / f"{lesson_id}.jpg"


def _key(view: View, identity: Identity) -> str:
    return key_of(*view, [identity.model, identity.labels, identity.method])


def _has_labels_in_key(saved: Path, view: View, ours: Identity) -> bool:
    """Files of format 1 were named after their labels, even where the memory holds none."""
    with suppress(StateError):
        return saved.stem.endswith(_key(view, ours._replace(labels=read_identity(saved).labels)))
    return False
