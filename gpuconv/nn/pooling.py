"""Pooling layers. Each channel is pooled by itself."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from gpuconv.arguments import number, per_axis, whole
from gpuconv.errors import Error
from gpuconv.nn.layer import Layer, fixed
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import Traced, apply, record
from gpuconv.primitives import reductions, windows
from gpuconv.primitives.rearranging import expect_maps

Sizes = int | Sequence[int]


class _Pool(Layer):
    _axes: ClassVar[int] = 2

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool, dilation: Sizes = 1
    ) -> None:
        self.kernel_size = per_axis("kernel_size", kernel_size, self._axes)
        self.stride = self.kernel_size if stride is None else per_axis("stride", stride, self._axes)
        self.padding = per_axis("padding", padding, self._axes, least=0)
        self.dilation = per_axis("dilation", dilation, self._axes)
        self.ceil_mode = bool(ceil_mode)
        if any(2 * padding > kernel for padding, kernel in zip(self.padding, self.kernel_size, strict=True)):
            raise Error(f"padding={padding} must be at most half of kernel_size={kernel_size}")

    def _pooled(self, x: Traced, mode: str, **attributes: Any) -> Traced:
        window = {"kernel": self.kernel_size, "stride": self.stride, "dilation": self.dilation}
        return record(
            windows.Pool,
            x,
            mode=mode,
            padding=self.padding * 2,
            ceil_mode=self.ceil_mode,
            **window,
            **attributes,
        )


class MaxPool2d(_Pool):
    """The largest value of each window: (N, H, W, C) -> (N, H', W', C)."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, dilation)
        self.return_indices = fixed("return_indices", return_indices, False)

    def forward(self, x: Traced) -> Traced:
        return self._pooled(x, "max")


class MaxPool1d(MaxPool2d):
    """The largest value of each window: (N, L, C) -> (N, L', C)."""

    _axes = 1


class AvgPool2d(_Pool):
    """The mean of each window: (N, H, W, C) -> (N, H', W', C)."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = bool(count_include_pad)
        self.divisor_override = (
            None if divisor_override is None else whole("divisor_override", divisor_override, most=2**31 - 1)
        )

    def forward(self, x: Traced) -> Traced:
        if self.divisor_override:
            return self._pooled(x, "sum") / self.divisor_override
        return self._pooled(x, "average", count_include_pad=self.count_include_pad)


class AvgPool1d(AvgPool2d):
    """The mean of each window: (N, L, C) -> (N, L', C)."""

    _axes = 1


class LPPool2d(_Pool):
    """The `norm_type`-th root of each window's sum of powers: (N, H, W, C) -> (N, H', W', C)."""

    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__(kernel_size, stride, 0, ceil_mode)
        self.norm_type = number("norm_type", norm_type, least=1)

    def forward(self, x: Traced) -> Traced:
        degree = self.norm_type
        if degree != 1:
            x = (
                x.square()
                if degree == 2
                else apply("signed_pow" if degree % 2 == 1 else "abs_pow", x, degree)
            )
        # As in PyTorch, a window that overhangs the edge is scaled up to its full area.
        sums = self._pooled(x, "average") * math.prod(self.kernel_size)
        return sums if degree == 1 else apply("signed_pow", sums, 1 / degree)


class AdaptiveAvgPool2d(Layer):
    """(N, H, W, C) -> (N, *output_size, C), whatever H and W are. A size of None stays as it is."""

    _axes: ClassVar[int] = 2

    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        sizes = output_size if isinstance(output_size, tuple | list) else [output_size] * self._axes
        checked = per_axis("output_size", [1 if size is None else size for size in sizes], self._axes)
        self.output_size = tuple(size and known for size, known in zip(sizes, checked, strict=True))

    def forward(self, x: Traced) -> Traced:
        return record(windows.AdaptiveAverage, x, sizes=self.output_size)


class AdaptiveAvgPool1d(AdaptiveAvgPool2d):
    """(N, L, C) -> (N, output_size, C), whatever L is."""

    _axes = 1


class GlobalAvgPool(Layer):
    """The mean of each channel: (N, H, W, C) or (N, L, C) -> (N, C)."""

    def forward(self, x: Traced) -> Traced:
        if (value := current_tape().peek(x)) and value.rank < 3:
            expect_maps(value, 2)
        return record(reductions.Reduce, x, operation="mean", axes="spatial")
