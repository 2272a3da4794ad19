"""A model's gradients for a given gradient of its output: how every op is checked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.compiler import Plan, Step, differentiate
from gpuconv.gpu import DeviceChoice, open_device
from gpuconv.graph import Array, Tensor
from gpuconv.graph.layout import padded
from gpuconv.nn.lowered import Lowered, uploads
from gpuconv.nn.samples import as_inputs, specs_of
from gpuconv.nn.tree import ModuleTree


class Pullback(NamedTuple):
    output: Array
    inputs: list[Array]
    parameters: dict[str, Array]


def pullback(
    model: ModuleTree,
    inputs: Sequence[ArrayLike],
    upstream: ArrayLike,
    *,
    training: bool = True,
    device: DeviceChoice = None,
    half: bool = False,
) -> Pullback:
    arrays = as_inputs(inputs)
    lowered = Lowered(model, specs_of(arrays), len(arrays[0]), training)
    graph, output = lowered.graph, lowered.lowering.output(lowered.bound.program.outputs[0])
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.trainable}
    sources = [*lowered.inputs, *map(graph.state, trained.values())]
    seed = Tensor(output.tensor.shape)
    gradients = differentiate(graph, output.tensor, seed, sources)

    plan = Plan(graph, [output.tensor, *gradients.values()], open_device(device, half=half), half=half)
    given = {
        **uploads(lowered.feeds, arrays),
        seed: padded(np.asarray(upstream, np.float32).reshape(seed.shape)),
    }
    with plan.device.lock:
        plan.run(Step(len(arrays[0])), given)
        found = [
            plan.read(gradients[x]).copy() if x in gradients else np.zeros(x.shape, np.float32)
            for x in sources
        ]
        named = zip(trained.items(), found[len(arrays) :], strict=True)
        return Pullback(
            output.array(plan.read(output.tensor)).copy(),
            found[: len(arrays)],
            {name: parameter.in_public_layout(gradient) for (name, parameter), gradient in named},
        )
