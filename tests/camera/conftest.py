import numpy as np
import pytest
from PIL import Image

from tests.support import LABELS
from tpt_fast import Classifier


@pytest.fixture(scope="session")
def frames(photos):
    return {label: np.asarray(Image.open(path).resize((320, 180))) for label, path in photos.items()}


@pytest.fixture(scope="session")
def classifier(engine):
    return Classifier(LABELS, engine)


@pytest.fixture(scope="session")
def quick(tiny_engine):
    """For tests of which frames are looked at, where the answers do not matter."""
    return Classifier(LABELS, tiny_engine, "zero-shot")
