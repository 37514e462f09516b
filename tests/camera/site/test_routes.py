"""The page's server, without a browser."""

import io
import socket

import httpx
import pytest
from click.testing import CliRunner
from PIL import Image

from tests.camera.site.parts import PageClient, is_listening, running
from tests.serve.calls import metric, png
from tests.support import start_command, wait_until
from tpt_fast.cli import main
from tpt_fast.site.drawn import MAX_REGIONS

A = '[cameras.a]\nsource = "${LIVE}"\nlabels = ["up", "down"]\n'
OTHER = {"up": "down", "down": "up"}
GUARDED = "GET /cameras, GET /frame, GET /metrics, GET /shots/1, GET /lessons/1, POST /lessons, DELETE /lessons/1"
GUARDED += ", PUT /regions, DELETE /regions"


def draw(client, region, box, camera="a"):
    return client.put("/regions", params={"camera": camera, "region": region, "box": box})


def test_after_a_kill_every_correction_is_still_there_though_no_state_was_named(config, client, tmp_path):
    words = config(A + A.replace(".a", ".b") + client.table)
    with start_command("watch", *words) as process:
        try:
            wait_until(lambda: is_listening(client.base_url.port) or process.poll() is not None, 120)
            wrong, _ = client.label(), client.label(camera=1)
            assert draw(client, "left half", "0,0,48,64", "b").is_success
            right = OTHER[client.label("left half", 1)]
            lessons = [client.teach("a", OTHER[wrong]).json(), client.teach("b", right, "left half").json()]
            assert client.delete(f"/lessons/{client.teach('a', wrong).json()['id']}").is_success
        finally:
            process.kill()
        assert f"The page is at {client.base_url}" in process.stderr.read()
    with running(*words):
        assert (client.label(), client.label("left half", 1)) == (OTHER[wrong], right)
        assert client.regions()[None]["lessons"] + client.regions(1)["left half"]["lessons"] == lessons
        assert Image.open(io.BytesIO(client.get(f"/lessons/{lessons[1]['id']}").content)).size == (48, 64)
    assert len(list(tmp_path.glob("site-state/lessons/*.jpg"))) == 2
    with running(*config(A)) as (_, heard, _):  # and without the page
        assert wait_until(lambda: heard.rows[1:], 20)[0]["label"] == OTHER[wrong]


def test_lessons_and_drawn_regions_outlast_edits(config, client, tmp_path):
    with running(*config(A + client.table)) as (site, _, _):
        client.label()
        draw(client, "x", "0,0,40,40")
        right = OTHER[client.label("x")]
        lesson = client.teach("a", right, "x").json()
        relabelled = A.replace('"up"', '"left", "up"')
        config(f'state = "moved"\n{relabelled}roi.y = [9, 9, 50, 50]\n{client.table}')
        wait_until(lambda: "y" in client.regions(), 20)
        assert {name: each["is_drawn"] for name, each in client.regions().items()} == {"y": False, "x": True}
        wait_until(lambda: client.label("x") == right, 20)
        assert site.scenes["a"].classifier.labels == ("left", "up", "down")
        assert sorted(path.suffix for path in tmp_path.glob("moved/*.*")) == [".lessons", ".regions"]
        assert Image.open(io.BytesIO(client.get(f"/lessons/{lesson['id']}").content)).size == (40, 40)


