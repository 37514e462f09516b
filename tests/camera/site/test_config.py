"""From a site's file to its plan."""

import traceback
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.camera.site.parts import reloader_for
from tpt_fast import Classifier
from tpt_fast.cli.watch import watch
from tpt_fast.errors import SettingsError
from tpt_fast.site.running import Site

GATE = '[cameras.gate]\nsource = "rtsp://127.0.0.1:1/a"\nlabels = ["open", "shut"]\n'


@pytest.fixture
def plan_of(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TPT_FAST_TOKEN", raising=False)

    def read(text, *words, encoding="utf-8"):
        Path("etc/site.toml").write_text(text, encoding)
        return reloader_for("--config", "etc/site.toml", *words).read()

    return read


def test_a_camera_overrules_the_command_line_and_that_the_top_level(plan_of):
    yard = GATE.replace("gate", "yard")
    plan = plan_of(f'fps = 1\nconfirm = 5\nformat = "csv"\n{GATE}fps = 3\n{yard}', "--fps", 2)
    gate, yard = (camera.viewpoint for camera in plan.cameras.values())
    assert (gate.intake.fps, yard.intake.fps, gate.rules.confirm, plan.form) == (3, 2, 5, "csv")
    assert plan.cameras["gate"].recipe == plan.cameras["yard"].recipe


def test_with_a_page_every_camera_has_a_state_folder(plan_of):
    plan = plan_of(f'{GATE}{GATE.replace("gate", "yard")}state = "own"\n[page]\nport = 81')
    assert [camera.viewpoint.rules.state for camera in plan.cameras.values()] == [
        Path("etc/site-state"),
        Path("etc/own"),
    ]
    assert plan.page.port == 81


def test_a_file_and_a_command_line_give_the_same_camera(plan_of):
    Path("etc/labels.txt").write_text("open\nshut")
    Path("etc/clip.mp4").touch()
    filed = plan_of(
        '[cameras.gate]\nsource = "clip.mp4"\nlabels = "labels.txt"\nroi = { a = [1, 2, 30, 40] }\nmin-change = 3\n'
        'every_frame = true\nsnapshots = "shots"\nthreshold = 0.5\ninput_option = { framerate = 30 }'
    )
    words = "gate=etc/clip.mp4 --labels etc/labels.txt --roi a=1,2,30,40 --min-change 3 --every-frame"
    assert (
        filed
        == reloader_for(*f"{words} --snapshots etc/shots --threshold 0.5 --input-option framerate=30".split()).read()
    )


def test_an_option_that_the_command_gains_is_a_key(plan_of, monkeypatch):
    monkeypatch.setattr(watch, "params", [*watch.params, click.Option(["--new-knob"], is_flag=True)])
    monkeypatch.setattr("tpt_fast.classifier.Classifier.__init__", lambda self, **given: vars(self).update(given))
    monkeypatch.setattr("tpt_fast.classifier.Classifier.for_frames", lambda self: self)
    assert plan_of(f"{GATE}new_knob = true").cameras["gate"].recipe.build().new_knob is True


@pytest.mark.parametrize(
    "text",
    [
        'roi = ["a=1,2,30,40"]',
        'roi = "a=1,2,30,40"',
        'regions = { a = "1,2,30,40" }',
        "[cameras.gate.roi]\na = [1,2,30,40]",
    ],
)
def test_ways_to_write_a_region(plan_of, text):
    assert plan_of(GATE + text).cameras["gate"].viewpoint.regions == {"a": (1, 2, 30, 40)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_notepad_saves_it(plan_of, encoding):
    assert plan_of(GATE.replace("\n", "\r\n"), encoding=encoding) == plan_of(GATE)


def test_labels_with_phrasings_and_examples_a_bundles_own_and_a_state_for_those_that_keep_one(
    plan_of, tiny_model, photos
):
    Path("etc/rex.png").write_bytes(photos["cat"].read_bytes())
    Classifier(["up", "down"], tiny_model, "zero-shot", "cpu", threshold=0.25, seed=7).export("etc/a.bundle")
    site = Site(
        plan_of(
            f'state = "kept"\ndevice = "cpu"\n[cameras.a]\nsource = 0\nbundle = "a.bundle"\nseed = 0\n'
            f'[cameras.b]\nsource = 1\nmodel = "{tiny_model}"\nmethod = "zero-shot"\n'
            'labels = ["${PLAIN}", { name = "Rex", phrasings = ["a cat"], examples = ["*.png"] }]'
        )
    )
    a, b = (scene.classifier for scene in site.scenes.values())
    assert (a.labels, a.settings.threshold, a.settings.seed) == (("up", "down"), 0.25, 0)
    assert (b.labels.phrasings, b.labels.examples[1]) == (
        [("${PLAIN}",), ("a cat",)],
        (Path("etc/rex.png").absolute(),),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "etc/site.toml: it has no camera"),
        (f"{GATE}fps = ", "is not TOML: Invalid value (at end of document)"),
        (f"{GATE}fps = 1\nfps = 2\n", "line 5"),
        (f"{GATE}fsp = 2", "line 4, [cameras.gate] fsp: there is no such key here. Did you mean fps?"),
        (f"# fps = 1\nfps = 2\n{GATE}fps = 0", "line 6, [cameras.gate] fps: 0.0 is not in the range"),
        (f"confirm = 2.5\n{GATE}", "line 1, confirm: '2.5' is not a valid integer"),
        (f"{GATE}fps = true", "line 4, [cameras.gate] fps: 'true' is not a valid float"),
        (f"{GATE}fps = inf", "line 1, [cameras.gate]: fps and timeout must be finite"),
        (f"{GATE}fps = [2]", "line 4, [cameras.gate] fps: it must be text in quotes, or a number"),
        (f'{GATE}every_frame = "no"', "line 4, [cameras.gate] every_frame: it must be true or false"),
        (f"{GATE}min_change = 1\nmin-change = 2", "line 5, [cameras.gate] min-change: it is the same as min_change"),
        (f'{GATE}format = "csv"', "line 4, [cameras.gate] format: there is no such key here"),
        (f"{GATE}roi = [0.1, 0.1, 0.5, 0.5]", "line 4, [cameras.gate] roi: write [NAME=]LEFT,TOP,WIDTH,HEIGHT"),
        (f'roi = "yard/a=0,0,9,9"\n{GATE}', "line 1, roi: the region 'yard/a' names no source"),
        (f"{GATE}[mqt]", "line 4, mqt: there is no such key here. Did you mean mqtt?"),
        ("[[cameras]]\nsource = 0", "line 1, cameras: it must be a table"),
        ("[cameras]\nsource = 0", "line 2, [cameras] source: each camera is a table with a name"),
        ('[cameras."front door"]\nfps = 1', 'line 1, [cameras."front door"]: source is missing'),
        ("[cameras.a]\nsource = 0", "line 1, [cameras.a]: labels is missing"),
        ('[cameras.a]\nsource = "gone.mp4"', "line 2, [cameras.a] source: gone.mp4 is not a file"),
        ('[cameras.a]\nsource = 0\nlabels = "gone.txt"', "line 3, [cameras.a] labels: cannot read etc/gone.txt"),
        ('[cameras.a]\nsource = 0\nlabels = ["a", true]', "line 3, [cameras.a] labels: item 2 must have text"),
        ('[cameras.a]\nsource = "${NOT_SET}"', "line 2, [cameras.a] source: the environment has no variable NOT_SET"),
        ('[cameras.a]\nsource = "${A:-b}"', "line 2, [cameras.a] source: write ${NAME}"),
        (f'{GATE}[mqtt]\nurl = "localhost"', "line 5, [mqtt] url: write mqtt://HOST"),
        (f'{GATE}[mqtt]\nurl = "mqtt://localhost:99999"', "line 5, [mqtt] url: write mqtt://HOST"),
        (f'{GATE}[mqtt]\nurl = "mqtt://localhost/home"', "line 5, [mqtt] url: it ends with the broker's host"),
        (f'{GATE}[mqtt]\nurl = "mqtt://localhost"\ntopic = "a/#"', "line 6, [mqtt] topic: write a short topic"),
        (f'{GATE}[mqtt]\nurl = "mqtt://localhost"\npassword = "a"', "line 4, [mqtt]: a password needs a username"),
        (f'{GATE}[mqtt]\nurl = "mqtt://localhost"\nca = "site.toml"', "line 6, [mqtt] ca: this is for TLS"),
        (f'{GATE}[mqtt]\nurl = "mqtts://localhost"\nca = "site.toml"', "line 4, [mqtt]: ca must be PEM"),
        (
            f'{GATE}[webhook]\nurl = "http://localhost"\nqueue = 0',
            "line 6, [webhook] queue: it must be finite and above",
        ),
        (f'{GATE}[webhook]\nurl = "http://localhost"\nheaders.A = "a\\nb"', "line 6, [webhook.headers] A: a header is"),
        (f"{GATE}[page]\nport = 70000", "line 5, [page] port: it is from 0 to 65535"),
        (f'{GATE}[page]\nhost = "0.0.0.0"', "line 4, [page]: others can reach 0.0.0.0, so it needs a token"),
        pytest.param("#" * 2**21, "over the limit of 1 MB", id="huge"),
    ],
)
def test_a_fault_is_named_with_its_place(plan_of, text, message):
    with pytest.raises(SettingsError) as refusal:
        plan_of(text)
    assert message in str(refusal.value)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.text("@#:/?&=${} é[]%40'", max_size=8))
