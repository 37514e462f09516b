import os
import shutil

import pytest

from tpt_fast.camera import Event
from tpt_fast.camera.snapshots import SnapshotFolder, region_jpeg


@pytest.fixture
def event_at(frames):
    return lambda time, **more: Event("change", "rtsp://gate/1", time, picture=frames["cat"].copy(), **more)


def test_the_oldest_go_across_runs_and_nothing_else_does(event_at, tmp_path):
    size, paths = len(region_jpeg(event_at(0))), []
    (tmp_path / "holiday-20200101.jpg").write_bytes(bytes(9 * size))
    example = SnapshotFolder(tmp_path, size).save(event_at(0))
    for run in range(3):
        folder = SnapshotFolder(tmp_path, 4.5 * size, {example})
        for number in range(4):
            paths.append(folder.save(event_at(run * 10**9 + number + 1, roi="a b" if number else None)))
            os.utime(paths[-1], (len(paths), len(paths)))
            assert [path for path in paths if path.exists()] == paths[-4:]
    assert {*tmp_path.iterdir()} == {example, tmp_path / "holiday-20200101.jpg", *paths[-4:]}


def test_one_over_the_limit_is_refused_and_a_folder_that_was_cleared_away_comes_back(event_at, tmp_path):
    with pytest.raises(OSError, match="larger than the limit"):
        SnapshotFolder(tmp_path, 100).save(event_at(0))
    folder = SnapshotFolder(tmp_path / "shots", 10**6)
    shutil.rmtree(tmp_path / "shots")
    assert folder.save(event_at(0)).exists()
