"""What a primitive is, and the Value that binding one to its inputs gives."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field

from gpuconv.errors import Error
from gpuconv.graph import Graph, Shape, State, Tensor
from gpuconv.ops.shape import reshape
from gpuconv.primitives.sizes import (
    NeedsExactBatchError,
    at_batch,
    batch_axis,
    check_shape,
    holds_samples,
    shape_text,
)
from gpuconv.primitives.weights import Weights

Numbers = NDArray[Any]
Order = tuple[int, ...]
"""The logical axis that lies at each place of a stored tensor."""

OneAxis = int | Literal["channels"]
SomeAxes = tuple[int, ...] | Annotated[str, Field(pattern=r"^(channels|spatial|-?\d{1,2}:)$")]
""""spatial" is all but the batch and the channels, and "1:" is all from axis 1 on."""
Real = Annotated[float, Field(gt=-3.5e38, lt=3.5e38)]
Count = Annotated[int, Field(ge=1, le=1 << 24)]

PRIMITIVES: dict[str, type["Primitive"]] = {}
"""By the names that files use."""


class Primitive(BaseModel):
    """An operation whose fields are its attributes. It holds for inputs of any size.

    Binding one gives a Value of either its own or, if it is a composition, of other primitives.
    Only those that stand in a Value are laid out, lowered and exported.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: ClassVar[str]
    fold: ClassVar[Callable[..., Any] | None] = None
    """(value, *arrays) -> the result, on the host, if the inputs are all sizes and constants."""
    broadcasts: ClassVar[bool] = True
    """Whether an input of size 1 on axis 0 serves for every sample."""
    operands: ClassVar[int | None] = None
    """How many of its inputs have the result's axes, if not all. The others are weights."""
    is_guard: ClassVar[bool] = False
    """It only checks, so it stays although nothing uses its result."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        if hasattr(cls, "bind"):
            PRIMITIVES[cls.name] = cls

    @property
    def folds(self) -> bool:
        return self.fold is not None

    def orders(self, value: "Value", found: Sequence[Order], channels_first: bool) -> Sequence[Order]:
        """How it wants each input stored, given how they are. The result is stored as the first is.

        By default any order will do, so all follow the input that would cost the most to move.
        """

        def cost(index: int) -> tuple[int, bool]:
            x = value.inputs[index]
            return math.prod(x.shape), x.channel_axis is not None

        return [found[max(range(len(found)), key=cost)]] * len(found)

    def lower(self, context: "Context", value: "Value") -> Tensor:
        raise NotImplementedError


class Leaf(Primitive):
    """Stands in the Value of an input, of weights and of a constant."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a program whose sizes are bound. Its axes are in the order that the user sees."""

    primitive: Primitive
    inputs: tuple["Value", ...]
    shape: Shape
    axes: tuple[int, ...] = ()
    """Those that the primitive works along. Passes that move axes renumber them."""
    channel_axis: int | None = None
    """Known once a layer has made the channels, or a file has said where they are."""
    source: Weights | Numbers | None = None

    @classmethod
    def of(
        cls,
        primitive: Primitive,
        inputs: Sequence["Value"],
        shape: Sequence[int],
        axes: Sequence[int] = (),
        channel_axis: int | None = None,
    ) -> "Value":
        value = cls(primitive, tuple(inputs), tuple(map(int, shape)), tuple(axes), channel_axis)
        check_shape(value.shape)
        if min(value.shape, default=1) < 1 and not value.is_known:
            raise Error(f"it keeps nothing of {shape_text(inputs[0].shape)}, and tensors cannot be empty")
        if not value.is_known and any(x.is_known and 0 in x.shape for x in inputs):
            raise Error("one of its inputs is empty")
        if not value.is_known and any(x.is_known and counts_samples(x.array) for x in inputs):
            raise NeedsExactBatchError("it computes with the batch size")
        return value

    @classmethod
    def constant(cls, array: ArrayLike) -> "Value":
        numbers = np.asarray(array)
        check_shape(numbers.shape)
        return cls(Leaf(), (), numbers.shape, source=numbers)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def channels(self) -> int:
        """The axis that image layers take for the channels: the last, unless it is known to be another."""
        return self.rank - 1 if self.channel_axis is None else self.channel_axis

    @cached_property
    def is_known(self) -> bool:
        """Whether it follows from sizes and constants alone, and is worked out on the host."""
        if isinstance(self.primitive, Leaf):
            return isinstance(self.source, np.ndarray)
        return (
            self.primitive.folds and batch_axis(self.shape) is None and all(x.is_known for x in self.inputs)
        )

    @cached_property
    def array(self) -> Numbers:
        if isinstance(self.source, np.ndarray):
            return self.source
        assert self.primitive.fold is not None
        # Constants overflow as they would on the device.
        with np.errstate(all="ignore"):
            return np.asarray(self.primitive.fold(self, *(x.array for x in self.inputs)))

    def axis(self, axis: OneAxis) -> int:
        if axis == "channels" and self.rank:
            return self.channels
        if axis == "channels" or not -self.rank <= axis < self.rank:
            raise Error(f"axis {axis} is not an axis of {shape_text(self.shape)}")
        return axis % self.rank

    def some_axes(self, axes: SomeAxes) -> tuple[int, ...]:
        if axes == "spatial":
            return tuple(axis for axis in range(1, self.rank) if axis != self.channels)
        if axes == "channels":
            return (self.axis("channels"),)
        if isinstance(axes, str):
            return tuple(range(0 if axes == "0:" else self.axis(int(axes[:-1])), self.rank))
        if len(set(counted := tuple(map(self.axis, axes)))) < len(counted):
            raise Error(f"axes {list(axes)} name an axis twice")
        return counted

    def keep_samples_apart(self, *axes: int) -> None:
        """Call it with the axes along which padding would change the result."""
        if batch_axis(self.shape) in axes:
            raise NeedsExactBatchError


