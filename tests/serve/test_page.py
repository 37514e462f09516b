"""The page, in headless Chromium."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import LABELS, need_program
from tpt_fast import Classifier

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FAKE_WEBCAM = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
HOSTILE = "<img src=x onerror=document.title='run'> cat"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = need_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, *FAKE_WEBCAM, LOOPBACK_ONLY])


@pytest.fixture
def page(browser):
    tab, problems = browser.new_page(viewport={"width": 1100, "height": 800}), []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("request", lambda request: request.url.startswith("http://127.0.0.1") or problems.append(request.url))
    yield tab
    tab.close()
    assert not problems


def test_a_picture_labels_scores_and_kept_views(page, client, photos):
    page.goto(str(client.base_url))
    expect(page.locator("#labels")).to_have_value("\n".join(LABELS))
    page.set_input_files("#file", photos["rocket"])
    expect(page.locator("#answer")).to_have_text("rocket")

    page.fill("#labels", f"{HOSTILE}\nrocket")
    transfer = page.evaluate_handle(
        "bytes => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(bytes)], 'a.png')); return t }",
        list(photos["cat"].read_bytes()),
    )
    page.dispatch_event("#stage", "drop", {"dataTransfer": transfer})
    expect(page.locator("#answer")).to_have_text(HOSTILE)
    assert (page.title(), page.locator("img").count()) == ("tpt-fast", 0)

    page.fill("#labels", "only one")
    expect(page.locator("#error")).to_contain_text("at least two")
    page.fill("#labels", "tabby cat\ntiger cat\nginger cat\nlynx\nfox")
    expect(page.locator("#scores li")).to_have_count(5)
    page.select_option("#method", "tpt-kl")
    expect(page.locator("#views-title")).to_have_text("Views kept: 6 of 64")
    expect(page.locator("#views canvas")).to_have_count(6)
    before, after = page.locator(".figures").first.inner_text().split(" → ")
    assert before != after
    if os.environ.get("TPT_FAST_SCREENSHOT"):
        page.screenshot(path=os.environ["TPT_FAST_SCREENSHOT"])


def test_the_webcam_behind_a_token(page, serve, engine):
    page.goto(str(serve(Classifier(["green screen", "cat"], engine), token="open").base_url))
    expect(page.locator("#error")).to_contain_text("token")
    page.fill("#token", "open")
    page.press("#token", "Enter")
    expect(page.locator("#labels")).to_have_value("green screen\ncat")
    page.click("#webcam")
    expect(page.locator("#answer")).to_have_text("green screen")
    page.click("#webcam")
    assert page.evaluate("document.getElementById('camera').srcObject.active") is False
