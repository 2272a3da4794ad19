"""An objective with what one purpose adds to it, and the plans that run it."""

import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Literal

from gpuconv.compiler import Plan, Step, compiling
from gpuconv.compiler.pipeline import Compiled, compile_graph
from gpuconv.compiler.plan import reserve
from gpuconv.errors import Error, OutOfMemoryError
from gpuconv.graph import Array, State, Tensor
from gpuconv.nn import Parameter
from gpuconv.nn.lowered import uploads
from gpuconv.training.divergence import Attempt
from gpuconv.training.examples import BatchSpec, Examples
from gpuconv.training.metrics import Log, Metrics
from gpuconv.training.objective import Objective
from gpuconv.training.state import TrainingState
from gpuconv.training.updating import DeferredUpdate, add_update

Purpose = Literal["step", "gradients", "evaluate"]


class CompiledStep:
    """The plan is compiled only once the data has passed its checks."""

    def __init__(self, state: TrainingState, log: Log, purpose: Purpose, spec: BatchSpec, batch: int) -> None:
        training = purpose != "evaluate"
        self.objective = objective = Objective(state, spec, batch, training)
        self.purpose, self.device = purpose, state.device
        self.log = log if purpose == "step" else Log(self.device)
        scale = state.loss_scale if purpose == "step" else None
        self.is_mixed = scale is not None
        self._algorithms = {} if purpose == "gradients" else state.algorithms
        self.gradients = objective.gradients(scale.scale if scale else None) if training else {}
        self._outputs = list(self.gradients.values()) if purpose == "gradients" else []
        self._assigns = purpose != "gradients"
        # Mixed precision's gradients overflow as a matter of course, and such a step is skipped.
        objective.record_in(self.log.state, self.log.gate, self._probe(), self.is_mixed)
        self.deferred: DeferredUpdate | None = None
        """The update, unless it is part of `plan`."""
        if purpose == "step":
            if not self.gradients:
                raise Error(objective.why_nothing_trains())
            self.deferred = add_update(state, objective.graph, self.gradients, log.gate)

    @cached_property
    def plan(self) -> Plan:
        with self._as_before():
            plan = Plan(self.objective.graph, self._outputs, self.device, self._assigns, self.is_mixed)
        self._algorithms |= {problem.key: algorithm for problem, algorithm in plan.algorithms.items()}
        return plan

    @property
    def memory_bytes(self) -> int:
        return self.plan.memory_bytes + (self.deferred.memory_bytes if self.deferred else 0)

    def compile(self) -> None:
        """Now, instead of at the first run."""
        _ = self.deferred and self.deferred.plan, self.plan

    def compiled(self) -> Compiled:
        """The plan's launches and sizes, with nothing allocated."""
        with self._as_before():
            return compile_graph(
                self.objective.graph, self._outputs, self.device, self._assigns, self.is_mixed
            )

    def has_room(self) -> bool:
        """Whether all of its buffers can be had at once. No shader of the plan is compiled."""
        try:
            _ = self.deferred and self.deferred.plan, reserve(self.compiled(), self.device)
        except OutOfMemoryError:
            return False
        return True

    def queue(
        self, examples: Examples, step: Step, target_means: Mapping[Tensor, Array], moment: str
    ) -> Metrics:
        """`moment` places the batch in the run, should it diverge."""
        self.log.make_room(step.number)
        self.plan.run(step, {**uploads(self.objective.feeds, examples.arrays), **target_means})
        return self.log.expect(
            Attempt(weakref.ref(self), step, target_means, moment), tuple(self.objective.metrics)
        )

    def read_gradients(self, examples: Examples, step: Step) -> dict[Parameter, Array]:
        given = {
            **uploads(self.objective.feeds, examples.arrays),
            **self.objective.target_means(examples.targets),
        }
        found = zip(self.gradients, self.plan.results(step, given, self._outputs), strict=True)
        return {parameter: parameter.in_public_layout(gradient) for parameter, gradient in found}

    def _as_before(self) -> AbstractContextManager[None]:
        """Tuning in the meantime must not change how a run rounds."""
        return compiling(algorithms=self._algorithms)

    def _probe(self) -> Tensor | None:
        """The first layer's gradient, which nearly every NaN reaches, and a dead layer stops."""
        gradients: dict[State, Tensor] = dict(self.gradients.items())
        return next((gradients[state] for state in self.objective.graph.states if state in gradients), None)