def test_a_password_from_the_environment_arrives_as_it_is(plan_of, monkeypatch, middle):
    monkeypatch.setenv("SECRET", secret := f"Qq{middle}Zz")
    text = GATE.replace("//", "//u:${SECRET}@").replace("/a", "/a?key=${SECRET}&$${x}")
    plan = plan_of(f'{text}[mqtt]\nurl = "mqtt://u:${{SECRET}}@localhost"')
    url = urlsplit(plan.cameras["gate"].viewpoint.source.target)
    key, rest = url.query.split("&")
    assert (unquote(url.password), unquote(key), rest, plan.mqtt.password) == (secret, f"key={secret}", "${x}", secret)
    assert "Qq" not in repr(plan)


@pytest.mark.parametrize(
    "text",
    [
        *(f'{GATE}{key} = "${{SECRET}}"' for key in ("fps", "roi", "fit", "method", "bundle", "prompt")),
        *(GATE.replace("rtsp://127.0.0.1:1/a", source) for source in ("${SECRET}", "camera/${SECRET}/1")),
        GATE.replace('["open", "shut"]', '"${SECRET}"'),
        GATE + '[webhook]\nurl = "htp://localhost/${SECRET}"',
        GATE + '[mqtt]\nurl = "mqtts://localhost"\nca = "${SECRET}"',
    ],
)
def test_no_refusal_quotes_the_environment(plan_of, monkeypatch, text):
    monkeypatch.setenv("SECRET", "Qq\\'?Zz")
    with pytest.raises(SettingsError, match=r"site.toml, line \d, \[") as refusal:
        Site(plan_of(text))
    assert "Qq" not in "".join(traceback.format_exception(refusal.value))
