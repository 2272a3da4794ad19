"""All that happens to gradients: accumulate, add up over the ranks, unscale, clip, update, cap the norms.

On one process without accumulation, it is the tail of the step's own plan. Otherwise that plan only takes
the gradients into their running means, and a second plan does the rest.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from gpuconv.arguments import LARGEST_FLOAT, blame, number, whole
from gpuconv.compiler import Plan, Step
from gpuconv.errors import Error
from gpuconv.gpu import Device
from gpuconv.graph import Graph, State, Tensor
from gpuconv.nn import Parameter
from gpuconv.ops.functions import MINIMUM
from gpuconv.ops.pointwise import scale
from gpuconv.ops.update import ACCUMULATE, cap_norms, clipping_factor, sum_of_squares
from gpuconv.training import ranks
from gpuconv.training.exchange import Exchange

if TYPE_CHECKING:
    from gpuconv.training.trainer import Trainer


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


class Updater:
    """The optimiser's state. The trainer passes itself in, so that dropping it frees that at once."""

    def __init__(self) -> None:
        self.moments: dict[tuple[Parameter, str], State] = {}
        self.first_steps: dict[tuple[Parameter, str], int] = {}
        """The step at which each moment began."""
        self._means: dict[Parameter, State] = {}

    def key(self, trainer: "Trainer") -> tuple[object, ...]:
        """All that is compiled into an update, apart from each parameter's own settings."""
        update = trainer.optimizer.update()
        limit = None if trainer.clip_norm is None else number("clip_norm", trainer.clip_norm, least=1e-30)
        return update.shader, *update.constants.values(), limit, _defers(trainer)

    def attach(
        self, trainer: "Trainer", graph: Graph, gradients: Mapping[Parameter, Tensor]
    ) -> DeferredUpdate | None:
        """Add the consumers of these gradients to their graph."""
        if not gradients:
            raise Error("the loss depends on no trainable parameter, so there is nothing to train")
        if not _defers(trainer):
            self._add_updates(trainer, graph, gradients)
            return None
        later = Graph()
        means = {it: self._means.setdefault(it, State.of_zeros(it.shape)) for it in gradients}
        for parameter in _in_turn(trainer, graph, gradients):
            graph.add(ACCUMULATE, graph.state(means[parameter]), gradients[parameter])
        self._add_updates(trainer, later, {it: later.state(mean) for it, mean in means.items()})
        return DeferredUpdate(later, list(means.values()), trainer.device)

    def moment(self, parameter: Parameter, kind: str) -> State:
        return self.moments.setdefault((parameter, kind), State.of_zeros(parameter.shape))

    def _add_updates(self, trainer: "Trainer", graph: Graph, gradients: Mapping[Parameter, Tensor]) -> None:
        optimizer, factor = trainer.optimizer, _factor(trainer, graph, gradients.values())
        for parameter in _in_turn(trainer, graph, gradients):
            with blame(f"layer '{graph.layer}'"):
                kinds = optimizer.moments()
                began = [self.first_steps.setdefault((parameter, kind), trainer.steps) for kind in kinds]
                update = optimizer.update(parameter.rate_scale, parameter.decay_scale, max(began, default=0))
                moments = [graph.state(self.moment(parameter, kind)) for kind in kinds]
                graph.add(update, graph.state(parameter), *moments, gradients[parameter], factor)
        # Afterwards, since only neighbouring updates can share a dispatch.
        for parameter in _in_turn(trainer, graph, gradients):
            if parameter.max_norm is not None:
                with blame(f"layer '{graph.layer}'"):
                    cap = number("max_norm", parameter.max_norm, least=1e-30)
                cap_norms(graph, graph.state(parameter), parameter.filter_axis, cap)


def _defers(trainer: "Trainer") -> bool:
    return whole("accumulate", trainer.accumulate) > 1 or ranks.count() > 1


def _factor(trainer: "Trainer", graph: Graph, gradients: Iterable[Tensor]) -> Tensor:
    """Its first number multiplies all gradients or, if it is negative, skips the update."""
    graph.layer, gate = "clipping", graph.state(trainer.log.gate)
    if trainer.loss_scale is not None:
        squares = sum_of_squares(graph, gradients, trainer.device.target)
        factor = trainer.loss_scale.unscaling(graph, squares, trainer.clip_norm)
        trainer.loss_scale.adjust(graph, factor)
    elif trainer.clip_norm is not None:
        squares = sum_of_squares(graph, gradients, trainer.device.target)
        factor = clipping_factor(graph, squares, trainer.clip_norm)
    else:
        return gate
    return graph.apply(MINIMUM, factor, graph.apply(scale(LARGEST_FLOAT), gate))


def _in_turn(trainer: "Trainer", graph: Graph, gradients: Mapping[Parameter, Tensor]) -> Iterator[Parameter]:
    """Each parameter that has a gradient, while new nodes carry its layer's name."""
    for parameter, name in reversed(trainer.parameter_names().items()):
        if parameter in gradients:
            graph.layer = name.rpartition(".")[0]
            yield parameter
