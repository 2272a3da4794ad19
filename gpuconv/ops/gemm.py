"""Kernels on the matrix-product core. See wgsl/gemm/."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import LANES, Binding, Kernel, Tensor, ceil_div
from gpuconv.ops.reduce import sum_into
from gpuconv.ops.tiles import DEEPEST_STAGE, Method, Tile
from gpuconv.ops.tiling import Dimensions, best_tiling


@dataclass(frozen=True)
class Product:
    """A matrix product. `shader` says where the vectors of its operands lie in the tensors `a` and `b`."""

    shader: str
    constants: Mapping[str, Constant]
    a: Binding
    b: Binding
    size: Dimensions
    flops: int
    stacked_parts: int = 0
    """If each group is a matrix of its own, the result's `Binding.parts`. Groups then vary slowest."""


def lower_products(
    products: Sequence[Product], result: Tensor, target: Target, tile: Tile | None = None
) -> Iterator[Kernel]:
    """Kernels for products that together fill `result`, and for adding up their splits.

    The splits do not depend on `tile`, so every tile gives the same bits.
    """
    tilings = [best_tiling(product.size, target) for product in products]
    splits = max(tiling.splits for tiling in tilings)
    sums = result if splits == 1 else Tensor((splits, *result.shape))
    for product, tiling in zip(products, tilings, strict=True):
        parts = product.stacked_parts or (1 if product.size.sums_pixels else result.shape[0])
        yield _kernel(
            product, tile or tiling.tile, splits, Binding.output(sums, parts if splits == 1 else 1), target
        )
    if splits > 1:
        yield from sum_into(result, sums, target)


def _kernel(product: Product, tile: Tile, splits: int, result: Binding, target: Target) -> Kernel:
    size = product.size
    down, across = size.tile_counts(tile)
    split_steps = ceil_div(size.steps, splits)
    if target.cooperates:
        split_steps += -split_steps % DEEPEST_STAGE
    # The axis that passes through the batch varies slowest, so that the work can be cut along it.
    inner = across * size.groups * size.phases
    group_period = across
    if product.stacked_parts:
        row_period, split_period, share = across * splits, across, Fraction(1, size.groups)
        band = group_period = row_period * down
    elif size.sums_pixels:
        row_period, split_period, share = inner, inner * down, Fraction(split_steps * LANES, size.pixels)
        band = split_period
    else:
        row_period, split_period, share = inner * splits, inner, Fraction(tile.rows, size.pixels)
        band = row_period
    groups_are_rows = result.tensor.columns != size.groups * size.width
    constants: dict[str, Constant] = {
        **product.constants,
        **tile.constants(),
        **_stage_constants(tile, target),
        "DEPTH": LANES if size.sums_pixels else size.channels,
        "USED_ROWS": size.channels if size.sums_pixels else tile.block_rows,
        "HEIGHT": ceil_div(size.rows, tile.block_rows),
        "WIDTH": size.width,
        "STEPS": size.steps,
        "GROUPS": size.groups,
        "GROUPS_ARE_ROWS": groups_are_rows,
        "GROUPS_ARE_STACKED": bool(product.stacked_parts),
        "GROUP_PERIOD": group_period,
        "PHASE_COUNT": size.phases,
        "PIXELS": size.pixels,
        "TILES_DOWN": down,
        "TILES_ACROSS": across,
        "ROW_PERIOD": row_period,
        "SPLITS": splits,
        "SPLIT_STEPS": split_steps,
        "SPLIT_PERIOD": split_period,
        "SPLIT_ROWS": result.tensor.vectors
        // (splits * size.width * (1 if product.stacked_parts else size.groups)),
    }
    can_tally = target.cooperates and not groups_are_rows and not product.stacked_parts
    return Kernel(
        product.shader,
        constants,
        {"a": product.a, "b": product.b},
        workgroups=inner * down * splits,
        workgroup_size=tile.threads,
        band=band,
        share=share,
        result=result,
        flops=product.flops,
        partial_count=down * size.phases * can_tally,
        extensions=_extensions(tile.method, target),
        variables={"tile": tile, "size": size},
    )


def _stage_constants(tile: Tile, target: Target) -> dict[str, Constant]:
    if tile.method is Method.DIRECT:
        return {}
    fetched_a, fetched_b = tile.fetches
    constants: dict[str, Constant] = {
        "STAGE_STEPS": tile.stage_steps,
        "A_FETCHES": fetched_a,
        "B_FETCHES": fetched_b,
    }
    if tile.method is Method.MATRIX and (shape := target.matrix):
        constants |= {
            "MATRIX_ROWS": shape.rows,
            "MATRIX_COLUMNS": shape.columns,
            "MATRIX_DEPTH": shape.depth,
            "SUBGROUP_SIZE": shape.subgroup_size,
        }
    return constants


def _extensions(method: Method, target: Target) -> tuple[str, ...]:
    if method is Method.MATRIX and target.matrix:
        sizing = ["subgroup_size_control"] * target.matrix.fixes_subgroup_size
        return "f16", "subgroups", "chromium_experimental_subgroup_matrix", *sizing
    return ("f16",) if method is Method.PACKED else ()
