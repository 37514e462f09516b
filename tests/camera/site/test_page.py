"""The page of a running site, in headless Chromium."""

from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.rtsp import Camera, RtspServer
from tests.browser import HOSTILE, PHONE
from tests.camera.site.parts import running
from tests.support import need_program, wait_until
from tpt_fast.vision.decode import decode

DOORSTEP = """
model = "ViT-B-32"
method = "zero-shot"
device = "cpu"
fps = 5
confirm = 2
input_option = {{ analyzeduration = 100000 }}

[cameras.doorstep]
source = "{}"
labels = ["cat", "delivery"]
"""
TINY = f'[cameras."{HOSTILE}"]\nsource = "${{LIVE}}"\nlabels = ["{HOSTILE}", "{"long" * 12}"]\n'
HAS_LOADED = "image => image.naturalWidth > 0"


def apart(one, other):
    return np.abs(one - other.astype(int)).mean()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def loaded(picture):
    picture.scroll_into_view_if_needed()
    wait_until(lambda: picture.evaluate(HAS_LOADED), 20)


def point_in(page, across, down):
    box = page.locator(".stage").bounding_box()
    return {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}


def test_a_missed_event_is_corrected_by_a_click_the_next_like_it_is_right_and_undo(
    page, client, engine, frames, tmp_path
):
    def with_parcel(left):
        picture = frames["cat"].copy()
        picture[50:, left : left + 130] = frames["coffee"][30:160, 100:230]
        return picture

    def show(picture, label):
        camera.picture_at = lambda _: picture
        wait_until(lambda: apart(heard.events[-1].picture, picture) < 6, 20)
        assert heard.events[-1].label == label
        expect(page.locator(".label")).to_have_text(label)

    with ExitStack() as stack:
        server = RtspServer(need_program("mediamtx"), tmp_path, "S3cr3t")
        server.start()
        stack.callback(server.kill)
        camera = Camera(server.port, "door", lambda _: frames["cat"])
        stack.callback(setattr, camera, "stopped", True)
        (tmp_path / "site.toml").write_text(DOORSTEP.format(server.url("door")) + client.table)
        _, heard, _ = stack.enter_context(running("--config", tmp_path / "site.toml"))
        page.goto(str(client.base_url))
        expect(page.locator(".label")).to_have_text("cat")
        show(with_parcel(0), "cat")
        show(frames["cat"], "cat")

        shots = {each["id"]: client.get(f"/shots/{each['id']}").content for each in client.regions()[None]["shots"]}
        missed = page.locator(f"#shot-{min(shots, key=lambda key: apart(decode(shots[key]).numpy(), with_parcel(0)))}")
        expect(missed).to_contain_text("movement")
        loaded(missed.locator("img"))
        missed.get_by_role("button", name="delivery").dblclick()
        expect(missed.locator(".taught")).to_contain_text("delivery")
        assert len(client.regions()[None]["lessons"]) == 1
        show(with_parcel(6), "delivery")
        show(frames["cat"], "cat")
        expect(page.locator(".changes span:not(.notice)")).to_have_text(["cat", "delivery", "cat"])

        page.reload()
        page.get_by_text("1 correction").click()
        loaded(page.locator(".lessons img"))
        press(page.locator(".lessons"), "Undo")
        expect(page.locator("#toast")).to_contain_text("undone")
        show(with_parcel(6), "cat")
        assert "S3cr3t" not in client.get("/cameras").text
    expect(page.locator("#problems")).to_contain_text("cannot be reached")


def test_a_region_is_drawn_with_the_mouse_and_removed_and_text_stays_text(page, config, client):
    with running(*config(TINY + client.table)):
        page.goto(str(client.base_url))
        loaded(page.locator(".stage img"))
        page.mouse.move(**point_in(page, 0.75, 0.5))
        page.mouse.down()
        page.mouse.move(**point_in(page, 0.25, 1.2), steps=3)
        page.mouse.up()
        page.keyboard.type(f"{HOSTILE}\n")
        expect(page.locator(".outline span")).to_have_text(HOSTILE)
        assert client.regions()[HOSTILE]["box"] == [24, 32, 48, 32]
        expect(page.locator(".label")).to_have_text(client.label(HOSTILE))
        expect(page.locator("h2")).to_have_text(HOSTILE)

        press(page, "Remove")
        expect(page.locator(".outline span")).to_have_count(0)
        assert list(client.regions()) == [None]
        press(page.locator("#toast"), "Undo")
        expect(page.locator(".outline span")).to_have_text(HOSTILE)
        assert (page.title(), page.locator("img[onerror]").count()) == ("Cameras · tpt-fast", 0)


def test_many_labels_are_a_menu_with_none_of_these(page, config, client):
    with running(*config(f'[cameras.a]\nsource = "${{LIVE}}"\nlabels = {list("abcdefgh")}\n{client.table}')):
        page.goto(str(client.base_url))
        loaded(page.locator(".stage img"))
        page.locator(".state select").select_option(label="none of these")
        expect(page.locator(".label")).to_have_text("none of these")


@pytest.fixture
def phone(browser):
    tab = browser.new_page(viewport=PHONE, has_touch=True, is_mobile=True)
    yield tab
    tab.close()


def test_on_a_phone_with_a_token_a_finger_draws_and_teaches(phone, config, client):
    def drag(start, end):
        for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
            touches = [point_in(phone, *each) for each in points]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
            phone.wait_for_timeout(150)  # or it is a fling, which the next tap only stops

    client.headers["Authorization"] = "Bearer S3cr3t"
    with running(*config(f'{TINY}{client.table}token = "S3cr3t"')):
        screen = phone.context.new_cdp_session(phone)
        phone.goto(str(client.base_url))
        phone.fill("#token", "S3cr3t")
        phone.keyboard.press("Enter")
        loaded(phone.locator(".stage img"))
        expect(phone.locator(".label")).to_be_in_viewport(ratio=1)
        drag((0, 0.1), (0.5, 0.5))
        expect(phone.locator(".naming")).to_be_hidden()

        phone.get_by_role("button", name="Draw a region").tap()
        drag((0.5, 0.25), (0.75, 0.75))
        phone.get_by_role("button", name="Save").tap()
        expect(phone.locator(".outline span")).to_have_text("region 1")
        assert client.regions()["region 1"]["box"] == [48, 16, 24, 32]

        expect(phone.locator(".label")).to_have_text(wrong := client.label("region 1"))
        loaded(phone.locator(".state img"))
        right = phone.locator(".state .choices button:not(.said)").first
        label = right.inner_text()
        right.tap()
        expect(phone.locator(".label")).to_have_text(label)
        assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        phone.locator("#toast-undo").tap()
        expect(phone.locator(".label")).to_have_text(wrong)
