"""An open adapter: its buffers, its compiled pipelines and its queue."""

import gc
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray

from gpuconv.errors import DeviceError, OutOfMemoryError
from gpuconv.gpu.adapters import Adapter
from gpuconv.gpu.interrupts import heed_interrupt, uninterrupted
from gpuconv.gpu.memory import free_bytes
from gpuconv.gpu.pacing import Pacer
from gpuconv.gpu.process import claim_driver
from gpuconv.gpu.runtime import Dispatch, Runtime, Shader
from gpuconv.gpu.shaders import render
from gpuconv.gpu.target import Target

# Running out of memory inside write_buffer loses the device, so large uploads go in pieces.
_UPLOAD_BYTES = 32 << 20
# Not worth asking the system about.
_SMALL_BYTES = 16 << 20
# A software adapter shares its memory with its compiler, its threads and the host's batches.
_HEADROOM_BYTES = 512 << 20
_CACHED_PIPELINES = 1024
_COUNTER_BYTES = 4
_KEPT_STAGING_BYTES = 1 << 20
_TIMESTAMPS = "timestamp-query"


class Device:
    def __init__(
        self, adapter: Adapter, runtime: Runtime, cooperates: bool, limits: Mapping[str, int], features: bool
    ) -> None:
        """With `cooperates` it gets the kernels for GPUs. Without `features` it uses no optional one."""
        self.adapter, self.runtime = adapter, runtime
        # A software adapter moves one scalar of one lane at a time, so 64-bit scalars halve its work.
        speedup = "shader-f16" if cooperates else "shader-int64" if adapter.is_software else ""
        self._features = {speedup, _TIMESTAMPS} & runtime.features if features else set()
        self.wide_access = "shader-int64" in self._features
        self.handle = runtime.request_device(sorted(self._features), limits)
        self.limits: Mapping[str, int] = self.handle.limits
        has_f16 = "shader-f16" in self._features
        self.target = Target.of(adapter, cooperates, self.limits, has_f16, runtime.matrix)
        self.lock = threading.RLock()
        """Held from writing a plan's inputs to reading its outputs."""
        self._fault: str | None = None
        self._pipelines: OrderedDict[Shader, wgpu.GPUComputePipeline] = OrderedDict()
        self._pacer = Pacer(partial(_drain, runtime, self.handle))
        self._submitted: int | None = 0
        self._staging: wgpu.GPUBuffer | None = None
        self._finished = self.allocate(_COUNTER_BYTES)
        self.write(self._finished, np.zeros(1, np.uint32))
        [heartbeat] = self.pipelines([Shader(render("heartbeat.wgsl"), ("storage",))])
        self._heartbeat = self.dispatch(heartbeat, [{"buffer": self._finished}], (1, 1))

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """After one fault nothing more is submitted, because wgpu would abort the process."""
        claim_driver()
        with uninterrupted(), self.lock:
            if self._fault is None:
                try:
                    yield
                except (self.runtime.api.GPUError, RuntimeError) as error:
                    self._fault = " ".join(str(error).split())
            if self._fault is not None:
                raise DeviceError(
                    f"{self.adapter} has failed ({self._fault}). Saved files are whole: start again, with "
                    "--resume for a training run. If it recurs, use a smaller batch or update the driver."
                )

    def allocate(self, size: int, usage: str = "STORAGE|COPY_SRC") -> wgpu.GPUBuffer:
        """Write it before reading it: under Wine, DX12's new buffers do not always hold zeros."""
        refusal = f"{self.adapter} has no room for {size / 1e6:,.0f} MB. Use a smaller batch or model."
        # What is read back lies in the host's memory, so a full card can still save its weights.
        if "MAP_READ" not in usage and self.share_that_fits(size) < 1:
            raise OutOfMemoryError(refusal)
        with self._in_use():
            try:
                return self.handle.create_buffer(size=size, usage=f"{usage}|COPY_DST")
            except self.runtime.api.GPUError as error:
                if "lost" in str(error):
                    raise
                raise OutOfMemoryError(refusal) from error

    def share_that_fits(self, size: int) -> float:
        """How much of `size` bytes there is room for, as far as can be told without allocating them."""
        if size < _SMALL_BYTES:
            return 1.0
        wanted = size + min(size, _HEADROOM_BYTES if self.adapter.is_software else 0)
        if wanted > free_bytes(self.adapter):
            self.collect()
        return max(0.0, min(free_bytes(self.adapter) / wanted, 1.0))

    def collect(self) -> None:
        """Free what dropped models still hold. Python's collector knows nothing of device memory."""
        gc.collect()
        self.wait()

    def write(self, buffer: wgpu.GPUBuffer, array: NDArray[Any]) -> None:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        with self._in_use():
            for start in range(0, data.size, _UPLOAD_BYTES):
                if start:
                    self.wait()
                self.handle.queue.write_buffer(buffer, start, data[start : start + _UPLOAD_BYTES])

    def read(self, buffer: wgpu.GPUBuffer, size: int, after: Sequence[Dispatch] = ()) -> NDArray[np.float32]:
        """The first `size` bytes, once all queued work and `after`, which shares the submission, are done."""
        with self._in_use():
            needed = size + _COUNTER_BYTES
            # Ctrl-C can leave a buffer mapped, so one is kept only once it has been unmapped.
            staging, self._staging = self._staging, None
            if staging is None or staging.size < needed:
                staging = self.allocate(needed, "MAP_READ")
            encoder = self._encoder_with(after)
            encoder.copy_buffer_to_buffer(buffer, 0, staging, 0, size)
            encoder.copy_buffer_to_buffer(self._finished, 0, staging, size, _COUNTER_BYTES)
            self._submit_counted(encoder)
            # Plain "READ" would first submit nothing, to flush writes that have just gone.
            self.runtime.wait_for(staging.map_async("READ_NOSYNC", 0, needed))
            words = np.frombuffer(staging.read_mapped(), np.uint32)
            staging.unmap()
            if staging.size <= _KEPT_STAGING_BYTES:
                self._staging = staging
            self._pacer.found_idle()
            if self._submitted is None:
                self._submitted = int(words[-1])
            elif self._submitted != words[-1]:
                self._fault = "the driver dropped queued work, probably for taking too long"
        return words[:-1].view(np.float32)

    def pipelines(self, shaders: Iterable[Shader]) -> list[wgpu.GPUComputePipeline]:
        """Equal shaders compile once, and each starts to as soon as the iterable gives it."""
        known, wanted, new = self._pipelines, list[Shader](), dict[Shader, None]()

        def unknown() -> Iterator[Shader]:
            for shader in shaders:
                heed_interrupt()
                wanted.append(shader)
                if shader not in known and shader not in new:
                    new[shader] = None
                    yield shader

        with self._in_use():
            try:
                compiled = list(self.runtime.compile(self.handle, unknown()))
            except self.runtime.api.GPUError as error:
                if "lost" in str(error):
                    raise
                raise DeviceError(f"{self.adapter} rejected a shader. Please report this: {error}") from error
            known.update(zip(new, compiled, strict=True))
            for shader in wanted:
                known.move_to_end(shader)
            pipelines = [known[shader] for shader in wanted]
            while len(known) > _CACHED_PIPELINES:
                known.popitem(last=False)
        return pipelines

    def dispatch(
        self, pipeline: wgpu.GPUComputePipeline, resources: Sequence[Mapping[str, Any]], grid: tuple[int, int]
    ) -> Dispatch:
        """`resources` gives each binding's buffer, with an optional offset and size."""
        entries = [{"binding": slot, "resource": resource} for slot, resource in enumerate(resources)]
        with self._in_use():
            bind_group = self.handle.create_bind_group(
                layout=pipeline.get_bind_group_layout(0), entries=entries
            )
        return Dispatch(pipeline, bind_group, grid)

    def run(self, work: Sequence[Dispatch]) -> None:
        """Queue dispatches as one submission."""
        with self._in_use():
            self._submit_counted(self._encoder_with(work))

    def seconds(self, work: Sequence[Dispatch]) -> float:
        """Run dispatches as one submission, and time them by the device's own clock if it has one."""
        with self._in_use():
            if _TIMESTAMPS not in self._features:
                self.wait()
                began = time.perf_counter()
                self.run(work)
                self.wait()
                return time.perf_counter() - began
            queries = self.handle.create_query_set(type="timestamp", count=2)
            ticks = self.allocate(16, "QUERY_RESOLVE|COPY_SRC")
            encoder = self._encoder_with(
                work, {"query_set": queries, "beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}
            )
            encoder.resolve_query_set(queries, 0, 2, ticks, 0)
            self._submit_counted(encoder)
            first, last = self.read(ticks, ticks.size).view(np.uint64).tolist()
            return float(max(last - first, 1) * self.runtime.nanoseconds_per_tick(self.handle) / 1e9)

    def _encoder_with(
        self, work: Sequence[Dispatch], timestamps: Mapping[str, Any] | None = None
    ) -> wgpu.GPUCommandEncoder:
        encoder = self.handle.create_command_encoder()
        compute = encoder.begin_compute_pass(timestamp_writes=timestamps)
        self.runtime.record(compute, (*work, self._heartbeat))
        compute.end()
        return encoder

    def _submit_counted(self, encoder: wgpu.GPUCommandEncoder) -> None:
        commands = encoder.finish()
        self._pacer.before_submitting()
        # If Ctrl-C comes in between, the count is unknown until the next read.
        before, self._submitted = self._submitted, None
        self.handle.queue.submit([commands])
        self._submitted = None if before is None else (before + 1) % 2**32

    def submit(self, commands: wgpu.GPUCommandBuffer) -> None:
        """Queue copies or drawing."""
        with self._in_use():
            self.handle.queue.submit([commands])

    def wait(self) -> None:
        """Block until every queued write and dispatch is done."""
        with self._in_use():
            self.handle.queue.submit([self.handle.create_command_encoder().finish()])
            _drain(self.runtime, self.handle)
            self._pacer.found_idle()


def _drain(runtime: Runtime, device: wgpu.GPUDevice) -> None:
    runtime.wait_for(device.queue.on_submitted_work_done_async())
