"""One dispatch for the same work on many tensors, each with its own range of the workgroups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate

from gpuconv.gpu import Target
from gpuconv.gpu.shaders import Constant
from gpuconv.graph import Binding, Kernel, ceil_div
from gpuconv.ops.elements import workgroup_size


@dataclass(frozen=True)
class Member:
    """Member n's binding `x` is `x_n` in the shader. A workgroup takes a `chunk` of its `vectors`."""

    bindings: Mapping[str, Binding]
    vectors: int
    chunk: int
    settings: Mapping[str, int | float] = field(default_factory=dict)

    @property
    def workgroups(self) -> int:
        return ceil_div(self.vectors, self.chunk)


def bundles(members: Sequence[Member], target: Target, shared_bindings: int) -> Iterator[Sequence[Member]]:
    """Neighbours, as many as a shader can bind.

    A tensor that may be cut into windows stays alone. So do all on a software adapter, where a dispatch
    is cheap and every invocation pays for every member.
    """
    room = (target.storage_buffers - shared_bindings) // len(members[0].bindings) if target.cooperates else 1
    bundle: list[Member] = []
    for member in members:
        is_large = any(
            2 * binding.tensor.nbytes > target.binding_bytes for binding in member.bindings.values()
        )
        if bundle and (is_large or len(bundle) == room):
            yield bundle
            bundle = []
        if is_large:
            yield [member]
        else:
            bundle.append(member)
    if bundle:
        yield bundle


def members_kernel(
    shader: str,
    members: Sequence[Member],
    shared: Mapping[str, Binding],
    constants: Mapping[str, Constant],
    target: Target,
) -> Kernel:
    *starts, workgroups = accumulate((member.workgroups for member in members), initial=0)
    own = {
        f"{name}_{n}": binding
        for n, member in enumerate(members)
        for name, binding in member.bindings.items()
    }
    return Kernel(
        shader,
        constants,
        own | dict(shared),
        workgroups,
        workgroup_size(target),
        band=1,
        share=Fraction(1, workgroups) if len(members) > 1 else Fraction(members[0].chunk, members[0].vectors),
        variables={"members": members, "starts": starts},
    )
