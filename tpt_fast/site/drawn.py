"""The regions that were drawn on the page. Each camera's are a JSON file under its `state`."""

import json
from dataclasses import replace
from pathlib import Path

from tpt_fast.camera.keeping import set_aside_if_damaged
from tpt_fast.camera.settings import Viewpoint
from tpt_fast.errors import DamagedStateError, SettingsError, StateError
from tpt_fast.storage.atomic import replace_file
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.files import file_stem
from tpt_fast.vision.regions import Region, check_region

MAX_REGIONS = 16
_LONGEST_NAME = 60


def with_drawn_regions(viewpoint: Viewpoint, before: Viewpoint | None) -> Viewpoint:
    """Of two with one name, the viewpoint's own stands. A new `state` folder gets those of the one `before`."""
    path, old_path = _path(viewpoint), before and _path(before)
    if path and old_path and old_path.exists() and not path.exists():
        replace_file(path, old_path.read_bytes())
    drawn = {name: box for name, box in _read(viewpoint).items() if name not in viewpoint.regions}
    return replace(viewpoint, regions={**viewpoint.regions, **drawn})


def draw_region(viewpoint: Viewpoint, name: str, box: Region | None) -> None:
    """With None, it is removed."""
    path, regions = _path(viewpoint), _read(viewpoint)
    if path is None:
        raise SettingsError("a drawn region needs a `state` folder to be kept in")
    if name in viewpoint.regions:
        raise SettingsError(f"the region {name!r} is set in the site's file, so change it there")
    if not (name and name.isprintable() and "/" not in name and len(name) <= _LONGEST_NAME):
        raise SettingsError(f"a region's name is one line of 1 to {_LONGEST_NAME} characters, without a /")
    check_region(box)
    if box is None:
        regions.pop(name, None)
    elif len(regions := regions | {name: tuple(box)}) > MAX_REGIONS:
        raise SettingsError(f"a camera has {MAX_REGIONS} drawn regions at most: remove one first")
    try:
        replace_file(path, json.dumps(regions).encode())
    except OSError as error:
        raise StateError(f"the regions were left as they were, as they cannot be saved: {error}") from error


def _read(viewpoint: Viewpoint) -> dict[str, Region]:
    if (path := _path(viewpoint)) and path.exists():
        with set_aside_if_damaged(path):
            try:
                regions: dict[str, Region] = {name: tuple(box) for name, box in json.loads(path.read_bytes()).items()}
                for box in regions.values():
                    check_region(box)
                return regions
            except (ValueError, TypeError, AttributeError) as error:
                raise DamagedStateError(f"{path} is not a camera's regions: {error}") from error
    return {}


def _path(viewpoint: Viewpoint) -> Path | None:
    folder = viewpoint.rules.state
    return folder and folder / f"{file_stem(viewpoint.name)}-{key_of(viewpoint.identity)}.regions"
