"""Whatever is dropped gives its device memory back at once, without Python's cycle collector."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.gpu import Device
from gpuconv.training import Observer

X, Y = np.ones((4, 4, 4, 3), np.float32), np.arange(4)
PROTOTXT = """
input: "data" input_shape { dim: 1 dim: 3 dim: 4 dim: 4 }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 1 weight_filler { type: "xavier" } } }
"""


@pytest.fixture
def live_buffers(monkeypatch):
    """Counts the storage buffers that were made since the test began and are still held."""
    made, allocate = weakref.WeakSet(), Device.allocate

    def watched(self, size, usage="STORAGE|COPY_SRC"):
        buffer = allocate(self, size, usage)
        if usage != "MAP_READ":
            made.add(buffer)
        return buffer

    gpuconv.gpu.open_device()
    monkeypatch.setattr(Device, "allocate", watched)
    gc.disable()
    yield lambda: len(made)
    gc.enable()


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 1), nn.GlobalAvgPool())


class Keeping(nn.Module):
    def __init__(self):
        self.layers = [nn.Conv2d(3, 4, 1), nn.GlobalAvgPool()]

    def forward(self, x):
        self.maps = self.layers[0](x)
        return self.layers[1](self.maps)


@pytest.mark.parametrize("make", [network, Keeping, lambda: nn.Conv2d(3, 4, 1)])
def test_a_model(make, live_buffers):
    model = make()
    model.predict(X)
    model.feature_maps(X)
    assert live_buffers()
    del model
    assert not live_buffers()


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx", "sized.prototxt", "unsized.prototxt"])
def test_a_loaded_model(name, live_buffers, tmp_path):
    path, x = tmp_path / name, X
    if path.suffix == ".prototxt":
        shape = "input_shape { dim: 1 dim: 3 dim: 4 dim: 4 }"
        path.write_text(PROTOTXT if name.startswith("sized") else PROTOTXT.replace(shape, ""))
    else:
        model = network()
        model.predict(X)
        model.save(path)
    model = gpuconv.load(path)
    model.predict(x.transpose(0, 3, 1, 2) if model.channels_first or path.suffix == ".prototxt" else x)
    assert live_buffers()
    del model
    assert not live_buffers()


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_trainer_and_then_its_model(accumulate, live_buffers):
    model = network()
    trainer = Trainer(model, optim.SGD(0.1, 0.9), accumulate=accumulate)
    trainer.gradients(X, Y)
    trainer.evaluate(X, Y)
    unread = [trainer.step(X, Y) for _ in range(3)]
    del trainer
    assert live_buffers() == len(["weight", "bias", "log", "gate"])
    assert float(unread[-1].loss) > 0
    del model, unread
    assert not live_buffers()


def test_a_fit_whose_observer_keeps_the_run(live_buffers, tmp_path):
    class Keeper(Observer):
        def started(self, run):
            self.run = run

    options = {"validation": (X, Y), "out": tmp_path, "keep_best": True, "observers": [Keeper()]}
    history = Trainer(network(), optim.SGD(0.1, 0.9)).fit((X, Y), **options)
    del options
    assert history
    assert not live_buffers()


def test_a_fit_that_diverged(live_buffers):
    message = ""
    try:
        Trainer(network(), optim.SGD(2e38)).fit((1000 * X, Y), epochs=3, progress=False)
    except gpuconv.DivergedError as error:
        message = str(error)
    assert message
    assert not live_buffers()


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_closed_viewer(has_folder, no_display, live_buffers, tmp_path):
    trainer = Trainer(network(), optim.SGD(0.1, 0.9))
    watcher = trainer.view(X, Y, out=tmp_path if has_folder else None)
    assert (watcher.display is not None) == has_folder
    trainer.step(X, Y)
    watcher.close()
    trainer.step(X, Y)
    del trainer
    assert not live_buffers()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
@pytest.mark.parametrize("make", [network, Keeping])
def test_a_copy_of_a_trained_model_outlives_it_but_a_trainer_has_no_copies(make, duplicate):
    trainer = Trainer(make(), optim.SGD(0.1, 0.9))
    trainer.step(X, Y)
    twin, expected = duplicate(trainer.model), trainer.model.predict(X)
    with pytest.raises(gpuconv.Error, match="Trainer cannot be copied"):
        duplicate(trainer)
    del trainer
    np.testing.assert_array_equal(twin.predict(X), expected)
