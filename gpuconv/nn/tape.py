"""The program that is being traced, and how Python's objects become its operands."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuconv.errors import Error
from gpuconv.primitives.base import Numbers, Primitive, Value
from gpuconv.primitives.rearranging import Reshape
from gpuconv.primitives.selecting import Concat
from gpuconv.primitives.weights import Weights
from gpuconv.program.program import Instruction
from gpuconv.program.recording import Recorder
from gpuconv.text import printable

_LIBRARIES = tuple(
    str(Path(file).parent) for file in (Path(__file__).parent, np.__file__, traceback.__file__)
)

_current: ContextVar["Tape | None"] = ContextVar("tape", default=None)


class Symbol(ABC):
    """What stands for a value of the program: a tensor, a parameter or a size."""

    @abstractmethod
    def number_on(self, tape: "Tape") -> int: ...


class TargetMean(NamedTuple):
    """An input that the host works out from all of a batch's labels, of which one rank sees only a part."""

    number: int
    target: int
    function: Callable[[Numbers], float]


class Tape(Recorder):
    def __init__(self, tolerates_mixing: bool = False) -> None:
        super().__init__(tolerates_mixing)
        self.identity = object()
        """Tensors hold this and not the tape, so one that a model keeps makes no cycle."""
        self.shared_paths: set[str] = set()
        """The first path of each module that has several."""
        self.paths: dict[int, str] = {}
        """Of each of the model's modules, by its id."""
        self.overwritten: dict[int, int] = {}
        """As in PyTorch, whoever uses a tensor after an in-place layer sees that layer's result."""
        self.targets: list[int] = []
        """Set once the model has run and a loss is being traced, as are the three below."""
        self.target_means: list[TargetMean] = []
        self.metrics: dict[str, int] = {}
        self.scores: dict[int, int] = {}
        """For an output that a file ends with a softmax, what that softmax was given."""

    @contextmanager
    def active(self) -> Iterator[None]:
        """An Error inside ends with the line of the user's code that caused it."""
        token = _current.set(self)
        try:
            yield
        except Error as error:
            if line := users_line(traceback.extract_tb(error.__traceback__)):
                error.args = (f"{error} ({line})",)
            raise
        finally:
            _current.reset(token)

    @property
    def in_layer(self) -> bool:
        return any(call.is_layer for call in self.open_calls)

    def parameter(self, weights: Weights) -> int:
        if weights not in self.parameter_names:
            if not self.targets:
                raise Error(
                    "a layer with weights is called in forward but is not part of the model. "
                    "Create it in __init__ and keep it in an attribute."
                )
            if not weights.frozen:
                raise Error(
                    "the loss uses weights that are not the model's. To train them, make them attributes of "
                    "the model. To leave them as they are, call freeze() on their module."
                )
            self.parameter_names[weights] = f"loss.{len(self.parameter_names)}"
        return super().parameter(weights)

    def number_of(self, operand: object) -> int:
        if isinstance(operand, Symbol):
            return operand.number_on(self)
        if not isinstance(operand, np.ndarray):
            raise Error(f"it takes traced tensors, not {type(operand).__name__}")
        return self.constant(operand)

    def record(
        self, primitive: type[Primitive], *operands: object, origin: str = "", **attributes: Any
    ) -> int:
        """An attribute may be a Symbol, or a list that holds some, if that follows from sizes."""
        inputs = tuple(map(self.number_of, operands))
        sized = {name: self._packed(value) for name, value in attributes.items() if _is_symbolic(value)}
        plain = {name: _plain(value) for name, value in attributes.items() if name not in sized}
        return self.apply(Instruction(primitive.name, inputs, plain, sized, origin))

    def peek(self, operand: Symbol) -> Value | None:
        """For checks alone: nothing that is recorded may depend on it."""
        return self.values[operand.number_on(self)]

    def _packed(self, attribute: Any) -> int:
        if isinstance(attribute, Symbol):
            return attribute.number_on(self)
        parts = [
            self.record(Reshape, part if isinstance(part, Symbol) else np.asarray(part), shape=(1,))
            for part in attribute
        ]
        return self.apply(Instruction(Concat.name, tuple(parts), {"axis": 0}))


def current_tape() -> Tape:
    if (tape := _current.get()) is None:
        raise Error(
            "tensors and modules can be used only inside forward, a loss or a metric. "
            "To run a model on arrays, use model.predict(x). To read a parameter, use its numpy()."
        )
    return tape


def users_line(frames: Sequence[traceback.FrameSummary]) -> str:
    """The innermost that is not in gpuconv, NumPy or Python's own modules."""
    frame = next((frame for frame in reversed(frames) if not _is_library(frame.filename)), None)
    return (
        printable(f"{Path(frame.filename).name}, line {frame.lineno}: {frame.line}".rstrip(": "))
        if frame
        else ""
    )


def _is_library(file: str) -> bool:
    own, numpy, standard = _LIBRARIES
    return (
        Path(file).is_relative_to(own)
        or Path(file).is_relative_to(numpy)
        or str(Path(file).parent) == standard
    )


def _is_symbolic(attribute: object) -> bool:
    return (
        any(map(_is_symbolic, attribute))
        if isinstance(attribute, list | tuple)
        else isinstance(attribute, Symbol)
    )


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, np.ndarray | np.generic):
        attribute = attribute.tolist()
    return tuple(map(_plain, attribute)) if isinstance(attribute, list | tuple | range) else attribute
