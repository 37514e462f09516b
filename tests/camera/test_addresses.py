from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tpt_fast.camera.addresses import parse_address
from tpt_fast.errors import SourceError


@given(st.text("@#:/?&=$ é[]%x", max_size=8))
def test_a_password_reaches_the_camera_as_typed_and_is_never_shown(middle):
    password = f"Qq{middle}Zz"
    assume("@" not in password.partition("/")[0] or "/" not in password)
    address = parse_address(f"rtsp://admin:{password}@cam.local:554/live?channel=1")
    target = urlsplit(address.target)
    assert (unquote(target.password), target.hostname, target.path) == (password, "cam.local", "/live")
    assert address.name == "rtsp://admin:***@cam.local:554/live?channel=1"
    assert "Qq" not in repr(address)


@pytest.mark.parametrize(
    ("source", "name", "target"),
    [
        ("rtsp://u:p%40ss@host/", "rtsp://u:***@host/", "rtsp://u:p%40ss@host/"),
        ("rtsp://me@mail.org:pw1@host/", "rtsp://me@mail.org:***@host/", "rtsp://me%40mail.org:pw1@host/"),
        ("http://host:81/cgi?user=a&password=b1&x=1", "http://host:81/cgi?user=a&password=***&x=1", None),
        ("rtsp://[::1]:554/a", "rtsp://[::1]:554/a", None),
        ("rtsp://host/a@2", "rtsp://host/a@2", None),
        (0, "0", "/dev/video0"),
    ],
)
def test_addresses(source, name, target):
    address = parse_address(source)
    assert (address.name, address.target) == (name, target or source)


@pytest.mark.parametrize(
    "source", ["rtsp://u:p@ss/Zz@host/", "rtsp://u:12/Zz@host/", "rtsp:/u:pass/Zz@host/", "u:pass/Zz@host/"]
)
def test_a_refusal_hides_the_password_too(source):
    with pytest.raises(SourceError) as refusal:
        parse_address(source)
    assert "Zz" not in str(refusal.value)
