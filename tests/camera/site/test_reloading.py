"""Edits while the cameras run."""

import threading
from dataclasses import replace

import pytest

from tests.camera.site.parts import running
from tests.support import wait_until
from tpt_fast import Classifier

A = '[cameras.a]\nsource = "${LIVE}"\nlabels = "a.txt"\n'
B = '[cameras.b]\nsource = "${LIVE}"\nlabels = ["up", "down"]\n'


@pytest.fixture(autouse=True)
def labels(tmp_path):
    (tmp_path / "a.txt").write_text("cat\ndog")
    return tmp_path / "a.txt"


def story(heard, count):
    wait_until(lambda: len(heard.rows) >= count, 20)
    return sorted((row["source"], row.get("roi", ""), row["event"]) for row in heard.rows)


def more_frames(site, camera):
    before = site.counts[camera, "frame"]
    wait_until(lambda: site.counts[camera, "frame"] > before + 4, 20)


def test_only_what_changed_starts_anew(config, labels):
    with running(*config(f"{A}{B}roi.x = [0, 0, 50, 50]")) as (site, heard, _):
        assert len(story(heard, 4)) == 4
        assert site.scenes["a"].classifier.engine is site.scenes["b"].classifier.engine
        stream = site.scenes["b"].kept["x"].stream
        heard.rows.clear()

        labels.write_text("bus\ntram")
        assert story(heard, 1) == [("a", "", "change")]
        assert heard.rows.pop()["label"] in ("bus", "tram")

        config(f"# a remark\n{A}fps = 15\n{B}roi.x = [0, 0, 50, 50]\nroi.y = [9, 9, 50, 50]")
        story(heard, 2)
        more_frames(site, "a")
        assert story(heard, 2) == [("a", "", "online"), ("b", "y", "change")]
        assert site.scenes["b"].kept["x"].stream is stream
        heard.rows.clear()

        config(B.replace(".b", ".c"))
        assert story(heard, 2) == [("c", "", "change"), ("c", "", "online")]
        assert list(site.board.standings) == [("c", None)]


def test_a_broken_edit_changes_nothing_and_its_mend_may_be_in_another_file(config, labels, tmp_path, caplog):
    with running(*config(A + B)) as (site, heard, reloader):
        story(heard, 4)
        plan = site.plan
        for edit, cause in [
            (f"{A}fsp = 3", "line 9, [cameras.a] fsp"),
            (f'{A}method = "best"', "line 6, [cameras.a]: unknown method"),
            (f'{A}fps = 3\n{B}state = "a.txt/below"\nmethod = "online:int8=false"', "Not a directory"),
            (A.replace("a.txt", "new.txt"), "cannot read"),
        ]:
            config(edit)
            wait_until(lambda cause=cause: cause in caplog.text, 20)
            assert cause in reloader.problem
        more_frames(site, "b")
        assert site.plan is plan
        assert len(heard.rows) == 4

        (tmp_path / "new.txt").write_text("bus\ntram")
        story(heard, 5)
        assert (list(site.scenes), reloader.problem) == (["a"], None)


def test_the_cameras_go_on_while_new_labels_are_encoded(config, labels, monkeypatch):
    started, may_finish, build = threading.Event(), threading.Event(), Classifier.__init__

    def slowly(*arguments, **settings):
        started.set()
        may_finish.wait(20)
        build(*arguments, **settings)

    with running(*config(A + B)) as (site, heard, _):
        story(heard, 4)
        monkeypatch.setattr(Classifier, "__init__", slowly)
        labels.write_text("bus\ntram")
        assert started.wait(20)
        more_frames(site, "a")
        more_frames(site, "b")
        assert len(heard.rows) == 4
        may_finish.set()
        story(heard, 5)


def test_a_plain_command_follows_its_labels_and_their_examples(config, tiny_model, photos, tmp_path):
    (tmp_path / "rex").mkdir()
    (tmp_path / "rex/1.png").write_bytes(photos["cat"].read_bytes())
    (tmp_path / "labels.toml").write_text('[Rex]\nexamples = ["rex"]\n[nobody]')
    words = "a=smptebars=size=96x64,realtime", "--input-format", "lavfi", "--method", "zero-shot"
    with running(*words, "--model", tiny_model, "--labels", tmp_path / "labels.toml") as (site, _, _):
        (tmp_path / "rex/2.png").write_bytes(photos["coffee"].read_bytes())
        wait_until(lambda: [len(scene.classifier.labels.examples[0]) for scene in site.scenes.values()] == [2], 20)


def test_another_thread_reaches_a_stream_and_moves_a_region(config, tmp_path):
    text = f'{B}roi.x = [0, 0, 50, 50]\nstate = "kept"\nmethod = "online:int8=false"'
    with running(*config(text)) as (site, heard, _):
        story(heard, 2)
        assert site.call(lambda: site.scenes["b"].kept["x"].stream.remembered).result(20)
        site.call(site.scenes["b"].save).result(20)
        assert len(list(tmp_path.glob("kept/b-x-*.state"))) == 1
        with pytest.raises(KeyError):
            site.call(lambda: site.scenes["gone"]).result(20)

        camera = site.plan.cameras["b"]
        moved = replace(camera, viewpoint=replace(camera.viewpoint, regions={"x": (5, 5, 40, 40)}))
        assert site.apply(replace(site.plan, cameras={"b": moved}))
        story(heard, 3)
        assert heard.events[-1].box == site.board.standings["b", "x"].box == (5, 5, 40, 40)
    assert site.call(print).cancelled()
