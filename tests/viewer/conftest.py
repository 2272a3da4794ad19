"""One small network, shared so that its kernels compile once, and a way to show any model off screen."""

from types import SimpleNamespace

import numpy as np
import pytest

import gpuconv
from gpuconv import nn
from gpuconv.gpu import open_device


@pytest.fixture(autouse=True)
def _headless(no_display):
    """No test opens a window on the desktop of whoever runs it."""


@pytest.fixture(scope="session")
def data():
    random = np.random.default_rng(0)
    return random.integers(0, 256, (16, 8, 6, 3), np.uint8), random.integers(0, 3, 16)


@pytest.fixture(scope="session")
def build():
    def build(head="dense"):
        gpuconv.manual_seed(0)
        layers = {
            "scale": nn.Normalize((128,) * 3, (64,) * 3),
            "maxout": nn.MaxoutConv2d(3, 5, 3, pieces=2, padding=1),
            "drop": nn.Dropout(0.25),
            "block": nn.MLPConv(5, (3,), 1),
            "average": nn.GlobalAvgPool(),
        }
        return nn.Sequential(layers | ({"dense": nn.Linear(3, 3)} if head == "dense" else {}))

    return build


@pytest.fixture
def show(data, tmp_path):
    from gpuconv.viewer import Probes
    from gpuconv.viewer.display import Display
    from gpuconv.viewer.inspection.inspector import Inspector
    from gpuconv.viewer.inspection.network import Network
    from gpuconv.viewer.ui.scene import Scene

    def show(model, inputs=data[:1], labels=data[1], device=None):
        model.input_shapes = [array.shape[1:] for array in inputs]
        network = Network(model, model.input_shapes)
        inspector = Inspector(network, Probes.from_arrays(model, inputs, labels), device or open_device())
        display = Display(Scene(inspector, "test"), tmp_path)
        stages = {stage.name: stage for stage in network.stages}
        return SimpleNamespace(display=display, scene=display.scene, inspector=inspector, stages=stages)

    return show
