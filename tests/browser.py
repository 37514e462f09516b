"""Headless Chromium, for both pages. A conftest imports the fixtures."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need_program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FAKE_WEBCAM = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
OURS = "http://127.0.0.1", "blob:http://127.0.0.1"
HOSTILE = "<img src=x onerror=document.title='run'> cat"
PHONE = {"width": 390, "height": 664}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = need_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, *FAKE_WEBCAM, LOOPBACK_ONLY])


@pytest.fixture
def page(browser):
    tab, problems = browser.new_page(viewport={"width": 1100, "height": 800}), []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("request", lambda request: request.url.startswith(OURS) or problems.append(request.url))
    tab.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    yield tab
    tab.close()
    assert not problems
