"""The pieces that several pages are made of."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.ops.fields import Field

from . import theme
from .geometry import Rect, Space
from .palettes import LEVELS, Look, shade
from .pen import Pen

T = TypeVar("T")

_BAR_STEPS = 64


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dimensions(shape: Shape) -> str:
    return theme.BY.join(map(str, shape))


def card(pen: Pen, rect: Rect, title: str = "", note: str = "") -> Space:
    pen.fill(rect, theme.CARD, theme.CORNER)
    space = Space(rect.inset(theme.PADDING, theme.PADDING - 2))
    if title:
        heading(pen, space.top(20, 8), title, note)
    return space


def heading(pen: Pen, rect: Rect, title: str, note: str = "", style: theme.Style = theme.HEADING) -> None:
    line = Space(rect)
    line.left(pen.text(rect, title, style), 8)
    if note:
        pen.text(line.rest, note, theme.NOTE, "right")


def fact(pen: Pen, rect: Rect, name: str, value: str, colour: int = theme.INK) -> None:
    line = Space(rect)
    line.left(pen.text(rect, name, theme.NOTE), 8)
    pen.text(line.rest, value, theme.NOTE.tinted(colour), "right")


def button(pen: Pen, rect: Rect, label: str, tip: str = "", lit: int | None = None) -> bool:
    touch = pen.touch(rect, tip)
    pen.fill(rect, lit or (theme.LINE if touch.hovered else theme.RAISED), 6)
    pen.text(rect, label, theme.NOTE.tinted(theme.BACKDROP if lit else theme.INK), "centre")
    return touch.clicked


def choice(pen: Pen, line: Space, options: Mapping[T, str], chosen: T, tip: str = "") -> T:
    """A row of alternatives, taken from the left of `line`."""
    widths = [pen.width_of(label, theme.LABEL) + 20 for label in options.values()]
    track = line.left(sum(widths) + 4, theme.GAP)
    pen.fill(track, theme.RAISED, 7)
    segments, result = Space(track.inset(2)), chosen
    for (option, label), width in zip(options.items(), widths, strict=True):
        rect = segments.left(width)
        touch = pen.touch(rect, tip)
        if option == chosen:
            pen.fill(rect, theme.LINE, 5)
        style = theme.LABEL if option == chosen else theme.NOTE
        pen.text(rect, label, style.tinted(theme.INK) if touch.hovered else style, "centre")
        result = option if touch.clicked else result
    return result


def colour_bar(pen: Pen, rect: Rect, look: Look, low: str, high: str) -> None:
    line = Space(rect)
    line.left(pen.text(line.rest, low, theme.SMALL), 8)
    line.right(pen.text(line.rest, high, theme.SMALL, "right"), 8)
    bar = line.rest.inset(0, (rect.height - 8) / 2)
    for step, piece in enumerate(bar.columns(_BAR_STEPS)):
        pen.fill(piece, shade(look, step * (LEVELS - 1) // (_BAR_STEPS - 1)))
    pen.outline(bar.inset(-1), theme.LINE)


def field_on(picture: Rect, cells: tuple[int, int], field: Field, y: int, x: int) -> Rect:
    """What the unit at (y, x) can see of a picture that is `cells` across and down."""
    if field is None:
        return picture
    down, across = field
    width, height = picture.width / cells[0], picture.height / cells[1]
    left, top = across.start + x * across.jump, down.start + y * down.jump
    seen = Rect(picture.x + left * width, picture.y + top * height, across.size * width, down.size * height)
    return seen.intersect(picture)


def mark_field(pen: Pen, seen: Rect) -> None:
    pen.outline(seen, theme.faded(theme.BACKDROP, 0.7), 4, 2)
    pen.outline(seen, theme.BLUE, 2, 2)


@contextmanager
def or_reason(pen: Pen, rect: Rect) -> Iterator[None]:
    """Where something cannot be shown, such as the gradient of an op that has none, say why in its place."""
    try:
        yield
    except Error as error:
        pen.paragraph(rect, f"Not available: {error}")
