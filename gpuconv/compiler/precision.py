"""Mixed precision: feature maps and their gradients are stored in 16 bits, and products multiply in them.

Trained weights, sums, statistics and Winograd's intermediates stay in f32.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

from gpuconv.graph import Node, Tensor
from gpuconv.ops.conv import ConvOp, Filtering
from gpuconv.ops.elementwise import COPY


def multiply_in_half(nodes: Sequence[Node], fixed: Collection[Tensor]) -> list[Node]:
    """`fixed` weights are rounded once, which halves what the products read."""
    changed: list[Node] = []

    @cache
    def rounded(weight: Tensor, layer: str) -> Tensor:
        changed.append(Node(COPY, (weight,), (Tensor(weight.shape, scalar="f16"),), layer))
        return changed[-1].output

    for node in nodes:
        op = node.op
        if not isinstance(op, ConvOp) or op.geometry.is_depthwise or node.output in fixed:
            changed.append(node)
            continue
        x, other = node.inputs
        if isinstance(op, Filtering) and other in fixed:
            other = rounded(other, node.layer)
        changed.append(replace(node, op=replace(op, half=True), inputs=(x, other)))
    return changed


def store_maps_in_half(nodes: Sequence[Node], kept: Collection[Tensor]) -> list[Node]:
    """Tensors in `kept` stay as they are, and so do those that share a buffer with a view."""
    made = {x for node in nodes for x in node.outputs}
    viewed = {x for node in nodes if node.op.is_view for x in (*node.inputs, *node.outputs)}
    maps = {x for node in nodes for x in node.op.f16_safe_tensors(node) if len(x.shape) == 4}
    halves = {x: Tensor(x.shape, scalar="f16") for x in (maps & made) - viewed - set(kept)}

    def swapped(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(halves.get(x, x) for x in tensors)

    return [replace(node, inputs=swapped(node.inputs), outputs=swapped(node.outputs)) for node in nodes]
