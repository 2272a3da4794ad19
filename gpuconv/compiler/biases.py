"""A bias's gradient without a pass of its own over the maps."""

from collections.abc import Sequence

from gpuconv.gpu import Target
from gpuconv.graph import Graph, Node, Tensor
from gpuconv.ops.columns import ColumnSum
from gpuconv.ops.conv import WeightGradient
from gpuconv.ops.reduce import Sum
from gpuconv.ops.shape import Slice, View
from gpuconv.ops.tiling import best_tiling


def merge_bias_gradients(nodes: Sequence[Node], target: Target) -> list[Node]:
    return _as_column_sums(nodes) if target.cooperates else _as_last_rows(nodes, target)


def _as_column_sums(nodes: Sequence[Node]) -> list[Node]:
    """On a GPU, the kernel that makes the maps' gradient can then tally it."""
    graph = Graph()
    for node in nodes:
        if _sums_all_rows(node):
            graph.layer = node.layer
            _add_view(graph, graph.apply(ColumnSum(), *node.inputs), node.output)
        else:
            graph.nodes.append(node)
    return graph.nodes


def _as_last_rows(nodes: Sequence[Node], target: Target) -> list[Node]:
    """On a software adapter it is one more row of the filters' gradient, wherever the last tile has room."""
    products = {node.inputs[1]: node for node in nodes if _has_spare_row(node, target)}
    graph, merged = Graph(), set[Node]()
    unmade = {x for node in nodes for x in node.outputs}
    for node in nodes:
        product = products.get(node.inputs[0]) if _sums_all_rows(node) else None
        if product is not None and product.output in unmade and product.inputs[0] not in unmade:
            _add_both(graph, product, node.output)
            merged.add(product)
            unmade.remove(product.output)
        elif node not in merged:
            graph.nodes.append(node)
        unmade.difference_update(node.outputs)
    return graph.nodes


def _has_spare_row(node: Node, target: Target) -> bool:
    op = node.op
    if not isinstance(op, WeightGradient) or op.geometry.groups > 1:
        return False
    plain, longer = (
        best_tiling(*form.dimensions(node.inputs[0].shape[0], target), target)
        for form in (op, op.with_bias_row())
    )
    return longer.cost <= plain.cost


def _sums_all_rows(node: Node) -> bool:
    op = node.op
    return isinstance(op, Sum) and op.factor == node.output.rows == 1 and op.stop < len(node.output.shape)


def _add_both(graph: Graph, product: Node, bias_gradient: Tensor) -> None:
    assert isinstance(product.op, WeightGradient)
    graph.layer, rows = product.layer, product.output.rows
    both = graph.apply(product.op.with_bias_row(), *product.inputs)
    _add_view(graph, both, product.output)
    _add_view(graph, graph.apply(Slice(0, rows, rows + 1), both), bias_gradient)


def _add_view(graph: Graph, x: Tensor, view: Tensor) -> None:
    graph.nodes.append(Node(View(view.shape), (x,), (view,), graph.layer))
