"""A batch of pictures as methods see it: a source of view features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.vision.crops import Framing, ViewPlan, clean_view
from tpt_fast.vision.views import Request, ViewFeatures


class Pictures(Protocol):
    def features(self, plan: ViewPlan | None = None, *, clean: bool = True, unit: bool = True) -> Tensor:
        """[pictures, views, E]: view 0 if `clean`, then the plan's views. Unless `unit`, they keep their length."""

    def drafts(self) -> "Pictures":
        """The same pictures, encoded with cheaper arithmetic."""

    def subset(self, indices: Sequence[int]) -> "Pictures": ...


@dataclass(frozen=True)
class DecodedPictures:
    pictures: Sequence[Tensor]
    encode: ViewFeatures
    load_drafts: Callable[[], ViewFeatures]
    framing: Framing

    def features(self, plan: ViewPlan | None = None, *, clean: bool = True, unit: bool = True) -> Tensor:
        requests = []
        for picture in self.pictures:
            height, width, _ = picture.shape
            first = (clean_view(height, width, self.framing),) if clean else ()
            requests.append(Request(picture, first + (plan.views(height, width, self.framing) if plan else ())))
        features = self.encode(requests).unflatten(0, (len(requests), -1))
        return F.normalize(features, dim=-1) if unit else features

    def drafts(self) -> "DecodedPictures":
        return replace(self, encode=self.load_drafts())

    def subset(self, indices: Sequence[int]) -> "DecodedPictures":
        return replace(self, pictures=[self.pictures[index] for index in indices])


@dataclass(frozen=True)
class GivenViews:
    """One picture whose views the caller made. They stand in for any plan's."""

    views: DecodedPictures

    def features(self, plan: ViewPlan | None = None, *, clean: bool = True, unit: bool = True) -> Tensor:
        wanted = range(0 if clean else 1, len(self.views.pictures) if plan else 1)
        if not wanted:
            return torch.empty(1, 0, 0)
        return self.views.subset(wanted).features(unit=unit).transpose(0, 1)

    def drafts(self) -> "GivenViews":
        return GivenViews(self.views.drafts())

    def subset(self, indices: Sequence[int]) -> "GivenViews":
        return self
