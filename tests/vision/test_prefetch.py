import io

import numpy as np
import pytest
from PIL import Image

from tpt_fast.vision import prefetch
from tpt_fast.vision.decode import read


def grey(level, as_file):
    array = np.full((100, 100, 3), level, np.uint8)
    Image.fromarray(array).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue() if as_file else array


@pytest.mark.parametrize("as_file", [True, False])
def test_large_pictures_keep_their_order_within_the_budget(monkeypatch, as_file):
    monkeypatch.setattr(prefetch, "BYTE_BUDGET", 50_000)  # under two pictures
    loaded, levels = [], []
    images = (grey(level, as_file) for level in range(80))
    for batch in prefetch.batches(images, read, lambda picture: loaded.append(None) or picture, size=40):
        assert len(batch) <= 2
        levels += [int(picture.pixels[0, 0, 0]) for picture in batch]
        assert len(loaded) - len(levels) <= 10  # the budget, and one for each worker
    assert levels == list(range(80))


def test_a_failing_source_loses_no_earlier_picture():
    def source():
        yield from (grey(level, False) for level in range(3))
        raise ConnectionError

    seen = []
    with pytest.raises(ConnectionError):
        for batch in prefetch.batches(source(), read, lambda picture: picture, size=2):
            seen += batch
    assert len(seen) == 3
