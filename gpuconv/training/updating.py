"""All that happens to gradients: accumulate, add up over the ranks, unscale, clip, update, cap the norms.

On one process without accumulation, it is the tail of the step's own plan. Otherwise that plan only takes
the gradients into their running means, and a second plan does the rest.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from gpuconv.arguments import LARGEST_FLOAT, blame, number, whole
from gpuconv.compiler import Plan, Step
from gpuconv.gpu import Device
from gpuconv.graph import Graph, State, Tensor
from gpuconv.nn import Parameter
from gpuconv.ops.elementwise import apply
from gpuconv.ops.update import ACCUMULATE, cap_norms, clipping_factor, sum_of_squares
from gpuconv.training import ranks
from gpuconv.training.exchange import Exchange
from gpuconv.training.state import TrainingState


class DeferredUpdate:
    def __init__(self, graph: Graph, means: list[State], device: Device) -> None:
        self._graph, self._means, self._device = graph, means, device
        own = graph.states.keys() - means
        self.memory_bytes = sum(graph.state(it).nbytes for it in own if not isinstance(it, Parameter))
        """Of the moments. The step's plan counts the weights and the means."""

    @cached_property
    def plan(self) -> Plan:
        return Plan(self._graph, [], self._device, assign=True)

    @cached_property
    def exchange(self) -> Exchange:
        return Exchange(self._means, self._device)

    def run(self, step: Step) -> None:
        if ranks.count() > 1:
            self.exchange.add_up()
        self.plan.run(step, {})


def update_key(state: TrainingState) -> tuple[object, ...]:
    """All that is compiled into an update, apart from each parameter's own settings."""
    update = state.optimizer.update()
    limit = None if state.clip_norm is None else number("clip_norm", state.clip_norm, least=1e-30)
    return update.shader, *update.constants.values(), limit, _defers(state)


def add_update(
    state: TrainingState, graph: Graph, gradients: Mapping[Parameter, Tensor], gate: State
) -> DeferredUpdate | None:
    """Add the consumers of these gradients to their graph."""
    if not _defers(state):
        _add_updates(state, graph, gradients, gate)
        return None
    later = Graph()
    means = {x: state.mean_gradients.setdefault(x, State.of_zeros(x.stored_shape)) for x in gradients}
    for parameter in _in_turn(state, graph, gradients):
        graph.add(ACCUMULATE, graph.state(means[parameter]), gradients[parameter])
    _add_updates(state, later, {parameter: later.state(mean) for parameter, mean in means.items()}, gate)
    return DeferredUpdate(later, list(means.values()), state.device)


def _add_updates(
    state: TrainingState, graph: Graph, gradients: Mapping[Parameter, Tensor], gate: State
) -> None:
    optimizer, factor = state.optimizer, _factor(state, graph, gradients.values(), graph.state(gate))
    for parameter in _in_turn(state, graph, gradients):
        with blame(f"layer '{graph.layer}'"):
            kinds = optimizer.moments()
            began = [state.first_steps.setdefault((parameter, kind), state.steps) for kind in kinds]
            update = optimizer.update(parameter.rate_scale, parameter.decay_scale, max(began, default=0))
            moments = [graph.state(state.moment(parameter, kind)) for kind in kinds]
            graph.add(update, graph.state(parameter), *moments, gradients[parameter], factor)
    # Afterwards, since only neighbouring updates can share a dispatch.
    for parameter in _in_turn(state, graph, gradients):
        if parameter.max_norm is not None:
            with blame(f"layer '{graph.layer}'"):
                cap = number("max_norm", parameter.max_norm, least=1e-30)
            cap_norms(graph, graph.state(parameter), parameter.filter_axis, cap)


def _defers(state: TrainingState) -> bool:
    return whole("accumulate", state.accumulate) > 1 or ranks.count() > 1


def _factor(state: TrainingState, graph: Graph, gradients: Iterable[Tensor], gate: Tensor) -> Tensor:
    """Its first number multiplies all gradients or, if it is negative, skips the update."""
    graph.layer = "clipping"
    if state.loss_scale is not None:
        squares = sum_of_squares(graph, gradients, state.device.target)
        factor = state.loss_scale.unscaling(graph, squares, state.clip_norm)
        state.loss_scale.adjust(graph, factor)
    elif state.clip_norm is not None:
        squares = sum_of_squares(graph, gradients, state.device.target)
        factor = clipping_factor(graph, squares, state.clip_norm)
    else:
        return gate
    return apply(graph, "minimum", factor, apply(graph, "multiply", gate, LARGEST_FLOAT))


def _in_turn(
    state: TrainingState, graph: Graph, gradients: Mapping[Parameter, Tensor]
) -> Iterator[Parameter]:
    """Each parameter that has a gradient, while new nodes carry its layer's name."""
    for parameter, name in reversed(state.model.parameter_names().items()):
        if parameter in gradients:
            graph.layer = name.rpartition(".")[0]
            yield parameter
