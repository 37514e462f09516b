import re

import pytest

from tpt_fast.cli.options import METHOD_HELP
from tpt_fast.errors import SettingsError
from tpt_fast.methods import METHODS, Tpt, parse_method


def test_settings_follow_the_name():
    assert parse_method("tpt-kl:views=128, augmix=True,keep=1") == Tpt(kl=0.1, views=128, augmix=True, keep=1)
    assert parse_method(Tpt(steps=2)) == Tpt(steps=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tpt:view=8", "it has: views"),
        ("tpt:views=many", "a value like 64"),
        ("tpt:views=257", "from 1 to 256"),
        ("tpt:keep=10", "from 0 to 1"),
        ("tpt:lr=nan", "lr must be"),
        ("tpt:selection=best", "entropy or vote"),
        ("fast:contenders=1", "2 or more"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(SettingsError, match=cause):
        parse_method(text)


@pytest.mark.parametrize(("views", "kept"), [(1, 1), (9, 1), (30, 3), (64, 6), (128, 12)])
def test_a_tenth_of_the_views_is_kept_and_at_least_one(views, kept):
    assert Tpt().kept_count(views) == kept


def test_the_help_lists_every_method():
    assert set(METHODS) <= set(re.findall(r"[\w-]+", METHOD_HELP))
