"""The viewer's own plans, for one image. They read the live weights and write nothing that training uses."""

from collections.abc import Callable, Sequence

import numpy as np

from gpuconv.compiler import Plan, Step, differentiate
from gpuconv.errors import Error
from gpuconv.gpu import Device
from gpuconv.graph import Array, Graph, Tensor
from gpuconv.graph.layout import padded
from gpuconv.nn.samples import Samples
from gpuconv.ops.elementwise import apply
from gpuconv.ops.reduce import Sum, mean

from .maps import Layout, Maps
from .network import Network

Unit = tuple[int, int]
"""A row and a channel."""
Finish = Callable[[Graph, Tensor, Tensor], Tensor]
"""From a tensor and its gradient to what is shown."""


class Forward:
    """The model in evaluation mode, with every stage's output kept."""

    def __init__(self, network: Network, device: Device) -> None:
        self.network = network
        self.device = device
        kept = [x for stage in network.stages for x in (stage.tensor, stage.winners) if x is not None]
        self.kept = {*network.inputs, *kept}
        self.plan = Plan(network.lowered.graph, [*network.inputs, *kept], device)
        self._maps: dict[Tensor, Maps] = {}

    def run(self, inputs: Sequence[Samples]) -> None:
        self.network.lowered.run(self.plan, inputs, Step(1))
        for maps in self._maps.values():
            maps.changed()

    def maps(self, x: Tensor) -> Maps:
        if x not in self._maps:
            self._maps[x] = Maps(self.device, self.plan.buffers[x], Layout.of_features(x.shape))
        return self._maps[x]

    def scores(self) -> Array:
        assert self.network.scores is not None
        return self.plan.read(self.network.scores.tensor).ravel()


class Backward:
    """The gradient of one unit of `target` at an earlier tensor. It starts from the forward pass's maps."""

    def __init__(self, forward: Forward, target: Tensor, source: Tensor, finish: Finish) -> None:
        self._forward = forward
        whole = forward.network.lowered.graph
        cut = next((at + 1 for at, node in enumerate(whole.nodes) if source in node.outputs), 0)
        known = {node for node in whole.nodes[:cut] if forward.kept.issuperset(node.outputs)}
        graph = Graph([node for node in whole.nodes if node not in known], states=dict(whole.states))
        self._seed = Tensor(target.shape)
        gradient = differentiate(graph, target, self._seed, [source]).get(source)
        if gradient is None:
            raise Error("no gradient flows between these two layers")
        self._result = finish(graph, source, gradient)
        self._plan = Plan(graph, [self._result], forward.device)
        self._borrowed = [x for node in known for x in node.outputs if x in self._plan.buffers]
        self._slots: dict[int, Maps] = {}

    def run(self, unit: Unit | None, slot: int = 0) -> Maps:
        """With no unit, the gradient is that of the sum of all. Each slot keeps its own result."""
        device, result, buffers = self._forward.device, self._result, self._plan.buffers
        seed = np.full((self._seed.rows, self._seed.channels), unit is None, np.float32)
        if unit is not None:
            seed[unit] = 1
        if slot not in self._slots:
            self._slots[slot] = Maps(device, device.allocate(result.nbytes), Layout.of_features(result.shape))
        maps = self._slots[slot]

        encoder = device.handle.create_command_encoder()
        for x in self._borrowed:
            encoder.copy_buffer_to_buffer(self._forward.plan.buffers[x], 0, buffers[x], 0, x.nbytes)
        device.submit(encoder.finish())
        self._plan.run(Step(1), {self._seed: padded(seed)})
        encoder = device.handle.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffers[result], 0, maps.values, 0, result.nbytes)
        device.submit(encoder.finish())
        maps.changed()
        return maps


def plain_gradient(graph: Graph, x: Tensor, gradient: Tensor) -> Tensor:
    return gradient


def saliency(graph: Graph, image: Tensor, gradient: Tensor) -> Tensor:
    """The length of the gradient at each pixel (Simonyan, Vedaldi and Zisserman, 2013)."""
    return apply(graph, "sqrt", graph.apply(Sum(3, 4), apply(graph, "square", gradient)))


def grad_cam(graph: Graph, maps: Tensor, gradient: Tensor) -> Tensor:
    """The maps, each weighted by its mean gradient, summed and rectified (Selvaraju et al., 2017)."""
    weighted = apply(graph, "multiply", maps, mean(graph, gradient, 1, 3))
    return apply(graph, "relu", graph.apply(Sum(3, 4), weighted))