def ancestors(values: Iterable[Value]) -> list[Value]:
    """These and all that they are computed from, each after its inputs."""
    done: dict[Value, None] = {}
    waiting = list(values)[::-1]
    while waiting:
        if missing := [x for x in waiting[-1].inputs if x not in done]:
            waiting += reversed(missing)
        else:
            done[waiting.pop()] = None
    return list(done)


def counts_samples(array: Numbers) -> bool:
    """Whether these are sizes, one of which is the symbolic batch size."""
    return array.dtype == np.int64 and array.size < 64 and any(map(holds_samples, array.ravel().tolist()))


def plain_order(value: Value) -> Order:
    return tuple(range(value.rank))


def with_last(order: Order, axis: int) -> Order:
    return (*(other for other in order if other != axis), axis)


@dataclass
class Context:
    """What a primitive needs to add its ops to a graph. Its Values' axes are in their stored order."""

    graph: Graph
    batch: int
    training: bool
    is_padded: bool
    """A run may have fewer real samples than `batch`."""
    tensors: dict[Value, Tensor] = field(default_factory=dict)
    shared: dict[object, tuple[Tensor, ...]] = field(default_factory=dict)
    """For an op whose outputs are several Values."""
    random_streams: int = 0

    def shape(self, value: Value) -> Shape:
        """A tensor has at least one axis, and each sample has rows of its own."""
        return at_batch(value.shape, self.batch) + (1,) * (value.rank == (batch_axis(value.shape) == 0))

    def tensor(self, value: Value) -> Tensor:
        if value not in self.tensors:
            if value.is_known:
                made = self.graph.state(State(value.array.reshape(self.shape(value))))
            elif isinstance(value.source, Weights):
                made = self.graph.state(value.source)
            else:
                made = value.primitive.lower(self, value)
            self.tensors[value] = reshape(self.graph, made, self.shape(value))
        return self.tensors[value]

    def inputs(self, value: Value) -> list[Tensor]:
        return [*map(self.tensor, value.inputs)]

    def by_sample(self, value: Value) -> Tensor:
        """With exactly one entry on axis 0 for each sample, or one in all if it has no samples there."""
        x = self.tensor(value)
        divides = batch_axis(value.shape) == 0 if self.is_padded else x.rows % self.batch == 0
        count = self.batch if divides else 1
        return x if x.shape[0] == count else reshape(self.graph, x, (count, x.rows // count, x.channels))
