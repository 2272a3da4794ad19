"""Values that outlive a step: weights, running statistics, optimiser moments."""

import numpy as np
import wgpu
from numpy.typing import ArrayLike

from gpuconv.gpu import Device
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph.layout import Array, Shape, byte_size, padded, unpadded


class State:
    """An array that follows its users from device to device, and stays there between steps."""

    def __init__(self, value: ArrayLike) -> None:
        self._host: Array | None = np.asarray(value, np.float32)
        self.stored_shape: Shape = self._host.shape
        self._buffers: dict[Device, wgpu.GPUBuffer] = {}
        self._current: set[Device] = set()
        self.version = 0
        """Counts changes, so that what is derived from the value can tell when it is stale."""

    @staticmethod
    def of_zeros(shape: Shape) -> "State":
        """It takes no memory on the host."""
        return State(np.broadcast_to(np.float32(0), shape))

    @property
    def was_computed(self) -> bool:
        """Whether the latest value came from a plan, and not from the host."""
        return self._host is None

    @uninterrupted()
    def read(self) -> Array:
        """The latest value. It may be the State's own array: do not write to it."""
        if self._host is not None:
            return self._host
        device = next(iter(self._current))
        with device.lock:
            return unpadded(
                device.read(self._buffers[device], byte_size(self.stored_shape)), self.stored_shape
            )

    @uninterrupted()
    def write(self, value: ArrayLike) -> None:
        self._host = np.array(value, np.float32, order="C").reshape(self.stored_shape)
        self._current = set()
        self.version += 1

    def buffer(self, device: Device) -> wgpu.GPUBuffer:
        """The buffer on this device, brought up to date. It is the same buffer each time."""
        if device not in self._current:
            if device not in self._buffers:
                self._buffers[device] = device.allocate(byte_size(self.stored_shape))
            device.write(self._buffers[device], padded(self.read()))
            self._current.add(device)
        return self._buffers[device]

    def discard(self) -> None:
        """Give up the value and its buffers. No plan that uses them may run again."""
        vars(self).update(vars(State.of_zeros(self.stored_shape)))

    def changed_on(self, device: Device) -> None:
        self._host = None
        self._current = {device}
        self.version += 1

    def __getstate__(self) -> dict[str, object]:
        # Lets copy.deepcopy work on models: buffers cannot be copied, values can.
        return {**vars(self), "_host": self.read(), "_buffers": {}, "_current": set()}
