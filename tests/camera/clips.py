"""Small videos with a chosen codec, timing or tag."""

import functools
import threading
from contextlib import contextmanager
from fractions import Fraction
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np

NO_REORDERING = {"bf": "0"}
_NO_SCENE_CUTS = {"h264": {"sc_threshold": "0"}, "hevc": {"x265-params": "log-level=none:scenecut=0"}}


def panning(picture, count):
    return [np.roll(picture, 3 * number, axis=1) for number in range(count)]


def write_clip(path, pictures, codec="h264", ticks=None, rate=10, settings=(), options=None, tag=None, sound=0):
    """With a key frame each second. `ticks` are the frames' times, in 1/rate s, and `tag` may alter the stream."""
    with av.open(str(path), "w", options=options or {}) as container:
        tuning = {"g": str(rate), **_NO_SCENE_CUTS.get(codec, {}), **dict(settings)}
        stream = container.add_stream(codec, rate=rate, options=tuning)
        frames = [
            each if isinstance(each, av.VideoFrame) else av.VideoFrame.from_ndarray(each, format="rgb24")
            for each in pictures
        ]
        stream.codec_context.width, stream.codec_context.height = frames[0].width, frames[0].height
        if codec == "mjpeg":
            stream.codec_context.pix_fmt = "yuvj420p"
        if tag:
            tag(stream)
        audio = container.add_stream("aac", rate=8000) if sound else None
        for tick, frame in zip(ticks or range(len(frames)), frames, strict=True):
            frame.pts, frame.time_base = tick, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def packet_spans(path):
    """Where each frame's bytes start in the file, and how many they are."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
