import math

import pytest
import torch

from tpt_fast.runtime import cpu


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "200000 100000"}, 0.5),
        ("3:cpu,cpuacct:/x\n1:name=systemd:/", {"cpu,cpuacct/cpu.cfs_quota_us": "300000"}, 3),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, math.inf),
    ],
)
def test_the_quota_is_the_tightest_above_the_process(tmp_path, membership, files, cores):
    for name, text in ({"cgroup": membership, "cpu,cpuacct/cpu.cfs_period_us": "100000"} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu.cpu_quota(tmp_path, tmp_path / "cgroup") == cores


def test_threads_follow_the_quota_and_the_host_keeps_its_own(monkeypatch):
    monkeypatch.setattr(cpu, "cpu_quota", lambda: 2.5)
    before = torch.get_num_threads()
    with cpu.torch_threads(64):
        assert (torch.get_num_threads(), cpu.usable_threads()) == (64, 3)
    assert torch.get_num_threads() == before
