"""Many parameters to one dispatch: an update is too little work to pay for a dispatch of its own."""

from collections.abc import Sequence

from gpuconv.graph import Node, Tensor
from gpuconv.ops.update import Assign, Assignments


def batch_assignments(nodes: Sequence[Node]) -> list[Node]:
    """Join each stretch of neighbouring assignments that do the same to different tensors."""
    stretches: list[list[Node]] = []
    touched: set[Tensor] = set()
    for node in nodes:
        kind = _kind(node)
        own = set(node.inputs) - set(_gate(node))
        if kind and stretches and kind == _kind(stretches[-1][0]) and touched.isdisjoint(own):
            stretches[-1].append(node)
            touched |= own
        else:
            stretches.append([node])
            touched = own
    return [stretch[0] if len(stretch) == 1 else _joined(stretch) for stretch in stretches]


def _gate(node: Node) -> Sequence[Tensor]:
    return node.inputs[-1:] if isinstance(node.op, Assign) and node.op.has_gate else ()


def _kind(node: Node) -> tuple[object, ...] | None:
    op = node.op
    return (op.shader, op.states, op.constants, *_gate(node)) if isinstance(op, Assign) else None


def _joined(stretch: Sequence[Node]) -> Node:
    inputs = tuple(x for node in stretch for x in node.inputs)
    return Node(Assignments(tuple(stretch)), inputs, (), "several layers")