def test_refusals_name_their_cause_and_change_nothing(config, client, tmp_path):
    def teach(content=None, **params):
        return client.post("/lessons", params={"camera": "a", "region": "y"} | params, content=content or png(0))

    with running(*config(f"{A}roi.y = [9, 9, 50, 50]\n{client.table}")):
        client.label("y")
        for answer, status, cause in [
            (teach(label="left"), 422, "not among the labels"),
            (teach(), 422, "give either"),
            (teach(b"text", label="up"), 422, "not a picture"),
            (teach(label="up", camera="b"), 404, "no camera 'b'"),
            (teach(label="up", region=""), 404, "it has y"),
            (client.delete("/lessons/0"), 404, "no such lesson"),
            (client.get("/shots/0"), 404, "made way"),
            (draw(client, "y", "0,0,9,9"), 422, "set in the site's file"),
            (draw(client, " ", "0,0,9,9"), 422, "1 to 60"),
            (draw(client, "a/b", "0,0,9,9"), 422, "without a /"),
            (draw(client, "x", "0,0,1,9"), 422, "at least 2x2"),
            (draw(client, "x", "500,0,9,9"), 422, "outside the 96x64 picture"),
            (draw(client, "x", "0,0,nan,9"), 422, "box: "),
            (client.delete("/regions", params={"camera": "a", "region": "x"}), 404, "it has y"),
            (client.get("/cameras", headers={"Host": "cameras.example"}), 403, "loopback"),
            (client.delete("/lessons/0", headers={"Origin": "http://other.example"}), 403, "its own page"),
        ]:
            assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text
        assert not list(tmp_path.glob("site-state/*"))
        (tmp_path / "site-state").rmdir()
        (tmp_path / "site-state").write_text("in the way")
        for answer in (teach(label="up"), draw(client, "x", "0,0,9,9")):
            assert (answer.status_code, "cannot be saved" in answer.json()["error"]) == (500, True)
        assert [(name, each["lessons"]) for name, each in client.regions().items()] == [("y", [])]


def test_drawn_regions_are_limited_and_a_damaged_file_of_them_is_set_aside(config, client, tmp_path):
    with running(*config(A + client.table)):
        client.label()
        answers = [draw(client, f"r{number}", "0,0,9,9") for number in (*range(MAX_REGIONS + 1), 0)]
        assert [each.status_code for each in answers] == [200] * MAX_REGIONS + [422, 200]
    (path,) = tmp_path.glob("site-state/*.regions")
    path.write_text('{"r0": [0, 0]}')
    with running(*config(A + client.table)):
        assert list(client.regions()) == [None]
    assert path.with_suffix(".regions.damaged").exists()


def test_a_port_in_use_is_refused_before_the_model_loads(config, client):
    with socket.create_server(("127.0.0.1", client.base_url.port)):
        result = CliRunner().invoke(main, ["watch", *map(str, config(f'{A}method = "best"\n{client.table}'))])
    assert (result.exit_code, "cannot listen" in result.stderr) == (2, True)


def test_health_metrics_and_a_token(config, client, monkeypatch):
    gone = '[cameras.b]\nsource = "no_such_filter"\nlabels = ["up"]\n'
    with running(*config(f'{A}{gone}{client.table}token = "S3cr3t"')):
        for call in GUARDED.split(", "):
            assert client.request(*call.split()).status_code == 401
        wait_until(lambda: client.get("/health").json() == {"status": "ok", "cameras": 2, "online": 1}, 20)
        client.headers["Authorization"] = "Bearer S3cr3t"
        label = client.label()
        client.teach("a", label)
        assert metric(client, f'tpt_fast_state{{camera="a",region="",state="{label}"}}') == 1
        assert metric(client, 'tpt_fast_events_total{camera="a",event="change"}') == 1
        assert metric(client, 'tpt_fast_lessons{camera="a",region=""}') == 1
        assert [metric(client, f'tpt_fast_camera_online{{camera="{name}"}}') for name in "ab"] == [1, 0]
        assert client.get("/frame", params={"camera": "b"}).status_code == 404
        monkeypatch.setattr("tpt_fast.site.web.app.STUCK_SECONDS", -1)
        assert client.get("/health").status_code == 503


def test_the_page_follows_edits_and_a_port_in_use_changes_nothing(config, client):
    with running(*config(A)) as (site, _, reloader), PageClient() as second:
        config(A + client.table)
        wait_until(lambda: site.plan.page, 20)
        client.label()
        with socket.create_server(("127.0.0.1", second.base_url.port)):
            config(f"{A}fps = 9\n{second.table}")
            wait_until(lambda: reloader.problem, 20)
            assert "cannot listen" in client.get("/cameras").json()["problems"][0]
            assert site.plan.cameras["a"].viewpoint.intake.fps == 20
        config(f"{A}fps = 10\n{second.table}")
        wait_until(lambda: site.plan.page.port == second.base_url.port, 20)
        assert second.get("/health").is_success
        with pytest.raises(httpx.TransportError):
            client.get("/health")
