"""What adding up the gradients costs each step: `mpiexec -n 2 python -m bench.exchange`."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from gpuconv import Trainer, optim
from gpuconv.gpu import Device
from gpuconv.graph import State
from gpuconv.graph.layout import byte_size
from gpuconv.models.nin import nin_cifar, nin_small
from gpuconv.models.resnet import resnet18, resnet50
from gpuconv.training import ranks
from gpuconv.training.exchange import Exchange

BATCH = 128
REPEATS = 7


def milliseconds(work: Callable[[], object], device: Device) -> float:
    times = []
    for _ in range(REPEATS):
        ranks.gather("start together")
        began = time.perf_counter()
        work()
        device.wait()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def main() -> None:
    device = ranks.own_device()
    trainer = Trainer(nin_small(), optim.SGD(lr=0.01, momentum=0.9), device=device)
    images = np.random.default_rng(0).integers(256, size=(BATCH, 28, 28, 1), dtype=np.uint8)
    step = milliseconds(partial(trainer.step, images, np.arange(BATCH) % 10), device)
    if ranks.rank() == 0:
        print(f"nin_small: a step of {BATCH} on {ranks.count()} x {device.adapter} takes {step:.0f} ms")
    for build in nin_small, nin_cifar, resnet18, resnet50:
        means = [State(np.zeros(it.stored_shape)) for _, it in build().named_parameters() if it.trainable]
        size = sum(byte_size(mean.stored_shape) for mean in means)
        whole = milliseconds(Exchange(means, device).add_up, device)
        network = milliseconds(partial(ranks.add_up, np.zeros(size // 4, np.float32)), device)
        if ranks.rank() == 0:
            print(
                f"{build.__name__}: {size / 1e6:.1f} MB, exchange {whole:.1f} ms, MPI alone {network:.1f} ms"
            )


if __name__ == "__main__":
    main()
