"""What `shape` holds: numbers that remember how they follow from the input's size."""

import operator
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuconv.errors import Error
from gpuconv.nn.tape import Symbol, Tape, current_tape
from gpuconv.primitives.elementwise import Elementwise
from gpuconv.primitives.host import Cast, Expect
from gpuconv.primitives.sizes import holds_samples, shape_text


class Size(Symbol):
    """Arithmetic keeps it symbolic, so a saved model works it out anew for each input.

    Using it as a plain number, as `if` and `range` do, ties the saved model to inputs that give the same.
    """

    def __init__(self, hint: float, record: Callable[[Tape], int]) -> None:
        self._hint, self._record = hint, record

    @staticmethod
    def of(hint: float, record: Callable[[Tape], int]) -> "Size":
        return (WholeSize if isinstance(hint, int) else Size)(hint, record)

    def number_on(self, tape: Tape) -> int:
        return self._record(tape)

    def _fixed(self) -> Any:
        if isinstance(self._hint, int) and holds_samples(self._hint):
            raise Error(
                "the batch size differs from batch to batch, so it is no plain number. "
                "Use it in arithmetic, reshape or expand, or write -1 in its place."
            )
        current_tape().record(Expect, self, equals=self._hint)
        return self._hint

    def __float__(self) -> float:
        return float(self._fixed())

    def __int__(self) -> int:
        return int(self._fixed())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self._fixed())

    def __repr__(self) -> str:
        return shape_text([self._hint])[1:-1] if isinstance(self._hint, int) else repr(self._hint)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self._hint), (self._hint,)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Size):
            return _compared("equal", operator.eq, self - other, 0)
        return _compared("equal", operator.eq, self, other)

    def __lt__(self, other: Any) -> Any:
        return _compared("less", operator.lt, self, other)

    def __le__(self, other: Any) -> Any:
        return _compared("less_equal", operator.le, self, other)

    def __gt__(self, other: Any) -> Any:
        return _compared("greater", operator.gt, self, other)

    def __ge__(self, other: Any) -> Any:
        return _compared("greater_equal", operator.ge, self, other)

    def __neg__(self) -> Any:
        return self * -1

    def __add__(self, other: Any) -> Any:
        return _computed("add", operator.add, self, other)

    def __sub__(self, other: Any) -> Any:
        return _computed("subtract", operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _computed("subtract", operator.sub, other, self)

    def __mul__(self, other: Any) -> Any:
        return _computed("multiply", operator.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        return _computed("divide", operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _computed("divide", operator.truediv, other, self)

    def __floordiv__(self, other: Any) -> Any:
        return _floor_quotient(self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _floor_quotient(other, self)

    def __mod__(self, other: Any) -> Any:
        return _computed("remainder", operator.mod, self, other)

    def __rmod__(self, other: Any) -> Any:
        return _computed("remainder", operator.mod, other, self)

    def __pow__(self, other: Any) -> Any:
        return _computed("pow", operator.pow, self, other)

    def __rpow__(self, other: Any) -> Any:
        return _computed("pow", operator.pow, other, self)


class WholeSize(Size):
    def __index__(self) -> int:
        return int(self)


Real.register(Size)
Integral.register(WholeSize)


def _hint_of(number: Any) -> Any:
    return number._hint if isinstance(number, Size) else np.asarray(number).item()


def _computed(function: str, rule: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if not isinstance(left, Real) or not isinstance(right, Real):
        return NotImplemented
    hint = rule(_hint_of(left), _hint_of(right))

    def record(tape: Tape) -> int:
        operands: list[Any] = [x if isinstance(x, Size) else np.asarray(x) for x in (left, right)]
        if isinstance(hint, float):
            operands = [Size(hint, partial(_as_float, x)) for x in operands]
        return tape.record(Elementwise, *operands, function=function)

    return Size.of(hint, record)


def _as_float(number: Any, tape: Tape) -> int:
    return tape.record(Cast, number, to="float64")


def _floor_quotient(left: Any, right: Any) -> Any:
    if not isinstance(left, Real) or not isinstance(right, Real):
        return NotImplemented
    # The program's division of whole numbers rounds towards zero, so any remainder comes off first.
    is_exact = isinstance(hint := _hint_of(left), int) and holds_samples(hint)
    return _computed("divide", operator.floordiv, left if is_exact else left - left % right, right)


def _compared(function: str, rule: Callable[[Any, Any], Any], left: Size, right: Any) -> Any:
    if not isinstance(right, Real):
        return NotImplemented
    for part in left, right:
        if isinstance(part, WholeSize) and holds_samples(_hint_of(part)):
            int(part)
    return bool(int(_computed(function, lambda a, b: int(rule(a, b)), left, right)))
