"""The graph: a list of nodes in the order in which they run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from gpuconv.errors import Error
from gpuconv.gpu import Target
from gpuconv.graph.layout import Shape
from gpuconv.graph.state import State
from gpuconv.graph.tensor import Tensor

if TYPE_CHECKING:
    from gpuconv.graph.kernel import Kernel


class Op(ABC):
    """An operation's shape rule, gradient rule and lowering, and the traits that passes ask about."""

    takes_epilogue: ClassVar[bool] = False
    """Its kernels pass each vector of the first output through `emit`, exactly once."""
    is_pointwise: ClassVar[bool] = False
    """It can be a stage of another op's epilogue."""
    is_view: ClassVar[bool] = False
    """Its output shares its input's buffer."""
    reads_step: ClassVar[bool] = False
    """Its result depends on the step's uniform as well as on its inputs."""

    @abstractmethod
    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        """The shape of each output. An op with no outputs assigns to the States among its inputs."""

    @abstractmethod
    def lower(self, node: "Node", target: Target) -> Iterable["Kernel"]: ...

    def gradients(self, graph: "Graph", node: "Node", upstream: Tensor) -> Sequence[Tensor | None]:
        """Each input's gradient, given that of the first output. Unwanted ones are pruned later."""
        raise Error(f"layer '{node.layer}' has no backward pass, so nothing before it can be trained")

    def tolerant_tensors(self, node: "Node") -> Sequence[Tensor]:
        """The node's tensors that mixed precision may store in 16 bits."""
        return ()

    def flops(self, node: "Node") -> int:
        """Twice the multiply-adds, for the ops in which they dominate."""
        return 0

    @property
    def name(self) -> str:
        return type(self).__name__


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    layer: str
    epilogue: tuple["Node", ...] = ()
    """Pointwise nodes that run inside this node's kernel."""
    reduction: "Node | None" = None
    """A reduction over the rows of what this node or its epilogue makes, which its kernel may start."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def with_epilogue(self) -> Iterator["Node"]:
        yield self
        yield from self.epilogue


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    layer: str = ""
    """The name that new nodes carry into errors and profiles."""
    states: dict[State, Tensor] = field(default_factory=dict)

    def add(self, op: Op, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = tuple(Tensor(shape) for shape in op.shapes(*inputs))
        self.nodes.append(Node(op, inputs, outputs, self.layer))
        return outputs

    def apply(self, op: Op, *inputs: Tensor) -> Tensor:
        """Add a node and return its first output."""
        return self.add(op, *inputs)[0]

    def state(self, state: State) -> Tensor:
        return self.states.setdefault(state, Tensor(state.shape, state))
