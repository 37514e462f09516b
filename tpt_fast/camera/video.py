"""Opening a source with PyAV, and telling a recording from a live one."""

from collections.abc import Mapping
from contextlib import suppress

import av

from tpt_fast.camera.addresses import CAPTURE_FORMATS, Address, hide_secrets
from tpt_fast.errors import SourceError

# A Mac's camera takes only a rate that it lists, and few list FFmpeg's default, which is tried last.
_MAC_RATES = ("30", "25", "60", "15")
_NON_BLOCKING = "+4"  # AVFMT_FLAG_NONBLOCK, which has no name among FFmpeg's options

Container = av.container.InputContainer


def open_video(address: Address, options: Mapping[str, str], timeout: float) -> Container:
    options = dict(options)
    if address.scheme.startswith("rtsp"):
        options.setdefault("rtsp_transport", "tcp")  # over UDP, every lost packet costs the frames up to a key frame
    if address.format in CAPTURE_FORMATS:  # or a read from a stalled device never returns, and it stays busy
        options["fflags"] = options.get("fflags", "") + _NON_BLOCKING
    if address.format == "avfoundation" and "framerate" not in options:
        for rate in _MAC_RATES:
            with suppress(av.error.OSError, av.error.ArgumentError):
                return _open(address, options | {"framerate": rate}, timeout)
    return _open(address, options, timeout)


def is_playlist(container: Container) -> bool:
    return container.format.name in ("hls", "dash")


def is_recording(address: Address, container: Container) -> bool:
    if is_playlist(container):  # its size is that of the list, and only a finished one has a duration
        return bool(container.duration)
    return address.scheme == "file" or (
        address.scheme in ("http", "https") and bool(container.duration or (container.size or 0) > 0)
    )


def video_stream(container: Container) -> av.VideoStream:
    stream = container.streams.best("video")
    assert isinstance(stream, av.VideoStream)
    return stream


def describe(error: Exception, timeout: float) -> str:
    """PyAV's own text holds the whole URL."""
    if isinstance(error, TimeoutError | av.error.ExitError):
        return f"no frame for {timeout:g} s"
    return hide_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__)


def _open(address: Address, options: Mapping[str, str], timeout: float) -> Container:
    container = av.open(
        address.target, format=address.format, options=options, timeout=None if address.scheme == "file" else timeout
    )
    if not container.streams.video:
        container.close()
        raise SourceError("it holds no video")
    return container
