import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from tpt_fast.bench.inputs import made_up_frame
from tpt_fast.vision.augmix import COLOUR_OPERATIONS, WARPS, Operation, Recipe, augmix, draw_recipe

pytestmark = pytest.mark.gpu


def with_pillow(image, operation):
    name, u, sign = operation
    shear, shift = sign * 0.03 * u, sign * int(224 * u / 30)

    def affine(*matrix):
        return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)

    return {
        "autocontrast": lambda: ImageOps.autocontrast(image),
        "equalize": lambda: ImageOps.equalize(image),
        "posterize": lambda: ImageOps.posterize(image, 4),
        "solarize": lambda: ImageOps.solarize(image, 256 - int(25.6 * u)),
        "rotate": lambda: image.rotate(sign * int(3 * u), Image.Resampling.BILINEAR),
        "shear_x": lambda: affine(1, shear, 0, 0, 1, 0),
        "shear_y": lambda: affine(1, 0, 0, shear, 1, 0),
        "translate_x": lambda: affine(1, 0, shift, 0, 1, 0),
        "translate_y": lambda: affine(1, 0, 0, 0, 1, shift),
    }[name]()


def errors(recipes, where):
    frames = [made_up_frame(224, 224, seed).clip(30, 250) for seed in range(len(recipes))]
    mixed = augmix(torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).to(where), recipes)
    for frame, found, recipe in zip(frames, mixed.permute(0, 2, 3, 1).cpu().numpy(), recipes, strict=True):
        layers = [frame]
        for chain in recipe.chains:
            image = Image.fromarray(frame)
            for operation in chain:
                image = with_pillow(image, operation)
            layers.append(np.asarray(image))
        yield np.abs(found - np.tensordot(recipe.weights, layers, 1)).mean()


@pytest.mark.parametrize("name", COLOUR_OPERATIONS + WARPS)
def test_each_operation_matches_pillow(where, name):
    operations = Operation(name, 0.9, 1), Operation(name, 0.4, -1)
    assert max(errors([Recipe((0.0, 1.0, 0.0, 0.0), ((each,), (), ())) for each in operations], where)) < 0.1


def test_drawn_recipes_match_pillow(where):
    recipes = [draw_recipe(seed) for seed in range(12)]
    assert all(sum(recipe.weights) == pytest.approx(1) for recipe in recipes)
    assert {len(chain) for recipe in recipes for chain in recipe.chains} == {1, 2, 3}
    assert max(errors(recipes, where)) < 0.2
