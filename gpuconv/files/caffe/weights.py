"""Giving each layer's parameters their values, from a caffemodel or from the definition's fillers."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import dropwhile

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.errors import Error
from gpuconv.files.caffe import schema
from gpuconv.files.caffe.fillers import fill
from gpuconv.graph import Array, Shape
from gpuconv.nn import Module, Parameter
from gpuconv.nn.parameter import MOST_VALUES

Stored = Mapping[str, Sequence[Array]]


class Weights:
    """Notes each value's source while the net is wired, so that all sizes are checked before any is made."""

    def __init__(self, stored: Stored | None, fills_missing: bool = False) -> None:
        self.stored = stored
        self._fills_missing = fills_missing
        self.has_layer: dict[str, bool] = {}
        """For each layer that has asked, whether the caffemodel holds it."""
        self._sources: dict[Parameter, Callable[[], ArrayLike]] = {}
        self._shared: dict[str, Parameter] = {}

    def arrays(self, layer: schema.Layer, count: int) -> Sequence[Array] | None:
        """What the caffemodel holds for a layer, or None if its fillers apply."""
        if self.stored is None:
            return None
        self.has_layer[layer.name] = layer.name in self.stored
        if layer.name not in self.stored:
            if self._fills_missing:
                return None
            some = ", ".join(map(repr, list(self.stored)[:4]))
            raise Error(f"the caffemodel has no weights for it. Is it this net's? Its layers start {some}.")
        if len(arrays := self.stored[layer.name]) != count:
            raise Error(f"the caffemodel has {len(arrays)} array(s) for it, not {count}. Is it this net's?")
        return arrays

    def attach(
        self,
        layer: schema.Layer,
        slots: Sequence[tuple[Module, str, schema.Filler]],
        transposed: bool = False,
    ) -> None:
        """`slots` names the attribute that holds each of the layer's blobs. The first may be `transposed`."""
        if len(layer.param) > len(slots):
            raise Error(f"it has multipliers for {len(layer.param)} parameters, but only {len(slots)} exist")
        arrays = self.arrays(layer, len(slots))
        for index, (module, attribute, filler) in enumerate(slots):
            parameter: Parameter = getattr(module, attribute)
            multipliers = layer.param[index] if index < len(layer.param) else schema.Multipliers()
            if multipliers.name in self._shared:
                if self._shared[multipliers.name].shape != parameter.shape:
                    raise Error(f"it shares {multipliers.name!r} with a layer whose weights differ in shape")
                setattr(module, attribute, self._shared[multipliers.name])
                continue
            if multipliers.name:
                self._shared[multipliers.name] = parameter
            # Frozen rather than slowed to nothing, so that it costs no gradient and can be thawed.
            parameter.trainable = multipliers.lr_mult > 0
            parameter.rate_scale, parameter.decay_scale = multipliers.lr_mult or 1.0, multipliers.decay_mult
            order = -1 if transposed and not index else 1
            shape = parameter.shape[::order]
            source = partial(fill, filler, shape) if arrays is None else shaped(arrays[index], shape).view
            self.set(parameter, source if order == 1 else partial(_transposed, source))

    def set(self, parameter: Parameter, source: Callable[[], ArrayLike]) -> None:
        self._sources[parameter] = source

    def assign_all(self) -> None:
        if (total := sum(math.prod(it.shape) for it in self._sources)) > MOST_VALUES:
            raise Error(f"its {total:,} weights are above the limit of {MOST_VALUES:,}")
        for parameter, source in self._sources.items():
            with np.errstate(all="ignore"):
                values = np.asarray(source(), np.float32)
            if not np.isfinite(values).all():
                raise Error("its fillers or its stored statistics give weights too large for float32")
            parameter.assign(values)


def shaped(array: Array, shape: Shape) -> Array:
    if _core(array.shape) != _core(shape):
        raise Error(
            f"the caffemodel has weights of shape {array.shape} for it, where {shape} are needed. "
            "Check that the caffemodel is this net's, and the input's size."
        )
    return array.reshape(shape)


def _core(shape: Shape) -> list[int]:
    """Old files pad shapes with leading ones, and broadcasting adds trailing ones."""
    return [*dropwhile((1).__eq__, reversed([*dropwhile((1).__eq__, shape)]))]


def _transposed(source: Callable[[], ArrayLike]) -> ArrayLike:
    return np.transpose(source())
