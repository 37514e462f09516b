"""Without a GPU, torchvision's decoder for the CPU stands in for nvJPEG."""

import io
import itertools

import numpy as np
import pytest
import torch
from PIL import Image

from tpt_fast.errors import ImageError
from tpt_fast.models import photos
from tpt_fast.vision import card_jpegs, prefetch
from tpt_fast.vision.decode import read

pytestmark = pytest.mark.gpu


def jpeg(orientation=1, mode="RGB", **options):
    image, exif = Image.open(photos.FOR_CHECKING[1]).crop((0, 0, 200, 120)).convert(mode), Image.Exif()
    exif[0x0112] = orientation
    image.save(file := io.BytesIO(), "JPEG", exif=exif, quality=90, **options)
    return file.getvalue()


def outcomes(files, card, where):
    return [each for batch in prefetch.batches(files, read, lambda x: x.to(where), 16, card) for each in batch]


def test_orientations_and_errors_are_the_cpu_s(where, tmp_path):
    whole = jpeg()
    (tmp_path / "a.jpg").write_bytes(whole)
    files = [*map(jpeg, range(1, 9)), jpeg(mode="L"), jpeg(mode="CMYK"), jpeg(progressive=True), tmp_path / "a.jpg"]
    files += [whole[:3000], b"junk", tmp_path / "gone.jpg"]
    files = [*files, whole] * 2 + [whole[:3000] + whole[-2:], whole]
    card, took = card_jpegs.CardJpegs(where), []
    decode = card._decode
    card._decode = lambda *given: took.extend(found := decode(*given)) or found
    card.is_better = True
    for ours, expected in zip(outcomes(files, card, where), outcomes(files, None, where), strict=True):
        if isinstance(expected, ImageError):
            assert str(ours) == str(expected)
        else:
            assert ours.size == expected.size
            assert np.abs(ours.pixels.cpu().numpy().astype(int) - expected.pixels.cpu().numpy()).mean() < 2
    assert len(list(filter(None, took))) >= 22


@pytest.mark.parametrize("share", [0.2, 0.5, 0.75])
def test_a_cut_file_is_refused_though_the_card_makes_up_the_rest(monkeypatch, share):
    import torchvision.io

    whole = jpeg()
    made_up = read(whole).pixels.permute(2, 0, 1)
    monkeypatch.setattr(torchvision.io, "decode_jpeg", lambda files, *_: [made_up] * len(files))
    card = card_jpegs.CardJpegs(torch.device("cpu"))
    card.is_better = True
    first, cut, last = outcomes([whole, whole[: int(share * len(whole))] + whole[-2:], whole], card, "cpu")
    assert isinstance(cut, ImageError) and "cut short" in str(cut)
    assert first.pixels.data_ptr() == last.pixels.data_ptr() == made_up.data_ptr()


@pytest.mark.parametrize(
    ("card_seconds", "spoil", "chosen"),
    [
        (1, None, True),
        (9, None, False),
        (1, lambda x: x.flip(0), False),
    ],
)
def test_the_card_is_chosen_only_if_quicker_and_sound(monkeypatch, card_seconds, spoil, chosen):
    import torchvision.io

    decode, times = torchvision.io.decode_jpeg, itertools.accumulate([0, card_seconds, 5])
    monkeypatch.setattr(card_jpegs, "_clock", lambda: next(times))
    if spoil:  # swapped colours
        monkeypatch.setattr(torchvision.io, "decode_jpeg", lambda *given: list(map(spoil, decode(*given))))
    card = card_jpegs.CardJpegs(torch.device("cpu"))
    found = outcomes([jpeg()] * 40, card, "cpu")
    assert card.is_better == chosen
    assert all(each.pixels.equal(read(jpeg()).pixels) for each in found) and len(found) == 40
