"""What an op lowers to: a shader, its constants, its tensors and its number of workgroups."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from gpuconv.gpu.shaders import Constant
from gpuconv.graph.graph import Node
from gpuconv.graph.tensor import Tensor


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
