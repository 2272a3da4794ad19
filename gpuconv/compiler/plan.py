"""A compiled graph on a device: buffers and dispatches that are built once and replayed at each step."""

from collections.abc import Mapping, Sequence
from typing import Any

import wgpu
from numpy.typing import NDArray

from gpuconv.compiler.dispatch import bind
from gpuconv.compiler.options import current_options
from gpuconv.compiler.pipeline import Compiled, compile_graph
from gpuconv.compiler.poison import GUARD_BYTES, run_poisoned
from gpuconv.compiler.step import STEP_BYTES, Step
from gpuconv.compiler.submissions import cost_limit, submissions
from gpuconv.compiler.verification import vouch_for
from gpuconv.errors import OutOfMemoryError
from gpuconv.gpu import Device, Dispatch
from gpuconv.graph import Array, Graph, Tensor
from gpuconv.graph.layout import unpadded

# Shaders index elements with 32 bits.
_LARGEST_TENSOR_BYTES = 8 << 30


class Plan:
    def __init__(
        self,
        graph: Graph,
        outputs: Sequence[Tensor],
        device: Device,
        assign: bool = False,
        half: bool = False,
    ) -> None:
        """Compile what `outputs` need and, if `assign`, the graph's assignments to States."""
        self.device = device
        self._compiled = compiled = compile_graph(graph, outputs, device, assign, half)
        self.launches = compiled.launches
        self.algorithms = compiled.algorithms
        self.memory_bytes = compiled.memory_bytes
        everything = compiled.preparations + compiled.launches
        batch = max((x.shape[0] for node in graph.nodes for x in node.inputs if x.scalar == "u32"), default=1)

        self._guard_bytes = GUARD_BYTES if current_options().poison else 0
        # Poisoned kernels are not a user's, and the references judge them.
        if not self._guard_bytes:
            _check_room(compiled, device, batch)
            try:
                vouch_for(everything, device, batch)
            except OutOfMemoryError as error:
                raise _shortage(compiled, device, batch, share=0) from error.with_traceback(None)
        with device.lock:
            self.buffers = reserve(compiled, device, self._guard_bytes, batch)
            self._step = device.allocate(STEP_BYTES, "UNIFORM")
            self._work = bind(everything, device, self.buffers, self._step, self._guard_bytes)
        repeated = self._work[len(compiled.preparations) :]
        self.dispatches = [dispatches for _, dispatches in repeated]
        self._preparing = submissions(self._work[: len(compiled.preparations)], cost_limit(device))
        self._replay = submissions(repeated, cost_limit(device))
        self._written_step: Step | None = None
        self._prepared_versions: list[int] | None = None
        bindings = (binding for launch in self.launches for binding in launch.bindings.values())
        self._assigned = [each.tensor.state for each in bindings if each.writes and each.tensor.state]

    @property
    def all_dispatches(self) -> list[Dispatch]:
        return [dispatch for dispatches in self.dispatches for dispatch in dispatches]

    def run(self, step: Step, uploads: Mapping[Tensor, NDArray[Any]]) -> None:
        """Queue one run. Nothing is allocated or read back."""
        with self.device.lock:
            self.device.run(self._begin(step, uploads))

    def results(
        self, step: Step, uploads: Mapping[Tensor, NDArray[Any]], outputs: Sequence[Tensor]
    ) -> list[Array]:
        """Run, and read each output. The first shares the last submission, which saves a round trip."""
        with self.device.lock:
            last = self._begin(step, uploads)
            return [self.read(output, () if at else last) for at, output in enumerate(outputs)]

    def read(self, output: Tensor, after: Sequence[Dispatch] = ()) -> Array:
        return unpadded(self.device.read(self.buffers[output], output.nbytes, after), output.shape)

    def _begin(self, step: Step, uploads: Mapping[Tensor, NDArray[Any]]) -> list[Dispatch]:
        """Queue all of a run but its last submission, which is returned."""
        device = self.device
        for state in self._compiled.states:
            state.buffer(device)
        for x, array in uploads.items():
            if x in self.buffers:
                device.write(self.buffers[x], array)
        if step != self._written_step:
            self._written_step = None
            device.write(self._step, step.packed())
            self._written_step = step
        for state in self._assigned:
            state.changed_on(device)
        if self._guard_bytes:
            run_poisoned(self._work, self.buffers, device)
            return []
        versions = [state.version for state in self._compiled.sources]
        if versions != self._prepared_versions:
            for work in self._preparing:
                device.run(work)
            self._prepared_versions = versions
        *earlier, last = self._replay or [[]]
        for work in earlier:
            device.run(work)
        return last


def _check_room(compiled: Compiled, device: Device, batch: int) -> None:
    """A software adapter grants buffers that it cannot fill, so their sum is asked about first."""
    limit = min(device.target.buffer_bytes, _LARGEST_TENSOR_BYTES)
    sizes = [
        (binding.tensor.nbytes, launch.node.layer)
        for launch in compiled.preparations + compiled.launches
        for binding in launch.bindings.values()
    ]
    size, layer = max(sizes, default=(0, ""))
    if size > limit:
        raise OutOfMemoryError(
            f"layer '{layer}' needs a tensor of {size / 1e6:,.0f} MB, but the limit on {device.adapter} "
            f"is {limit / 1e6:,.0f} MB. {_remedy(batch * limit // size)}"
        )
    if (share := device.share_that_fits(sum(slot.size for slot in compiled.slots))) < 1:
        raise _shortage(compiled, device, batch, share)


def reserve(
    compiled: Compiled, device: Device, guard_bytes: int = 0, batch: int = 1
) -> dict[Tensor, wgpu.GPUBuffer]:
    """A buffer for each tensor. Alone, it tells whether a plan would fit without compiling its shaders."""
    _check_room(compiled, device, batch)
    buffers = {x: state.buffer(device) for state, x in compiled.states.items()}
    needed, obtained = sum(slot.size for slot in compiled.slots), 0
    for slot in compiled.slots:
        try:
            buffer = _allocate_or_collect(device, slot.size + guard_bytes)
        except OutOfMemoryError:
            # The traceback would otherwise hold the memory that a smaller batch needs.
            buffers.clear()
            buffer = None
            raise _shortage(compiled, device, batch, obtained / needed) from None
        buffers |= dict.fromkeys(slot.tensors, buffer)
        obtained += slot.size
    return buffers | {view: buffers[x] for view, x in compiled.owners.items() if x in buffers}


def _allocate_or_collect(device: Device, size: int) -> wgpu.GPUBuffer:
    try:
        return device.allocate(size)
    except OutOfMemoryError:
        device.collect()
        return device.allocate(size)


def _shortage(compiled: Compiled, device: Device, batch: int, share: float) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"a batch of {batch} needs {compiled.memory_bytes / 1e6:,.0f} MB, more than {device.adapter} "
        f"has free. {_remedy(int(batch * share))}"
    )


def _remedy(batch: int) -> str:
    return (
        f"A batch of {batch} would fit."
        if batch
        else "Use a smaller batch, smaller images or a narrower model."
    )
