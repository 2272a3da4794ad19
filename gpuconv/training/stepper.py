"""Taking steps: which compiled step a batch gets, and what happens when the device has no room for it."""

import threading
from bisect import bisect_left
from contextlib import suppress
from typing import Any

from gpuconv.compiler import Step
from gpuconv.errors import Error, OutOfMemoryError
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.nn.recent import Recent
from gpuconv.training import ranks
from gpuconv.training.batches import Batch
from gpuconv.training.examples import BatchSpec, Examples
from gpuconv.training.metrics import Log, Metrics
from gpuconv.training.state import TrainingState
from gpuconv.training.step import CompiledStep, Purpose
from gpuconv.training.updating import DeferredUpdate, update_key

# Of the largest batch that could be allocated. Pipelines, uploads and other plans need room too.
_SAFE_SHARE = 0.9


class _Identity:
    """A key for any object, even one that cannot be hashed."""

    def __init__(self, held: object) -> None:
        self._held = held

    def __hash__(self) -> int:
        return id(self._held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._held is self._held


class Stepper(TrainingState):
    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        update_key(self)
        self.log = Log(self.device, self._rewind)
        self.evaluating = threading.RLock()
        """Held for a whole evaluation, whose batches share their log."""
        self.memory_bytes = 0
        """The device memory of the last step's plan: activations, gradients, weights and moments."""
        self.recent: Recent[CompiledStep] = Recent(4)
        self._update: DeferredUpdate | None = None
        self._roomiest: dict[BatchSpec, int] = {}
        self._last_length = 0

    def compiled(self, purpose: Purpose, spec: BatchSpec, batch: int) -> CompiledStep:
        # All that is compiled in is part of the key, so changing a setting takes effect at once.
        measures = *self.metrics, *map(_Identity, (self.loss, *self.metrics.values()))
        key = purpose, spec, batch, *measures, *self.augment, *update_key(self)
        with self.device.lock:
            if step := self.recent.find(key):
                return step
            # A divergence is explained with the step that met it, which may now be dropped.
            self.log.flush()
            step = self.recent.add(
                key, self.model, lambda: CompiledStep(self, self.log, purpose, spec, batch)
            )
        if purpose == "step":
            self.model.input_shapes = step.objective.input_shapes
        return step

    def compiled_for(self, purpose: Purpose, batch: Batch) -> CompiledStep:
        step, samples = self.compiled(purpose, batch.examples.spec, batch.capacity), batch.examples.length
        return self.compiled(purpose, batch.examples.spec, samples) if step.objective.is_exact else step

    def capacity_for(self, examples: Examples) -> int:
        """A lone short batch, such as an epoch's last, is padded. A size that repeats gets its own plan."""
        spec, length = examples.spec, examples.length
        repeats, self._last_length = length == self._last_length, length
        self._roomiest[spec] = length if repeats else max(length, self._roomiest.get(spec, 0))
        return self._roomiest[spec]

    @uninterrupted()
    def compile(self, step: CompiledStep) -> None:
        """Build its plans if that has not been done. Others give way to it if they must."""
        with self.device.lock:
            with suppress(OutOfMemoryError):
                return step.compile()
            self.log.flush()
            for key in [key for key, other in self.recent.entries.items() if other is not step]:
                del self.recent.entries[key]
            with suppress(OutOfMemoryError):
                return step.compile()
            self.recent.entries.clear()
            self._roomiest.clear()
            for copy in step.objective.saved_batch.values():
                copy.discard()
            raise OutOfMemoryError(self._advice(step))

    def forget_plans(self) -> None:
        """Compile afresh at the next step."""
        self.log.flush()
        self.recent.entries.clear()

    def queue(self, batch: Batch, moment: str, learns: bool = True) -> Metrics:
        """Run the step's plan on a batch that has been checked, without counting it."""
        compiled = self.compiled_for("step", batch)
        self.compile(compiled)
        self.memory_bytes, self._update = compiled.memory_bytes, compiled.deferred
        earlier, samples = sum(self.pending), batch.examples.length
        total = earlier + batch.length
        # A schedule may end with the run, so it is asked only about steps that are taken.
        step = self._step(samples) if learns else Step(samples, self.batches, self.seed, updates=self.steps)
        step = step._replace(
            first_sample=batch.first_sample, kept=earlier / total, share=batch.samples / total
        )
        return compiled.queue(batch.examples, step, compiled.objective.target_means(batch.targets), moment)

    def advance(self, batch: Batch) -> Metrics:
        """Learn from a batch that has been checked, and update the weights if it is the last of a step."""
        with self.device.lock:
            metrics = self.queue(batch, f"at step {self.steps + 1}")
            self.batches += 1
            self.pending.append(batch.length)
        if self.part.ranks > 1:
            metrics.pool(ranks.gather("take a step", batch.samples, *metrics.wait()))
        if len(self.pending) >= self.accumulate:
            self.finish_step()
        return metrics

    @uninterrupted()
    def finish_step(self) -> None:
        """Update the weights with the batches so far, even if they are fewer than `accumulate`."""
        if not self.pending:
            return
        if deferred := self._update:
            step = self._step(0)
            # Only rank 0 hears of changes that are made in the viewer.
            deferred.run(step._replace(rate=ranks.gather("update the weights", step.rate)[0, 0]))
        self.pending.clear()
        self.steps += 1

    def _step(self, samples: int) -> Step:
        momentum = self.optimizer.momentum_at(self.steps)
        return Step(samples, self.batches, self.seed, self.rate(self.steps), self.steps, momentum)

    def _rewind(self, steps: int) -> None:
        """After a divergence, forget the steps that changed nothing."""
        self.steps = steps
        self.pending.clear()
        if self.loss_scale is not None:
            self.loss_scale.reset()

    def _advice(self, step: CompiledStep) -> str:
        """Memory is not proportional to the batch, so the one that is named has really been allocated."""

        def is_too_large(batch: int) -> bool:
            try:
                return not CompiledStep(self, self.log, step.purpose, step.objective.spec, batch).has_room()
            except Error:
                # Batch norm may refuse one sample.
                return True

        wanted, count, compiled = step.objective.batch, self.part.ranks, step.compiled()
        largest = bisect_left(range(1, wanted), True, key=is_too_large)
        smaller = range(max(int(_SAFE_SHARE * largest), min(largest, 1)), 0, -1)
        fitting = next((batch for batch in smaller if not is_too_large(batch)), None)
        size, layer = max(
            (binding.tensor.nbytes, launch.node.layer)
            for launch in compiled.launches
            for binding in launch.bindings.values()
        )
        return (
            f"a batch of {wanted * count} needs {compiled.memory_bytes / 1e6:,.0f} MB, "
            f"with {size / 1e6:,.0f} MB "
            f"for one tensor of layer '{layer}', which is more than {step.device.adapter} can give. "
        ) + (
            f"A batch of {fitting * count} would fit."
            if fitting
            else "Not even one sample fits: use smaller images or a narrower model."
        )
