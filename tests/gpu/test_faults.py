"""A device that fails or fills up is a clear error, and never a hang or a wrong answer."""

import os
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest

from gpuconv import Trainer, nn, optim
from gpuconv.errors import DeviceError, OutOfMemoryError
from gpuconv.gpu import Device, open_device

ROWS = np.ones((2, 3), np.float32)
IMAGES, LABELS = np.ones((128, 32, 32, 4), np.float32), np.zeros(128)


@pytest.fixture
def spare():
    """A device that no other test shares."""
    shared = open_device()
    return Device(shared.adapter, shared.runtime, shared.target.cooperates, {}, features=True)


def in_own_process(code):
    prelude = "import os, gpuconv\nmodel = gpuconv.nn.Linear(3, 2)\nx = [[1, 2, 3]]\nmodel.predict(x)\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + code], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_dropped_submission_is_noticed(spare, monkeypatch):
    model = nn.Linear(3, 2)
    model.predict(ROWS, device=spare)
    submit, dropped = spare.handle.queue.submit, []
    monkeypatch.setattr(
        spare.handle.queue, "submit", lambda work: submit(work) if dropped else dropped.append(work)
    )
    with pytest.raises(DeviceError, match="dropped queued work"):
        model.predict(2 * ROWS, device=spare)


def test_an_interrupted_submission_is_not_taken_for_a_dropped_one(spare, monkeypatch):
    def interrupt(work):
        raise KeyboardInterrupt

    model = nn.Linear(3, 2)
    expected = model.predict(ROWS, device=spare)
    with monkeypatch.context() as patch:
        patch.setattr(spare.handle.queue, "submit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.predict(ROWS, device=spare)
    np.testing.assert_array_equal(model.predict(ROWS, device=spare), expected)


@pytest.mark.parametrize("use", ["model.predict(x)", "gpuconv.nn.Linear(3, 5).predict(x)", "device.wait()"])
def test_a_destroyed_device(use):
    code = f"""
device = gpuconv.gpu.open_device()
device.handle.destroy()
for _ in range(2):
    try:
        {use}
    except gpuconv.Error as error:
        print(error)
"""
    assert in_own_process(code).count("Saved files are whole") == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_use_after_fork():
    code = """
if os.fork() == 0:
    try:
        model.predict(x)
    except gpuconv.Error as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "get_context('spawn')" in in_own_process(code)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit()", 0), ("del model; sys.exit(3)", 3), ("1 / 0", 1)]
)
def test_a_forked_child_exits_as_any_process_does(ending, status):
    code = f"""
import sys
if os.fork() == 0:
    print("child")
    {ending}
print(os.waitstatus_to_exitcode(os.wait()[1]), model.predict(x).shape)
"""
    assert in_own_process(code) == f"child\n{status} (1, 2)\n"


@pytest.fixture
def small(spare, monkeypatch):
    """A device with 3 MB."""
    create, held = spare.handle.create_buffer, weakref.WeakSet()

    def limited(size, usage):
        buffer = create(size=size if sum(it.size for it in held) + size < 3e6 else 1 << 50, usage=usage)
        held.add(buffer)
        return buffer

    monkeypatch.setattr(spare.handle, "create_buffer", limited)
    return spare


def test_predict_takes_the_batch_that_fits(small):
    model = nn.Sequential(nn.ReLU(), nn.GlobalAvgPool())
    np.testing.assert_array_equal(model.predict(IMAGES, device=small), np.ones((128, 4)))
    with pytest.raises(OutOfMemoryError, match=r"a batch of 1 needs 4 MB.* smaller images"):
        model.predict(IMAGES.reshape(1, 256, 512, 4), device=small)


@pytest.mark.parametrize("use", ["fit", "step"])
def test_training_names_a_batch_that_fits(use, small):
    """The weights, their gradients and their moments take a third of the memory, whatever the batch."""
    trainer = Trainer(nn.Sequential(nn.Flatten(), nn.Linear(4096, 20)), optim.SGD(1e-4, 0.9), device=small)

    def train(batch):
        if use == "step":
            return float(trainer.step(IMAGES[:batch], LABELS[:batch]).loss)
        data = IMAGES, LABELS
        return trainer.fit(data, batch_size=batch, steps=1, validation=data, progress=False)[0].loss

    with pytest.raises(
        OutOfMemoryError, match=r"a batch of 128 needs \d MB.* A batch of \d+ would fit"
    ) as caught:
        train(128)
    batch = int(str(caught.value).split()[-3])
    assert batch >= 8
    assert train(batch) > 0


def test_training_says_when_no_batch_would_fit(small):
    trainer = Trainer(nn.Sequential(nn.Flatten(), nn.Linear(4096, 100)), optim.Adam(), device=small)
    with pytest.raises(OutOfMemoryError, match=r"a batch of 8 needs .* Not even one sample fits"):
        trainer.step(IMAGES[:8], LABELS[:8])


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
@pytest.mark.parametrize(("limit", "usage"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_a_software_adapter_under_a_memory_limit_names_a_batch_that_fits(limit, usage):
    """The step needs 10 GB. The limit starts from what the process holds, which grows with the cores."""
    if not open_device().adapter.is_software:
        pytest.skip("needs a software adapter")
    code = f"""
import re, resource, numpy as np
from gpuconv import Trainer, nn, optim
held = re.search(r"{usage}:\\s*(\\d+)", open("/proc/self/status").read())
resource.setrlimit(resource.{limit}, (1024 * int(held[1]) + (2 << 30), resource.RLIM_INFINITY))
layers = [layer for _ in range(36) for layer in (nn.Conv2d(4, 4, 1), nn.ReLU())]
trainer = Trainer(nn.Sequential(*layers, nn.GlobalAvgPool()), optim.SGD(0.01))
x, y = np.ones((256, 256, 256, 4), np.uint8), np.zeros(256)
try:
    trainer.step(x, y)
except gpuconv.Error as error:
    print(error)
    batch = int(str(error).split()[-3])
    print(batch > 8, float(trainer.step(x[:batch], y[:batch]).loss) > 0)
"""
    message, outcome = in_own_process(code).splitlines()
    assert re.fullmatch(r"a batch of 256 needs 10,\d{3} MB.* A batch of \d+ would fit\.", message)
    assert outcome == "True True"


def test_memory_that_a_driver_would_page_out_is_refused(spare, monkeypatch):
    monkeypatch.setattr("gpuconv.gpu.device.free_bytes", lambda adapter: 50e6)
    with pytest.raises(OutOfMemoryError, match="no room for 60 MB"):
        spare.allocate(60_000_000)
    assert spare.allocate(60_000_000, "MAP_READ").size == 60_000_000
    trainer = Trainer(nn.Sequential(nn.Conv2d(4, 128, 1), nn.GlobalAvgPool()), optim.SGD(), device=spare)
    with pytest.raises(OutOfMemoryError, match=r"A batch of \d+ would fit"):
        trainer.step(IMAGES, LABELS)


def test_work_that_never_finishes_on_metal_is_an_error_and_the_process_can_end():
    code = """
from gpuconv.gpu import runtime
device = gpuconv.gpu.open_device()
device.runtime._backend, runtime._METAL_PATIENCE_SECONDS = "Metal", 0.5
device.wait()
# No completion is reported from now on.
device.runtime.native.GPUPromise._wgpu_set_input = lambda promise, result: None
for _ in range(2):
    try:
        model.predict(x)
    except gpuconv.Error as error:
        print(error)
"""
    assert in_own_process(code).count("its work never finished") == 2
