"""gpuconv. What is timed goes through its public interface alone."""

import os
from collections.abc import Callable
from time import thread_time
from typing import Any

from gpuconv import Trainer, devices, nn, optim
from gpuconv.compiler import Plan

from ..job import LEARNING_RATE, MOMENTUM, Adapter, Array, PlanCosts, Problem
from .base import Engine, Training


def use_adapter(adapter: Adapter) -> None:
    os.environ["GPUCONV_DEVICE"] = str(adapter.index)


def new_trainer(model: nn.Module) -> Trainer:
    return Trainer(model, optim.SGD(lr=LEARNING_RATE, momentum=MOMENTUM), loss=nn.cross_entropy)


class Gpuconv(Engine):
    def __init__(self, problem: Problem, adapter: Adapter) -> None:
        super().__init__(problem, adapter)
        use_adapter(adapter)
        self.choose(adapter, [it.name for it in devices()])

    def inference(self) -> Callable[[], Array]:
        model = self._model(dropout=True)
        self._programs = model._predictor._runners
        return lambda: model.predict(self.problem.images)

    def training(self, dropout: bool) -> Training:
        model = self._model(dropout)
        trainer = new_trainer(model)
        if dropout:
            self._programs = trainer.recent
        return Training(
            step=lambda: float(trainer.step(self.problem.images, self.problem.labels).loss),
            weights=model.state_dict,
        )

    def first_call(self) -> Callable[[], object]:
        """Build and run the row's task, and return the call that runs it again."""
        call = self.training(dropout=True).step if self.problem.row.task == "train" else self.inference()
        call()
        return call

    def plan(self) -> Plan:
        """The one that is timed."""
        plan: Plan = next(reversed(self._programs.entries.values())).plan
        return plan

    def plan_costs(self) -> PlanCosts:
        plan = self.plan()
        work = plan.all_dispatches

        def queueing_seconds() -> float:
            # The thread's own time, since a software adapter takes its core once it has work.
            start = thread_time()
            plan.device.run(work)
            seconds = thread_time() - start
            plan.device.wait()
            return seconds

        return PlanCosts(
            plan.memory_bytes, len(work), 1e6 * min(queueing_seconds() for _ in range(3)) / len(work)
        )

    def _model(self, dropout: bool) -> Any:
        model = self.problem.network.build(nn, dropout)
        if self.problem.weights:
            model.load_state_dict(self.problem.weights)
        return model
