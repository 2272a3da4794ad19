"""The figures of one kernel, and of a whole step."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from gpuconv.compiler.lowering import Launch
from gpuconv.ops.tiles import Method, Tile
from gpuconv.ops.tiling import Dimensions

from .cards import Card
from .listing import Listing, multiply_adds, vector_operations

# RADV runs compute shaders in waves of 64.
_WAVE = 64
# A matrix instruction does 16 x 16 x 16 multiply-adds, at twice the peak rate of f32.
_MATRIX_PRODUCTS = 16**3 // _WAVE
_MATRIX_SLOTS = _MATRIX_PRODUCTS // 2
# An assumption: the barrier between two dispatches.
_LAUNCH_SECONDS = 4e-6


class KernelCounts(NamedTuple):
    layer: str
    kernel: str
    dispatches: int
    registers: int
    spills: int
    occupancy: int
    """Waves on each SIMD."""
    round_trips: int
    bytes: int
    estimated_seconds: float
    tile: str | None = None
    """This and the rest are for products only."""
    waits: bool = False
    """It waits for a stage's loads before multiplying."""
    loop_share: float | None = None
    """Multiply-adds among the vector instructions of the innermost loop."""
    issued: float = 0
    """Vector instructions, over all lanes. A matrix instruction counts as the time that it takes."""
    useful: float = 0
    """Those of them that the product needs: no loader, epilogue or overhang."""
    uses_matrix_cores: bool = False


class StepCounts(NamedTuple):
    dispatches: int
    bytes: int
    spilling_kernels: int
    waiting_products: int
    loop_share: float
    useful_share: float
    products_on_matrix_cores: float
    estimated_seconds: float

    @classmethod
    def of(cls, kernels: Sequence[KernelCounts]) -> "StepCounts":
        products = [kernel for kernel in kernels if kernel.tile]
        return cls(
            sum(kernel.dispatches for kernel in kernels),
            sum(kernel.bytes for kernel in kernels),
            sum(kernel.spills > 0 for kernel in kernels),
            sum(kernel.waits for kernel in products),
            statistics.median(kernel.loop_share or 0 for kernel in products),
            sum(kernel.useful for kernel in products) / sum(kernel.issued for kernel in products),
            statistics.mean(kernel.uses_matrix_cores for kernel in products),
            sum(kernel.estimated_seconds for kernel in kernels),
        )


def count_kernel(launch: Launch, dispatches: int, listing: Listing, card: Card) -> KernelCounts:
    traffic = sum(binding.tensor.nbytes for binding in launch.bindings.values())
    counts = KernelCounts(
        launch.node.layer,
        launch.name,
        dispatches,
        listing.statistics["VGPRs"],
        listing.spills,
        listing.statistics["Subgroups per SIMD"],
        listing.round_trips,
        traffic,
        estimated_seconds=0,
    )
    tile, size = launch.kernel.variables.get("tile"), launch.kernel.variables.get("size")
    if isinstance(tile, Tile) and isinstance(size, Dimensions):
        counts = _with_product_counts(counts, launch, tile, size, listing)
    busy = max(2 * counts.issued / card.flops, traffic / card.bandwidth)
    return counts._replace(estimated_seconds=busy + dispatches * _LAUNCH_SECONDS)


def _with_product_counts(
    counts: KernelCounts, launch: Launch, tile: Tile, size: Dimensions, listing: Listing
) -> KernelCounts:
    """Every branch counts as taken by every wave, so the useful share errs downwards."""
    kernel, everything = launch.kernel, range(len(listing.instructions))
    inner, outer = (listing.summing_loops or [everything])[0], (listing.summing_loops or [everything])[-1]
    on_cores = any(instruction.startswith("v_wmma") for instruction in listing.instructions)
    per_instruction = _MATRIX_PRODUCTS if on_cores else 2 if tile.method is Method.PACKED else 1

    def slots(instruction: str) -> int:
        return _MATRIX_SLOTS if instruction.startswith("v_wmma") else vector_operations(instruction)

    # The listing does not say how often a loop runs, but the work that an invocation has to do does.
    steps = size.steps * size.work_share / int(str(kernel.constants["SPLITS"]))
    products = steps * tile.blocks_down * tile.blocks_across * 16 * (4 if on_cores else size.channels)
    inner_rounds = max(1, products / per_instruction / max(listing.count(multiply_adds, inner), 1))
    outer_rounds = math.ceil(steps / tile.stage_steps) + 1
    in_inner, in_outer, in_all = (listing.count(slots, places) for places in (inner, outer, everything))
    each = in_inner * inner_rounds + (in_outer - in_inner) * outer_rounds + in_all - in_outer
    lanes = kernel.workgroups * math.ceil(kernel.workgroup_size / _WAVE) * _WAVE
    return counts._replace(
        tile=str(tile),
        waits=listing.waits_before_multiplying,
        loop_share=listing.count(multiply_adds, inner) / listing.count(vector_operations, inner),
        issued=each * lanes,
        useful=kernel.flops / 2 / per_instruction * (_MATRIX_SLOTS if on_cores else 1),
        uses_matrix_cores=on_cores,
    )
