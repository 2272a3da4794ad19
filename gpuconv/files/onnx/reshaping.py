"""The operators that only regroup, reorder or repeat."""

from typing import Any

from gpuconv.files.onnx.builder import Builder
from gpuconv.files.onnx.node import FLAG, Node, converts
from gpuconv.primitives import rearranging


@converts("Reshape", allowzero=FLAG)
def _reshape(builder: Builder, node: Node) -> Any:
    settings = {"zero_copies": not node.get("allowzero"), "declared_batch": builder.declared_batch}
    return builder.compute(rearranging.Reshape, node.operands[0], shape=node.sizes(1, "shape"), **settings)


@converts("Flatten", "axis")
def _flatten(builder: Builder, node: Node) -> Any:
    return builder.compute(rearranging.AsMatrix, node.operands[0], axis=node.get("axis"))


@converts("Squeeze", "axes")
def _squeeze(builder: Builder, node: Node) -> Any:
    return builder.compute(rearranging.Squeeze, node.operands[0], axes=node.numbers(1, "axes") or None)


@converts("Unsqueeze", "axes")
def _unsqueeze(builder: Builder, node: Node) -> Any:
    return builder.compute(rearranging.Unsqueeze, node.operands[0], axes=node.numbers(1, "axes"))


@converts("Transpose", "perm")
def _transpose(builder: Builder, node: Node) -> Any:
    return builder.compute(rearranging.Permute, node.operands[0], order=node.get("perm", "reversed"))


@converts("Expand")
def _expand(builder: Builder, node: Node) -> Any:
    return builder.compute(rearranging.Expand, node.operands[0], shape=node.sizes(1, "the shape"))


@converts("Tile")
def _tile(builder: Builder, node: Node) -> Any:
    return builder.compute(rearranging.Tile, node.operands[0], repeats=node.sizes(1, "the repeats"))


@converts("DepthToSpace SpaceToDepth", "blocksize", role="maps", mode=("DCR", "CRD"))
def _blocks(builder: Builder, node: Node) -> Any:
    settings = {"inverse": node.kind == "SpaceToDepth", "blocks_first": node.get("mode") != "CRD"}
    return builder.compute(
        rearranging.PixelShuffle, node.operands[0], factor=node.get("blocksize"), **settings
    )
