"""The real window, on a private X server, driven by xdotool and checked by its pixels."""

import ctypes
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import ImageGrab

from gpuconv.viewer.ui import theme

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)

SETTING_UP = """
import os
import numpy as np
from gpuconv import Trainer, manual_seed, nn, optim

manual_seed(0)
random = np.random.default_rng(0)
x, y = random.normal(size=(8, 8, 8, 1)), random.integers(0, 4, 8)
model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.GlobalAvgPool())
trainer = Trainer(model, optim.SGD(0.05), mixed_precision=os.environ.get("GPUCONV_SCHEDULE") == "matrix")
print("through", trainer.device.runtime.api.__name__)
"""
# Trains until its window has gone, and then some more. The file `steps` counts its steps.
TRAINING = f"""{SETTING_UP}
with open("steps", "wb", buffering=0) as steps:
    while trainer.view(x, y).display:
        steps.write(b".")
        trainer.step(x, y)
before = trainer.model.state_dict()["0.weight"]
trainer.step(x, y)
print("trained on" if (trainer.model.state_dict()["0.weight"] != before).any() else "stopped")
"""
PATIENCE = 120
MIDDLE = np.s_[130:690, 230:1160]


class Desktop:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.environment = {**os.environ, "DISPLAY": name}
        self.program = subprocess.Popen(
            [sys.executable, "-c", TRAINING],
            cwd=folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def do(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.check_output(command, env=self.environment, text=True, timeout=PATIENCE).strip()

    def pixels(self):
        return np.array(ImageGrab.grab(xdisplay=self.name))

    def where(self, colour, area=np.s_[:]):
        return (self.pixels()[area] == [*colour.to_bytes(4, "little")[:3]]).all(axis=-1)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.program.poll() is None, self.program.stdout.read()
            if time.monotonic() > deadline:
                ImageGrab.grab(xdisplay=self.name).save(self.folder / "screen.png")
                pytest.fail(f"The window never got there. See {self.folder / 'screen.png'}")
            time.sleep(0.1)

    def window(self):
        self.until(lambda: self.where(theme.CARD).mean() > 0.3)
        return int(self.do("search", "--name", "gpuconv"))

    def trains_on(self):
        output, _ = self.program.communicate(timeout=PATIENCE)
        assert self.program.returncode == 0, output
        assert output.endswith("trained on\n"), output
        return output

    def steps(self):
        return (self.folder / "steps").stat().st_size

    def selection(self):
        """The left, top, right and bottom of the outline of the selected channel."""
        outline = self.where(theme.INK, MIDDLE)
        xs, ys = np.flatnonzero(outline.sum(axis=0) > 100), np.flatnonzero(outline.sum(axis=1) > 100)
        return (xs[0], ys[0], xs[-1], ys[-1]) if len(xs) and len(ys) else (0, 0, 0, 0)

    def click_close_button(self, window):
        """Send what a window manager would, since this server has none and xdotool cannot."""
        x11, long = ctypes.CDLL("libX11.so.6"), ctypes.c_long
        x11.XOpenDisplay.restype = ctypes.c_void_p
        server = ctypes.c_void_p(x11.XOpenDisplay(self.name.encode()))
        protocols, delete = (x11.XInternAtom(server, it, 0) for it in (b"WM_PROTOCOLS", b"WM_DELETE_WINDOW"))
        client_message = (long * 24)(33, 0, 0, 0, window, protocols, 32, delete)
        x11.XSendEvent(server, long(window), 0, long(0), client_message)
        x11.XCloseDisplay(server)


@contextmanager
def x_server(depth=24):
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", f"1440x900x{depth}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


@pytest.fixture(params=["wgpu", "wgpudawn"])
def runtime(request, monkeypatch):
    """Mixed precision on matrix cores puts the trainer, and so its window, on Dawn."""
    if request.param == "wgpudawn":
        request.getfixturevalue("matrix_cores")
        monkeypatch.setenv("GPUCONV_SCHEDULE", "matrix")
    return request.param


@pytest.fixture
def desktop(runtime, tmp_path):
    with x_server() as name:
        desktop = Desktop(name, tmp_path)
        with desktop.program:
            yield desktop
            desktop.program.kill()


def test_select_zoom_pause_resize_and_close(desktop):
    window = desktop.window()
    desktop.do("windowfocus", window)
    first = desktop.pixels()[MIDDLE]
    desktop.until(lambda: not np.array_equal(desktop.pixels()[MIDDLE], first))

    # Pausing lights the button, and from then on a step is taken only when it is asked for.
    desktop.do("key", "space")
    desktop.until(lambda: desktop.where(theme.ACCENT, np.s_[10:42, 1000:]).sum() > 500)
    paused_at = desktop.steps()
    desktop.do("key", "period")
    desktop.until(lambda: desktop.steps() == paused_at + 1)

    # A click on a layer opens it, and one on a tile selects that channel.
    desktop.do("mousemove", 260, 100, "click", 1)
    desktop.until(lambda: desktop.selection()[2] > 0)
    left, top, right, bottom = desktop.selection()
    desktop.do("mousemove", 230 + right + 60, 130 + (top + bottom) // 2, "click", 1)
    desktop.until(lambda: desktop.selection()[0] > right)
    desktop.do("key", "Left")
    desktop.until(lambda: desktop.selection()[0] == left)

    def width():
        return desktop.selection()[2] - desktop.selection()[0]

    desktop.do("mousemove", 230 + left + 30, 130 + top + 30, "click", 4)
    desktop.until(lambda: width() > 1.1 * (right - left))
    desktop.do("key", "0", "s")
    desktop.until(lambda: width() == right - left and (desktop.folder / "viewer-1.png").exists())

    # In a smaller window the whole page is laid out again, so its last card ends at the new corner.
    desktop.do("windowmove", window, 0, 0, "windowsize", window, 1300, 820)
    desktop.until(lambda: desktop.where(theme.BACKDROP, np.s_[:820, 1292:1300]).all())
    assert desktop.where(theme.CARD)[800, 1285]
    assert desktop.steps() == paused_at + 1

    desktop.do("key", "bracketleft", "space")
    desktop.until(lambda: desktop.steps() > paused_at + 5)
    desktop.do("key", "space")
    desktop.click_close_button(window)
    assert "learning rate changed from 0.05 to 0.025" in desktop.trains_on()


def test_training_outlives_a_window_that_is_destroyed(desktop, runtime):
    desktop.do("windowclose", desktop.window())
    assert f"through {runtime}\n" in desktop.trains_on()


def test_an_adapter_that_cannot_present_writes_frames_to_the_run_folder(runtime, tmp_path):
    """No Vulkan driver presents on a screen of 256 colours."""
    fitting = SETTING_UP + 'trainer.fit((x, y), 2, 8, out="run", view=True)'
    with x_server(depth=8) as name:
        done = subprocess.run(
            [sys.executable, "-c", fitting],
            cwd=tmp_path,
            env={**os.environ, "DISPLAY": name},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    assert "cannot show a window" in done.stderr
    assert (tmp_path / "run/frames/step-0000002.png").exists()
