"""The GLFW window. It has no loop of its own: whoever owns it polls it, between training steps."""

import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import glfw
from rendercanvas.glfw import get_glfw_present_info

from gpuconv.gpu import Device
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.text import printable

from . import x11
from .ui import keys
from .ui.painter import FORMAT
from .ui.scene import Scene
from .ui.screen import Screen, Size

SIZE = 1440, 900

_NAMED_KEYS = {
    glfw.KEY_UP: "Up",
    glfw.KEY_DOWN: "Down",
    glfw.KEY_LEFT: "Left",
    glfw.KEY_RIGHT: "Right",
    glfw.KEY_ESCAPE: "Esc",
}
# Python sees Ctrl-C only between waits.
_WAIT_SECONDS = 0.25
_NOWHERE = -3e38


def obstacle(device: Device) -> str | None:
    """Why no window can open. Each of these would abort the process rather than raise."""
    if threading.current_thread() is not threading.main_thread():
        return "a window needs the main thread"
    with warnings.catch_warnings(action="ignore"):
        if not glfw.init():
            return "there is no display"
        # OpenGL offers formats, and aborts all the same.
        if device.adapter.backend == "OpenGL" or not _can_present(device):
            return f"{device.adapter} cannot show a window on this display"
    return None


def _can_present(device: Device) -> bool:
    """Tried on a window that is never shown."""
    if not (handle := _new_window((1, 1), "", is_visible=False)):
        return False
    surface = _surface_of(handle, device)
    formats = device.runtime.surface_formats(surface, device.handle)
    # The surface must go before the window that it belongs to.
    del surface
    glfw.destroy_window(handle)
    return FORMAT in formats


def _new_window(size: Size, title: str, is_visible: bool = True) -> Any:
    glfw.window_hint(glfw.CLIENT_API, glfw.NO_API)
    glfw.window_hint(glfw.SCALE_TO_MONITOR, True)
    glfw.window_hint(glfw.VISIBLE, is_visible)
    return glfw.create_window(*size, title, None, None)


def _surface_of(handle: Any, device: Device) -> Any:
    # Without vsync, presenting never holds up a training step.
    return device.runtime.api.gpu.get_canvas_context({**get_glfw_present_info(handle), "vsync": False})


class Window:
    def __init__(self, scene: Scene, screen: Screen, device: Device) -> None:
        self._scene = scene
        self._screen = screen
        self._api = device.runtime.api
        self.frames = 0
        self.was_touched = True
        """Whether anything has happened to it since it was last drawn."""
        self._handle = _new_window(SIZE, f"gpuconv: {printable(scene.title)}")
        self._fit_monitor()
        self._surface = _surface_of(self._handle, device)
        self._surface.set_physical_size(*self.size)
        self._surface.configure(device=device.handle, format=FORMAT)
        self._listen()
        self._guard = ExitStack()
        if glfw.get_platform() == glfw.PLATFORM_X11:
            connection = glfw.get_x11_display()  # type: ignore[no-untyped-call]
            self._guard.enter_context(x11.reporting_errors(connection, lambda: keys.press(scene, "Q")))

    @property
    def size(self) -> Size:
        width, height = glfw.get_framebuffer_size(self._handle)
        return width, height

    @property
    def density(self) -> float:
        return float(glfw.get_window_content_scale(self._handle)[0])

    @property
    def is_visible(self) -> bool:
        is_shown = min(self.size) > 0 and not glfw.get_window_attrib(self._handle, glfw.ICONIFIED)
        return is_shown and not self._scene.wants_to_close

    def poll(self, wait: bool = False) -> None:
        if wait:
            glfw.wait_events_timeout(_WAIT_SECONDS)
        else:
            glfw.poll_events()

    @uninterrupted()
    def draw(self) -> None:
        passes, self.was_touched, size = 1 + self.was_touched, False, self.size
        if not self.is_visible:
            return
        self._surface.set_physical_size(*size)
        try:
            target = self._surface.get_current_texture()
        except self._api.DrawCancelled:
            return
        self._screen.draw(self._scene, target, self.density, passes)
        self._surface.present()
        self.frames += 1

    def close(self) -> None:
        # The surface must go before the window that it belongs to.
        self._surface.unconfigure()
        del self._surface
        glfw.destroy_window(self._handle)
        glfw.poll_events()
        self._guard.close()

    def _fit_monitor(self) -> None:
        if monitor := glfw.get_primary_monitor():
            room, size = glfw.get_monitor_workarea(monitor)[2:], glfw.get_window_size(self._handle)
            glfw.set_window_size(self._handle, *map(min, size, room))

    def _listen(self) -> None:
        def on(register: Callable[..., object], handler: Callable[..., object] = lambda *_: None) -> None:
            def callback(_: object, *details: Any) -> None:
                self.was_touched = True
                handler(*details)

            register(self._handle, callback)

        scene, mouse = self._scene, self._screen.input
        on(glfw.set_window_refresh_callback)
        on(glfw.set_framebuffer_size_callback)
        on(glfw.set_window_content_scale_callback)
        on(glfw.set_window_close_callback, lambda: keys.press(scene, "Q"))
        on(glfw.set_cursor_pos_callback, self._pointer_moved)
        on(glfw.set_cursor_enter_callback, self._pointer_crossed)
        on(glfw.set_mouse_button_callback, self._button_changed)
        on(glfw.set_scroll_callback, mouse.add_mouse_wheel_event)
        on(glfw.set_key_callback, self._key_changed)
        # Characters rather than keys, so that "?" and "[" work on every keyboard layout.
        on(glfw.set_char_callback, lambda code: keys.press(scene, chr(code).upper().replace(" ", "Space")))
        on(glfw.set_drop_callback, lambda paths: scene.add_files([Path(path) for path in paths]))

    def _pointer_moved(self, x: float, y: float) -> None:
        # Window coordinates are physical pixels on some systems and logical ones on others.
        scale = self.size[0] / max(glfw.get_window_size(self._handle)[0], 1) / self._screen.ratio
        self._screen.input.add_mouse_pos_event(x * scale, y * scale)

    def _pointer_crossed(self, is_inside: bool) -> None:
        if not is_inside:
            self._screen.input.add_mouse_pos_event(_NOWHERE, _NOWHERE)

    def _button_changed(self, button: int, action: int, modifiers: int) -> None:
        if button == glfw.MOUSE_BUTTON_LEFT:
            self._screen.input.add_mouse_button_event(0, action == glfw.PRESS)

    def _key_changed(self, key: int, scancode: int, action: int, modifiers: int) -> None:
        if action != glfw.RELEASE and key in _NAMED_KEYS:
            keys.press(self._scene, _NAMED_KEYS[key])
