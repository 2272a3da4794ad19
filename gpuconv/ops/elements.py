"""The schedule of kernels in which invocations work alone. See wgsl/lib/elements.wgsl."""

from collections.abc import Mapping
from fractions import Fraction

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Binding, Elements, Kernel, Tensor, ceil_div

# Mesa 22 silently ends an invocation's loops after 65,535 iterations in all, exit tests included.
LOOP_BUDGET = 60_000
SOFTWARE_LANES = 8
SOFTWARE_WORKGROUP = 32

_GPU_WORKGROUP = 128
_LONGEST_RUN = 16


def workgroup_size(target: Target) -> int:
    return _GPU_WORKGROUP if target.cooperates else SOFTWARE_WORKGROUP


def for_each_element(
    shader: str,
    target: Target,
    grid: tuple[int, int],
    bindings: Mapping[str, Binding],
    constants: Mapping[str, Constant],
    *,
    result: Binding | None = None,
    iterations: int = 0,
) -> Kernel:
    """A kernel that calls `element(row, column)` all over `grid`. Each call loops `iterations` times."""
    rows, columns = grid
    by_row = not target.cooperates and rows >= SOFTWARE_LANES
    size = workgroup_size(target)
    if by_row:
        run = max(1, min(columns, _LONGEST_RUN, LOOP_BUDGET // (2 * iterations + 2)))
        band, share = ceil_div(columns, run), Fraction(size, rows)
    else:
        run, band, share = 1, 1, Fraction(size, rows * columns)
    return Kernel(
        shader,
        {"ROWS": rows, "COLUMNS": columns, "BY_ROW": by_row, "RUN": run, **constants},
        bindings,
        workgroups=band * ceil_div(share.denominator, share.numerator),
        workgroup_size=size,
        band=band,
        share=share,
        result=result,
        elements=Elements(rows, columns, iterations),
    )


def filling(
    result: Tensor,
    shader: str,
    target: Target,
    bindings: Mapping[str, Binding],
    constants: Mapping[str, Constant],
    iterations: int = 0,
) -> Kernel:
    """A kernel in which each call of `element` emits one vector of `result`."""
    grid = result.rows, result.columns
    return for_each_element(
        shader, target, grid, bindings, constants, result=row_output(result), iterations=iterations
    )


def row_input(tensor: Tensor) -> Binding:
    """A tensor that is read row by row, in step with the grid."""
    return Binding(tensor, tensor.rows)


def row_output(tensor: Tensor) -> Binding:
    return Binding.output(tensor, tensor.rows)


def sample_input(tensor: Tensor) -> Binding:
    """A tensor of which an element reads only its own sample."""
    return Binding(tensor, tensor.shape[0])
