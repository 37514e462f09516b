import pytest

from tests.serve.calls import png
from tests.serve.conftest import running
from tests.support import LABELS
from tpt_fast import Classifier
from tpt_fast.models.source import parse_models
from tpt_fast.pipeline.runtime import Unnamed
from tpt_fast.serve.app import create_app


@pytest.fixture
def classifier(tiny_engine):
    return Classifier(LABELS, tiny_engine, "online:duplicate=1")


def ask(client, seed=0, **options):
    return client.post("/classify", content=png(seed), params=options).json()


def teach(client, **options):
    return client.post("/lessons", content=png(0), params=options)


def test_a_lesson_is_its_stream_s_under_any_labels_and_method(serve, classifier):
    client = serve(classifier)
    usual, *_, rare = (each["label"] for each in ask(client, stream="door")["top"])
    lesson = teach(client, stream="door", label=rare).json()
    assert client.get("/lessons?stream=door").json() == {"lessons": [lesson]}
    variants = [{}, {"method": "fast"}, {"labels": [usual, rare, "tree"]}]
    assert [ask(client, stream="door", **each)["label"] for each in variants] == [rare] * 3
    assert ask(client, stream="yard")["label"] == ask(client)["label"] == usual
    nothing = teach(client, stream="door", none=True).json()
    assert [ask(client, stream="door", **each)["label"] for each in variants] == [None] * 3
    assert client.delete(f"/lessons/{lesson['id']}?stream=door").json() == {"lessons": [nothing]}
    client.delete(f"/lessons/{nothing['id']}?stream=door")
    assert ask(client, stream="door")["label"] == usual


def test_refusals(serve, classifier, monkeypatch):
    monkeypatch.setattr("tpt_fast.serve.streams.MAX_STREAMS", 1)
    client = serve(classifier, token="open")
    calls = teach(client, stream="a", label="cat"), client.get("/lessons"), client.delete("/lessons/x")
    assert [each.status_code for each in calls] == [401] * 3
    client.headers["Authorization"] = "Bearer open"
    teach(client, stream="a", label="cat")
    for response, status, cause in [
        (teach(client, label="cat"), 422, "stream: Field required"),
        (teach(client, stream="a"), 422, "either `label`, or `none=true`"),
        (teach(client, stream="a", label="cat", none=True), 422, "either `label`"),
        (teach(client, stream="a", label="cta"), 422, "not among the labels"),
        (teach(client, stream="b", label="cat"), 422, "1 streams have lessons"),
        (client.get("/lessons"), 422, "name the stream"),
        (client.delete("/lessons/x?stream=a"), 404, "no such lesson"),
    ]:
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    assert [ask(client, stream=name)["lessons"] for name in "bab"] == [0, 1, 0]  # though `a` was pushed out


def test_lessons_are_on_disk_at_once_and_memories_at_the_end(classifier, tmp_path, tiny_siglip, caplog):
    name, folder = "../a/ø", tmp_path / "state"
    with running(create_app(classifier, state=folder)) as client:
        rare = [ask(client, seed, stream=name) for seed in (2, 1, 0)][-1]["top"][-1]["label"]
        teach(client, stream=name, label=rare)
        with running(create_app(classifier, state=folder)) as after_a_kill:
            assert ask(after_a_kill, stream=name, method="fast")["label"] == rare
    with running(create_app(classifier.with_labels([*LABELS, "tree"]), state=folder)) as client:
        assert (ask(client, 3, stream=name)["remembered"], ask(client, stream=name)["label"]) == (4, rare)
    assert sorted(path.suffix for path in tmp_path.rglob("*")) == ["", ".lessons", ".memory"]
    with running(create_app(Classifier(LABELS, tiny_siglip, device="cpu", precision="fp32"), state=folder)) as client:
        assert len(client.get("/lessons", params={"stream": name}).json()["lessons"]) == 1
    assert "are for another model, and wait for it" in caplog.text


def test_a_lesson_under_one_of_the_papers_methods_reaches_the_pair(serve, tiny_siglip, tiny_model):
    pair = Unnamed(parse_models(f"{tiny_siglip}+{tiny_model}"))
    client = serve(Classifier(LABELS, pair, device="cpu", precision="fp32"))
    rare = ask(client)["top"][-1]["label"]
    teach(client, stream="door", label=rare, method="zero-shot")
    assert [ask(client, stream="door", method=each)["label"] for each in ("zero-shot", "fast")] == [rare] * 2


def test_the_folder_is_bounded_and_a_damaged_memory_is_set_aside(classifier, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("tpt_fast.serve.streams.MAX_STREAMS", 2)
    for name in "abc":
        with running(create_app(classifier, state=tmp_path)) as client:
            ask(client, stream=name)
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == ["b", "c"]
    next(tmp_path.glob("b-*")).write_bytes(b"junk")
    with running(create_app(classifier, state=tmp_path)) as client:
        assert [ask(client, 1, stream=name)["remembered"] for name in "bc"] == [1, 2]
    assert next(tmp_path.glob("*.damaged")).read_bytes() == b"junk"
    assert "the memory starts empty" in caplog.text


def test_a_lesson_that_cannot_be_saved_does_not_count(serve, classifier, tmp_path):
    client = serve(classifier, state=tmp_path / "state")
    usual, *_, rare = (each["label"] for each in ask(client, stream="a")["top"])
    (tmp_path / "state").rmdir()
    (tmp_path / "state").touch()
    response = teach(client, stream="a", label=rare)
    assert (response.status_code, "cannot be saved" in response.json()["error"]) == (500, True)
    assert (ask(client, stream="a")["label"], client.get("/lessons?stream=a").json()["lessons"]) == (usual, [])
