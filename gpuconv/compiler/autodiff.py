"""Reverse-mode differentiation, as more nodes in the same graph."""

from collections.abc import Collection

from gpuconv.graph import Graph, Tensor
from gpuconv.ops.elementwise import apply


def differentiate(
    graph: Graph, output: Tensor, upstream: Tensor, sources: Collection[Tensor]
) -> dict[Tensor, Tensor]:
    """The gradient of each source that `output` depends on, given the gradient `upstream` of `output`."""
    forward = [node for node in graph.nodes if node.outputs]
    varying = set(sources)
    for node in forward:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)

    gradients = {output: upstream}
    for node in reversed(forward):
        if node.output not in gradients or varying.isdisjoint(node.inputs):
            continue
        graph.layer = node.layer
        for x, gradient in zip(
            node.inputs, node.op.gradients(graph, node, gradients[node.output]), strict=True
        ):
            if gradient is not None and x in varying:
                gradients[x] = apply(graph, "add", gradients[x], gradient) if x in gradients else gradient
    return {source: gradients[source] for source in sources if source in gradients}
