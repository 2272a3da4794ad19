"""The tiles into which the matrix-product core can cut a product, on each kind of target. See wgsl/gemm/."""

from enum import IntEnum
from functools import cache
from itertools import product
from typing import NamedTuple

from gpuconv.gpu import Target
from gpuconv.graph import LANES, ceil_div
from gpuconv.graph.layout import VECTOR_BYTES
from gpuconv.ops.elements import SOFTWARE_LANES

DEEPEST_STAGE = 8
# Room for the largest Tally of a reduction, for each invocation.
_TALLY_VECTORS = 3
# For addresses, counters and the epilogue.
_SPARE_REGISTERS = 16


class Method(IntEnum):
    """How a workgroup multiplies."""

    DIRECT = 0
    """In f32, straight from the buffers."""
    STAGED = 1
    """In f32, from workgroup memory."""
    PACKED = 2
    """In pairs of f16, from workgroup memory. Each stage's sums are added in f32."""
    MATRIX = 3
    """On matrix cores, f16 into f32."""


class Tile(NamedTuple):
    """A workgroup's invocations along each axis, and the blocks of four columns that each of them sums."""

    threads_down: int
    threads_across: int
    blocks_down: int
    blocks_across: int
    block_rows: int = LANES
    method: Method = Method.DIRECT
    stage_steps: int = 1
    """The depth of a stage, in vectors."""
    idle_threads: int = 0
    """They fill up the last subgroup, and only fetch."""

    @property
    def threads(self) -> int:
        return self.threads_down * self.threads_across + self.idle_threads

    @property
    def height(self) -> int:
        return self.threads_down * self.blocks_down

    @property
    def rows(self) -> int:
        return self.height * self.block_rows

    @property
    def width(self) -> int:
        return self.threads_across * self.blocks_across

    @property
    def crew(self) -> int:
        """How many blocks the workgroup fetches at once, if each invocation takes one vector."""
        return self.threads // (LANES * self.stage_steps)

    @property
    def fetches(self) -> tuple[int, int]:
        """How many vectors of each operand an invocation fetches for a stage."""
        return ceil_div(self.height, self.crew), ceil_div(self.width, self.crew)

    @property
    def registers(self) -> int:
        """An estimate: the sums, the blocks in use, and the fetched vectors and their addresses."""
        sums, block = LANES**2 * self.blocks_down * self.blocks_across, LANES**2
        held = block * (min(self.blocks_down, self.blocks_across) + 1)
        if self.method is Method.DIRECT:
            return sums + held + 3 * LANES * self.blocks_down + _SPARE_REGISTERS
        fetched_a, fetched_b = self.fetches
        working = {Method.STAGED: held, Method.PACKED: (held + sums) // 2, Method.MATRIX: 40}[self.method]
        return sums + working + 7 * fetched_a + 5 * fetched_b + _SPARE_REGISTERS

    def scratch_vectors(self, tallies: bool) -> int:
        """The f32 workgroup memory: a stage or a strip of sums, and afterwards the tallies of a reduction."""
        stage = self._stage_vectors if self.method is Method.STAGED else 0
        strip = self.rows * (self.threads_across + 1) if self.method is Method.MATRIX else 0
        return max(stage, strip, self.threads * _TALLY_VECTORS * tallies)

    @property
    def _stage_vectors(self) -> int:
        blocks, steps = self.crew * sum(self.fetches), self.stage_steps
        return LANES * (blocks * (steps + 2) if self.method is Method.MATRIX else (blocks + 2) * steps)

    @property
    def workgroup_bytes(self) -> int:
        half_stage = self._stage_vectors * VECTOR_BYTES // 2 * (self.method >= Method.PACKED)
        return half_stage + self.scratch_vectors(tallies=True) * VECTOR_BYTES

    def constants(self) -> dict[str, int]:
        sizes = "threads_down", "threads_across", "blocks_down", "blocks_across", "block_rows"
        return {name.upper(): getattr(self, name) for name in sizes}

    def __str__(self) -> str:
        each = f"{self.blocks_down * self.block_rows}x{self.blocks_across * LANES}"
        return f"{self.rows}x{self.width * LANES} {self.method.name.lower()}, {each} each"


_SOFTWARE_TILES = (
    *(Tile(SOFTWARE_LANES, 1, 1, across) for across in (4, 3, 2, 1)),
    Tile(SOFTWARE_LANES, 1, 1, 6, block_rows=2),
    Tile(SOFTWARE_LANES, 1, 1, 4, block_rows=2),
    Tile(SOFTWARE_LANES, 1, 1, 8, block_rows=1),
)
_BLOCKS = [(down, across) for down, across in product(range(1, 6), repeat=2) if down * across <= 6]


@cache
def tiles_for(target: Target, half: bool, sums_pixels: bool) -> tuple[Tile, ...]:
    """All that fit the target. With the same splits they give the same bits."""
    if not target.cooperates:
        # A weight gradient loads its rows as whole vectors.
        return tuple(tile for tile in _SOFTWARE_TILES if tile.block_rows == LANES or not sums_pixels)
    in_f32 = [(Method.STAGED, DEEPEST_STAGE // 2), (Method.STAGED, DEEPEST_STAGE), (Method.DIRECT, 1)]
    # In f16 the depth of a stage decides the rounding, so there is only one.
    methods = [(Method.MATRIX if target.matrix else Method.PACKED, DEEPEST_STAGE)] if half else in_f32
    tiles = (
        Tile(threads // across, across, *blocks, LANES, *method, threads % across)
        for method, threads, blocks in product(methods, range(64, target.invocations + 1, 64), _BLOCKS)
        for across in range(1, 33)
    )
    return tuple(tile for tile in tiles if _fits(tile, target))


def _fits(tile: Tile, target: Target) -> bool:
    if tile.method is Method.MATRIX and not _is_whole_matrices(tile, target):
        return False
    return (
        tile.idle_threads <= tile.threads // 8
        and tile.registers <= target.registers
        and tile.workgroup_bytes <= target.workgroup_bytes
    )


def _is_whole_matrices(tile: Tile, target: Target) -> bool:
    shape = target.matrix
    assert shape is not None
    subgroups, across = tile.threads // shape.subgroup_size, tile.threads_across * LANES // shape.columns
    return (
        not tile.idle_threads
        and tile.threads_across * LANES % shape.columns == 0
        and subgroups % across == 0
        and tile.rows % (subgroups // across * shape.rows) == 0
    )
