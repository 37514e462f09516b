"""Video files, and a real RTSP camera on loopback."""

import base64
import hashlib
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction
from itertools import count
from urllib.parse import quote

import av

from tests.support import wait_until


def write_video(path, pictures, rate=10, codec="h264", options=None):
    with av.open(f"file:{path}", "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate=rate)
        stream.height, stream.width = pictures[0].shape[:2]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RtspServer:
    """mediamtx with only RTSP over TCP, and only on loopback. Reading needs the password, and publishing does not."""

    def __init__(self, program, folder, password):
        self.port, self.password, self.process = free_port(), password, None
        hashed = "sha256:" + base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
        settings = {
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "readTimeout": "60s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "viewer", "pass": hashed, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        self._command = [program, folder / "mediamtx.yml"]

    def url(self, path, password=None):
        return f"rtsp://viewer:{password or self.password}@127.0.0.1:{self.port}/{quote(path)}"

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Camera(threading.Thread):
    """Publishes `picture_at(frame number)` in real time, and connects again whenever the server has gone."""

    def __init__(self, port, path, picture_at, rate=15):
        super().__init__(daemon=True)
        self._url, self.picture_at, self._rate = f"rtsp://127.0.0.1:{port}/{path}", picture_at, rate
        self.stopped, self.stalled = False, False
        self.start()

    def run(self):
        while not self.stopped:
            with suppress(av.FFmpegError, OSError):
                self._publish()
            time.sleep(0.1)

    def _publish(self):
        with av.open(self._url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
            tuning = {"preset": "ultrafast", "tune": "zerolatency", "g": str(self._rate // 3), "threads": "1"}
            stream = container.add_stream("h264", rate=self._rate, options=tuning)
            stream.height, stream.width = self.picture_at(0).shape[:2]
            start = time.monotonic()
            for number in count():
                time.sleep(max(0, start + number / self._rate - time.monotonic()))
                if self.stopped:
                    return
                if not self.stalled:
                    frame = av.VideoFrame.from_ndarray(self.picture_at(number), format="rgb24")
                    frame.pts, frame.time_base = number, Fraction(1, self._rate)
                    container.mux(stream.encode(frame))
