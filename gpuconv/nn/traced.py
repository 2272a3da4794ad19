"""Tensor expressions: what `forward`, a loss and a metric can do with what they are given."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from numbers import Integral, Real
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.arguments import whole
from gpuconv.errors import Error
from gpuconv.graph import ceil_div
from gpuconv.nn.samples import real_array
from gpuconv.nn.size import Size
from gpuconv.nn.tape import Symbol, Tape, current_tape, users_line
from gpuconv.ops.functions import FUNCTIONS, LARGEST
from gpuconv.primitives import elementwise, host, products, rearranging, reductions, selecting
from gpuconv.primitives.base import Primitive, SomeAxes, Value
from gpuconv.primitives.sizes import NeedsExactBatchError, batch_axis, holds_samples, shape_text
from gpuconv.text import join

Dims = int | Sequence[int] | None
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_INSTEAD = {
    "max": "Use amax or argmax, or nn.maximum for two tensors.",
    "min": "Use amin, or nn.minimum for two tensors.",
    "item": "To follow a number during training, give it to Trainer(metrics=...).",
    "numpy": "To see a tensor, return it from forward, or use model.feature_maps.",
    "masked_fill": "Use nn.where(mask, value, x).",
    "norm": "Use (x * x).sum(dim).sqrt().",
    "backward": "A Trainer takes the gradients.",
    "astype": "All tensors are float32.",
    "to": "All tensors are float32, on the trainer's device.",
}


class _UnknownAttributeError(Error, AttributeError):
    pass


def nested(value: object) -> Iterator[Any]:
    """What lists, tuples and dicts hold, however deep."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nested(item)
    else:
        yield value


