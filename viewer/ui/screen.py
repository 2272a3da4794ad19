"""Turns a Scene into pixels on any target: a window's surface, or a picture."""

import time
import weakref
from importlib import import_module
from importlib.resources import files

import numpy as np
import wgpu
from imgui_bundle import imgui, implot
from PIL import Image

from gpuconv.gpu import Device
from gpuconv.gpu.interrupts import uninterrupted

from . import frame, theme
from .geometry import Rect
from .painter import FORMAT, Painter, begin_drawing
from .pen import Pen
from .scene import Scene

Size = tuple[int, int]


class Screen:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._context, self._plot_context = imgui.create_context(), implot.create_context()
        weakref.finalize(self, _destroy, self._context, self._plot_context)
        self._activate()
        widgets = import_module(f"{device.runtime.api.__name__}.utils.imgui")
        self._backend = widgets.ImguiWgpuBackend(device.handle, FORMAT)
        self.input = imgui.get_io()
        """Where a window sends the pointer's events, in logical pixels."""
        self._fonts = _font("Roboto/Roboto-Regular.ttf"), _font("Roboto/Roboto-Bold.ttf")
        _style()
        self._painter = Painter(device)
        self._sheet: tuple[wgpu.GPUTextureView, imgui.ImTextureRef] | None = None
        self._drawn_at = time.perf_counter()
        self.ratio = 1.0
        """The physical pixels in a logical one, as last drawn."""

    @uninterrupted()
    def draw(self, scene: Scene, target: wgpu.GPUTexture, density: float, passes: int = 1) -> None:
        """ImGui takes one click at a time and shows its effect a pass later, so input needs more passes."""
        width, height, _ = target.size
        self._activate()
        self.ratio = min(density, width / frame.SMALLEST[0], height / frame.SMALLEST[1])
        # The backend truncates the product of these two, so the size errs upwards.
        logical = Rect(0, 0, (width + 0.01) / self.ratio, (height + 0.01) / self.ratio)
        self.input.display_size = imgui.ImVec2(logical.width, logical.height)
        self.input.display_framebuffer_scale = imgui.ImVec2(self.ratio, self.ratio)
        sheet, reference = self._sheet_of((width, height))
        pen = Pen(logical, self.ratio, *self._fonts, self._painter, reference)
        with self._device.lock:
            while passes:
                has_input = self._context.input_events_queue.size() > 0
                self._lay_out(pen, scene)
                passes = max(passes - 1, has_input)
            encoder = self._device.handle.create_command_encoder()
            self._painter.paint(encoder, sheet)
            drawing = begin_drawing(encoder, target.create_view(), theme.BACKDROP)
            self._backend.render(imgui.get_draw_data(), drawing)
            drawing.end()
            self._device.handle.queue.submit([encoder.finish()])

    def capture(self, scene: Scene, size: Size, density: float = 1) -> Image.Image:
        target = self._texture(size, "COPY_SRC")
        self.draw(scene, target, density, passes=2)
        layout = {"bytes_per_row": 4 * size[0]}
        pixels = self._device.handle.queue.read_texture({"texture": target}, layout, target.size)
        return Image.frombytes("RGB", size, np.asarray(pixels).tobytes(), "raw", "BGRX")

    def _lay_out(self, pen: Pen, scene: Scene) -> None:
        then, self._drawn_at = self._drawn_at, time.perf_counter()
        self.input.delta_time = max(self._drawn_at - then, 1e-4)
        self._painter.clear()
        imgui.new_frame()
        frame.draw(pen, scene)
        imgui.render()

    def _activate(self) -> None:
        imgui.set_current_context(self._context)
        implot.set_current_context(self._plot_context)

    def _texture(self, size: Size, usage: str) -> wgpu.GPUTexture:
        return self._device.handle.create_texture(
            size=(*size, 1), format=FORMAT, usage=f"RENDER_ATTACHMENT|{usage}"
        )

    def _sheet_of(self, size: Size) -> tuple[wgpu.GPUTextureView, imgui.ImTextureRef]:
        if self._sheet is None or self._sheet[0].size[:2] != size:
            view = self._texture(size, "TEXTURE_BINDING").create_view()
            reference = self._backend.register_texture(view)
            if self._sheet is not None:
                self._backend.unregister_texture(self._sheet[1])
            self._sheet = view, reference
        return self._sheet


def _destroy(context: imgui.internal.Context, plot_context: implot.internal.Context) -> None:
    implot.destroy_context(plot_context)
    imgui.destroy_context(context)


def _font(name: str) -> imgui.ImFont:
    """One of imgui-bundle's fonts, with the icons merged in."""
    folder, atlas = files("imgui_bundle") / "assets" / "fonts", imgui.get_io().fonts
    font = atlas.add_font_from_file_ttf(str(folder / name), theme.BODY.size)
    merged = imgui.ImFontConfig()
    merged.merge_mode = True
    atlas.add_font_from_file_ttf(
        str(folder / "Font_Awesome_6_Free-Solid-900.otf"), theme.BODY.size - 2, merged
    )
    return font


def _style() -> None:
    style, plots = imgui.get_style(), implot.get_style()
    style.font_size_base = theme.NOTE.size
    style.window_border_size, style.window_rounding = 0, 6
    style.window_padding = imgui.ImVec2(9, 7)
    style.scrollbar_size = 9
    for part, colour in {
        imgui.Col_.text: theme.INK,
        imgui.Col_.popup_bg: theme.RAISED,
        imgui.Col_.border: theme.LINE,
        imgui.Col_.scrollbar_bg: 0,
        imgui.Col_.scrollbar_grab: theme.LINE,
    }.items():
        style.set_color_(part, imgui.ImVec4(*theme.channels(colour)))
    plots.plot_padding, plots.plot_border_size = imgui.ImVec2(4, 4), 0
    plots.label_padding, plots.major_tick_len = imgui.ImVec2(6, 2), imgui.ImVec2(0, 0)
    for plot_part, colour in {
        implot.Col_.plot_bg: 0,
        implot.Col_.axis_text: theme.MUTED,
        implot.Col_.axis_grid: theme.RAISED,
    }.items():
        plots.set_color_(plot_part, imgui.ImVec4(*theme.channels(colour)))
