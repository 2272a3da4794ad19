"""Each convolution's algorithm and tile: forced by the Options, found by the tuner, or else estimated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from gpuconv.compiler.algorithms import Algorithm, Problem, best_guess, candidates
from gpuconv.compiler.options import current_options
from gpuconv.compiler.tuned import Findings
from gpuconv.gpu import Device, Target
from gpuconv.graph import Node
from gpuconv.ops.conv import ConvOp
from gpuconv.ops.tiles import Tile, tiles_for
from gpuconv.ops.tiling import best_tiling

Choice = TypeVar("Choice", bound=tuple[int, ...])


def product_key(node: Node) -> str:
    assert isinstance(node.op, ConvOp)
    traits = ["in f16"] * node.op.half + ["tallied"] * bool(node.reduction)
    return " ".join([node.op.name, str(node.inputs[0].shape[0]), str(node.op.geometry), *traits])


def interchangeable_tiles(node: Node, target: Target) -> Sequence[Tile]:
    """Those that give the same bits as the best guess. A reduction adds up the rows in the tile's order."""
    op = node.op
    if not isinstance(op, ConvOp) or op.geometry.is_depthwise:
        return ()
    sizes = op.dimensions(node.inputs[0].shape[0], target)
    tiles = tiles_for(target, op.half, sizes[0].sums_pixels)
    if node.reduction is None:
        return tiles
    guesses = [best_tiling(size, target).tile for size in sizes]
    return [
        tile
        for tile in tiles
        if all(
            (tile.threads_down, tile.blocks_down) == (guess.threads_down, guess.blocks_down)
            for guess in guesses
        )
    ]


class Chooser:
    def __init__(self, device: Device) -> None:
        self._target = device.target
        self._options = current_options()
        self._found = Findings(device).choices
        self.algorithms: dict[Problem, Algorithm] = {}
        """What was chosen wherever there was a choice. Unlike tiles, algorithms differ in rounding."""

    def algorithm(self, problem: Problem) -> Algorithm:
        offered = candidates(problem, self._target.buffer_bytes)
        if len(offered) == 1:
            return offered[0]
        key = problem.key
        chosen = _first_among(
            offered, self._options.algorithm, self._options.algorithms.get(key), self._found.get(key)
        )
        self.algorithms[problem] = chosen or best_guess(problem, tuple(offered), self._target)
        return self.algorithms[problem]

    def with_tiles(self, nodes: Sequence[Node]) -> list[Node]:
        return [self._with_tile(node) for node in nodes]

    def _with_tile(self, node: Node) -> Node:
        if not isinstance(node.op, ConvOp):
            return node
        wishes = [wish for wish in (self._options.tile, self._found.get(product_key(node))) if wish]
        tile = _first_among(interchangeable_tiles(node, self._target), *wishes) if wishes else None
        return replace(node, op=replace(node.op, tile=tile))


def _first_among(offered: Sequence[Choice], *wishes: object) -> Choice | None:
    return next((choice for wish in wishes for choice in offered if wish in (choice, list(choice))), None)
