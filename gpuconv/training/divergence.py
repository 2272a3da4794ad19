"""Finding the first layer that went non-finite.

The host hears of a failed batch many steps late. The device has by then kept a copy of that batch and has
updated no weight since (see ops/halting.py), so the batch can be run again with every tensor looked at.
"""

import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from gpuconv.compiler import Plan, Step
from gpuconv.compiler.fusion import prune
from gpuconv.errors import OutOfMemoryError
from gpuconv.gpu import Device
from gpuconv.graph import Array, Node, Tensor
from gpuconv.nn import Parameter
from gpuconv.nn.samples import Samples
from gpuconv.ops.halting import LARGEST_STATISTIC
from gpuconv.training.bundles import bundles
from gpuconv.training.objective import Objective

_WATCHED_BYTES = 128 << 20
_LARGEST_HALF = 65504
# No pixel format goes so high, so an input that does is more likely at fault than the learning rate.
_SUSPECT_INPUT = 1e6

_BAD_GRADIENTS = "the gradients stopped being finite"
_BAD_STATISTICS = "is the first whose batch statistics are out of range"
_USUAL_REMEDY = "Lower the learning rate, or scale the input with nn.Normalize."


class Repeatable(Protocol):
    """What it takes of a compiled step to run a batch again."""

    objective: Objective
    device: Device
    gradients: dict[Parameter, Tensor]
    is_mixed: bool


class Attempt(NamedTuple):
    """A batch that has been queued."""

    compiled: weakref.ref[Repeatable]
    """Weak, so that metrics which a user keeps hold no plan."""
    step: Step
    target_means: Mapping[Tensor, Array]
    moment: str
    """Its place in the run, as in "at step 12"."""


def explain(attempt: Attempt, loss: float) -> str:
    """The message for a batch that failed. Only what running it again shows is blamed."""
    symptom = _BAD_GRADIENTS if math.isfinite(loss) else f"the loss became {loss}"
    cause, remedy = "", _USUAL_REMEDY
    if compiled := attempt.compiled():
        batch = {feed.packed: copy.read() for feed, copy in compiled.objective.saved_batch.items()}
        with suppress(OutOfMemoryError):
            cause = _cause(compiled, attempt.step, {**batch, **attempt.target_means}, math.isfinite(loss))
        if cause.endswith(_BAD_STATISTICS) and math.isfinite(loss):
            symptom = "batch norm overflowed"
        remedy = _suspect_input(compiled) or remedy
    return f"{symptom} {attempt.moment}{cause and ': '}{cause}. {remedy}"


def _cause(compiled: Repeatable, step: Step, uploads: Mapping[Tensor, Samples], in_gradients: bool) -> str:
    objective = compiled.objective
    forward = set(prune(objective.graph.nodes, [objective.loss, *objective.statistics], assign=False))
    ends = [objective.loss, *objective.statistics, *(compiled.gradients.values() if in_gradients else ())]
    makers = {
        x: node
        for node in prune(objective.graph.nodes, ends, assign=False)
        for x in node.outputs
        if x is node.output or x in objective.statistics
    }
    for tensor, values in read_tensors(compiled, list(makers), step, uploads):
        node = makers[tensor]
        if tensor in objective.statistics and not (np.abs(values) < LARGEST_STATISTIC).all():
            return f"layer '{node.layer}' {_BAD_STATISTICS}"
        if not np.isfinite(values).all():
            return _fault_of(node, node in forward)
        if compiled.is_mixed and values.ndim == 4 and np.abs(values).max() > _LARGEST_HALF:
            return (
                f"layer '{node.layer}' is the first to pass {_LARGEST_HALF:,}, the limit of mixed precision"
            )
    return ""


def _fault_of(node: Node, is_forward: bool) -> str:
    if not is_forward:
        return f"layer '{node.layer}' is the first, going backward, to give NaN or infinity"
    if any(x.state and not np.isfinite(x.state.read()).all() for x in node.inputs):
        return f"the weights of layer '{node.layer}' already held NaN or infinity"
    if node.layer == "loss":
        return "the model's output is finite, but the loss of it is not"
    return f"layer '{node.layer}' is the first to give NaN or infinity"


def read_tensors(
    compiled: Repeatable, tensors: Sequence[Tensor], step: Step, uploads: Mapping[Tensor, Samples]
) -> Iterator[tuple[Tensor, Array]]:
    """A few at a time, because the device may have little room beside the step's own plan."""
    for bundle in bundles(tensors, lambda x: x.nbytes, _WATCHED_BYTES):
        plan = Plan(compiled.objective.graph, bundle, compiled.device)
        plan.run(step, uploads)
        yield from ((x, plan.read(x)) for x in bundle)
        del plan


def _suspect_input(compiled: Repeatable) -> str | None:
    objective = compiled.objective
    names = "x" * len(objective.spec.inputs) + "y" * len(objective.spec.targets)
    for name, spec, copy in zip(names, chain(*objective.spec), objective.saved_batch.values(), strict=True):
        if not spec.is_bytes and (peak := np.abs(copy.read()).max()) > _SUSPECT_INPUT:
            return f"That batch's {name} holds a value of size {peak:.3g}: repair or scale the data."
    return None
