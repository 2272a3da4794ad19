"""From fused nodes to kernels whose epilogues and bindings are spelled out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from gpuconv.gpu import Target
from gpuconv.graph import Binding, Kernel, Node, Tensor
from gpuconv.ops.columns import ColumnReduction
from gpuconv.ops.pointwise import Pointwise


@dataclass(frozen=True)
class Operand:
    """A tensor that an epilogue loads. Its row is the sum of row / divisor % size * stride over `terms`."""

    name: str
    terms: Sequence[tuple[int, int, int]] | None
    """None if it has the result's own rows."""
    splat: bool


@dataclass(frozen=True)
class Stage:
    name: str
    op: Pointwise
    operands: Sequence[str | float]


@dataclass
class Epilogue:
    """The body of a kernel's `emit`: see wgsl/lib/epilogue.wgsl."""

    result: Tensor
    operands: list[Operand] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    stores: dict[str, str] = field(default_factory=dict)
    """The value that goes to each binding."""
    terms: list[tuple[str, bool]] = field(default_factory=list)
    """The values that a reduction takes, and whether each is first rounded to f16, as its store rounds it."""


@dataclass(eq=False)
class Launch:
    """A kernel with all of its bindings, the epilogue's among them."""

    kernel: Kernel
    node: Node
    bindings: dict[str, Binding]
    epilogue: Epilogue | None = None
    discarded: list[str] = field(default_factory=list)
    """Outputs that nothing reads: they get no buffer, and their stores do nothing."""

    @property
    def name(self) -> str:
        """What it computes, as in "Conv + add + relu"."""
        op, partials = self.node.op, self.kernel.partials
        is_later = self.kernel.shader in {"reduce/sum.wgsl", "reduce/partials.wgsl"} and op.name != "Sum"
        own = [] if self.kernel.shader == "pointwise.wgsl" else [op.name + " (sum)" * is_later]
        stages = [stage.op.name for stage in self.epilogue.stages] if self.epilogue else []
        return " + ".join([*own, *stages, *([partials.reduction.op.name] if partials else [])])


def lower(nodes: Sequence[Node], outputs: Iterable[Tensor], target: Target) -> list[Launch]:
    launches = [launch for node in nodes for launch in _launches(node, target)]
    read = {*outputs, *(node.inputs[0] for node in nodes if node.op.is_view)}
    read |= {binding.tensor for launch in launches for binding in launch.bindings.values() if binding.reads}
    for launch in launches:
        launch.discarded = [name for name, binding in launch.bindings.items() if binding.tensor not in read]
        launch.bindings = {name: it for name, it in launch.bindings.items() if it.tensor in read}
    return launches


def _launches(node: Node, target: Target) -> Iterator[Launch]:
    kernels, reduction = list(node.op.lower(node, target)), node.reduction
    if reduction is None:
        yield from (_launch(kernel, node) for kernel in kernels)
        return
    op = cast("ColumnReduction", reduction.op)
    makers = [kernel for kernel in kernels if kernel.result and kernel.result.tensor is node.output]
    hosts = op.riding_on(makers, reduction, target)
    yield from (_launch(kernel, node) for kernel in [*kernels[: -len(makers)], *(hosts or makers)])
    following = op.merging(hosts, reduction, target) if hosts else op.lower(reduction, target)
    yield from (_launch(kernel, reduction) for kernel in following)


def _launch(kernel: Kernel, node: Node) -> Launch:
    bindings = dict(kernel.bindings)
    result = kernel.result
    if result is None:
        return Launch(kernel, node, bindings)

    epilogue = Epilogue(result.tensor)
    names = {result.tensor: "value"}
    chain = kernel.epilogue + (node.epilogue if result.tensor is node.output else ())

    def name_of(x: Tensor) -> str:
        if x not in names:
            names[x] = f"operand{len(epilogue.operands)}"
            epilogue.operands.append(_operand(names[x], x, result.tensor))
            bindings[names[x]] = Binding(x, result.parts if x.rows == result.tensor.rows else 1)
        return names[x]

    for link in chain:
        op = cast("Pointwise", link.op)
        stage = Stage(f"stage{len(epilogue.stages)}", op, op.operands(list(map(name_of, link.inputs))))
        epilogue.stages.append(stage)
        names[link.output] = stage.name
    if partials := kernel.partials:
        terms = cast("ColumnReduction", partials.reduction.op).term_inputs(partials.reduction)
        epilogue.terms = [(name_of(x), x.scalar == "f16" and name_of(x) not in bindings) for x in terms]
        bindings["partials"] = Binding.output(partials.tensor)
    for number, x in enumerate(dict.fromkeys([result.tensor, *(link.output for link in chain)])):
        bindings[f"result{number}"] = replace(result, tensor=x)
        epilogue.stores[f"result{number}"] = names[x]
    return Launch(kernel, node, bindings, epilogue)


def _operand(name: str, x: Tensor, result: Tensor) -> Operand:
    outer = result.shape[:-1]
    sizes = (1,) * (len(result.shape) - len(x.shape)) + x.shape[:-1]
    terms = [
        (math.prod(outer[axis + 1 :]), size, math.prod(sizes[axis + 1 :]))
        for axis, size in enumerate(sizes)
        if size > 1
    ]
    return Operand(name, None if x.rows == result.rows else terms, splat=x.channels < result.channels)
