"""The layers that multiply by weights."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from gpuconv.arguments import Pair, one_of, per_axis, whole
from gpuconv.errors import Error
from gpuconv.nn.functional import PADDING_MODES, padded
from gpuconv.nn.layer import Layer, fixed
from gpuconv.nn.parameter import Parameter, uniform
from gpuconv.nn.traced import Traced, record
from gpuconv.ops.maxout import MOST_PIECES
from gpuconv.primitives import products, windows

Padding = int | Sequence[int] | str
"""One number, one for each axis, those before and then those after (top, left, bottom, right), or a rule."""

_SAME = ("same_upper", "same_lower")


class _Convolution(Layer):
    _axes: ClassVar[int] = 2

    def _set_window(
        self, kernel_size: Any, stride: Any, padding: Padding, dilation: Any, rules: Sequence[str]
    ) -> None:
        self.kernel_size = per_axis("kernel_size", kernel_size, self._axes)
        self.stride = per_axis("stride", stride, self._axes)
        self.dilation = per_axis("dilation", dilation, self._axes)
        self.padding: tuple[int, ...] | str
        if isinstance(padding, str):
            self.padding = one_of("padding, if it is no number or pair,", padding, rules)
        else:
            has_sides = isinstance(padding, tuple | list) and len(padding) == 2 * self._axes
            self.padding = per_axis("padding", padding, self._axes * (1 + has_sides), least=0)

    def _set_channels(self, in_channels: int, out_channels: int, groups: int) -> None:
        self.in_channels, self.out_channels = (
            whole("in_channels", in_channels),
            whole("out_channels", out_channels),
        )
        self.groups = whole("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise Error(
                f"groups={groups} must divide in_channels={in_channels} and out_channels={out_channels}"
            )

    def _set_weights(self, whole_side: int, grouped_side: int, bias: bool) -> None:
        shape = (whole_side, grouped_side // self.groups, *self.kernel_size)
        fill = uniform(math.prod(shape[1:]))
        self.weight = Parameter.filled(shape, fill, windows.filter_order(len(shape)))
        self.bias = Parameter.filled((self.out_channels,), fill) if bias else None

    def _sides(self) -> tuple[int, ...] | str:
        if self.padding == "same":
            spans = zip(self.kernel_size, self.dilation, strict=True)
            halves = [windows.halves((kernel - 1) * dilation, "same_upper") for kernel, dilation in spans]
            return tuple(both[end] for end in (0, 1) for both in halves)
        sides = (0,) * self._axes if self.padding == "valid" else self.padding
        return sides if isinstance(sides, str) else (sides * 2)[: 2 * self._axes]

    def _filtered(self, primitive: type[windows.Sliding], x: Traced, **attributes: Any) -> Traced:
        window = {"kernel": self.kernel_size, "stride": self.stride, "dilation": self.dilation}
        weights = [self.weight, self.bias] if self.bias else [self.weight]
        return record(primitive, x, *weights, groups=self.groups, **window, **attributes)


class Conv2d(_Convolution):
    """(N, H, W, in_channels) -> (N, H', W', out_channels). `weight` is (out, in / groups, KH, KW)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: Padding = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        self._set_channels(in_channels, out_channels, groups)
        self.padding_mode = one_of("padding_mode", padding_mode, ["zeros", *list(PADDING_MODES)[1:]])
        self._set_window(
            kernel_size, stride, padding, dilation, ["valid", "same", *_SAME * (padding_mode == "zeros")]
        )
        if padding == "same" and max(self.stride) > 1:
            raise Error("padding must be a number, a pair, 'valid', or 'same' with stride 1, not 'same'")
        self._set_weights(self.out_channels, self.in_channels, bias)

    def forward(self, x: Traced) -> Traced:
        sides = self._sides()
        if self.padding_mode != "zeros" and not isinstance(sides, str):
            x, sides = padded(x, sides, "spatial", self.padding_mode), (0,) * len(sides)
        return self._filtered(windows.Conv, x, padding=sides)


class Conv1d(Conv2d):
    """(N, L, in_channels) -> (N, L', out_channels). `weight` is (out, in / groups, K)."""

    _axes = 1


class MaxoutConv2d(Conv2d):
    """As Conv2d, but each output channel is the maximum of `pieces` consecutive filters."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        pieces: int = 2,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        dilation: int | Pair = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self.pieces = whole("pieces", pieces, most=MOST_PIECES)
        filters = whole("out_channels", out_channels) * self.pieces
        super().__init__(in_channels, filters, kernel_size, stride, padding, dilation, groups, bias)
        self.out_channels = filters // self.pieces

    def forward(self, x: Traced) -> Traced:
        return record(windows.Maxout, super().forward(x), pieces=self.pieces)


class ConvTranspose2d(_Convolution):
    """(N, H, W, in) -> about (N, H * stride, W * stride, out). `weight` is (in, out / groups, KH, KW)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: Padding = 0,
        output_padding: int | Sequence[int] = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: int | Sequence[int] = 1,
        padding_mode: str = "zeros",
    ) -> None:
        self._set_channels(in_channels, out_channels, groups)
        self._set_window(kernel_size, stride, padding, dilation, _SAME)
        if math.prod(self.stride) > windows.MOST_PHASES:
            raise Error(
                f"stride={stride} spans more than {windows.MOST_PHASES:,} pixels. Upsample in two steps."
            )
        self.output_padding = per_axis("output_padding", output_padding, self._axes, least=0)
        self.padding_mode = fixed("padding_mode", padding_mode, "zeros")
        self._set_weights(self.in_channels, self.out_channels, bias)

    def forward(self, x: Traced) -> Traced:
        return self._filtered(
            windows.ConvTranspose, x, padding=self._sides(), output_padding=self.output_padding
        )


class ConvTranspose1d(ConvTranspose2d):
    """(N, L, in_channels) -> about (N, L * stride, out_channels). `weight` is (in, out / groups, K)."""

    _axes = 1


class Linear(Layer):
    """(N, ..., in_features) -> (N, ..., out_features), along the last axis. `weight` is (out, in)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = whole("in_features", in_features)
        self.out_features = whole("out_features", out_features)
        fill = uniform(self.in_features)
        self.weight = Parameter.filled((self.out_features, self.in_features), fill, windows.filter_order(2))
        self.bias = Parameter.filled((self.out_features,), fill) if bias else None

    def forward(self, x: Traced) -> Traced:
        return record(products.Linear, x, self.weight, *[self.bias] * bool(self.bias))
