import traceback
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tpt_fast.camera.addresses import parse_address
from tpt_fast.camera.sources import identity_of, name_sources, regions_by_source
from tpt_fast.errors import SettingsError, SourceError


@given(st.text("@#:/?&=$ é[]%x", max_size=8))
def test_a_password_reaches_the_camera_as_typed_and_is_never_shown(middle):
    password = f"Qq{middle}Zz"
    assume("@" not in password.partition("/")[0] or "/" not in password)
    address = parse_address(f"rtsp://admin:{password}@cam.local:554/live?channel=1")
    target = urlsplit(address.target)
    assert (unquote(target.password), target.hostname, target.path) == (password, "cam.local", "/live")
    assert address.name == "rtsp://cam.local:554/live"
    assert "Qq" not in repr(address)


@pytest.mark.parametrize(
    ("source", "name", "target"),
    [
        ("rtsp://u:p%40ss@host/", "rtsp://host/", "rtsp://u:p%40ss@host/"),
        ("rtsp://me@mail.org:pw1@host/", "rtsp://host/", "rtsp://me%40mail.org:pw1@host/"),
        ("http://host:81/cgi?user=a&password=b1&x=1", "http://host:81/cgi", None),
        ("http://host/cgi?passcode=S3cr3t", "http://host/cgi", None),
        ("http://host?user=me@mail.org&z=S3cr3t", "http://host", None),
        ("srt://host:9000#S3cr3t", "srt://host:9000", None),
        ("http://TOKEN@host/", "http://host/", None),
        ("rtsp://host/user=a&passcode=b1&channel=2", "rtsp://host/user=a&passcode=***&channel=2", None),
        ("rtsp://host/live;access_token=b1", "rtsp://host/live;access_token=***", None),
        ("rtsp://[::1]:554/a", "rtsp://[::1]:554/a", None),
        ("rtsp://host/a@2", "rtsp://host/a@2", None),
        (0, "0", "/dev/video0"),
    ],
)
def test_addresses(source, name, target):
    address = parse_address(source)
    assert (address.name, address.target) == (name, target or source)


@pytest.mark.parametrize(
    "source",
    [
        *("rtsp://u:p@ss/Zz@host/", "rtsp://u:12/Zz@host/", "rtsp:/u:pass/Zz@host/", "u:pass/Zz@host/"),
        *("http://host:81/cgi?u=me@mail.org&z=Zz", "host/cgi?u=me@mail.org&z=Zz", "host/cgi?z=Zz", "Zz@host/"),
        pytest.param("host?z=" + "Zz" * 200, id="longer than a file's name"),
    ],
)
def test_a_refusal_hides_the_password_too(source):
    with pytest.raises(SourceError) as refusal:
        parse_address(source)
    assert "Zz" not in "".join(traceback.format_exception(refusal.value))


def test_a_region_of_a_whole_url_is_refused_without_its_secret():
    with pytest.raises(SettingsError, match=r"they are: http://host/cam$") as refusal:
        regions_by_source({"http://Zz@host/cam?z=Zz/gate": (0, 0, 9, 9)}, ["http://host/cam"])
    assert "Zz" not in str(refusal.value)


@pytest.mark.parametrize("form", ["rtsp://host/cam?channel={}", "rtsp://host/cam?token={}", "rtsp://{}@host/cam"])
def test_cameras_that_differ_in_what_is_hidden_stay_distinct_in_any_order(form):
    def identities(*values):
        named = name_sources([(None, form.format(value)) for value in values], None)
        assert list(named) == ["rtsp://host/cam#1", "rtsp://host/cam#2"]
        return [identity_of(*each) for each in name_sources(named.items(), None).items()]

    first, second = identities("a", "b")
    assert first != second
    assert identities("b", "a") == [second, first]
    with pytest.raises(SourceError, match="both called"):
        identities("a", "a")
