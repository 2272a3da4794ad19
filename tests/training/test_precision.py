"""Mixed precision, and the tuning that a long run does by itself."""

import numpy as np
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim, tuning
from gpuconv.compiler import compiling
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.compiler.tuned import Findings
from gpuconv.graph.layout import byte_size
from gpuconv.reference.arrays import relative_error
from gpuconv.training import autotune

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 8, 8, 4), np.float32)
Y = np.arange(8) % 3


def trainer(loss_factor=1.0, **options):
    gpuconv.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(4, 6, (1, 3), bias=False),
        nn.BatchNorm2d(6),
        nn.Tanh(),
        nn.Conv2d(6, 3, 1, bias=False),
        nn.GlobalAvgPool(),
    )
    optimizer = optim.SGD(lr=0.1 / loss_factor, momentum=0.9)
    return Trainer(model, optimizer, lambda out, y: loss_factor * nn.cross_entropy(out, y), **options)


def change_in_one_step(it):
    before = it.model[0].weight.numpy()
    it.step(X, Y)
    return it.model[0].weight.numpy() - before


@pytest.mark.parametrize("options", [{}, {"loss_factor": 1e-5}, {"clip_norm": 1e-2}], ids=str)
def test_a_step_is_that_of_f32_to_half_precision(options):
    single, mixed = trainer(**options), trainer(**options, mixed_precision=True)
    assert 1e-5 < relative_error(change_in_one_step(mixed), change_in_one_step(single)) < 1e-2
    log_bytes = byte_size(single.log.state.stored_shape)
    assert mixed.memory_bytes - log_bytes < 0.8 * (single.memory_bytes - log_bytes)


def test_a_step_that_overflows_is_skipped_and_lowers_the_scale(device):
    it = trainer(loss_factor=1e4, mixed_precision=True, device=device)
    assert not change_in_one_step(it).any()
    assert it.loss_scale.read() == (32768, 0)
    changes = [change_in_one_step(it) for _ in range(8)]
    first = next(change for change in changes if change.any())
    assert relative_error(first, change_in_one_step(trainer())) < 1e-2


def test_the_scale_grows_after_calm_steps():
    it = trainer(mixed_precision=True)
    it.loss_scale.write(1024, 999)
    it.step(X, Y)
    assert it.loss_scale.read() == (2048, 0)


def test_a_resumed_run_keeps_its_scale_and_its_algorithms(tmp_path):
    def fit(it, epochs, folder):
        it.fit((X, Y), epochs, out=tmp_path / folder, resume=True, progress=False)
        return it.model.state_dict()

    with compiling(algorithm=Algorithm(1, 2)):
        whole = fit(trainer(1e4, mixed_precision=True), 10, "whole")
        fit(trainer(1e4, mixed_precision=True), 8, "cut")
    np.testing.assert_equal(fit(trainer(1e4, mixed_precision=True), 10, "cut"), whole)


def test_a_long_run_tunes_itself_and_keeps_its_bits(monkeypatch):
    def weights():
        gpuconv.manual_seed(0)
        it = Trainer(nn.Sequential(nn.Conv2d(4, 3, 1), nn.GlobalAvgPool()), optim.SGD(lr=0.1))
        it.fit((X, Y), epochs=6, progress=False)
        return it.model.state_dict(), Findings(it.device).choices

    short, nothing = weights()
    times = iter(0.5 ** np.arange(100))
    monkeypatch.setattr(tuning, "seconds_per_run", lambda *_: next(times))
    monkeypatch.setattr(autotune, "_SHARE", 1e9)
    long, found = weights()
    assert (len(nothing), len(found)) == (0, 2)
    np.testing.assert_equal(long, short)
