"""David Page's nine-layer residual network, made to reach 94% on CIFAR-10 in 24 epochs."""

from typing import Any

from gpuconv import nn
from gpuconv.models.nin import Preprocessing


def _unit(channels: int, width: int) -> nn.Module:
    return nn.MLPConv(channels, (width,), 3, padding=1, batch_norm=True)


class _Shortcut(nn.Module):
    def __init__(self, width: int) -> None:
        self.first, self.second = _unit(width, width), _unit(width, width)

    def forward(self, x: nn.Traced) -> Any:
        return x + self.second(self.first(x))


class _GlobalMaxPool(nn.Module):
    is_layer = True

    def forward(self, x: nn.Traced) -> Any:
        return x.amax((1, 2))


class _Temperature(nn.Module):
    is_layer = True

    def forward(self, x: nn.Traced) -> Any:
        return x * 0.125


def resnet9(classes: int = 10, channels: int = 3, preprocessing: Preprocessing = None) -> nn.Sequential:
    return nn.Sequential(
        {
            **(preprocessing or {}),
            "stem": _unit(channels, 64),
            "layer1": nn.Sequential(_unit(64, 128), nn.MaxPool2d(2), _Shortcut(128)),
            "layer2": nn.Sequential(_unit(128, 256), nn.MaxPool2d(2)),
            "layer3": nn.Sequential(_unit(256, 512), nn.MaxPool2d(2), _Shortcut(512)),
            "largest": _GlobalMaxPool(),
            "scores": nn.Linear(512, classes, bias=False),
            "temperature": _Temperature(),
        }
    )
