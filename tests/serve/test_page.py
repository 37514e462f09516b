"""The page, in headless Chromium."""

import os
import re

from PIL import ExifTags, Image
from playwright.sync_api import expect

from tests.browser import HOSTILE, PHONE
from tests.serve.calls import encoded, metric, png
from tests.support import LABELS, wait_until
from tpt_fast import Classifier
from tpt_fast.methods import METHODS, Average

# Keeps each track of Chromium's fake webcam. While `asking` is a promise, the permission prompt is open.
WATCHED_WEBCAM = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
window.tracks = [];
navigator.mediaDevices.getUserMedia = async (wish) => {
  await window.asking;
  const stream = await open(wish);
  tracks.push(...stream.getTracks());
  return stream;
};
"""
SLOW_FIRST_DECODE = """
const decode = createImageBitmap;
window.createImageBitmap = (blob) => {
  window.createImageBitmap = decode;
  return new Promise((done) => (window.finishDecode = async () => done(await decode(blob))));
};
"""
COPY = """async ([text, bytes]) => {
  const picture = { "image/png": new Blob([new Uint8Array(bytes)], { type: "image/png" }) };
  await navigator.clipboard.write([new ClipboardItem({ ...picture, ...(text && { "text/plain": text }) })]);
}"""
DRAGGED = """bytes => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))], "a.png"));
  return transfer;
}"""
SHOWN = "c => [c.width, c.height, c.getContext('2d').getImageData(5, 5, 1, 1).data[0] > 128]"
LINES = """e => {
  const range = document.createRange();
  range.selectNodeContents(e);
  return range.getClientRects().length;
}"""


def visit(page, client):
    page.goto(str(client.base_url))
    expect(page.locator("#labels")).not_to_have_value("")


def give(page, data, name="a.png"):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": data})


def answered(page):
    expect(page.locator("#result:not(.stale)")).to_be_visible()


def score_of(client, image, **params):
    return f"{client.post('/classify', content=image, params=params).json()['score']:.1%}"


def shown(page):
    """The picture's width and height, and whether its top left corner is bright."""
    expect(page.locator("#picture")).to_be_visible()
    return page.locator("#picture").evaluate(SHOWN)


def plain(width, height, colour="white"):
    return encoded(Image.new("RGB", (width, height), colour))


def test_a_picture_labels_scores_and_kept_views(page, client, photos):
    visit(page, client)
    expect(page.locator("#labels")).to_have_value("\n".join(LABELS))
    page.set_input_files("#file", photos["rocket"])
    expect(page.locator("#answer")).to_have_text("rocket")

    page.fill("#labels", f"{HOSTILE}\nrocket")
    transfer = page.evaluate_handle(DRAGGED, photos["cat"].read_bytes().decode("latin-1"))
    page.dispatch_event("#stage", "drop", {"dataTransfer": transfer})
    expect(page.locator("#answer")).to_have_text(HOSTILE)
    assert (page.title(), page.locator("img").count()) == ("tpt-fast", 0)

    page.fill("#labels", "tabby cat\ntiger cat\nginger cat\nlynx\nfox")
    page.select_option("#method", "tpt-kl")
    expect(page.locator("#views-title")).to_have_text("Views kept: 6 of 64", timeout=120_000)
    expect(page.locator("#views canvas")).to_have_count(6)
    expect(page.locator("#scores li")).to_have_count(5)
    # Tuning sharpens the logits here, so any figure but the calibrated score would differ.
    assert page.locator("#scores li").first.inner_text().split("\n") == ["tabby cat", page.inner_text("#score")]
    if os.environ.get("TPT_FAST_SCREENSHOT"):
        page.screenshot(path=os.environ["TPT_FAST_SCREENSHOT"], full_page=True)


def test_the_picture_is_shown_as_the_server_read_it(page, tiny_client):
    upright = Image.new("RGB", (64, 96))
    upright.paste("white", (0, 0, 32, 32))
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    visit(page, tiny_client)
    for data in (
        encoded(upright, "TIFF"),
        encoded(upright.rotate(90, expand=True), "WEBP", exif=turned),
    ):
        give(page, data)
        answered(page)
        assert shown(page) == [64, 96, True]
        expect(page.locator("#views canvas")).to_have_count(1)


