"""Choosing a product's tile, and how its sum is split, by an estimate of the time in multiply-adds."""

from collections.abc import Collection
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuconv.gpu import Target
from gpuconv.graph import LANES, ceil_div
from gpuconv.graph.layout import VECTOR_BYTES
from gpuconv.ops.tiles import DEEPEST_STAGE, Method, Tile, tiles_for

# Keeps a split within the loop budget, and its f32 rounding error far below 1e-4.
_MOST_STEPS = 4096
_MOST_PARTIAL_BYTES = 64 << 20

# On a software adapter: the workgroups that keep it busy, and the fewest steps that repay a split.
_WANTED_WORKGROUPS = 16
_FEWEST_STEPS = 64
# It rereads both operands for each tile, so a split should fit the CPU's cache.
_CACHED_STEPS = 256

# On a GPU, in instructions. One multiply-add by each method; a matrix core does four in a lane's one.
_MULTIPLY = {Method.DIRECT: 1, Method.STAGED: 1, Method.PACKED: 0.53, Method.MATRIX: 0.25}
# Reading a vector from workgroup memory takes as long as eight, of which other subgroups' work hides half.
_STAGE_READ = 4
# Fetching a vector: its address, its load through the caches, its padding, and its store to the stage.
_FETCH = 20
# Reading a vector straight from a buffer, where the caches are as fast as workgroup memory and where not.
_DIRECT_READ = {False: 5, True: 16}
# Turning a block of packed f16 around takes nine, and a third of the products need it.
_TRANSPOSING = 3
# Finding the place along the sum, and two barriers.
_STAGE = 40
_EMIT = 16
_START = 100
_SPLITS = np.unique(np.round(1.19 ** np.arange(48)).astype(int))[:, None]


class Dimensions(NamedTuple):
    """`groups` products, each with `rows` rows, `width` vectors across and `steps` vectors in its sum."""

    rows: int
    width: int
    steps: int
    groups: int
    pixels: int
    """How many pixels lie along the axis that passes through the batch."""
    sums_pixels: bool
    """That axis is the sum, as in a weight gradient, rather than the rows."""
    channels: int
    """How many of the four lanes of the image's vectors are real, at most."""
    half: bool = False
    phases: int = 1
    """The stride phases of a data gradient that share the dispatch. `steps` is that of the longest."""
    work_share: float = 1.0
    """The phases' mean number of steps, over `steps`."""

    def tile_counts(self, tile: Tile) -> tuple[int, int]:
        return ceil_div(self.rows, tile.rows), ceil_div(self.width, tile.width)

    @property
    def result_vectors(self) -> int:
        return self.rows * self.width * self.groups * self.phases


class Tiling(NamedTuple):
    tile: Tile
    splits: int
    cost: float


