"""Concatenation without a copy: each part's own kernel stores it straight into the whole."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from gpuconv.compiler.lowering import Launch
from gpuconv.graph import LANES, Tensor
from gpuconv.ops.shape import Concat


def skip_copies(launches: Sequence[Launch], kept: Collection[Tensor]) -> list[Launch]:
    """`kept` tensors need a buffer of their own."""
    users: defaultdict[Tensor, list[tuple[Launch, str]]] = defaultdict(list)
    for launch in launches:
        for name, binding in launch.bindings.items():
            users[binding.tensor].append((launch, name))

    remaining = []
    for copy in launches:
        op, parts = copy.node.op, copy.node.inputs
        joins_vectors = isinstance(op, Concat) and op.axis == len(parts[0].shape) - 1
        if joins_vectors and all(x.channels % LANES == 0 for x in parts[:-1]):
            part, whole = copy.bindings["x"].tensor, copy.node.output
            others = [(launch, name) for launch, name in users[part] if launch is not copy]
            if part not in kept and _can_move(others, [launch for launch, _ in users[whole]]):
                first = sum(x.columns for x in parts[: parts.index(part)])
                for launch, name in others:
                    binding = launch.bindings[name]
                    launch.bindings[name] = replace(
                        binding, tensor=whole, first_column=first + binding.first_column, part=binding.own
                    )
                users[whole] = [*others, *(user for user in users[whole] if user[0] is not copy)]
                continue
        remaining.append(copy)
    return remaining


def _can_move(users: Sequence[tuple[Launch, str]], launches_on_whole: Sequence[Launch]) -> bool:
    """Only epilogues address by row and column, and a dispatch cannot both read and write one buffer."""
    return any(launch.bindings[name].writes for launch, name in users) and all(
        name not in launch.kernel.bindings and launch not in launches_on_whole for launch, name in users
    )
