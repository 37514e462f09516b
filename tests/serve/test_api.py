import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from tests.serve.calls import connect, metric, png
from tests.support import LABELS, wait_until
from tpt_fast import Classifier
from tpt_fast.cli import main


def raw(client, request):
    with connect(client, request) as connection:
        return connection.recv(4096).decode()


@pytest.mark.parametrize(("labels", "method"), [(LABELS, "fast"), (["tabby, <b>", "=lynx", "café"], "tpt-kl:views=4")])
def test_answers_equal_the_command_lines(client, photos, tmp_path, labels, method):
    (tmp_path / "labels.txt").write_text("\n".join(labels))
    call = f"classify {photos['cat']} --labels {tmp_path}/labels.txt --method {method} --model ViT-B-32 --device cpu"
    expected = json.loads(CliRunner().invoke(main, [*call.split(), "--precision", "fp32", "--format", "jsonl"]).stdout)
    image, options = photos["cat"].read_bytes(), {} if method == "fast" else {"labels": labels, "method": method}
    assert client.post("/classify", content=image, params=options).json() == expected | {"source": "body"}
    form = {"labels": "\r\n".join(labels), "method": method, "stream": ""}
    assert client.post("/classify", files={"image": ("a.png", image)}, data=form).json() == expected | {
        "source": "a.png"
    }


def test_refusals_name_their_cause(client, photos):
    image = photos["cat"].read_bytes()
    for request, status, cause in [
        ({}, 400, "no picture"),
        ({"files": {"image": ("a.jpg", b"")}}, 400, "a.jpg is empty"),
        ({"content": b"junk"}, 422, "not a picture"),
        ({"content": str(photos["cat"])}, 422, "not a picture"),
        ({"files": {"image": (None, str(photos["cat"]))}}, 400, "no picture"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=q"}}, 400, ""),
        ({"content": image, "params": {"labels": "cat,dog"}}, 422, "several labels on one line"),
        ({"content": image, "params": {"labels": ["cat", "dog " * 99]}}, 422, "line 2 is too long"),
        ({"content": image, "params": {"method": "best"}}, 422, "unknown method"),
        ({"content": image, "params": {"top": "many"}}, 422, "top:"),
        ({"content": image, "params": {"url": "cat.png"}}, 422, "no option 'url'"),
        ({"content": image, "headers": {"host": "example.test"}}, 403, "loopback"),
        ({"content": image, "headers": {"origin": "http://example.test"}}, 403, "own page"),
    ]:
        response = client.post("/classify", **request)
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    assert client.post("/classify", content=image).json()["label"] == "cat"
    assert metric(client, 'tpt_fast_requests_total{status="422"}') == 7
    assert (
        "multipart/form-data"
        in client.get("/openapi.json").json()["paths"]["/classify"]["post"]["requestBody"]["content"]
    )


def test_an_oversized_body_is_refused_before_it_is_sent(serve, tiny_engine):
    client = serve(Classifier(LABELS, tiny_engine, "zero-shot"), max_body=1000)
    start = b"POST /classify HTTP/1.1\r\nHost: localhost\r\n"
    assert raw(client, start + b"Content-Length: 1001\r\n\r\n").startswith("HTTP/1.1 413")
    assert raw(client, start + b"Transfer-Encoding: chunked\r\n\r\n800\r\n" + b"x" * 2048).startswith("HTTP/1.1 413")


def test_a_token_guards_all_but_health_and_the_page(serve, tiny_engine):
    client = serve(Classifier(LABELS, tiny_engine, "zero-shot"), token="open")
    paths = "/health", "/", "/docs", "/settings", "/metrics"
    assert [client.get(path).status_code for path in paths] == [200, 200, 200, 401, 401]
    assert client.post("/preview", content=png(0)).status_code == 401
    offers = {}, {"authorization": "Bearer shut"}, {"authorization": "Bearer open", "host": "camera.test"}
    assert [client.post("/classify", content=png(0), headers=each).status_code for each in offers] == [401, 401, 200]


def test_waiting_requests_are_batched_and_a_full_queue_refuses(serve, gate, tiny_engine):
    client = serve(Classifier(LABELS, gate.engine, "zero-shot"), queue=5)
    with ThreadPoolExecutor(5) as pool:
        sent = [pool.submit(client.post, "/classify", content=png(0))]
        assert gate.entered.wait(60)
        sent += [pool.submit(client.post, "/classify", content=body) for body in (png(1), b"junk", png(2), png(3))]
        wait_until(lambda: metric(client, "tpt_fast_queue") == 5)
        refused = client.post("/classify", content=png(0))
        assert (refused.status_code, refused.headers["retry-after"], client.get("/health").status_code) == (
            503,
            "1",
            200,
        )
        gate.opened.set()
    alone = Classifier(LABELS, tiny_engine, "zero-shot")
    cosines = [request.result().json().get("cosine") for request in sent]
    assert cosines.pop(2) is None
    assert cosines == pytest.approx([alone.classify(png(seed)).cosine for seed in range(4)], abs=1e-5)
    assert metric(client, "tpt_fast_batch_size_count") <= 3


def test_a_large_label_set_stalls_nobody(serve, tiny_engine, monkeypatch):
    building, done, with_labels = threading.Event(), threading.Event(), Classifier.with_labels

    def slow_when_large(self, labels, method):
        if len(labels) > 100:
            building.set()
            assert done.wait(60)
        return with_labels(self, labels, method)

    monkeypatch.setattr(Classifier, "with_labels", slow_when_large)
    client = serve(Classifier(LABELS, tiny_engine, "zero-shot"), queue=3)
    large = {"files": {"image": png(0)}, "data": {"labels": "\n".join(f"thing {n}" for n in range(300))}}
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.post, "/classify", **large)
        assert building.wait(60)
        assert client.post("/classify", **large).status_code == 503
        for params in ({}, {"labels": ["tea", "coffee"]}):
            assert client.post("/classify", content=png(0), params=params).status_code == 200
        done.set()
    assert waiting.result().json()["label"].startswith("thing")


def test_streams_are_apart_and_bounded(serve, tiny_engine):
    classifier = Classifier(LABELS, tiny_engine, "online:int8=false,duplicate=1,margin=0")
    client, own = serve(classifier), classifier.stream()
    for seed in range(3):
        assert client.post("/classify", content=png(9 - seed)).json()["remembered"] == 1
        client.post("/classify?stream=b", content=png(20 + seed))
        row = client.post("/classify?stream=a", content=png(seed)).json()
        assert (row["score"], row["remembered"]) == (pytest.approx(own.classify(png(seed)).score, abs=1e-5), seed + 1)
    for name in range(70):
        client.post(f"/classify?stream={name}", content=png(0))
    assert metric(client, "tpt_fast_streams") == 64
