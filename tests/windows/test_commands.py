"""The commands as a person runs them: each in a process of its own, with a real Ctrl-C and a real window."""

import ctypes
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageGrab

import gpuconv
from gpuconv import nn
from gpuconv.viewer.ui import theme

GPUCONV = [sys.executable, "-m", "gpuconv"]
TRAIN = ["train", "net.safetensors", "--data", "sample", "--batch-size", "16"]
PATIENCE = 240
WM_CLOSE, WM_CHAR = 0x10, 0x102

# Only a process on the same console can press its keys.
PRESS_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


@pytest.fixture(autouse=True)
def _folder_with_a_model(tmp_path, tmp_path_factory, monkeypatch):
    (folder := tmp_path / "Área de trabalho").mkdir()
    monkeypatch.chdir(folder)
    # The tests share their kernels, so each is verified once.
    monkeypatch.setenv("GPUCONV_CACHE", str(tmp_path_factory.getbasetemp() / "shared-cache"))
    model = nn.Sequential(
        nn.Normalize(73, 90), nn.Conv2d(1, 4, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(196, 10)
    )
    model.input_shapes = [(28, 28, 1)]
    model.save("net.safetensors")


def run(*words):
    done = subprocess.run([*GPUCONV, *words], capture_output=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@pytest.fixture
def start(tmp_path):
    """On a console of its own, so that its Ctrl-C does not reach the tests."""
    programs = []

    def start(*words):
        with (tmp_path / "output").open("wb") as log:
            flags = subprocess.CREATE_NO_WINDOW
            programs.append(subprocess.Popen([*GPUCONV, *words], stdout=log, stderr=log, creationflags=flags))
        return programs[-1]

    yield start
    for program in programs:
        program.kill()
        program.wait()
    print((tmp_path / "output").read_text(errors="replace"))


def until(condition, program):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert program.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_train_then_use_the_model():
    run(*TRAIN, "--epochs", "1", "--out", "run")
    assert json.loads(run("eval", "run", "--data", "sample", "--json"))["accuracy"] > 0.5
    Image.new("L", (28, 28), 90).save("grey.png")
    run("export", "run", "net.onnx")
    ours, exported = (run("predict", model, "grey.png") for model in ("run", "net.onnx"))
    assert b"grey.png" in ours
    assert ours == exported
    assert b"Conv2d" in run("summary", "run")
    assert json.loads(run("check", "run", "--batch-size", "16", "--json"))["failed"] == 0


def test_a_run_resumes_after_ctrl_c_with_the_same_bits(start):
    words = [*TRAIN, "--epochs", "3", "--seed", "0", "--out"]
    program = start(*words, "stopped")
    until(Path("stopped/checkpoint.safetensors").exists, program)
    subprocess.run([sys.executable, "-c", PRESS_CTRL_C, str(program.pid)], timeout=PATIENCE, check=True)
    assert program.wait(PATIENCE) == 130
    run(*words, "stopped", "--resume")
    run(*words, "whole")
    np.testing.assert_equal(*(gpuconv.load(folder).state_dict() for folder in ("stopped", "whole")))


@pytest.mark.parametrize("backend", ["dx12", "vulkan"])
def test_the_window_shows_the_model_takes_keys_and_closes(backend, start):
    if backend == "vulkan" and not any(adapter.backend == "Vulkan" for adapter in gpuconv.devices()):
        pytest.skip("needs Vulkan")
    Image.new("L", (28, 28), 90).save("grey.png")
    program, user = start("view", "net.safetensors", "grey.png", "--device", backend), ctypes.windll.user32
    window = until(lambda: user.FindWindowW(None, "gpuconv: net.safetensors"), program)
    card = [*theme.CARD.to_bytes(4, "little")[:3]]
    until(lambda: (np.array(ImageGrab.grab()) == card).all(axis=-1).mean() > 0.1, program)
    user.PostMessageW(window, WM_CHAR, ord("s"), 0)
    until(Path("viewer-1.png").exists, program)
    user.PostMessageW(window, WM_CLOSE, 0, 0)
    assert program.wait(PATIENCE) == 0
