"""The schedule of reductions. See wgsl/reduce/teams.wgsl.

A *run* of terms gives one result. On a GPU a *team* of invocations shares the run, and merges its members'
tallies through workgroup memory, so that a long sum with few results takes one dispatch and fills the device.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Binding, Elements, Kernel, Tensor, ceil_div
from gpuconv.ops.elements import LOOP_BUDGET, SOFTWARE_LANES, SOFTWARE_WORKGROUP

# The most terms that one invocation adds in a row, which bounds the rounding error.
_LONGEST_SHARE = 64
# The most elements that one invocation of a fused kernel takes. More would save little merging.
_LONGEST_FUSED_SHARE = 8
# Narrower workgroups would use only a part of each cache line.
_FEWEST_COLUMNS = 4


def power_of_two_above(number: int) -> int:
    return 1 << (max(number, 1) - 1).bit_length()


class Teams(NamedTuple):
    """A workgroup has `down` x `across` teams, for as many rows and columns of results."""

    down: int
    across: int
    size: int
    share: int
    """How many terms each member takes."""

    @property
    def fan_in(self) -> int:
        return self.size * self.share

    @classmethod
    def for_sums(cls, terms: int, rows: int, columns: int, target: Target) -> "Teams":
        """For `rows` x `columns` sums of `terms` terms each. They take another level if `fan_in` is less."""
        if not target.cooperates:
            return cls._solitary(rows * ceil_div(terms, _LONGEST_SHARE), _LONGEST_SHARE)
        filling = min(target.costs.busy_invocations // (rows * columns), terms // 2)
        size = power_of_two_above(max(filling, ceil_div(terms, _LONGEST_SHARE)))
        size = min(size, target.invocations // min(power_of_two_above(columns), _FEWEST_COLUMNS))
        teams = target.invocations // size
        across = min(teams, _columns_together(columns))
        return cls(teams // across, across, size, min(ceil_div(terms, size), _LONGEST_SHARE))

    @classmethod
    def for_elements(cls, grid: Elements, target: Target) -> "Teams":
        """For a kernel that reduces its elements' results on the side, down each column."""
        affordable = max(1, LOOP_BUDGET // (2 * grid.iterations + 2))
        if not target.cooperates:
            return cls._solitary(grid.rows // _LONGEST_SHARE, min(_LONGEST_SHARE, affordable))
        across = _columns_together(grid.columns)
        spare = grid.rows * grid.columns // (2 * target.costs.busy_invocations)
        return cls(
            1, across, target.invocations // across, max(1, min(spare, _LONGEST_FUSED_SHARE, affordable))
        )

    @classmethod
    def _solitary(cls, rows: int, share: int) -> "Teams":
        """Where they can, SIMD lanes differ only in their row, and so share their per-channel loads."""
        down = (
            SOFTWARE_WORKGROUP
            if rows >= SOFTWARE_WORKGROUP
            else SOFTWARE_LANES
            if rows >= SOFTWARE_LANES
            else 1
        )
        return cls(down, SOFTWARE_WORKGROUP // down, 1, share)

    def kernel(
        self,
        shader: str,
        grid: tuple[int, int],
        bindings: Mapping[str, Binding],
        constants: Mapping[str, Constant],
        result: Binding | None = None,
    ) -> Kernel:
        """A kernel with a team for each row and column of `grid`."""
        rows, columns = grid
        band = ceil_div(columns, self.across)
        layout = {
            "TEAM_ROWS": rows,
            "COLUMNS": columns,
            "TEAMS_DOWN": self.down,
            "TEAMS_ACROSS": self.across,
            "TEAM_SIZE": self.size,
            "RUN_TERMS": self.fan_in,
        }
        return Kernel(
            shader,
            {**constants, **layout},
            bindings,
            workgroups=band * ceil_div(rows, self.down),
            workgroup_size=self.down * self.across * self.size,
            band=band,
            share=Fraction(self.down, rows),
            result=result,
        )


def _columns_together(columns: int) -> int:
    """A power of two that leaves few invocations without a column."""
    widths = (width for width in (32, 16, 8, 4, 2) if -columns % width <= columns // 8)
    return max(next(widths, 1), min(power_of_two_above(columns), _FEWEST_COLUMNS))


def run_input(x: Tensor, run_vectors: int) -> Binding:
    """A tensor that is read one run after another."""
    return Binding(x, ceil_div(x.vectors, run_vectors), run_vectors)
