"""Receptive fields: the patch of the input that each unit can see."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from gpuconv.graph import Node, Tensor
from gpuconv.ops.window import Axis, Window


@runtime_checkable
class Windowed(Protocol):
    """An op whose units each see one window of its first input."""

    @property
    def window(self) -> Window: ...


class Extent(NamedTuple):
    """Along one axis, unit i sees `size` input pixels from `start + i * jump`, padding included."""

    start: int = 0
    size: int = 1
    jump: int = 1

    def through(self, axis: Axis) -> "Extent":
        return Extent(
            self.start - axis.before * self.jump,
            self.size + (axis.span - 1) * self.jump,
            self.jump * axis.stride,
        )


Field = tuple[Extent, Extent] | None
"""The extents down and across, or None for units that may see all of the input."""


def receptive_fields(nodes: Sequence[Node], inputs: Iterable[Tensor]) -> dict[Tensor, Field]:
    """The field of every tensor that depends on the inputs."""
    fields: dict[Tensor, Field] = {x: (Extent(), Extent()) if len(x.shape) == 4 else None for x in inputs}
    for node in nodes:
        if sources := [x for x in node.inputs if x in fields]:
            fields |= dict.fromkeys(node.outputs, _field(node, sources, [fields[x] for x in sources]))
    return fields


def _field(node: Node, sources: Sequence[Tensor], fields: Sequence[Field]) -> Field:
    known = [field for field in fields if field is not None]
    if len(known) < len(fields) or len(node.output.shape) < 4:
        return None
    if isinstance(node.op, Windowed):
        return known[0][0].through(node.op.window.down), known[0][1].through(node.op.window.across)
    aligned = len({(down.jump, across.jump) for down, across in known}) == 1
    if not aligned or any(x.shape[1:3] != node.output.shape[1:3] for x in sources):
        return None
    return _union([down for down, _ in known]), _union([across for _, across in known])


def _union(extents: Sequence[Extent]) -> Extent:
    start = min(it.start for it in extents)
    return Extent(start, max(it.start + it.size for it in extents) - start, extents[0].jump)
