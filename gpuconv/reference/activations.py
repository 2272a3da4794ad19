"""Activations and functions, each from its value and its derivative."""

import math
from collections.abc import Callable

import numpy as np

from .arrays import Array, Op, Result
from .pointwise import unbroadcast

_erf = np.vectorize(math.erf)


def _unary(value: Callable[..., Array], slope: Callable[..., Array]) -> Op:
    return lambda x, *args, **kwargs: (value(x, *args, **kwargs), lambda dy: [dy * slope(x, *args, **kwargs)])


def _binary(value: Callable[..., Array], slopes: Callable[..., tuple[Array, Array]]) -> Op:
    def op(a: Array, b: Array) -> Result:
        left, right = slopes(a, b)
        return value(a, b), lambda dy: [unbroadcast(dy * left, a), unbroadcast(dy * right, b)]

    return op


def _inside(x: Array, low: float, high: float) -> Array:
    return (x > low) & (x < high)


identity = _unary(lambda x: x, np.ones_like)
leaky_relu = _unary(
    lambda x, slope: np.where(x > 0, x, slope * x), lambda x, slope: np.where(x > 0, 1, slope)
)
elu = _unary(lambda x, a: np.where(x > 0, x, a * np.expm1(x)), lambda x, a: np.where(x > 0, 1, a * np.exp(x)))
sigmoid = _unary(lambda x: 1 / (1 + np.exp(-x)), lambda x: 1 / (2 + 2 * np.cosh(x)))
tanh = _unary(np.tanh, lambda x: np.cosh(x) ** -2)
hardtanh = _unary(np.clip, _inside)
hardsigmoid = _unary(lambda x: np.clip(x / 6 + 0.5, 0, 1), lambda x: _inside(x, -3, 3) / 6)
hardswish = _unary(
    lambda x: x * np.clip(x / 6 + 0.5, 0, 1), lambda x: np.where(_inside(x, -3, 3), x / 3 + 0.5, x >= 3)
)

softplus = _unary(lambda x: np.logaddexp(0, x), lambda x: 1 / (1 + np.exp(-x)))
silu = _unary(lambda x: x / (1 + np.exp(-x)), lambda x: 1 / (1 + np.exp(-x)) + x / (2 + 2 * np.cosh(x)))
mish = _unary(
    lambda x: x * np.tanh(np.logaddexp(0, x)),
    lambda x: np.tanh(np.logaddexp(0, x)) + x / (1 + np.exp(-x)) / np.cosh(np.logaddexp(0, x)) ** 2,
)

FUNCTIONS = {
    "abs": _unary(np.abs, np.sign),
    "erf": _unary(_erf, lambda x: 2 / math.sqrt(math.pi) * np.exp(-(x**2))),
    "exp": _unary(np.exp, np.exp),
    "log": _unary(np.log, np.reciprocal),
    "rsqrt": _unary(lambda x: x**-0.5, lambda x: -0.5 * x**-1.5),
    "sqrt": _unary(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "square": _unary(np.square, lambda x: 2 * x),
}
"""By the names of a tensor's methods."""

prelu = _binary(
    lambda x, a: np.where(x > 0, x, a * x), lambda x, a: (np.where(x > 0, 1, a), np.minimum(x, 0))
)
divide = _binary(np.divide, lambda a, b: (1 / b, -a / b**2))
minimum = _binary(np.minimum, lambda a, b: (a <= b, a > b))
power = _binary(np.power, lambda a, b: (b * a ** (b - 1), a**b * np.log(a)))


def gelu(x: Array, approximate: str = "none") -> Result:
    if approximate == "none":
        gate, slope = _erf(x / math.sqrt(2)), math.sqrt(2 / math.pi) * np.exp(-(x**2) / 2)
    else:
        gate = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
        slope = (1 - gate**2) * math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x**2)
    return x * (1 + gate) / 2, lambda dy: [dy * (1 + gate + x * slope) / 2]


def log_softmax(x: Array, dim: int = -1) -> Result:
    y = x - np.logaddexp.reduce(x, dim, keepdims=True)
    return y, lambda dy: [dy - np.exp(y) * dy.sum(dim, keepdims=True)]


def softmax(x: Array, dim: int = -1) -> Result:
    logarithms, pullback = log_softmax(x, dim)
    return np.exp(logarithms), lambda dy: pullback(dy * np.exp(logarithms))
