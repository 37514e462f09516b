import shutil
from pathlib import Path

import pytest

from tpt_fast.models.manifest import TEXT_FILE
from tpt_fast.models.store import TEXT
from tpt_fast.storage.tensors import StoredTensors
from tpt_fast.text.tower import TextTower

MAPS = Path("/proc/self/maps")


@pytest.mark.skipif(not MAPS.exists(), reason="reads Linux's list of mappings")
def test_the_weights_keep_no_mapping_of_their_file(tiny_engine, tmp_path):
    """Each would count as the whole file against a limit on memory."""
    path = Path(shutil.copy(tiny_engine.files.part(TEXT) / TEXT_FILE, tmp_path))
    tower = TextTower(StoredTensors(path.resolve), tiny_engine.files.manifest, tiny_engine.device)
    assert tower.tape_bytes  # loads them
    assert str(path.resolve()) not in MAPS.read_text()
