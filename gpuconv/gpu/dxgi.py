"""The video memory that Windows grants this process, through any graphics API.

wgpu can hold allocations to it too, but only for all backends at once. On Vulkan it then measures each
allocation against every heap, and many cards have one of 256 MB.
"""

import ctypes
import itertools
import math
import sys
import uuid
from contextlib import ExitStack
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

assert sys.platform == "win32"

_FACTORY_1 = uuid.UUID("770aae78-f26f-4dba-a829-253c83d1b387").bytes_le
_ADAPTER_3 = uuid.UUID("645967a4-1392-4310-a798-8053ce3e93fd").bytes_le
# Places in the tables of methods.
_QUERY_INTERFACE, _RELEASE, _ENUM_ADAPTERS, _GET_DESC, _QUERY_VIDEO_MEMORY_INFO = 0, 2, 7, 8, 14
_FIRST_NODE = _LOCAL_SEGMENTS = c_uint(0)


class _AdapterDesc(ctypes.Structure):
    _fields_ = (
        ("description", ctypes.c_wchar * 128),
        ("ids", c_uint * 4),
        ("memory_sizes", c_size_t * 3),
        ("luid", c_uint * 2),
    )


class _VideoMemoryInfo(ctypes.Structure):
    _fields_ = ("budget", c_uint64), ("usage", c_uint64), ("reservations", c_uint64 * 2)


def budget_left(vendor_id: int, device_id: int) -> float:
    """In bytes. Identical cards cannot be told apart, so it is the most that any of them has."""
    left = []
    with ExitStack() as held:
        factory = c_void_p()
        if ctypes.WinDLL("dxgi").CreateDXGIFactory1(_FACTORY_1, byref(factory)) < 0:
            return math.inf
        held.callback(_call, factory, _RELEASE)
        for index in itertools.count():
            adapter, newer, description, memory = c_void_p(), c_void_p(), _AdapterDesc(), _VideoMemoryInfo()
            if not _call(factory, _ENUM_ADAPTERS, c_uint(index), byref(adapter)):
                break
            held.callback(_call, adapter, _RELEASE)
            _call(adapter, _GET_DESC, byref(description))
            is_wanted = description.ids[:2] == [vendor_id, device_id]
            if is_wanted and _call(adapter, _QUERY_INTERFACE, _ADAPTER_3, byref(newer)):
                held.callback(_call, newer, _RELEASE)
                if _call(newer, _QUERY_VIDEO_MEMORY_INFO, _FIRST_NODE, _LOCAL_SEGMENTS, byref(memory)):
                    left.append(memory.budget - memory.usage)
    return max(left, default=math.inf)


def _call(instance: c_void_p, method: int, *arguments: object) -> bool:
    """Whether a method of a COM object succeeded."""
    table = ctypes.cast(instance, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    return bool(ctypes.CFUNCTYPE(ctypes.c_long, c_void_p)(table[method])(instance, *arguments) >= 0)
