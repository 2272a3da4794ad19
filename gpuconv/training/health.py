"""Looking at each layer of a network whose vitals are bad, to confirm the failure and name its place."""

from typing import NamedTuple

import numpy as np

from gpuconv.compiler import Step
from gpuconv.errors import DivergedError
from gpuconv.graph import Tensor
from gpuconv.nn.lowered import uploads
from gpuconv.training.batches import Batch
from gpuconv.training.divergence import read_tensors
from gpuconv.training.stepper import Stepper
from gpuconv.training.vitals import Fall

# Outputs this many times the size of the data are the network's doing, and not an odd batch's.
_HUGE = 100
_REMEDY = "Lower the learning rate, warm it up, or clip the gradients."


class _Signal(NamedTuple):
    peak: float
    spread: float
    """How much the samples differ."""


class _Passage(NamedTuple):
    """A layer, with the strongest of its inputs and its output."""

    layer: str
    before: _Signal
    after: _Signal


class _Scan:
    """One batch's way through the layers, in training mode. No state changes."""

    def __init__(self, trainer: Stepper, batch: Batch) -> None:
        compiled, samples = trainer.compiled_for("step", batch), batch.examples.length
        objective, step = compiled.objective, Step(samples, trainer.batches, trainer.seed)
        layers, stored = objective.layers(), objective.lowering.stored
        inputs = [*map(stored, range(len(objective.inputs)))]
        tensors = dict.fromkeys([*inputs, *(x for layer in layers for x in (*layer.inputs, layer.output))])
        wanted = [x for x in tensors if x.state is None and x.shape[0] % objective.batch == 0]
        signals: dict[Tensor, _Signal] = {}
        for x, array in read_tensors(compiled, wanted, step, uploads(objective.feeds, batch.examples.arrays)):
            values = array.reshape(objective.batch, -1)[:samples]
            spread = np.abs(values - (values[0] if samples > 1 else 0)).mean(dtype=float)
            signals[x] = _Signal(float(np.abs(values).max()), float(spread))

        # Dropout makes even a constant vary, so a tensor counts only if the input's variety reaches it.
        alive = {x for x in inputs if signals[x].spread}
        self.passages: list[_Passage] = []
        for layer in layers:
            sources = [signals[x] for x in layer.inputs if x in alive]
            if sources and layer.output in signals:
                self.passages.append(_Passage(layer.call.name, max(sources), signals[layer.output]))
                if signals[layer.output].spread:
                    alive.add(layer.output)
        program, tape = objective.bound
        ends = (tape.scores.get(number, number) for number in program.outputs)
        outputs = [x for number in ends for x in objective.sources(number) if x in signals]
        self.is_dead = alive.isdisjoint(outputs) and any(not way.after.spread for way in self.passages)
        scale = max(1, *(signals[x].peak for x in inputs), *(float(np.abs(y).max()) for y in batch.targets))
        self.is_huge = bool(self.passages) and any(signals[x].peak > _HUGE * scale for x in outputs)

    def culprit(self) -> str:
        if self.is_dead:
            layer = [way.layer for way in self.passages if not way.after.spread][-1]
            return f"layer '{layer}' gives the same for every sample, so nothing before it can learn"
        if self.is_huge:
            layer, before, after = max(self.passages, key=lambda way: way.after.peak / way.before.peak)
            return f"layer '{layer}' enlarges values the most, from {before.peak:.3g} to {after.peak:.3g}"
        if not self.passages:
            return "its input is the same for every sample"
        layer = min(self.passages, key=lambda way: way.after.spread / way.before.spread).layer
        return f"layer '{layer}' loses the most of what tells samples apart"


def check_health(trainer: Stepper, batch: Batch, at_once: bool = False, fall: Fall | None = None) -> None:
    """Raise if the network has died, exploded or collapsed. `at_once` waits for no further evidence."""
    vitals = trainer.log.vitals
    has_leapt = vitals.has_leapt(at_once)
    # Weights that start at zero pass nothing on until they have had a step.
    is_flat = vitals.is_flat(at_once) and trainer.steps > 0 and trainer.rate(trainer.steps - 1) > 0
    if not (has_leapt or is_flat or fall):
        return
    vitals.forget()
    scan, moment = _Scan(trainer, batch), f"after step {trainer.steps}"
    if has_leapt and scan.is_huge:
        symptom = f"exploded {moment}, with a loss of {vitals.loss:.3g} that began at {vitals.first_loss:.3g}"
    elif scan.is_dead and (is_flat or fall):
        symptom = f"died {moment}"
    elif fall:
        symptom = f"collapsed {moment}, from an accuracy of {fall.reached:.0%} or more to {fall.accuracy:.0%}"
    else:
        vitals.patience *= 1 if at_once else 2
        return
    raise DivergedError(f"the network has {symptom}: {scan.culprit()}. {_REMEDY}")
