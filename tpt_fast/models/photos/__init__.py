"""A few real photos, on which exports are calibrated and checked, and a GPU is tried."""

from pathlib import Path

_ALL = sorted(Path(__file__).parent.glob("*.jpg"))

CAPTIONS = [path.stem.replace("_", " ") for path in _ALL]
FOR_CALIBRATION, FOR_CHECKING = _ALL[::2], _ALL[1::2]
