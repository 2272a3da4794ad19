"""Adding up the ranks' gradients. WebGPU has no link between devices, so they pass through the host."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gpuconv.gpu import Device
from gpuconv.graph import State
from gpuconv.graph.layout import byte_size
from gpuconv.training import ranks
from gpuconv.training.bundles import bundles

# Each read waits for the device and each message for the network, so small tensors travel together.
_BUCKET_BYTES = 32 << 20


class Exchange:
    def __init__(self, states: Sequence[State], device: Device) -> None:
        self._device = device
        self._buckets = list(bundles(states, lambda state: byte_size(state.stored_shape), _BUCKET_BYTES))
        self._packed = device.allocate(max(_offsets(bucket)[-1] for bucket in self._buckets))

    def add_up(self) -> None:
        """Replace each State with its sum over all ranks."""
        device = self._device
        for bucket in self._buckets:
            *starts, size = _offsets(bucket)
            encoder = device.handle.create_command_encoder()
            for state, start in zip(bucket, starts, strict=True):
                encoder.copy_buffer_to_buffer(
                    state.buffer(device), 0, self._packed, start, byte_size(state.stored_shape)
                )
            device.submit(encoder.finish())
            values = np.require(device.read(self._packed, size), requirements="W")
            ranks.add_up(values)
            for state, piece in zip(bucket, np.split(values.view(np.uint8), starts[1:]), strict=True):
                device.write(state.buffer(device), piece)
                state.changed_on(device)


def _offsets(states: Sequence[State]) -> list[int]:
    return [0, *accumulate(byte_size(state.stored_shape) for state in states)]
