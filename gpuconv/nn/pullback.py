"""A model's gradients for a given gradient of its output: how every op is checked."""

from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from gpuconv.compiler import Plan, Step, differentiate
from gpuconv.gpu import DeviceChoice, open_device
from gpuconv.graph import Array
from gpuconv.nn.inference import run_trace
from gpuconv.nn.module import Module
from gpuconv.nn.samples import Form, as_inputs, forms_of
from gpuconv.nn.tracing import Trace, tensor_of


class Pullback(NamedTuple):
    output: Array
    inputs: list[Array]
    parameters: dict[str, Array]


def pullback(
    model: Module,
    inputs: Sequence[ArrayLike],
    upstream: ArrayLike,
    *,
    training: bool = True,
    device: DeviceChoice = None,
    half: bool = False,
) -> Pullback:
    *arrays, seed = as_inputs([*inputs, upstream])
    trace = Trace(model, forms_of(arrays), len(seed), training)
    output, sources = tensor_of(trace.outputs[0]), [tensor_of(x) for x in trace.inputs]
    trained = {name: it for name, it in model.named_parameters() if it.trainable}
    weights = {name: trace.graph.state(parameter) for name, parameter in trained.items()}
    gradients = differentiate(
        trace.graph, output, tensor_of(trace.feed(Form.of(seed))), [*sources, *weights.values()]
    )

    plan = Plan(trace.graph, [output, *gradients.values()], open_device(device, half=half), half=half)
    with plan.device.lock:
        run_trace(trace, plan, [*arrays, seed], Step(len(seed)))
        return Pullback(
            plan.read(output).copy(),
            [plan.read(gradients[x]).copy() for x in sources],
            {name: trained[name].in_public_layout(plan.read(gradients[x])) for name, x in weights.items()},
        )
