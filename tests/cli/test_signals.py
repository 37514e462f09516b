import signal

import pytest

from tests.support import blotches, write_video
from tpt_fast import Prediction, Stream
from tpt_fast.cli.signals import stopping_on_signals

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no hang-up")


@pytest.fixture
def on_hang_up():
    before = signal.getsignal(signal.SIGHUP)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("call", ["watch clip.mp4 --state .", "classify cat.png cat.png cat.png --state a.state"])
def test_a_terminal_that_closes_costs_no_memory(command, tiny_model, photos, tmp_path, monkeypatch, on_hang_up, call):
    """It hangs up at the first row, and again while the state is saved."""

    def after_a_hang_up(function):
        def hung_up(*arguments):
            assert callable(signal.getsignal(signal.SIGHUP)), "it would end this process"
            signal.raise_signal(signal.SIGHUP)
            return function(*arguments)

        return hung_up

    on_hang_up(signal.SIG_DFL)
    write_video("clip.mp4", [blotches(seed) for seed in range(20)])
    (tmp_path / "cat.png").write_bytes(photos["cat"].read_bytes())
    monkeypatch.setattr(Prediction, "row", after_a_hang_up(Prediction.row))
    monkeypatch.setattr(Stream, "save", after_a_hang_up(Stream.save))
    options = "--model", tiny_model, "--method", "online:int8=false", "--format", "jsonl"
    result = command(*call.split(), *options, *["--every-frame"] * call.startswith("watch"))
    assert len(result.stdout.splitlines()) == 1
    assert len(list(tmp_path.glob("*.state"))) == 1


def test_nohup_is_respected(on_hang_up):
    on_hang_up(signal.SIG_IGN)
    stops = []
    with stopping_on_signals(lambda: stops.append(True)):
        signal.raise_signal(signal.SIGHUP)
        assert not stops
        signal.raise_signal(signal.SIGTERM)
    assert stops
