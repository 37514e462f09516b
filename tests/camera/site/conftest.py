import pytest

from tests.browser import browser, page  # noqa: F401
from tests.camera.site.parts import PASSWORD, USER, PageClient


@pytest.fixture
def client(monkeypatch):
    monkeypatch.delenv("TPT_FAST_TOKEN", raising=False)
    with PageClient() as made:
        yield made


@pytest.fixture
def config(tmp_path, tiny_model, monkeypatch):
    """Writes site.toml, in which a camera's source is one of FFmpeg's own, such as "${LIVE}"."""
    monkeypatch.setattr("tpt_fast.site.reloading.POLL_SECONDS", 0.03)
    monkeypatch.setattr("tpt_fast.site.outbox._LONGEST_RETRY_SECONDS", 0.25)
    monkeypatch.setenv("LIVE", "smptebars=size=96x64,realtime")
    monkeypatch.setenv("LOGIN", USER)
    monkeypatch.setenv("PASSWORD", PASSWORD)
    common = f'model = "{tiny_model}"\ndevice = "cpu"\nmethod = "zero-shot"\nfps = 20\ninput_format = "lavfi"\n'

    def write(text):
        (tmp_path / "site.toml").write_text(common + text)
        return "--config", tmp_path / "site.toml"

    return write
