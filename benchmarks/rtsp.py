"""A real RTSP server and cameras on loopback, for the tests and the live benchmark."""

import base64
import hashlib
import json
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from itertools import count
from pathlib import Path

import av
import numpy as np


class RtspServer:
    """mediamtx with only RTSP over TCP. Reading needs the password, and publishing does not."""

    def __init__(self, program: str, folder: Path, password: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self._password = password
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
        self._command = [program, str(folder / "mediamtx.yml")]

    def url(self, path: str, password: str | None = None) -> str:
        return f"rtsp://viewer:{password or self._password}@127.0.0.1:{self.port}/{path}"

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self._process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError("mediamtx did not start")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def replay(clip: Path, urls: list[str], start: float) -> None:
    """Publishes a clip's packets in real time from `start` for ever, to each URL from another place in it."""
    with av.open(clip) as source:
        stream = source.streams.video[0]
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(stream) if packet.size]
        outputs = [av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) for url in urls]
        copies = [output.add_stream_from_template(stream) for output in outputs]
        interval = 1 / (Fraction(1) * stream.guessed_rate)
    for number in count():
        time.sleep(max(0, start + number * interval - time.monotonic()))
        for place, (output, copy) in enumerate(zip(outputs, copies, strict=True)):
            data, is_key = packets[(number + place * len(packets) // len(urls)) % len(packets)]
            packet = av.Packet(data)
            packet.stream, packet.is_keyframe = copy, is_key
            packet.pts = packet.dts = number
            packet.time_base = interval
            output.mux(packet)


class Camera(threading.Thread):
    """Publishes `picture_at(frame number)` in real time, and connects again whenever the server has gone."""

    def __init__(self, port: int, path: str, picture_at: Callable[[int], np.ndarray], rate: int = 15) -> None:
        super().__init__(daemon=True)
        self.path, self.picture_at = path, picture_at
        self.stopped = self.stalled = False
        self._url, self._rate = f"rtsp://127.0.0.1:{port}/{path}", rate
        self.start()

    def run(self) -> None:
        while not self.stopped:
            with suppress(av.FFmpegError, OSError):
                self._publish()
            time.sleep(0.1)

    def _publish(self) -> None:
        with av.open(self._url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
            tuning = {"preset": "ultrafast", "tune": "zerolatency", "g": str(self._rate // 3), "threads": "1"}
            stream = container.add_stream("h264", rate=self._rate, options=tuning)
            stream.codec_context.height, stream.codec_context.width = self.picture_at(0).shape[:2]
            start = time.monotonic()
            for number in count():
                time.sleep(max(0, start + number / self._rate - time.monotonic()))
                if self.stopped:
                    return
                if not self.stalled:
                    frame = av.VideoFrame.from_ndarray(self.picture_at(number), format="rgb24")
                    frame.pts, frame.time_base = number, Fraction(1, self._rate)
                    container.mux(stream.encode(frame))
