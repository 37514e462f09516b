import base64
import functools
import http.server
import threading

import pytest
from PIL import Image

from tpt_fast.errors import ImageError, LabelError, SettingsError
from tpt_fast.huggingface import pipeline

TASK, MODEL = "zero-shot-image-classification", "google/siglip2-base-patch16-224"
LABELS = ["dog", "tabby cat", "cup of coffee"]


def test_the_same_call_gives_transformers_results(photos):
    import transformers

    pictures = [str(photos["cat"]), Image.open(photos["coffee"])]
    template = {
        "hypothesis_template": "a photo of a {}"
    }  # their tokenizer does not clean text as SigLIP's training did
    theirs = transformers.pipeline(TASK, model=MODEL, device=-1)(pictures, candidate_labels=LABELS, **template)
    exact = pipeline(TASK, model=MODEL, device=-1, method="zero-shot")(pictures, candidate_labels=LABELS, **template)
    for found, expected in zip(exact, theirs, strict=True):
        assert [list(row) for row in found] == [list(row) for row in expected]
        assert found[0]["label"] == expected[0]["label"]
        assert found[0]["score"] == pytest.approx(expected[0]["score"], rel=0.35)  # they resize bilinearly
    ours, lists = pipeline(TASK, model=MODEL, device=-1), (["cat"], ["cat", "rocket"], ["cat", "other"])
    sigmoids = [ours(pictures[0], labels)[0]["score"] for labels in lists]
    assert sigmoids == pytest.approx(sigmoids[:1] * 3, rel=1e-3)
    default = pipeline(TASK, device=-1, batch_size=2)(pictures, candidate_labels=LABELS)
    assert [each[0]["label"] for each in default] == [each[0]["label"] for each in theirs]


def test_every_way_to_give_a_picture(tiny_model, photos, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    classify, path = pipeline(model=tiny_model, device="cpu", precision="fp32"), photos["cat"]
    labels, text = ["a  b", "c"], base64.b64encode(path.read_bytes()).decode()
    expected = classify(str(path), labels, hypothesis_template="{}")
    assert sorted(row["label"] for row in expected) == labels
    assert expected[0]["score"] > expected[1]["score"] == pytest.approx(1 - expected[0]["score"], abs=1e-5)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=path.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for form in (f"{address}/{path.name}", text, f"data:image/png;base64,{text}", Image.open(path)):
            assert classify(images=form, candidate_labels=labels, hypothesis_template="{}") == expected
        with pytest.raises(ImageError, match="404"):
            classify(f"{address}/gone.jpg", labels)
        server.shutdown()
    assert next(classify(iter([path]), labels, hypothesis_template="{}")) == expected
    with pytest.raises(ImageError, match="No such file"):
        classify("gone.jpg", labels)
    with pytest.raises(LabelError, match="list of names"):
        classify(path, "cat")
    with pytest.raises(SettingsError, match="has no revision"):
        pipeline(revision="old", token=None)
    with pytest.raises(SettingsError, match="only task"):
        pipeline("fill-mask")
