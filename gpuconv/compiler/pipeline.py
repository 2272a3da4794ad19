"""The passes, in order: from a graph to launches and the buffers that they share."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuconv.compiler.algorithms import Algorithm, Problem, choose_algorithms
from gpuconv.compiler.batching import batch_assignments
from gpuconv.compiler.biases import merge_bias_gradients
from gpuconv.compiler.buffers import Slot, owners, pool
from gpuconv.compiler.choices import Chooser
from gpuconv.compiler.concatenation import skip_copies
from gpuconv.compiler.fusion import fuse, prune
from gpuconv.compiler.hoisting import fixed_tensors, fold_batch_norms, split
from gpuconv.compiler.lowering import Launch, lower
from gpuconv.compiler.options import current_options
from gpuconv.compiler.precision import multiply_in_half, store_maps_in_half
from gpuconv.gpu import Device
from gpuconv.graph import Graph, Node, State, Tensor


class Compiled(NamedTuple):
    preparations: list[Launch]
    """They depend only on the `sources`, and run again when one of those has changed."""
    sources: list[State]
    launches: list[Launch]
    states: dict[State, Tensor]
    slots: list[Slot]
    owners: dict[Tensor, Tensor]
    algorithms: dict[Problem, Algorithm]

    @property
    def memory_bytes(self) -> int:
        return sum(slot.size for slot in self.slots) + sum(x.nbytes for x in self.states.values())


def compile_graph(
    graph: Graph, outputs: Sequence[Tensor], device: Device, assign: bool, half: bool
) -> Compiled:
    target, chooser, fuses = device.target, Chooser(device), current_options().fuse
    nodes = prune(graph.nodes, outputs, assign)
    fixed = fixed_tensors(nodes)
    if half:
        nodes = store_maps_in_half(nodes, {*outputs, *fixed})
    if half and target.has_f16:
        nodes = multiply_in_half(nodes, fixed)
        fixed = fixed_tensors(nodes)
    if fuses:
        nodes = fold_batch_norms(nodes, fixed)
    nodes = choose_algorithms(nodes, fixed, chooser.algorithm)
    if fuses:
        nodes = merge_bias_gradients(nodes, target)

    once, repeated = split(nodes)
    read_each_run = {x for node in repeated for x in node.inputs}
    kept = [*outputs, *(x for node in once for x in node.outputs if x in read_each_run)]
    owner = owners(nodes)

    def launches_of(part: list[Node]) -> list[Launch]:
        if not fuses:
            return lower(chooser.with_tiles(part), kept, target)
        fused = fuse(batch_assignments(part), kept, target)
        return skip_copies(lower(chooser.with_tiles(fused), kept, target), {*kept, *owner, *owner.values()})

    preparations, launches = launches_of(once), launches_of(repeated)
    used = [*outputs, *(x for node in nodes for x in node.inputs)]
    return Compiled(
        preparations,
        [x.state for node in once for x in node.inputs if x.state],
        launches,
        {x.state: x for x in used if x.state},
        pool(preparations + launches, kept, owner),
        owner,
        chooser.algorithms,
    )
