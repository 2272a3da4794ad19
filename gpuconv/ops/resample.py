"""A sparse linear map along one axis: what resizing, padding, strided slices and channel windows are."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuconv.errors import Error
from gpuconv.gpu import Target
from gpuconv.graph import Binding, Graph, Kernel, Node, Op, Shape, State, Tensor
from gpuconv.ops.elements import filling

# Places are stored as f32, which counts exactly up to here.
_MOST_ENTRIES = 1 << 24
_MOST_TAPS = 16_384


def check_table(size: int, taps: int = 1) -> None:
    """Call it before making a table of `size` positions."""
    if size < 1:
        raise Error("its result would be empty. Use a larger input.")
    if size * taps > _MOST_ENTRIES or taps > _MOST_TAPS:
        raise Error(
            f"an axis of {size:,} positions with {taps:,} source(s) each is above the limit of "
            f"{_MOST_ENTRIES:,} in all and {_MOST_TAPS:,} each. Use smaller sizes."
        )


class Table(NamedTuple):
    """Position i of the result sums weights[:, i] * x[places[:, i]]. Both are (taps, size)."""

    places: NDArray[Any]
    weights: NDArray[Any]

    @classmethod
    def of(cls, places: ArrayLike, source_size: int, weights: ArrayLike = 1.0) -> "Table":
        """Places outside the source hold zeros."""
        check_table(source_size)
        table = np.atleast_2d(np.asarray(places, np.int64))
        return cls(
            table.clip(0, source_size - 1), np.where((table >= 0) & (table < source_size), weights, 0.0)
        )


@dataclass(frozen=True, eq=False)
class Resample(Op):
    """(x, places, weights). The op keeps its Table for its gradient."""

    axis: int
    places: NDArray[Any]
    weights: NDArray[Any]

    takes_epilogue: ClassVar[bool] = True

    def shapes(self, *inputs: Tensor) -> Sequence[Shape]:
        shape = inputs[0].shape
        return [(*shape[: self.axis], self.places.shape[1], *shape[self.axis + 1 :])]

    def gradients(self, graph: Graph, node: Node, upstream: Tensor) -> Sequence[Tensor | None]:
        """The transposed map: each source gathers from the positions that read it."""
        size = node.inputs[0].shape[self.axis]
        taps, readers = np.nonzero(self.weights)
        order = np.argsort(self.places[taps, readers], kind="stable")
        taps, readers = taps[order], readers[order]
        sources = self.places[taps, readers]
        ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
        check_table(size, depth := int(ranks.max(initial=0)) + 1)
        places, weights = np.zeros((depth, size), np.int64), np.zeros((depth, size))
        places[ranks, sources], weights[ranks, sources] = readers, self.weights[taps, readers]
        return [resample(graph, upstream, self.axis, Table(places, weights)), None, None]

    def lower(self, node: Node, target: Target) -> Iterator[Kernel]:
        x, places, weights = node.inputs
        taps, size = places.shape
        constants = {
            "TAP_COUNT": taps,
            "SIZE": size,
            "SOURCE_SIZE": x.shape[self.axis],
            "INNER": math.prod(x.shape[self.axis + 1 : -1]),
            "ALONG_LANES": self.axis == len(x.shape) - 1,
        }
        bindings = {
            "x": Binding(x, math.prod(x.shape[: self.axis])),
            "places": Binding(places),
            "weights": Binding(weights),
        }
        yield filling(node.output, "shape/resample.wgsl", target, bindings, constants, taps)


def resample(graph: Graph, x: Tensor, axis: int, table: Table) -> Tensor:
    return graph.apply(Resample(axis, *table), x, *(graph.state(State(part)) for part in table))
