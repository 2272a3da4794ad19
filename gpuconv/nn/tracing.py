"""Running `forward` on stand-ins, once, to get the model's program; and binding that to an input's size."""

import inspect
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuconv.errors import Error
from gpuconv.graph import Shape
from gpuconv.nn.recent import Recent
from gpuconv.nn.tape import Tape
from gpuconv.nn.traced import Traced, record
from gpuconv.nn.tree import ModuleTree
from gpuconv.primitives.base import Value, ancestors
from gpuconv.primitives.rearranging import Channels
from gpuconv.primitives.reductions import spans_samples
from gpuconv.primitives.sizes import BATCH, NeedsExactBatchError
from gpuconv.program.program import Call, Program
from gpuconv.program.replaying import Replay


class Bound(NamedTuple):
    """A model's program on a tape, where each instruction has its Value."""

    program: Program
    tape: Tape

    @property
    def outputs(self) -> list[Value]:
        return [*map(self.tape.value, self.program.outputs)]

    def calls(self) -> list[Call]:
        """Those that give one tensor, which is neither a size nor a constant."""
        calls = (call for call in self.program.calls if len(call.outputs) == 1)
        return [call for call in calls if not self.tape.value(call.outputs[0]).is_known]


@dataclass
class _Traces:
    """What `forward` read is fixed in its program, so every batch size, trainer and file gets the same."""

    programs: Recent[Program] = field(default_factory=lambda: Recent(8))
    exact_batch: int = 1
    """The last at which a program that needs one was bound."""


_traces: dict[int, _Traces] = {}
_tracing = threading.RLock()


def _traces_of(model: ModuleTree) -> _Traces:
    if id(model) not in _traces:
        _traces[id(model)] = _Traces()
        weakref.finalize(model, _traces.pop, id(model))
    return _traces[id(model)]


def bind(
    model: ModuleTree, samples: Sequence[Shape], batch: int = BATCH, tolerates_mixing: bool = False
) -> Bound:
    """Given one sample's shape for each input. With a symbolic batch, it may raise NeedsExactBatchError."""
    shapes = [(batch, *shape) if model.is_batched else tuple(shape) for shape in samples]
    with _tracing:
        traces = _traces_of(model)
        if batch != BATCH:
            traces.exact_batch = batch
        for program in reversed(traces.programs.entries.values()) if traces.programs.is_current() else ():
            try:
                return _replayed(model, program, shapes, tolerates_mixing)
            except NeedsExactBatchError:
                raise
            except Error:
                # It may hold only for other sizes. If the input is wrong, forward will say where.
                continue
        bound = _traced(model, shapes, tolerates_mixing)
        traces.programs.add(bound.program, model, lambda: bound.program)
        return bound


def bind_any_batch(
    model: ModuleTree, samples: Sequence[Shape] | None = None, tolerates_mixing: bool = False
) -> Bound:
    """For a look at a model, by default at its own `input_shapes`."""
    samples = samples or model.input_shapes or ()
    with suppress(NeedsExactBatchError):
        return bind(model, samples, BATCH, tolerates_mixing)
    return bind(model, samples, _traces_of(model).exact_batch)


def mixes_samples(model: ModuleTree, samples: Sequence[Shape]) -> bool:
    """Whether a sample's result can depend on the others in its batch, even in evaluation mode."""
    try:
        return not model.is_batched or any(
            map(spans_samples, ancestors(filter(None, bind(model, samples).tape.values)))
        )
    except NeedsExactBatchError:
        return True


def program_of(model: ModuleTree) -> Program:
    """A model that has never run is traced with no shapes."""
    if model.input_shapes is None:
        return _traced(model, [None] * model.input_count(), False).program
    return bind_any_batch(model, tolerates_mixing=True).program


def tape_for(model: ModuleTree, tolerates_mixing: bool = False) -> Tape:
    tape = Tape(tolerates_mixing)
    adopt(tape, model)
    return tape


def adopt(tape: Tape, model: ModuleTree, prefix: str = "") -> None:
    """Take a module's layers and parameters as those of the model that is being traced."""
    for path, module in model.named_modules(prefix):
        if tape.paths.setdefault(id(module), path) != path:
            tape.shared_paths.add(tape.paths[id(module)])
    for parameter, name in model.parameter_names().items():
        tape.parameter_names.setdefault(parameter, f"{prefix}.{name}".removeprefix("."))


def _replayed(model: ModuleTree, program: Program, shapes: Sequence[Shape], tolerates_mixing: bool) -> Bound:
    tape = tape_for(model, tolerates_mixing)
    outputs = Replay(tape, program, dict(model.named_parameters())).run(
        program.whole, [*map(tape.input, shapes)]
    )
    return Bound(tape.program(outputs, program.returns_tuple, program.is_batched), tape)


def _traced(model: ModuleTree, shapes: Sequence[Shape | None], tolerates_mixing: bool) -> Bound:
    tape, name = tape_for(model, tolerates_mixing), model.describe().kind
    # Held so that no module that forward makes can take the id of one that it drops.
    _held = list(model.named_modules())
    inputs = [Traced(tape, tape.input(shape)) for shape in shapes]
    try:
        inspect.signature(model.forward).bind(*inputs)
    except TypeError as error:
        raise Error(f"{name}.forward cannot take {len(inputs)} input(s): {error}") from None
    with tape.active():
        if model.channels_first:
            inputs[0] = record(Channels, inputs[0], axis=1, is_hint=True)
        result = model(*inputs)
        outputs = result if isinstance(result, tuple | list) else [result]
        if not outputs or not all(isinstance(output, Traced) for output in outputs):
            raise Error(f"{name}.forward must return a tensor or a tuple of tensors")
        numbers = [output.number_on(tape) for output in outputs]
    return Bound(tape.program(numbers, not isinstance(result, Traced), model.is_batched), tape)
