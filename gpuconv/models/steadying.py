"""Where recipes depart from their papers, so that they learn from any seed and in a run of any length."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gpuconv import nn, optim
from gpuconv.models.initial import initialised, learners
from gpuconv.models.job import Rule

Network = Callable[..., nn.Sequential]

_WARMUP_STEPS = 100
# Of He's weights. Scores start near zero, and the maximum of many units is far larger than one of them.
_HEAD_GAIN, _MAXOUT_GAIN = 0.25, 0.2


@dataclass(frozen=True)
class WarmUp:
    """Rises in a line to meet `schedule` after `steps` steps."""

    schedule: Callable[[int], float]
    steps: int

    def __call__(self, step: int) -> float:
        return self.schedule(step) * min(1, (step + 1) / (self.steps + 1))


def warmed_up(rule: Rule) -> Rule:
    """For a rule that gives SGD on a schedule."""

    def warm(lr: float, steps: int) -> optim.Optimizer:
        sgd = rule(lr, steps)
        assert isinstance(sgd, optim.SGD)
        assert callable(sgd.lr)
        return replace(sgd, lr=WarmUp(sgd.lr, min(_WARMUP_STEPS, steps // 5)))

    return warm


def steadied(network: Network, batch_norm: bool) -> Network:
    """With weights that keep the signal's size, and one rate for all of them.

    No ReLU follows the class maps, since a class that it shuts off never comes back. With `batch_norm`, one
    follows every other convolution.
    """

    def build(*args: Any, **options: Any) -> nn.Sequential:
        model = initialised(network(*args, **options))
        *_, head = layers = learners(model)
        is_maxout = any(isinstance(layer, nn.MaxoutConv2d) for layer in layers)
        for layer in layers:
            gain = _MAXOUT_GAIN if is_maxout else _HEAD_GAIN if layer is head else 1
            layer.weight.assign(gain * layer.weight.numpy())
        for _, parameter in model.named_parameters():
            parameter.rate_scale = 1.0
        return _rebuilt(model, head, batch_norm)

    return build


def _rebuilt(block: nn.Sequential, head: nn.Module, batch_norm: bool) -> nn.Sequential:
    """Its layers keep their names."""
    layers: dict[str, nn.Module] = {}
    for name, layer in block.members():
        if not isinstance(layer, nn.Module) or (isinstance(layer, nn.ReLU) and head in layers.values()):
            continue
        layers[name] = _rebuilt(layer, head, batch_norm) if isinstance(layer, nn.Sequential) else layer
        if batch_norm and isinstance(layer, nn.Conv2d) and layer is not head:
            layers[f"{name}_norm"] = nn.BatchNorm2d(layer.out_channels)
            layer.bias = None  # Batch norm would cancel it.
    return nn.Sequential(layers)
