"""Ctrl-C at any instant, and threads that share a trainer."""

import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from gpuconv import nn
from gpuconv.gpu import interrupts
from tests.training.job import X, Y, fit, trainer


def press_at_random(presses, path):
    """As in a notebook: each Ctrl-C is caught, and the work goes on."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer is the kernel's, so it strikes wherever the process is.
    pressed = []

    def press(*_):
        pressed.append(1)
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGALRM, press)
    it, moments = trainer(lr=0.01), random.Random(0)
    uses = [
        lambda: it.step(X[:8], Y[:8]),
        lambda: float(it.step(X[:8], Y[:8]).loss),
        lambda: it.model.predict(X),
        lambda: it.evaluate(X[:16], Y[:16], 8),
        lambda: it.model.load_state_dict(it.model.state_dict()),
        lambda: fit(it, None, epochs=1, validation=None, tune=False),
    ]
    for use in uses:
        use()
    for number in range(presses):
        # Mostly `step` and `predict`.
        use = moments.choices(uses, [3, 3, 4, 1, 1, 1])[0]
        pressed.clear()
        try:
            signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-5, 0.01))
            while not pressed:
                use()
        except KeyboardInterrupt:
            continue
        sys.exit(f"press {number} was lost")
    assert it.steps == it.batches
    it.model.save(path)
    np.testing.assert_array_equal(gpuconv.load(path).predict(X), it.model.predict(X))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("presses", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_each_of_many_ctrl_cs_interrupts_and_the_model_then_saves(presses, tmp_path):
    command = [
        sys.executable,
        "-m",
        "tests.training.test_interrupts",
        str(presses),
        tmp_path / "m.safetensors",
    ]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr


def test_ctrl_c_ends_a_long_prediction_at_its_next_chunk(monkeypatch):
    model, device, runs = nn.Linear(3, 2), gpuconv.gpu.open_device(), []
    x, read = np.ones((5120, 3), np.float32), device.read
    expected = model.predict(x)

    def pressing(*arguments):
        runs.append(signal.raise_signal(signal.SIGINT))
        return read(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(device, "read", pressing)
        with pytest.raises(KeyboardInterrupt):
            model.predict(x)
    assert len(runs) == 1
    np.testing.assert_array_equal(model.predict(x), expected)


def test_a_later_ctrl_c_ends_what_would_never_end(monkeypatch):
    class Stuck(nn.Module):
        def forward(self, x):
            signal.raise_signal(signal.SIGINT)
            monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", -1)
            signal.raise_signal(signal.SIGINT)
            pytest.fail("it went on")

    with pytest.raises(KeyboardInterrupt):
        Stuck().predict([[1.0]])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_threads_that_evaluate_get_their_own_figures():
    it, sets = trainer(), [(X, Y), (255 - X, np.roll(Y, 1))]
    expected = [it.evaluate(*data, 4) for data in sets]
    start = threading.Barrier(2)

    def evaluate(data):
        start.wait()
        return {it.evaluate(*data, 4) for _ in range(20)}

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(evaluate, sets)) == [{score} for score in expected]


if __name__ == "__main__":
    press_at_random(int(sys.argv[1]), sys.argv[2])
