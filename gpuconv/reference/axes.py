"""Ops that work along whole axes: resizing, padding, slicing and reducing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .arrays import Array, Result, Size
from .windows import pair


def moved(x: Array, move: Callable[[Array], Array], fill: float = 0.0) -> Result:
    """`move` rearranges an array of places, and writes -1 where `fill` goes."""
    origins = move(np.arange(x.size).reshape(x.shape))

    def pullback(dy: Array) -> list[Array]:
        return [np.bincount(origins.ravel() + 1, dy.ravel(), x.size + 1)[1:].reshape(x.shape)]

    return np.append(x, fill)[origins], pullback


def pad(x: Array, padding: Sequence[int], mode: Any = "constant", value: float = 0.0) -> Result:
    """`padding` is left, right, top and bottom."""
    widths = (0, 0), padding[2:], padding[:2], (0, 0)
    return moved(x, lambda places: np.pad(places + 1, widths, mode) - 1, value)


def pixel_shuffle(x: Array, factor: int) -> Result:
    def move(places: Array) -> Array:
        blocks = places.reshape(*x.shape[:3], -1, factor, factor).transpose(0, 1, 4, 2, 5, 3)
        return blocks.reshape(len(x), x.shape[1] * factor, x.shape[2] * factor, -1)

    return moved(x, move)


def pixel_unshuffle(x: Array, factor: int) -> Result:
    def move(places: Array) -> Array:
        blocks = places.reshape(len(x), x.shape[1] // factor, factor, x.shape[2] // factor, factor, -1)
        return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(len(x), blocks.shape[1], blocks.shape[3], -1)

    return moved(x, move)


def reduce(operation: str, x: Array, dim: int | tuple[int, ...], keepdim: bool = False) -> Result:
    """Equal maxima share the gradient."""
    y = getattr(np, operation)(x, dim, keepdims=True)
    takers = x == y if operation == "amax" else np.ones_like(x)
    shares = takers if operation == "sum" else takers / takers.sum(dim, keepdims=True)
    return y if keepdim else y.squeeze(dim), lambda dy: [dy.reshape(y.shape) * shares]


def _mixed(x: Array, down: Array, across: Array) -> Result:
    """Each matrix is [new, old]."""
    y = np.einsum("ih,jw,nhwc->nijc", down, across, x, optimize=True)
    return y, lambda dy: [np.einsum("ih,jw,nijc->nhwc", down, across, dy, optimize=True)]


def adaptive_avg_pool(x: Array, output_size: Size) -> Result:
    def windows(old: int, new: int) -> Array:
        matrix = np.zeros((new, old))
        for i in range(new):
            matrix[i, math.floor(i * old / new) : math.ceil((i + 1) * old / new)] = 1
        matrix /= matrix.sum(1, keepdims=True)
        return matrix

    return _mixed(x, *map(windows, x.shape[1:3], pair(output_size)))


def _cubic(distance: float) -> float:
    coefficients = [1.25, -2.25, 0, 1] if distance <= 1 else [-0.75, 3.75, -6, 3]
    return float(np.polyval(coefficients, distance))


def _resizing(old: int, new: int, step: float, mode: str, align_corners: bool) -> Array:
    """[new, old]. `step` is the distance between new pixels, in old ones."""
    matrix = np.zeros((new, old))
    for i in range(new):
        if mode == "nearest":
            matrix[i, min(int(i * step), old - 1)] = 1
            continue
        centre = i * (old - 1) / max(new - 1, 1) if align_corners else (i + 0.5) * step - 0.5
        for j in range(math.floor(centre) - 1, math.floor(centre) + 3):
            distance = abs(j - centre)
            matrix[i, min(max(j, 0), old - 1)] += (
                _cubic(distance) if mode == "bicubic" else max(0, 1 - distance)
            )
    return matrix


def upsample(
    x: Array, size: Size = 0, scale_factor: float = 0, mode: str = "nearest", align_corners: bool = False
) -> Result:
    down, across = (
        _resizing(
            old, new or int(old * scale_factor), old / new if new else 1 / scale_factor, mode, align_corners
        )
        for old, new in zip(x.shape[1:3], pair(size), strict=True)
    )
    return _mixed(x, down, across)
