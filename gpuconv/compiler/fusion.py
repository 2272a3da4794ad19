"""Dropping what nothing needs, and moving pointwise nodes and reductions into their producers' kernels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpuconv.gpu import Target
from gpuconv.graph import Node, Tensor, ceil_div
from gpuconv.ops.columns import ColumnReduction

# WebGPU's default limit. Keeping to it everywhere gives every device the same kernels.
_MOST_BINDINGS = 8
_LONGEST_EPILOGUE = 12


def prune(nodes: Sequence[Node], outputs: Iterable[Tensor], assign: bool) -> list[Node]:
    """The nodes that `outputs` need and, if `assign`, those that assignments to States need."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if (assign and not node.outputs) or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def fuse(nodes: Sequence[Node], outputs: Iterable[Tensor], target: Target) -> list[Node]:
    """Append each pointwise node to the epilogue of the node that makes its last operand.

    Its other operands exist by then, so no node has to move. On a GPU, a column reduction joins likewise.
    """
    readers: dict[Tensor, set[Node | None]] = {output: {None} for output in outputs}
    for node in nodes:
        for x in node.inputs:
            readers.setdefault(x, set()).add(node)

    def bindings(host: Node, chain: Sequence[Node], reduction: Node | None) -> int:
        members = {host, *chain}
        made = {x for member in members for x in member.outputs}
        loaded = [*host.inputs, *{*(x for stage in chain for x in stage.inputs), *_terms(reduction)} - made]
        stored = [x for x in made if readers.get(x, set()) - members]
        # Weights are seldom cut into windows, so large ones take several bindings.
        return (
            len(stored)
            + bool(reduction)
            + sum(ceil_div(x.nbytes, target.binding_bytes) if x.state else 1 for x in loaded)
        )

    fused: list[Node] = []
    originals: list[Node] = []
    position: dict[Tensor, int] = {}
    for node in nodes:
        at = max((position[x] for x in node.inputs if x in position), default=-1)
        joined = _joined(fused[at], node, target) if at >= 0 else None
        if joined and bindings(originals[at], joined.epilogue, joined.reduction) > _MOST_BINDINGS:
            joined = None
        if joined:
            fused[at] = joined
        # A reduction holds a place of its own for now, so that what reads it cannot join its host.
        if not (joined and node.op.is_pointwise):
            at = len(fused)
            fused.append(node)
            originals.append(node)
        # A view of weights is there from the start, wherever it stands in the list.
        if not node.op.is_view or node.inputs[0] in position:
            position.update(dict.fromkeys(node.outputs, at))
    riders = {node.reduction for node in fused}
    return [node for node in fused if node not in riders]


def _terms(reduction: Node | None) -> Sequence[Tensor]:
    return (
        reduction.op.term_inputs(reduction) if reduction and isinstance(reduction.op, ColumnReduction) else ()
    )


def _joined(host: Node, node: Node, target: Target) -> Node | None:
    """The host with the node in its kernel, if it can go there."""
    if not host.op.takes_epilogue or not set(node.inputs).isdisjoint(host.outputs[1:]):
        return None
    if node.op.is_pointwise:
        fits = node.output.shape == host.output.shape and len(host.epilogue) < _LONGEST_EPILOGUE
        return replace(host, epilogue=(*host.epilogue, node)) if fits else None
    terms = _terms(node)
    fits = bool(terms) and terms[0].shape == host.output.shape and host.reduction is None
    return replace(host, reduction=node) if fits and target.cooperates else None
