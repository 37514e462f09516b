import shutil

import pytest

from tests.support import ROOT
from tpt_fast.jobs.executor import job_key
from tpt_fast.jobs.stamps import file_key
from tpt_fast.storage import cache


@pytest.mark.parametrize("package", ["kernels/tpt_fast_kernels", "export/tpt_fast_export"])
def test_records_and_features_of_other_code_are_not_reused(package, tmp_path, monkeypatch):
    def keys():
        cache.code_key.cache_clear()
        return job_key({"labels": ["a", "b"]}), file_key(__file__)

    before, copy, find = keys(), shutil.copytree(ROOT / package, tmp_path / "copy"), cache.find_spec
    moved = type("Spec", (), {"submodule_search_locations": [copy]})
    with monkeypatch.context() as patch:
        patch.setattr(cache, "find_spec", lambda name: moved if package.endswith(f"/{name}") else find(name))
        unchanged = keys()
        (copy / "__init__.py").write_text("# changed")
        changed = keys()
    assert before == unchanged == keys()
    assert [old != new for old, new in zip(before, changed, strict=True)] == [True, True]