def test_a_wrong_token_says_so_in_view(page, serve, tiny_engine):
    page.set_viewport_size(PHONE)
    page.goto(str(serve(Classifier(LABELS, tiny_engine, "zero-shot"), token="open").base_url))
    expect(page.get_by_text("needs its token")).to_be_in_viewport(ratio=1)
    give(page, png(0))
    for wrong in ("shut", "пароль"):
        page.fill("#token", wrong)
        page.press("#token", "Enter")
        page.mouse.wheel(0, 2000)
        expect(page.get_by_text("token is wrong")).to_be_in_viewport(ratio=1)
        expect(page.locator("#token")).to_be_in_viewport(ratio=1)
    page.fill("#token", " open ")
    page.press("#token", "Enter")
    answered(page)
    expect(page.locator("#token")).to_be_hidden()


def test_the_webcam_behind_a_token(page, serve, engine):
    page.goto(str(serve(Classifier(["green screen", "cat"], engine), token="open").base_url))
    page.fill("#token", "open")
    page.press("#token", "Enter")
    expect(page.locator("#labels")).to_have_value("green screen\ncat")
    page.click("#webcam")
    expect(page.locator("#answer")).to_have_text("green screen")
    page.click("#webcam")
    assert page.evaluate("document.getElementById('camera').srcObject.active") is False
    expect(page.locator("#picture")).to_be_visible()


def test_the_webcam_is_off_unless_it_is_the_choice(page, tiny_client):
    def expect_off(count):
        wait_until(lambda: page.evaluate("tracks.map(track => track.readyState)") == ["ended"] * count, 20)
        expect(page.locator("#webcam")).to_have_text("Use the webcam")
        expect(page.locator("#camera")).to_be_hidden()

    page.add_init_script(WATCHED_WEBCAM)
    visit(page, tiny_client)
    page.dblclick("#webcam")
    answered(page)
    page.click("#webcam")
    expect_off(1)

    page.evaluate("() => { window.asking = new Promise((done) => (window.allow = done)) }")
    page.click("#webcam")
    give(page, plain(40, 30))
    page.evaluate("allow()")
    expect_off(2)
    assert shown(page) == [40, 30, True]

    page.click("#webcam")
    answered(page)
    page.evaluate("Object.defineProperty(tracks[2], 'muted', { value: true }).id")
    expect(page.locator("#error")).to_contain_text("no picture")
    page.evaluate("tracks[2].stop(), tracks[2].dispatchEvent(new Event('ended'))")
    expect(page.locator("#error")).to_contain_text("unplugged")
    expect(page.locator("#result")).to_be_hidden()
    expect_off(3)


def test_a_newer_photo_wins_over_one_that_still_decodes(page, tiny_client):
    page.add_init_script(SLOW_FIRST_DECODE)
    visit(page, tiny_client)
    give(page, plain(40, 30, "black"))
    wait_until(lambda: page.evaluate("'finishDecode' in window"))
    give(page, plain(30, 40))
    answered(page)
    page.evaluate("finishDecode().then(() => new Promise((done) => setTimeout(done, 200)))")
    assert shown(page) == [30, 40, True]
    assert metric(tiny_client, 'tpt_fast_requests_total{status="200"}') == 1


def test_a_newer_photo_wins_over_an_answer_that_is_due(page, serve, gate):
    client = serve(Classifier(LABELS, gate.engine, "zero-shot"))
    visit(page, client)
    gate.opened.set()
    give(page, png(0))
    answered(page)
    gate.opened.clear()
    gate.entered.clear()
    give(page, png(1))
    assert gate.entered.wait(60)
    with page.expect_event("requestfailed"):
        give(page, plain(30, 40))
    assert shown(page) == [30, 40, True]
    expect(page.locator("#result")).to_be_hidden()
    gate.opened.set()
    answered(page)
    assert page.inner_text("#score") == score_of(client, plain(30, 40)) != score_of(client, png(1))


