"""The pictures that folders and patterns stand for."""

import glob
from pathlib import Path

import pytest

from tpt_fast.storage.files import find_pictures, pictures_in

WAYS = ["shots", "shots/**", "shots/**/*", "shots/**/*.jpg", "shots/**/**/*.jpg", "sh*s"]


@pytest.fixture(autouse=True)
def shots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make("shots/a.jpg", "shots/deep/b.jpg", "beside/c.jpg")


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def test_any_suffix_that_can_be_decoded_counts():
    pictures = [f"mixed/a.{suffix}" for suffix in ("HIF", "dib", "heics", "j2k", "jif", "mpo", "pcx", "psd", "qoi")]
    make(*pictures, *(f"mixed/a.{suffix}" for suffix in ("eps", "h5", "mpg", "pcd", "pdf", "txt", "xmp")))
    assert pictures_in("mixed") == pictures_in("mixed/*") == pictures


@pytest.mark.parametrize("way", WAYS)
def test_bins_and_thumbnails_are_left_out(way):
    for clutter in ("@eaDir/a.jpg", "#recycle", "deep/@Recycle", "$RECYCLE.BIN", "__MACOSX", "#snapshot", ".Trash"):
        make(f"shots/{clutter}/x.jpg")
    assert pictures_in(way) == ["shots/a.jpg", "shots/deep/b.jpg"]


def test_they_are_read_when_named_and_names_like_theirs_always():
    make("shots/#recycle/x.jpg", "shots/#1/y.jpg", "shots/@home/z.jpg")
    assert pictures_in("shots/*/*.jpg") == ["shots/#1/y.jpg", "shots/@home/z.jpg", "shots/deep/b.jpg"]
    assert pictures_in("shots/#recycle", "*/#recycle/**") == ["shots/#recycle/x.jpg"] * 2


@pytest.mark.parametrize("way", WAYS)
def test_each_picture_once_whatever_the_links(way):
    links = {"self": "self", "here": ".", "deep/up": "..", "deep/up2": "..", "top": "..", "alias": "deep", "gone": "x"}
    for name, target in links.items():
        Path("shots", name).symlink_to(target)
    assert list(find_pictures([way])) == [("shots/a.jpg", None), ("shots/deep/b.jpg", None)]


@pytest.mark.parametrize("way", WAYS)
def test_a_link_that_leads_elsewhere_is_followed(way):
    Path("shots/more").symlink_to("../beside")
    Path("beside/back").symlink_to("../shots")
    assert pictures_in(way) == ["shots/a.jpg", "shots/deep/b.jpg", "shots/more/c.jpg"]


@pytest.mark.parametrize("pattern", ["**/*.jpg", "./*/?.jpg", "*/deep/b.jpg", "shots/../b*/*", "{}/**/[ab].jpg"])
def test_plain_trees_match_as_in_glob(pattern, tmp_path):
    pattern = pattern.format(tmp_path)
    assert pictures_in(pattern) == sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
