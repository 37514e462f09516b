"""The logit that a label needs in order to be in a picture, judged by the logits of everyday words there."""

from typing import NamedTuple

import torch
from torch import Tensor

from tpt_fast.labels.names import Labels
from tpt_fast.models.traits import Presence

# Most of them are absent from any one picture, so they show what an absent label scores on it.
_THINGS = """
    man, woman, child, crowd, face, hand, worker, athlete, animal, dog, cat, bird, fish, insect, reptile, monkey, horse,
    cow, rodent, wild animal, sea creature, spider, frog, plant, tree, flower, leaf, grass, mushroom, fruit, vegetable,
    meal, bread, cake, meat, drink, vehicle, car, truck, bicycle, boat, aircraft, train, machine, engine, tool, weapon,
    musical instrument, computer, phone, screen, camera, appliance, lamp, clock, cable, sign, book, box, bag, container,
    bottle, cup, dish, chair, sofa, bed, cupboard, curtain, carpet, clothing, shoe, hat, jewellery, ball, statue, coin,
    flag, wheel, pipe
""".split(",")  # noqa: SIM905
# A bare road suggests a car, but it suggests one of these far more.
_EMPTY_PLACES = """
    empty road, empty street, empty parking lot, empty driveway, empty room, empty corridor, empty shelf, empty table,
    empty bed, empty yard, empty doorstep, empty box, blank wall, bare floor, bare ground, patch of asphalt,
    concrete floor, lawn, clear sky, calm water, dark empty frame, plain background
""".split(",")  # noqa: SIM905

VOCABULARY = Labels.checked((("a word", word) for word in _THINGS + _EMPTY_PLACES), "the vocabulary for presence")


class Bar(NamedTuple):
    """For each picture [..., 1]. A label's log odds of being there are `slope` times its logit's lead over `height`."""

    height: Tensor
    slope: Tensor


class Background(NamedTuple):
    text: Tensor  # [V, E]: of `VOCABULARY`, times the logit scale
    logit_bias: float

    def bar(self, images: Tensor, weights: Presence) -> Bar:
        things, places = (images @ self.text.T).split([len(_THINGS), len(_EMPTY_PLACES)], dim=-1)
        spread, mean = torch.std_mean(things, dim=-1, keepdim=True)
        level, standing, over_things, over_places, offset = weights
        per_logit = standing / (spread + 1e-3)
        slope = per_logit + (level + over_things + over_places)
        rivals = over_things * things.logsumexp(-1, keepdim=True) + over_places * places.logsumexp(-1, keepdim=True)
        return Bar((per_logit * mean + rivals + (offset - level * self.logit_bias)) / slope, slope)
