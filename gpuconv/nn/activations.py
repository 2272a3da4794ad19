"""Layers that act on each unit or on its channels. They take any shape, and all but Maxout keep it."""

from typing import ClassVar

import numpy as np

from gpuconv.arguments import number, one_of, whole
from gpuconv.errors import Error
from gpuconv.nn.layer import Layer
from gpuconv.nn.parameter import Parameter
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import Traced, apply, record
from gpuconv.ops.maxout import MOST_PIECES
from gpuconv.primitives import rearranging, reductions, windows


class Identity(Layer):
    """Hands its input on."""

    def forward(self, x: Traced) -> Traced:
        return record(rearranging.Identity, x)


class Activation(Layer):
    """The base of a layer that is one row of the table of functions."""

    function: ClassVar[str]

    def forward(self, x: Traced) -> Traced:
        return apply(self.function, x)


class _InPlace(Activation):
    def __init__(self, inplace: bool = False) -> None:
        """With `inplace`, later uses of the input see the result. It saves no memory: the compiler does."""
        self.inplace = bool(inplace)


class ReLU(_InPlace):
    """max(x, 0)."""

    function = "relu"


class SiLU(_InPlace):
    """x * sigmoid(x), also called swish."""

    function = "silu"


class Mish(_InPlace):
    """x * tanh(softplus(x))."""

    function = "mish"


class Hardsigmoid(_InPlace):
    """x / 6 + 1/2, kept from 0 to 1."""

    function = "hardsigmoid"


class Hardswish(_InPlace):
    """x * hardsigmoid(x)."""

    function = "hardswish"


class Sigmoid(Activation):
    """1 / (1 + exp(-x))."""

    function = "sigmoid"


class Tanh(Activation):
    """The hyperbolic tangent."""

    function = "tanh"


class ReLU6(_InPlace):
    """x, kept from 0 to 6."""

    def forward(self, x: Traced) -> Traced:
        return apply("hardtanh", x, 0, 6)


class Hardtanh(_InPlace):
    """x, kept from `min_val` to `max_val`."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.min_val, self.max_val = number("min_val", min_val), number("max_val", max_val)
        if self.min_val >= self.max_val:
            raise Error(f"min_val={min_val} must be below max_val={max_val}")

    def forward(self, x: Traced) -> Traced:
        return apply("hardtanh", x, self.min_val, self.max_val)


class LeakyReLU(_InPlace):
    """x, times `negative_slope` where it is negative."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = number("negative_slope", negative_slope)

    def forward(self, x: Traced) -> Traced:
        return apply("leaky_relu", x, self.negative_slope)


class PReLU(Layer):
    """A leaky ReLU that learns one slope, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.num_parameters = whole("num_parameters", num_parameters)
        self.init = number("init", init)
        self.weight = Parameter.filled((self.num_parameters,), lambda shape: np.full(shape, init))

    def forward(self, x: Traced) -> Traced:
        return apply("prelu", x, record(rearranging.PerChannel, self.weight, x, argument="num_parameters"))


class ELU(_InPlace):
    """x, or alpha * (exp(x) - 1) where it is negative."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = number("alpha", alpha)

    def forward(self, x: Traced) -> Traced:
        return apply("elu", x, self.alpha)


class GELU(Layer):
    """x times the chance that a normal number is below it; with "tanh", the usual approximation."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = one_of("approximate", approximate, ("none", "tanh"))

    def forward(self, x: Traced) -> Traced:
        return apply("gelu" if self.approximate == "none" else "tanh_gelu", x)


class Softplus(Layer):
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = number("beta", beta, least=1e-30), number("threshold", threshold)

    def forward(self, x: Traced) -> Traced:
        smooth = apply("softplus", x) if self.beta == 1 else apply("softplus", x * self.beta) / self.beta
        # From 17 on, the two are one float.
        return smooth if self.threshold >= 17 else apply("where", x * self.beta > self.threshold, x, smooth)


class Softmax(Layer):
    """Positive values that add up to 1 along `dim`: by default, the channels."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = None if dim is None else whole("dim", dim, least=-16)

    def forward(self, x: Traced) -> Traced:
        return _softmax(x, self.dim, logarithm=False)


class LogSoftmax(Softmax):
    """The logarithm of Softmax, without its loss of digits."""

    def forward(self, x: Traced) -> Traced:
        return _softmax(x, self.dim, logarithm=True)


def _softmax(x: Traced, dim: int | None, logarithm: bool) -> Traced:
    if dim == 1 and (value := current_tape().peek(x)) and value.rank == 4 and value.channels != 1:
        raise Error(
            "dim=1 is the channels in PyTorch, but the rows of (N, H, W, C). "
            "Use dim=-1 for the channels, or dim=-3 for the rows."
        )
    return record(reductions.Softmax, x, axes="channels" if dim is None else (dim,), logarithm=logarithm)


class Maxout(Layer):
    """The maximum of each run of `pieces` consecutive channels: (..., C) -> (..., C / pieces)."""

    def __init__(self, pieces: int = 2) -> None:
        self.pieces = whole("pieces", pieces, most=MOST_PIECES)

    def forward(self, x: Traced) -> Traced:
        return record(windows.Maxout, x, pieces=self.pieces)
