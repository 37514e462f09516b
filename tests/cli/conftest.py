import pytest
from click.testing import CliRunner

from tests.support import LABELS
from tpt_fast.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `tpt-fast` on ViT-B-32 in an empty folder that holds labels.txt."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))

    def run(name, *arguments):
        defaults = {"--model": "ViT-B-32", "--device": "cpu", "--labels": "labels.txt"}
        call = [name, *(f"{key}={value}" for key, value in defaults.items() if key not in arguments)]
        call += map(str, arguments)
        return CliRunner().invoke(main, call, catch_exceptions=False)

    return run
