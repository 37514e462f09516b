import csv
import io
import ntpath
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner

from tpt_fast.cli import main
from tpt_fast.cli.output import row_writer


@pytest.fixture
def parsed(monkeypatch, tmp_path):
    """What a command is given, when the words come from the process as they do for a user."""
    monkeypatch.chdir(tmp_path)

    def parse(name, *words):
        given = {}
        monkeypatch.setattr(main.commands[name], "callback", lambda **values: given.update(values))
        monkeypatch.setattr(sys, "argv", ["tpt-fast", name, *words])
        main(standalone_mode=False)
        return given

    return parse


@pytest.fixture
def windows(monkeypatch):
    """For click and our command line alone, as pathlib would not survive it."""
    stand_in = SimpleNamespace(**vars(os) | {"name": "nt"})
    monkeypatch.setattr(click.core, "os", stand_in)
    monkeypatch.setattr("tpt_fast.cli.arguments.os", stand_in)
    monkeypatch.setattr(os.path, "expandvars", ntpath.expandvars)


@pytest.mark.parametrize(
    ("call", "option"),
    [
        ("classify a.jpg --labels a --labels b", "--labels"),
        ("watch --fps=1 0 --labels a --fps 2", "--fps"),
        ("serve --method fast --method tpt", "--method"),
        ("export --out x --gpu --no-gpu", "--gpu / --no-gpu"),
    ],
)
def test_an_option_with_one_value_is_given_once(call, option):
    result = CliRunner().invoke(main, call.split())
    assert result.exit_code == 2
    assert f"{option} is given 2 times" in result.stderr


def test_other_words_may_be_repeated(parsed):
    given = parsed("watch", "--roi", "0,0,9,9", "--roi", "1,1,9,9", "--every-frame", "--every-frame", "--", "--fps")
    assert (len(given["regions"]), given["sources"]) == (2, ("--fps",))


def test_on_windows_text_stays_text_and_patterns_work(parsed, windows, monkeypatch):
    monkeypatch.setenv("HOME", "/home")
    for name in ("a.mp4", "b.mp4"):
        Path(name).touch()
    camera = "rtsp://admin:pa$$w%HOME%@camera/?x"
    given = parsed("watch", camera, "*.mp4", "--prompt", "*", "--labels", "~/labels.txt")
    assert given["sources"] == (camera, "a.mp4", "b.mp4")
    assert (given["prompt"], given["labels"]) == ("*", "/home/labels.txt")
    assert parsed("serve", "--token", "a$$b")["token"] == "a$$b"
    assert parsed("classify", "**/*")["pictures"] == ("**/*",)


@pytest.mark.parametrize("name", ["a\rb.jpg", "a\r\nb.jpg", "a\nb.jpg", "Icon\r"])
def test_a_line_break_stays_in_its_csv_cell(capsys, name):
    row_writer("csv", ["source", "label"], [])({"source": name, "label": "cat"})
    text = capsys.readouterr().out
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["source", "label"], [name, "cat"]]
    assert text.endswith(",cat\n")
