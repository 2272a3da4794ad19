"""The run's curves, along the bottom of every page."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from imgui_bundle import imgui, implot

from ..progress import Curve, Progress
from . import theme
from .geometry import Rect, Space
from .pen import Pen
from .widgets import card, figure

_MOST_METRICS = 4
"""More would leave no room to read any."""
_PLOT_FLAGS = implot.Flags_.canvas_only | implot.Flags_.no_frame | implot.Flags_.no_inputs


class _Line(NamedTuple):
    name: str
    curve: Curve
    colour: int
    has_dots: bool = False


class _Chart(NamedTuple):
    title: str
    lines: Sequence[_Line]
    spell: Callable[[float], str] = figure
    ceiling: float | None = None


def curves(pen: Pen, progress: Progress, rect: Rect) -> None:
    def both(training: Curve, validation: Curve) -> list[_Line]:
        return [_Line("training", training, theme.ACCENT), _Line("validation", validation, theme.BLUE, True)]

    charts = [
        _Chart("Loss", both(progress.loss, progress.validation_loss)),
        *(
            _Chart("Accuracy", both(*pair), "{:.0%}".format, 1)
            if name == "accuracy"
            else _Chart(name, both(*pair))
            for name, pair in list(progress.metrics.items())[:_MOST_METRICS]
        ),
        _Chart("Learning rate", [_Line("", progress.rates, theme.RIGHT)]),
        _Chart("Images a second", [_Line("", progress.speed, theme.MUTED)]),
    ]
    shares = [2 + len(chart.lines) for chart in charts]
    row, width = Space(rect), rect.width - theme.GAP * (len(charts) - 1)
    last_step = progress.steps.stop if progress.steps else max(progress.trainer.steps, 10)
    for chart, share in zip(charts, shares, strict=True):
        space = card(pen, row.left(width * share / sum(shares), theme.GAP))
        _legend(pen, chart, Space(space.top(20, 2)))
        _plot(chart, space.rest.inset(-4, -2), progress.first_step, last_step)


def _legend(pen: Pen, chart: _Chart, line: Space) -> None:
    line.left(pen.text(line.rest, chart.title, theme.HEADING), 8)
    for it in reversed(chart.lines):
        if it.curve.latest is not None:
            line.right(
                pen.text(line.rest, chart.spell(it.curve.latest), theme.LABEL.tinted(it.colour), "right"), 5
            )
            # Among many charts, the colours say which is which.
            has_room = line.rest.width > 2 * pen.width_of(it.name, theme.NOTE)
            line.right(pen.text(line.rest, it.name * has_room, theme.NOTE, "right"), 14 if has_room else 3)


def _plot(chart: _Chart, rect: Rect, first_step: int, last_step: int) -> None:
    imgui.set_cursor_screen_pos(rect.corners[0])
    if not implot.begin_plot(f"##{chart.title}", (rect.width, rect.height), _PLOT_FLAGS):
        return
    lines = [(it, *it.curve.points()) for it in chart.lines if it.curve.latest is not None]
    top = chart.ceiling or _rounded_up(max((values.max() for _, _, values in lines), default=1))
    bottom = (
        -_rounded_up(-lowest)
        if (lowest := min((values.min() for _, _, values in lines), default=0)) < 0
        else 0
    )
    middle = (first_step + last_step) // 2
    implot.setup_axes("", "", implot.AxisFlags_.no_grid_lines | implot.AxisFlags_.no_tick_marks, 0)
    margin = 0.07 * (last_step - first_step)
    implot.setup_axes_limits(
        first_step,
        last_step + margin,
        bottom - 0.02 * (top - bottom),
        top + 0.08 * (top - bottom),
        implot.Cond_.always,
    )
    implot.setup_axis_ticks(
        implot.ImAxis_.x1, [middle, last_step], [f"step {middle:,}", f"{last_step:,}"], False
    )
    levels = [bottom, (bottom + top) / 2, top]
    implot.setup_axis_ticks(implot.ImAxis_.y1, levels, [*map(chart.spell, levels)], False)
    for it, steps, values in lines:
        colour = imgui.ImVec4(*theme.channels(it.colour))
        spec = implot.Spec(line_color=colour, line_weight=1.75, fill_color=colour, marker_size=2.5)
        if it.has_dots or len(steps) == 1:
            spec.marker = implot.Marker_.circle
        else:
            implot.plot_shaded(
                f"under {it.name}", steps, values, 0, implot.Spec(fill_color=colour, fill_alpha=0.1)
            )
        implot.plot_line(f"line {it.name}", steps, values, spec)
    implot.end_plot()


def _rounded_up(value: float) -> float:
    """The next number whose half is round too, so that the axis holds still between frames."""
    if value <= 0:
        return 1
    unit = 10 ** np.floor(np.log10(value))
    return float(next(unit * it for it in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10, 12) if unit * it >= value))
