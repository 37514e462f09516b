"""Closer looks for tags: a picture's features tell mostly of its main subject."""

from torch import Tensor

from tpt_fast.methods.base import Answerer, Evidence
from tpt_fast.vision.crops import Framing, View
from tpt_fast.vision.pictures import Pictures
from tpt_fast_kernels.specs import Crop

TILES = 4

_SIDE = 0.6  # they overlap, so that a thing in the middle is whole in some


class Tiles:
    """The four corners."""

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]:
        rows, columns, size = round(_SIDE * height), round(_SIDE * width), framing.size
        return tuple(
            View(Crop(top, left, rows, columns, size, size, bicubic=framing.bicubic))
            for top in (0, height - rows)
            for left in (0, width - columns)
        )


def with_tiles(answer: Answerer) -> Answerer:
    return lambda pictures: add_tiles(answer(pictures), tiles_of(pictures))


def tiles_of(pictures: Pictures) -> Tensor:
    """[B, T, E]"""
    return pictures.features(Tiles(), clean=False)


def add_tiles(evidence: Evidence, tiles: Tensor) -> Evidence:
    if not tiles.numel():  # the caller gave only a clean view
        return evidence
    efforts = [effort._replace(views=effort.views + tiles.shape[1]) for effort in evidence.efforts]
    return evidence._replace(tiles=tiles, efforts=efforts)
