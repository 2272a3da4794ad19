"""How much memory an adapter has left, where its driver would not say no.

A software adapter takes the process's own memory, and the process crashes or is killed when that runs out.
On Windows, drivers page to RAM, and a step then takes many times as long.
"""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpuconv.gpu.adapters import Adapter

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def free_bytes(adapter: Adapter) -> float:
    """Infinite where an allocation that is too large simply fails."""
    if sys.platform == "win32" and not adapter.is_software:
        from gpuconv.gpu.dxgi import budget_left

        return budget_left(adapter.handle.info["vendor_id"], adapter.handle.info["device_id"])
    if sys.platform == "linux" and adapter.is_software:
        return min([*_left_in_process(), *_left_in_cgroups()], default=math.inf)
    return math.inf


def _left_in_process() -> Iterator[int]:
    # A sandbox may hide these files.
    with suppress(OSError, KeyError):
        limits, status = _numbers(_PROC / "self/limits"), _numbers(_PROC / "self/status")
        for limit, usage in ("Max address space", "VmSize"), ("Max data size", "VmData"):
            if limit in limits:
                yield limits[limit] - 1024 * status[usage]
        system = _numbers(_PROC / "meminfo")
        yield 1024 * (system["MemAvailable"] + system["SwapFree"])


def _left_in_cgroups() -> Iterator[int]:
    """Under each limit, in either version of cgroups. Cached files give way, so they do not count."""
    for controller, limit, usage in (
        ("", "memory.max", "anon"),
        ("memory", "memory.limit_in_bytes", "total_rss"),
    ):
        for folder in _own_cgroups(controller):
            # Most groups have no limit: no such file, or the word "max".
            with suppress(OSError, ValueError, KeyError):
                yield int((folder / limit).read_text()) - _numbers(folder / "memory.stat")[usage]


def _own_cgroups(controller: str) -> Iterator[Path]:
    """This process's and those above it. In a container, the topmost is the container's."""
    with suppress(OSError):
        for path in re.findall(
            rf"^\d+:{controller}:/(.*)", (_PROC / "self/cgroup").read_text(), re.MULTILINE
        ):
            yield from (_CGROUPS / controller / group for group in (Path(path), *Path(path).parents))


def _numbers(file: Path) -> dict[str, int]:
    """The lines that have a name and then a number."""
    lines = re.findall(r"^(\w+(?: [a-z]+)*):?[ \t]+(\d+)", file.read_text(errors="replace"), re.MULTILINE)
    return {name: int(number) for name, number in lines}
