import pytest

from tests.adapt.toys import Colours, tinted


@pytest.fixture
def network():
    return Colours()


@pytest.fixture(scope="session")
def pictures():
    return tinted(60, seed=0)[0]
