"""A rectangle of the upright picture, classified in place of the whole."""

import math
from collections.abc import Sequence

from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.vision.decode import Picture

Region = Sequence[float]
"""Left, top, width and height, in pixels."""


def check_region(region: Region | None) -> None:
    if region is None:
        return
    try:
        _, _, width, height = region
        valid = all(map(math.isfinite, region)) and min(width, height) > 1
    except (TypeError, ValueError):
        valid = False
    if not valid:  # fractions of the picture end here too
        raise SettingsError(f"roi must be left, top, width and height in pixels, at least 2x2, not {region!r}")


def cut(picture: Picture, region: Region | None) -> Picture:
    """What reaches past the picture's edge is dropped, as a detector's boxes often do. It must have all its pixels."""
    if region is None:
        return picture
    left, top, width, height = (round(float(value)) for value in region)
    part = picture.pixels[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if not part.numel():
        size = "{}x{}".format(*picture.size)
        raise ImageError(f"the region {left},{top},{width},{height} lies outside the {size} picture")
    return Picture.of(part)
