"""PyTorch's optimisers, less the parameter list. They hold only settings: a Trainer holds their state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from gpuconv.arguments import blame, number
from gpuconv.errors import Error
from gpuconv.gpu.shaders import Constant
from gpuconv.ops.update import Assign

Rate = float | Callable[[int], float]
"""A learning rate or a momentum, or a function from the number of steps done to one."""

_BELOW_ONE = 1 - 1e-7


class Optimizer(ABC):
    lr: Rate
    weight_decay: float
    shader: ClassVar[str]
    decouples_decay: ClassVar[bool] = False

    def __post_init__(self) -> None:
        with blame(type(self).__name__):
            self.rate(0)
            self.momentum_at(0)
            self.update()

    @abstractmethod
    def moments(self) -> tuple[str, ...]:
        """The names of the arrays that it keeps for each parameter."""

    @abstractmethod
    def constants(self) -> dict[str, Constant]: ...

    def momentum_at(self, step: int) -> float:
        """For the optimisers whose momentum can follow a schedule."""
        return 0.0

    def has_l1_decay(self) -> bool:
        return False

    def rate(self, step: int) -> float:
        return number("lr", self.lr(step) if callable(self.lr) else self.lr, least=0)

    def update(self, rate_scale: float = 1.0, decay_scale: float = 1.0, first_step: int = 0) -> Assign:
        """The op that updates one parameter.

        Its inputs are the weight, the moments, the gradient and a factor for the gradient.
        The moments start from zero at `first_step`.
        """
        decay_scale = number("decay_scale", decay_scale, least=0)
        decay = number(
            "weight_decay * decay_scale", number("weight_decay", self.weight_decay, 0) * decay_scale
        )
        constants = {**self.constants(), "DECOUPLED": self.decouples_decay, "L1": self.has_l1_decay()}
        settings = {
            "rate_scale": float(number("rate_scale", rate_scale, least=0)),
            "decay": float(decay),
            "first_step": first_step,
        }
        return Assign(self.shader, ("weight", *self.moments()), ("gradient",), constants, settings).gated()


@dataclass
class SGD(Optimizer):
    lr: Rate = 1e-3
    momentum: Rate = 0.0
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    shader: ClassVar[str] = "update/sgd.wgsl"

    def moments(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def constants(self) -> dict[str, Constant]:
        if self.nesterov and (not self.momentum or self.dampening):
            raise Error("nesterov needs a momentum, such as 0.9, and no dampening")
        return {
            "DAMPENING": number("dampening", self.dampening, 0, 1),
            "HAS_MOMENTUM": bool(self.momentum),
            "NESTEROV": bool(self.nesterov),
            "RATE_INSIDE": False,
        }

    def momentum_at(self, step: int) -> float:
        return number("momentum", self.momentum(step) if callable(self.momentum) else self.momentum, 0, 1)


@dataclass
class Adam(Optimizer):
    lr: Rate = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    shader: ClassVar[str] = "update/adam.wgsl"

    def moments(self) -> tuple[str, ...]:
        return "mean", "square"

    def constants(self) -> dict[str, Constant]:
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise Error(f"betas must be a pair, such as (0.9, 0.999), not {self.betas!r}")
        first, second = (number("each of betas", beta, 0, _BELOW_ONE) for beta in self.betas)
        return {
            "BETA1": first,
            "BETA2": second,
            "LOG_BETA1": math.log(max(first, 1e-30)),
            "LOG_BETA2": math.log(max(second, 1e-30)),
            "EPS": number("eps", self.eps, least=1e-30),
            "EPS_FIRST": False,
        }


@dataclass
class AdamW(Adam):
    weight_decay: float = 1e-2

    decouples_decay: ClassVar[bool] = True


@dataclass
class RMSprop(Optimizer):
    lr: Rate = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    centered: bool = False

    shader: ClassVar[str] = "update/rmsprop.wgsl"

    def moments(self) -> tuple[str, ...]:
        return ("square", *["mean"] * bool(self.centered), *["velocity"] * bool(self.momentum))

    def constants(self) -> dict[str, Constant]:
        return {
            "ALPHA": number("alpha", self.alpha, 0, 1),
            "EPS": number("eps", self.eps, least=1e-30),
            "MOMENTUM": number("momentum", self.momentum, 0, 1),
            "CENTERED": bool(self.centered),
        }