def test_the_same_file_again_is_answered(page, tiny_client, tmp_path):
    visit(page, tiny_client)
    for size in ([40, 30], [30, 40]):
        (tmp_path / "a.png").write_bytes(plain(*size))
        page.set_input_files("#file", tmp_path / "a.png")
        answered(page)
        assert shown(page)[:2] == size
        assert page.input_value("#file") == ""  # Playwright reports a change even where a browser's dialog would not
    (tmp_path / "a.png").unlink()
    page.select_option("#method", "ensemble")
    expect(page.locator("#error")).to_contain_text("choose it again")


def test_pasted_cells_change_only_the_labels(page, tiny_client):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, tiny_client)
    for text, picture in [("", plain(40, 30)), ("tea\r\ncoffee\r\n", plain(30, 40, "black"))]:
        page.evaluate(COPY, [text, list(picture)])
        page.press("#labels", "Control+A")
        page.press("#labels", "Control+V")
        expect(page.locator("#scores li")).to_have_count(2 if text else len(LABELS))
        assert shown(page) == [40, 30, True]


def test_on_a_phone_the_answer_is_in_view_and_in_whole_words(page, serve, tiny_engine):
    page.set_viewport_size(PHONE)
    visit(page, serve(Classifier(["Staffordshirebullterrier", "Tyrannosaurusskeleton"], tiny_engine, "zero-shot")))
    give(page, png(0))
    answered(page)
    for part in ("#picture", "#answer", "#score"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.locator("#answer").evaluate(LINES) == 1
    page.fill("#labels", f"{'x' * 70}\n{'y' * 70}")
    expect(page.locator("#answer")).to_have_text(re.compile("xxx|yyy"))
    page.locator("#views").scroll_into_view_if_needed()
    expect(page.locator("#answer")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_none_of_these_has_no_score(page, serve, tiny_engine):
    visit(page, serve(Classifier(LABELS, tiny_engine, "zero-shot", threshold=1)))
    give(page, png(0))
    expect(page.locator("#answer")).to_have_text("none of these")
    assert "%" not in page.inner_text("#verdict")


def test_methods_say_what_they_cost(page, serve, tiny_engine, monkeypatch):
    monkeypatch.setitem(METHODS, "new", Average(views=3))
    visit(page, serve(Classifier(LABELS, tiny_engine, "zero:views=16")))
    assert page.input_value("#method") == "zero:views=16"
    assert set(page.locator("option").all_inner_texts()) >= {
        "zero:views=16 · 16 views, slow",
        "zero-shot · 1 view",
        "fast · 1 to 2 views",
        "tda · 1 view, remembers",
        "new · 3 views",
    }


def test_failures_are_in_plain_words_and_pass(page, tiny_client):
    error = page.locator("#error")
    page.route("**/settings", lambda route: route.abort(), times=1)
    page.goto(str(tiny_client.base_url))
    expect(error).to_have_text("The server cannot be reached.")
    for data, words in [(b"", "The file a.png is empty."), (b"junk", "Not a picture")]:
        give(page, data)
        expect(error).to_contain_text(words)

    for status, words in [(413, "too large"), (200, "other than the server"), (500, "failed"), (502, "not answering")]:
        page.route("**/classify", lambda route, _, status=status: route.fulfill(status=status, body="<html>"), times=1)
        give(page, png(0))
        expect(error).to_contain_text(words)
    page.click("#again")
    answered(page)

    page.fill("#labels", "")
    cause = tiny_client.post("/classify", content=png(0), params={"labels": "\n"}).json()["error"]
    expect(error).to_contain_text(cause, ignore_case=True)
    expect(page.locator("#again")).to_be_hidden()
    expect(page.locator("#result")).to_be_hidden()


def test_the_api_page_works_and_connects_to_nobody_else(page, tiny_client):
    page.goto(f"{tiny_client.base_url}/docs")
    page.get_by_text("/health").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"ok"')
    for path in ("/", "/docs", "/page/index.html", "/nothing"):
        assert "default-src 'self';" in tiny_client.get(path).headers["content-security-policy"]
