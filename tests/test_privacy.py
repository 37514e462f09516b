"""Nothing connects anywhere that the user did not name."""

import re
import socket

import httpx
import pytest
from PIL import Image

from tests.support import blotches, start_command, write_video
from tpt_fast import Classifier
from tpt_fast.storage.cache import cache_root


@pytest.mark.parametrize("call", ["classify a.png", "watch a.mp4", "serve --port 0", "classify a.png --bundle bundle"])
def test_no_command_asks_the_proxy_or_keeps_an_identifier(call, tiny_model, tmp_path, monkeypatch):
    Image.fromarray(blotches(0)).save(tmp_path / "a.png")
    write_video(tmp_path / "a.mp4", [blotches(0)] * 10)
    (tmp_path / "labels.txt").write_text("cat\ndog")
    (tmp_path / "home").mkdir()
    Classifier(["cat", "dog"], tiny_model, device="cpu").export(tmp_path / "bundle")
    for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "NO_PROXY", "no_proxy", "XDG_CACHE_HOME", "CI"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        names = (case(f"{scheme}_proxy") for scheme in ("http", "https", "all") for case in (str.lower, str.upper))
        env = dict.fromkeys(names, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        env |= {"HOME": str(tmp_path / "home"), "TPT_FAST_CACHE": str(cache_root())}
        model = [] if "bundle" in call else ["--labels", "labels.txt", "--model", tiny_model]
        with start_command(*call.split(), *model, "--device", "cpu", env=env, cwd=tmp_path) as process:
            if call.startswith("serve"):
                address = re.search(r"http://\S+", process.stderr.readline())[0]
                picture = (tmp_path / "a.png").read_bytes()
                assert httpx.post(f"{address}/classify", content=picture, trust_env=False).status_code == 200
                process.terminate()
            assert process.wait() == 0, process.stderr.read()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
