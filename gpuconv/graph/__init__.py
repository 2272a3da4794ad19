"""The plain data that flows through the compiler: tensors, nodes, graphs and kernels."""

from gpuconv.graph.graph import Binding, Elements, Graph, Kernel, Node, Op, Partials
from gpuconv.graph.layout import LANES, Array, Shape, ceil_div
from gpuconv.graph.state import State
from gpuconv.graph.tensor import Tensor

__all__ = [
    "LANES",
    "Array",
    "Binding",
    "Elements",
    "Graph",
    "Kernel",
    "Node",
    "Op",
    "Partials",
    "Shape",
    "State",
    "Tensor",
    "ceil_div",
]
