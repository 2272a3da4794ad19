"""Modules that run other modules in order."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, overload

from gpuconv.arguments import Pair
from gpuconv.errors import Error
from gpuconv.nn.activations import ReLU
from gpuconv.nn.convolution import Conv2d
from gpuconv.nn.module import MODEL_ATTRIBUTES, Module
from gpuconv.nn.normalization import BatchNorm2d


class Sequential(Module):
    """Runs modules in order. It takes modules, named "0", "1"..., or one dict of names and modules."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        named = (
            modules[0] if len(modules) == 1 and isinstance(modules[0], Mapping) else dict(enumerate(modules))
        )
        self._order: tuple[str, ...] = ()
        for name, module in named.items():
            self._add(str(name), module)
        # It takes what its first module takes.
        if self._order:
            self.channels_first, self.image_format = self[0].channels_first, self[0].image_format

    def _add(self, name: str, module: object) -> None:
        if not isinstance(module, Module):
            raise Error(
                f"item {name} is {module!r}, not a layer. Pass instances, as in Sequential(nn.ReLU(), ...)."
            )
        if name not in self._order:
            if hasattr(self, name):
                raise Error(f"the name {name!r} is taken. Give the layer another.")
            super().__setattr__("_order", (*self._order, name))
        super().__setattr__(name, module)

    def __setattr__(self, name: str, value: object) -> None:
        """As in PyTorch, a module under a new name joins the end."""
        runs_in_order = self.is_constructed and type(self).forward is Sequential.forward
        is_own = runs_in_order and name not in MODEL_ATTRIBUTES and not hasattr(type(self), name)
        if is_own and (isinstance(value, Module) or type(self) is Sequential or name in self._order):
            self._add(name, value)
        else:
            super().__setattr__(name, value)

    def append(self, module: Module) -> "Sequential":
        self._add(next(name for name in map(str, count(len(self))) if name not in self._order), module)
        return self

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[Module]:
        return (getattr(self, name) for name in self._order)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "Sequential": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential({name: getattr(self, name) for name in self._order[index]})
        return getattr(self, self._order[index])

    def __setitem__(self, index: int, module: Module) -> None:
        setattr(self, self._order[index], module)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class MLPConv(Sequential):
    """Network in Network's block: a convolution, then a 1x1 one for each further width, each with ReLU.

    (N, H, W, in_channels) -> (N, H', W', widths[-1]).
    With `batch_norm`, one precedes each ReLU and takes the place of the bias.
    """

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        batch_norm: bool = False,
    ) -> None:
        if not isinstance(widths, tuple | list) or not widths:
            raise Error(f"widths must list each stage's channels, such as (192, 160, 96), not {widths!r}")
        super().__init__()
        for width in widths:
            self.append(Conv2d(in_channels, width, kernel_size, stride, padding, bias=not batch_norm))
            if batch_norm:
                self.append(BatchNorm2d(width))
            self.append(ReLU())
            in_channels, kernel_size, stride, padding = width, 1, 1, 0