@lru_cache(4096)
def best_tiling(size: Dimensions, target: Target) -> Tiling:
    tiles = tiles_for(target, size.half, size.sums_pixels)
    fewest = max(1, ceil_div(size.steps, _MOST_STEPS))
    affordable = _MOST_PARTIAL_BYTES // (size.result_vectors * VECTOR_BYTES)
    if not target.cooperates:
        tile = min(tiles, key=lambda tile: _software_cost(size, tile))
        return Tiling(
            tile, max(fewest, min(_software_splits(size, tile), affordable)), _software_cost(size, tile)
        )
    splits = np.unique(_SPLITS.clip(fewest, max(fewest, min(affordable, size.steps // DEEPEST_STAGE))))[
        :, None
    ]
    costs = _gpu_costs(size, splits, target)
    split, index = np.unravel_index(costs.argmin(), costs.shape)
    return Tiling(tiles[index], int(splits[split, 0]), float(costs[split, index]))


def likely_tiles(offered: Collection[Tile], size: Dimensions, target: Target, count: int) -> list[Tile]:
    """What a tuner should try: the cheapest with the best guess's splits, a few of them by another method."""
    if not target.cooperates:
        return list(offered)
    tiles, allowed = tiles_for(target, size.half, size.sums_pixels), set(offered)
    [costs] = _gpu_costs(size, np.array([[best_tiling(size, target).splits]]), target)
    ranked = [tiles[index] for index in costs.argsort(kind="stable") if tiles[index] in allowed]
    others = [tile for tile in ranked if tile.method is not ranked[0].method][: count // 4]
    return [*[tile for tile in ranked if tile.method is ranked[0].method][: count - len(others)], *others]


def _software_cost(size: Dimensions, tile: Tile) -> float:
    """The tiles' overhang counts. A multiply-add's share of the loads is fitted on Mesa's lavapipe."""
    down, across = size.tile_counts(tile)
    overhead = 0.42 + 0.8 / (tile.blocks_down * tile.block_rows) + 1.5 / tile.blocks_across
    return down * tile.rows * across * tile.width * size.steps * size.groups * LANES**2 * overhead


def _software_splits(size: Dimensions, tile: Tile) -> int:
    down, across = size.tile_counts(tile)
    wanted = _WANTED_WORKGROUPS // (down * across * size.groups)
    if size.sums_pixels:
        wanted = max(wanted, size.steps // _CACHED_STEPS)
    return min(wanted, size.steps // _FEWEST_STEPS)


def _gpu_costs(size: Dimensions, splits: NDArray[np.int_], target: Target) -> NDArray[np.float64]:
    """For each number of splits and each tile: an invocation's instructions, times the invocations."""
    rows, width, threads, stage_steps, blocks, multiply, loads, stage = _tile_table(target, size.half)
    costs = target.costs
    steps = (
        np.minimum(np.ceil(size.steps / splits / DEEPEST_STAGE) * DEEPEST_STAGE, size.steps) * size.work_share
    )
    products = blocks * LANES**2 * (LANES if size.half and target.matrix else size.channels)
    each = steps * (products * multiply + loads) + (np.ceil(steps / stage_steps) + 1) * stage
    each += blocks * LANES * _EMIT + _START
    invocations = np.ceil(size.rows / rows) * np.ceil(size.width / width) * threads
    invocations = invocations * size.groups * size.phases * splits
    # Too few invocations leave the device idle, and take as long as enough of them would.
    time = each * (invocations**3 + float(costs.busy_invocations) ** 3) ** (1 / 3)
    adding = 2 * splits * size.result_vectors * LANES * costs.access + costs.launch
    return np.asarray(time + np.where(splits > 1, adding, 0))


@cache
def _tile_table(target: Target, half: bool) -> NDArray[np.float64]:
    """What `_gpu_costs` needs of each tile, as rows, so that it can weigh a thousand at once."""

    def figures(tile: Tile) -> tuple[float, ...]:
        reads = LANES * (tile.blocks_down + tile.blocks_across)
        if tile.method is Method.DIRECT:
            loads, stage = reads * _DIRECT_READ[target.prefers_staging] + _STAGE / 3, 0
        else:
            # A subgroup's lanes read a matrix together, and f16 is half the bytes.
            shared_reads = (
                (LANES * tile.blocks_down + tile.blocks_across) if tile.method is Method.MATRIX else reads
            )
            loads = shared_reads * _STAGE_READ * (0.5 if half else 1)
            loads += _TRANSPOSING * tile.blocks_across * (tile.method is Method.PACKED)
            stage = _STAGE + _FETCH * sum(tile.fetches)
        blocks, steps = tile.blocks_down * tile.blocks_across, tile.stage_steps
        # Tiles of more than 128 registers leave fewer subgroups to switch between.
        crowding = 1 + max(0, tile.registers - 128) / 800
        return (
            tile.rows,
            tile.width,
            tile.threads,
            steps,
            blocks,
            _MULTIPLY[tile.method] * crowding,
            loads,
            stage,
        )

    return np.array([figures(tile) for tile in tiles_for(target, half, False)]).T
