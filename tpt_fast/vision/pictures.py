"""A batch of pictures as methods see it: a source of view features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.vision.crops import Framing, ViewPlan, clean_view, glance_view
from tpt_fast.vision.views import Request, ViewFeatures


class Pictures(Protocol):
    def __len__(self) -> int: ...

    def features(self, plan: ViewPlan | None = None, *, clean: bool = True, unit: bool = True) -> Tensor:
        """[pictures, views, E]: view 0 if `clean`, then the plan's views. Unless `unit`, they keep their length."""

    def glances(self) -> dict[int, Tensor]:
        """By place, the unit features of view 0 at half its side, for the pictures and models that allow it."""

    def second(self) -> "Pictures":
        """The same pictures, as the second model of a pair sees them."""

    def subset(self, indices: Sequence[int]) -> "Pictures": ...


class Eye(NamedTuple):
    """How one model sees."""

    encode: ViewFeatures
    framing: Framing
    can_glance: bool


@dataclass(frozen=True)
class DecodedPictures:
    pictures: Sequence[Tensor]
    eyes: Sequence[Eye]

    def __len__(self) -> int:
        return len(self.pictures)

    def features(self, plan: ViewPlan | None = None, *, clean: bool = True, unit: bool = True) -> Tensor:
        (encode, framing, _), requests = self.eyes[0], []
        for picture in self.pictures:
            height, width, _ = picture.shape
            first = (clean_view(height, width, framing),) if clean else ()
            requests.append(Request(picture, first + (plan.views(height, width, framing) if plan else ())))
        features = encode(requests).unflatten(0, (len(requests), -1))
        return F.normalize(features, dim=-1) if unit else features

    def glances(self) -> dict[int, Tensor]:
        encode, framing, can_glance = self.eyes[0]
        requests = {
            place: Request(picture, [view])
            for place, picture in enumerate(self.pictures)
            if can_glance and (view := glance_view(picture.shape[0], picture.shape[1], framing))
        }
        return dict(zip(requests, F.normalize(encode(list(requests.values()))), strict=True)) if requests else {}

    def second(self) -> "DecodedPictures":
        return replace(self, eyes=self.eyes[1:])

    def subset(self, indices: Sequence[int]) -> "DecodedPictures":
        return replace(self, pictures=[self.pictures[index] for index in indices])


@dataclass(frozen=True)
class GivenViews:
    """One picture whose views the caller made. They stand in for any plan's."""

    views: DecodedPictures

    def __len__(self) -> int:
        return 1

    def features(self, plan: ViewPlan | None = None, *, clean: bool = True, unit: bool = True) -> Tensor:
        wanted = range(0 if clean else 1, len(self.views) if plan else 1)
        if not wanted:
            return torch.empty(1, 0, 0)
        return self.views.subset(wanted).features(unit=unit).transpose(0, 1)

    def glances(self) -> dict[int, Tensor]:
        return {}

    def second(self) -> "GivenViews":
        return GivenViews(self.views.second())

    def subset(self, indices: Sequence[int]) -> "GivenViews":
        return self
