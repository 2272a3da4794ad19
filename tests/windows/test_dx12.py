import math
import os
import re
import shutil
import subprocess
import sys

import pytest

from gpuconv.compiler.verification import second_adapter
from gpuconv.errors import OutOfMemoryError
from gpuconv.gpu import open_device
from gpuconv.gpu.memory import free_bytes
from gpuconv.reference.arrays import failures
from gpuconv.reference.case import Case
from gpuconv.reference.cases import conv, dense
from gpuconv.reference.check import check

ONCE_MISCOMPILED = [
    Case("3-to-16", conv(3, 16, 1), (2, 5, 4, 3)),
    Case("4-to-16", conv(4, 16, 1), (2, 5, 4, 4)),
    Case("dense-4-to-16", dense(4, 16), (3, 4)),
    Case("2-groups", conv(4, 4, 1, groups=2), (2, 5, 4, 4)),
]


def output_of(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=300)


@pytest.mark.parametrize("case", ONCE_MISCOMPILED, ids=lambda case: case.name)
def test_what_fxcs_optimiser_got_wrong(case, device):
    """Without poison, so these are the shaders that a user gets."""
    assert not failures(check(case, device))


def test_with_the_optimiser_on_its_fault_is_caught():
    adapter = open_device().adapter
    if second_adapter(adapter) == adapter:
        pytest.skip("this fault is common to both schedules, so it needs Vulkan to show")
    code = """
from wgpu.backends.wgpu_native.extras import set_instance_extras
set_instance_extras(dx12_compiler="fxc")
import gpuconv
from gpuconv.reference import arrays, case, cases, check
try:
    grouped = case.Case("2-groups", cases.conv(4, 4, 1, groups=2), (2, 5, 4, 4))
    print("returned", arrays.failures(check.check(grouped, gpuconv.gpu.open_device())))
except gpuconv.Error as error:
    print(error)
"""
    # A later FXC may have no such fault. What must never come back is a wrong result.
    assert re.search(r"computes Rearrange .* wrongly|returned \{\}", output_of(code))


def test_a_dxc_on_the_path_is_left_alone(tmp_path):
    # Any library will do, since the question is whether it is loaded.
    shutil.copy(f"{os.environ['SYSTEMROOT']}/System32/version.dll", tmp_path / "dxcompiler.dll")
    code = """
import ctypes, gpuconv
gpuconv.nn.Linear(3, 2).predict([[1, 2, 3]])
kernel = ctypes.windll.kernel32
kernel.GetModuleHandleW.restype, path = ctypes.c_void_p, ctypes.create_unicode_buffer(1024)
kernel.GetModuleFileNameW(ctypes.c_void_p(kernel.GetModuleHandleW("dxcompiler.dll")), path, len(path))
print("loaded", path.value)
"""
    output = output_of(code, PATH=f"{tmp_path};{os.environ['PATH']}")
    assert "loaded" in output
    assert tmp_path.name not in output


def test_the_driver_and_the_compiler_are_named():
    assert re.fullmatch(r"[\d.]+, (FXC|DXC) of .*\d", open_device().adapter.driver)


def test_more_than_the_video_memory_is_refused():
    device = open_device()
    if device.adapter.is_software:
        pytest.skip("WARP has no video memory")
    free = free_bytes(device.adapter)
    assert 0 < free < math.inf
    assert device.share_that_fits(int(2 * free)) == pytest.approx(0.5, abs=0.1)
    with pytest.raises(OutOfMemoryError):
        device.allocate(int(2 * free))
