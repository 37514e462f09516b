"""The advice for a missing extra."""

import shlex
import sys
from importlib.metadata import requires

import pytest
from click.testing import CliRunner
from packaging.requirements import Requirement

from tpt_fast.cli import main
from tpt_fast.runtime.extras import EXTRAS, install_command


@pytest.mark.parametrize("extra", EXTRAS)
def test_it_names_only_the_extra_s_own_packages(extra):
    declared = {
        (each.name, *each.extras)
        for each in map(Requirement, requires("tpt-fast"))
        if each.marker and each.marker.evaluate({"extra": extra}) and not each.marker.evaluate({"extra": ""})
    }
    advised = {(each.name, *each.extras) for each in map(Requirement, shlex.split(install_command([extra]))[2:])}
    assert advised and advised <= declared


def test_a_command_that_lacks_one_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "av", None)
    (labels := tmp_path / "labels.txt").write_text("cat\ndog")
    done = CliRunner().invoke(main, ["watch", "0", "--labels", str(labels)])
    assert done.exit_code == 2
    assert done.stderr.rstrip().endswith("this needs av, of the extra [camera]. Run: pip install av")


def test_without_pip_it_advises_uv_for_this_python(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert shlex.split(install_command(["camera"])) == ["uv", "pip", "install", "--python", sys.executable, "av"]
