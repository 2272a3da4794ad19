"""Layers that files have, as compositions of primitives."""

from gpuconv.nn import Traced
from gpuconv.nn.traced import record
from gpuconv.primitives.windows import Pool


def spatial_response_norm(x: Traced, size: int, alpha: float, beta: float, k: float) -> Traced:
    """Caffe's LRN within a channel: the neighbours are a square of `size` by `size` pixels."""
    window = {"kernel": (size, size), "stride": (1, 1), "dilation": (1, 1)}
    sides = (size // 2,) * 2 + ((size - 1) // 2,) * 2
    energy = record(Pool, x.square(), mode="average", padding=sides, **window)
    return x * (energy * alpha + k) ** -beta
