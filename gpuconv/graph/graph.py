"""The graph, which lists nodes in the order in which they run, and the kernels that they lower to."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar, NamedTuple

from gpuconv.errors import Error
from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph.layout import Shape
from gpuconv.graph.state import State
from gpuconv.graph.tensor import Tensor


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

    def f16_safe_tensors(self, node: "Node") -> Sequence[Tensor]:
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
        return self.states.setdefault(state, Tensor(state.stored_shape, state))


@dataclass(frozen=True)
class Binding:
    """A tensor as one kernel uses it.

    A tensor above the binding limit is bound a window at a time. For that, a binding states that
    the work passes through it in `parts` equal steps: the samples of a batch, say, or its rows.
    """

    tensor: Tensor
    parts: int = 1
    part_vectors: int | None = None
    """The size of a part, where the last one is short."""
    reads: bool = True
    writes: bool = False
    first_column: int = 0
    """Where the kernel's own columns start, if they are one part of a concatenation."""
    part: Tensor | None = None
    """That part, which `tensor` holds in place of a buffer of its own."""

    @property
    def own(self) -> Tensor:
        """The tensor as the kernel's node knows it."""
        return self.part or self.tensor

    @classmethod
    def output(cls, tensor: Tensor, parts: int = 1) -> "Binding":
        return cls(tensor, parts, reads=False, writes=True)


class Elements(NamedTuple):
    """The grid of a kernel that calls `element(row, column)`. Each call loops `iterations` times."""

    rows: int
    columns: int
    iterations: int


class Partials(NamedTuple):
    """Where a kernel stores its partial results of a reduction: from number `first` on, in `tensor`."""

    reduction: Node
    tensor: Tensor
    first: int


@dataclass(frozen=True)
class Kernel:
    """A shader, its constants, its tensors and its number of workgroups."""

    shader: str
    constants: Mapping[str, Constant]
    """WGSL constants, which the template can also unroll and branch on."""
    bindings: Mapping[str, Binding]
    """Each name `x` gives the shader `load_x`, `x_at` and `store_x`."""
    workgroups: int
    workgroup_size: int
    band: int
    share: Fraction
    """Each `band` consecutive workgroups do the next `share` of the work."""
    result: Binding | None = None
    """Where `emit` stores."""
    epilogue: tuple[Node, ...] = ()
    flops: int = 0
    elements: Elements | None = None
    partial_count: int = 0
    """If each invocation keeps to its columns, the number of partial results that a reduction would leave."""
    partials: Partials | None = None
    extensions: tuple[str, ...] = ()
    """Those of WGSL that the shader enables."""
    variables: Mapping[str, object] = field(default_factory=dict)
    """For the template alone."""