def operation(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Outside a layer, each use counts as a layer of its own, with a name in errors and in the viewer."""
    name = function.__name__.strip("_")

    @wraps(function)
    def named(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return as_layer(name, lambda: function(*arguments, **options), [arguments, options])

    return named


def as_layer(name: str, compute: Callable[[], Result], inputs: object) -> Result:
    tape = current_tape()
    if tape.in_layer:
        return compute()
    kind = name.title().replace("_", "")
    return called(tape, (join(tape.scope, name), kind, None, True), compute, inputs)


def called(
    tape: Tape, about: tuple[str, str, str | None, bool], compute: Callable[[], Result], inputs: object
) -> Result:
    """Record what `compute` does as a Call. `about` is its name, kind, module and `is_layer`."""
    numbers = [x.number_on(tape) for x in nested(inputs) if isinstance(x, Traced)]
    with tape.calling(*about, numbers) as call:
        call.has_arguments = len(numbers) < len([*nested(inputs)])
        call.is_shared = about[2] in tape.shared_paths
        result = compute()
        call.outputs = [x.number_on(tape) for x in nested(result) if isinstance(x, Traced)]
        call.returns_tuple, given = not isinstance(result, Traced), call.outputs
    # The call made a copy of any output that is one of its inputs.
    return (
        cast("Result", Traced(tape, call.outputs[0]))
        if call.outputs != given and not call.returns_tuple
        else result
    )


def record(primitive: type[Primitive], *operands: Any, **attributes: Any) -> "Traced":
    """Add a primitive to the program. Numbers and arrays among the operands become constants."""
    tape = current_tape()
    return Traced(tape, tape.record(primitive, *map(_operand, operands), **attributes))


def apply(function: str, *operands: Any) -> "Traced":
    """A row of the table of elementwise functions."""

    def compute() -> Traced:
        _check_alignment(operands)
        origin = "" if FUNCTIONS[function].gradients else _origin()
        return record(elementwise.Elementwise, *operands, function=function, origin=origin)

    return as_layer(function, compute, operands)


def _origin() -> str:
    return users_line(traceback.extract_stack(limit=16))


def _operand(operand: Any) -> Any:
    if isinstance(operand, Symbol):
        return operand
    if not isinstance(operand, Real | np.ndarray | np.generic | list | tuple):
        raise Error(f"it takes traced tensors, NumPy arrays and numbers, not {type(operand).__name__}")
    with np.errstate(over="ignore"):
        array = real_array("a constant", cast("ArrayLike", operand)).astype(np.float32)
    if np.isnan(array).any():
        raise Error("a constant must not hold NaN")
    return array


def _check_alignment(operands: Sequence[Any]) -> None:
    values = [value for x in operands if isinstance(x, Traced) and (value := current_tape().peek(x))]
    batched = [value for value in values if batch_axis(value.shape) == 0]
    if len({value.rank for value in batched}) > 1:
        raise Error(
            f"shapes {' and '.join(shape_text(value.shape) for value in batched)} differ in their axes, "
            "so broadcasting would pair the batch with another axis. Add the missing axes, as in y[:, None]."
        )


def _axes(dim: Dims) -> SomeAxes:
    return "0:" if dim is None else tuple(dim) if isinstance(dim, Sequence) else (dim,)


def _sizes(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """PyTorch takes both f(2, 3) and f((2, 3))."""
    return tuple(given[0]) if len(given) == 1 and isinstance(given[0], Sequence) else given


def _binary(function: str, is_reflected: bool = False) -> Callable[[Any, Any], "Traced"]:
    return lambda self, other: apply(function, *((other, self) if is_reflected else (self, other)))


def _unary(function: str) -> Callable[[Any], "Traced"]:
    return lambda self: apply(function, self)


class Expression(Symbol):
    """The operators and methods that tensors and parameters share. They are PyTorch's.

    `dim` counts the axes as you see them, so an image's channels are -1. Comparisons give 1 and 0.
    """

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __mod__, __rpow__ = _binary("remainder"), _binary("pow", True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __and__ = __rand__ = _binary("logical_and")
    __or__ = __ror__ = _binary("logical_or")
    __invert__, __neg__ = _unary("logical_not"), _unary("neg")
    __abs__ = abs = _unary("abs")
    exp, log, sqrt, rsqrt, square = map(_unary, ("exp", "log", "sqrt", "rsqrt", "square"))
    sigmoid, tanh, relu, erf, floor, ceil = map(_unary, ("sigmoid", "tanh", "relu", "erf", "floor", "ceil"))

    def pow(self, exponent: Any) -> "Traced":
        is_plain = isinstance(exponent, int | float)
        special = (
            {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}.get(exponent) if is_plain else None
        )
        return apply(special, self) if special else apply("pow", self, exponent)

    __pow__ = pow  # noqa: A003

    @operation
    def clamp(self, min: Any = None, max: Any = None) -> "Traced":  # noqa: A002
        low, high = -LARGEST if min is None else min, LARGEST if max is None else max
        if isinstance(low, int | float) and isinstance(high, int | float):
            return apply("clamp", self, *np.clip([low, high], -LARGEST, LARGEST))
        return apply("minimum", apply("maximum", self, low), high)

    clip = clamp

    @operation
    def matmul(self, other: Any) -> "Traced":
        return record(products.Matmul, self, other)

    __matmul__ = matmul

    def __rmatmul__(self, other: Any) -> "Traced":
        return Expression.matmul(other, self)

    @operation
    def softmax(self, dim: int) -> "Traced":
        return record(reductions.Softmax, self, axes=(dim,))

    @operation
    def log_softmax(self, dim: int) -> "Traced":
        return record(reductions.Softmax, self, axes=(dim,), logarithm=True)

    @operation
    def sum(self, dim: Dims = None, keepdim: bool = False) -> "Traced":
        return record(reductions.Reduce, self, operation="sum", axes=_axes(dim), keepdim=keepdim)

    @operation
    def mean(self, dim: Dims = None, keepdim: bool = False) -> "Traced":
        return record(reductions.Reduce, self, operation="mean", axes=_axes(dim), keepdim=keepdim)

    @operation
    def amax(self, dim: Dims = None, keepdim: bool = False) -> "Traced":
        return record(reductions.Reduce, self, operation="max", axes=_axes(dim), keepdim=keepdim)

    @operation
    def amin(self, dim: Dims = None, keepdim: bool = False) -> "Traced":
        return record(reductions.Reduce, self, operation="min", axes=_axes(dim), keepdim=keepdim)

    @operation
    def var(
        self, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: int | None = None
    ) -> "Traced":
        correction = int(unbiased) if correction is None else correction
        return record(reductions.Variance, self, axes=_axes(dim), keepdim=keepdim, correction=correction)

    @operation
    def std(
        self, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: int | None = None
    ) -> "Traced":
        return self.var(dim, unbiased, keepdim, correction=correction).sqrt()

    @operation
    def argmax(self, dim: int | None = None, keepdim: bool = False) -> "Traced":
        x = self.flatten() if dim is None else self
        return record(
            reductions.ArgMax, x, axis=dim or 0, keepdim=keepdim and dim is not None, origin=_origin()
        )

    @operation
    def reshape(self, *shape: Any) -> "Traced":
        return record(rearranging.Reshape, self, shape=_sizes(shape))

    view = reshape

    @operation
    def permute(self, *dims: Any) -> "Traced":
        return record(rearranging.Permute, self, order=_sizes(dims))

    @operation
    def transpose(self, *dims: int) -> "Traced":
        if len(dims) != 2:
            raise Error("it swaps two axes, as in PyTorch. To order them all, use permute.")
        return record(rearranging.Transpose, self, axes=dims)

    @property
    def T(self) -> "Traced":  # noqa: N802
        return as_layer("transpose", lambda: record(rearranging.Permute, self, order="reversed"), self)

    @property
    def mT(self) -> "Traced":  # noqa: N802
        return self.transpose(-2, -1)

    @operation
    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "Traced":
        return record(rearranging.Flatten, self, start=start_dim, end=end_dim)

    @operation
    def squeeze(self, dim: Dims = None) -> "Traced":
        return record(rearranging.Squeeze, self, axes=None if dim is None else _axes(dim))

    @operation
    def unsqueeze(self, dim: int) -> "Traced":
        return record(rearranging.Unsqueeze, self, axes=(dim,))

    @operation
    def expand(self, *sizes: Any) -> "Traced":
        return record(rearranging.Expand, self, shape=_sizes(sizes))

    @operation
    def expand_as(self, other: "Expression") -> "Traced":
        return record(rearranging.Expand, self, shape=record(host.Shape, other))

    @operation
    def repeat(self, *repeats: Any) -> "Traced":
        return record(rearranging.Tile, self, repeats=_sizes(repeats))

    def chunk(self, chunks: int, dim: int = 0) -> tuple["Traced", ...]:
        if (value := current_tape().peek(self)) and not holds_samples(length := value.shape[value.axis(dim)]):
            size = ceil_div(length, whole("chunks", chunks))
            # As in PyTorch, an axis that is too short gives fewer.
            if ceil_div(length, size) < chunks:
                return self.split((cast("Traced", self).shape[dim] + chunks - 1) // chunks, dim)
        return tuple(self._part("chunk", axis=dim, index=index, parts=chunks) for index in range(chunks))

    def split(self, split_size: Any, dim: int = 0) -> tuple["Traced", ...]:
        sizes = split_size
        if not isinstance(sizes, Sequence):
            length = cast("Traced", self).shape[dim]
            count = int((length + split_size - 1) // split_size)
            sizes = [*[split_size] * (count - 1), length - split_size * (count - 1)]
        return tuple(
            self._part("split", axis=dim, index=at, parts=len(sizes), sizes=sizes) for at in range(len(sizes))
        )

    def _part(self, name: str, **attributes: Any) -> "Traced":
        return as_layer(name, lambda: record(selecting.Split, self, **attributes), self)

    @operation
    def gather(self, dim: int, index: Any) -> "Traced":
        return record(selecting.Gather, self, index, axis=dim)

    @operation
    def detach(self) -> "Traced":
        return record(elementwise.Detach, self, origin=_origin())

    def float(self) -> Any:
        """All tensors are float32, labels and masks too, so this changes nothing."""
        return self

    long = contiguous = float  # noqa: A003

    def __getitem__(self, index: Any) -> "Traced":
        return as_layer(
            "slice", lambda: _indexed(self, index if isinstance(index, tuple) else (index,)), self
        )

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise Error("a tensor cannot be changed in place. Make a new one, with nn.where or nn.concat.")

    def __iter__(self) -> Iterator["Traced"]:
        return (self[index] for index in range(cast("Traced", self).shape[0]))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "Traced":
        """Lets a NumPy array or number stand on the left of an operator."""
        name = {"power": "pow", "bitwise_and": "logical_and", "bitwise_or": "logical_or"}.get(
            ufunc.__name__, ufunc.__name__
        )
        if name == "matmul":
            return Expression.matmul(*operands)
        if method != "__call__" or options or name not in FUNCTIONS or len(operands) < 2:
            raise Error(
                f"NumPy's {ufunc.__name__} cannot take a traced tensor. Use its own methods, as in x.exp()."
            )
        return apply(name, *operands)

    @classmethod
    def __torch_function__(cls, function: Any, *arguments: Any, **options: Any) -> NoReturn:
        raise Error(
            f"PyTorch's {function.__name__} cannot take a traced tensor. Use its own methods and gpuconv.nn."
        )


class Traced(Expression):
    """What `forward`, a loss and a metric get in place of an array. It has a shape, and no numbers."""

    def __init__(self, tape: Tape, number: int) -> None:
        self._tape, self._number = tape.identity, number

    def number_on(self, tape: Tape) -> int:
        if tape.identity is not self._tape:
            raise Error(
                "forward uses a tensor that was kept from an earlier call. It is traced only once, "
                "so compute everything from its arguments."
            )
        number = self._number
        while number in tape.overwritten:
            number = tape.overwritten[number]
        return number

    def bound(self) -> Value:
        tape = current_tape()
        if (value := tape.peek(self)) is not None:
            return value
        if tape.values[0] is not None:
            raise NeedsExactBatchError
        raise Error("forward reads a tensor's shape, so run the model on one batch before saving it")

    @property
    def ndim(self) -> int:
        rank = self.bound().rank
        current_tape().record(host.ExpectShape, self, sizes=(None,) * rank)
        return rank

    @property
    def shape(self) -> tuple[Any, ...]:
        """Its sizes stay symbolic in arithmetic, `reshape` and `expand`, so a model serves all inputs."""

        def size(axis: int) -> Size:
            def record_size(tape: Tape) -> int:
                return tape.record(selecting.Take, record(host.Shape, self), np.asarray(axis), axis=0)

            return Size.of(self.bound().shape[axis], record_size)

        return tuple(map(size, range(self.ndim)))

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    __eq__ = _binary("equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __ne__(self, other: Any) -> "Traced":  # type: ignore[override]
        return as_layer("not_equal", lambda: ~apply("equal", self, other), [self, other])

    def __len__(self) -> int:
        return int(self.shape[0])

    def _has_no_value(self, *arguments: object, **options: object) -> NoReturn:
        raise Error(
            "forward is traced once, with no numbers, so it cannot branch on a tensor's value or convert "
            "it. Use nn.where(condition, a, b) and the tensor's own methods, or decide outside the model."
        )

    __bool__ = __float__ = __int__ = __array__ = _has_no_value

    def __getattr__(self, name: str) -> NoReturn:
        remedy = _INSTEAD.get(name, "docs/expressions.md lists what it has.")
        raise _UnknownAttributeError(f"a traced tensor has no {name!r}. {remedy}")

    def __reduce__(self) -> tuple[object, ...]:
        """One that `forward` left in an attribute means nothing to a copy of the model, which gets None."""
        return type(None), ()


def _indexed(x: Expression, index: tuple[Any, ...]) -> Traced:
    """Items before an ellipsis count axes from the front, and those after it from the back."""
    ellipses = [at for at, item in enumerate(index) if item is Ellipsis]
    if len(ellipses) > 1 or sum(isinstance(item, list | np.ndarray) for item in index) > 1:
        raise Error("an index takes one ellipsis and one list at most. Index in two steps, or use gather.")
    front, back = (index[: ellipses[0]], index[ellipses[0] + 1 :]) if ellipses else (index, ())
    y = record(rearranging.Identity, x)
    # In this order, no item changes the axis of one that is still to come.
    for at, item in enumerate(back):
        y = _picked(y, item, -1 - sum(other is not None for other in back[at + 1 :]))
    for at, item in reversed(list(enumerate(front))):
        y = _picked(y, item, sum(other is not None for other in front[:at]))
    return y


def _picked(x: Traced, item: Any, axis: int) -> Traced:
    if item is None:
        return x.unsqueeze(axis)
    if isinstance(item, slice):
        bounds = {
            "starts": [item.start],
            "stops": [item.stop],
            "steps": [1 if item.step is None else item.step],
        }
        return record(selecting.Slice, x, axes=(axis,), **bounds)
    if isinstance(item, bool) or not isinstance(item, Integral | list | np.ndarray):
        raise Error(
            "an index takes whole numbers, slices, None, an ellipsis and a list. "
            "To pick by a tensor use gather, and in place of a mask nn.where."
        )
    tape = current_tape()
    return Traced(
        tape, tape.record(selecting.Take, x, item if isinstance(item, Size) else np.asarray(item), axis=axis)
    )
