"""What is left to a software adapter, read from copies of the files that Linux keeps."""

import math
import sys

import pytest

from gpuconv.gpu import Adapter, memory

GB = 1 << 30
SOFTWARE = Adapter(0, "llvmpipe", "Vulkan", "software", "", None)
UNLIMITED = {
    "proc/self/limits": "Max data size             unlimited            unlimited            bytes\n",
    "proc/self/status": "Name:\tpython\nVmSize:\t 1048576 kB\nVmData:\t  524288 kB\n",
    "proc/meminfo": "MemAvailable:   20971520 kB\nActive(anon):      5 kB\nSwapFree:        1048576 kB\n",
    "proc/self/cgroup": "0::/user/job\n",
    "cgroup/user/job/memory.max": "max\n",
}


@pytest.fixture
def free_given(tmp_path, monkeypatch):
    def free_given(files, adapter=SOFTWARE):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "linux")
            patch.setattr(memory, "_PROC", tmp_path / "proc")
            patch.setattr(memory, "_CGROUPS", tmp_path / "cgroup")
            return memory.free_bytes(adapter)

    return free_given


@pytest.mark.parametrize(
    ("files", "gigabytes"),
    [
        ({}, 21),
        ({"proc/self/limits": f"Max address space         {4 * GB}           unlimited     bytes\n"}, 3),
        ({"proc/self/limits": f"Max data size             {4 * GB}           unlimited     bytes\n"}, 3.5),
        ({"cgroup/user/memory.max": f"{4 * GB}\n", "cgroup/user/memory.stat": f"anon {GB}\nfile {GB}\n"}, 3),
        (
            {
                "proc/self/cgroup": "5:cpu:/other\n4:memory:/outside/the/container\n",
                "cgroup/memory/memory.limit_in_bytes": f"{4 * GB}\n",
                "cgroup/memory/memory.stat": f"rss 5\ntotal_rss {2 * GB}\ntotal_rss_huge 0\n",
            },
            2,
        ),
    ],
    ids=["the machine", "address space", "data", "a cgroup above", "a container of version 1"],
)
def test_the_tightest_limit_counts(files, gigabytes, free_given):
    assert free_given(UNLIMITED | files) == gigabytes * GB


def test_files_that_a_sandbox_hides_set_no_limit(free_given):
    assert free_given({}) == math.inf


def test_a_card_has_memory_of_its_own(free_given):
    assert free_given(UNLIMITED, Adapter(0, "Radeon", "Vulkan", "discrete", "", None)) == math.inf
