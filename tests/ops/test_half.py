"""Products in 16 bits: in packed pairs, and on matrix cores."""

from dataclasses import replace

import numpy as np
import pytest

from gpuconv import Trainer, nn, optim
from gpuconv.compiler import compiling
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.gpu import open_device
from gpuconv.ops.tiles import Method
from gpuconv.reference.arrays import failures, relative_error
from gpuconv.reference.cases import HALF_CASES
from gpuconv.reference.check import check, check_nans, check_rounding
from gpuconv.reference.random_cases import random_case

RANDOM = [replace(random_case("conv", seed), half=True) for seed in range(5, 8)]
IMAGES = np.random.default_rng(0).standard_normal((4, 12, 12, 3), np.float32)


def network():
    return nn.Sequential(
        nn.MLPConv(3, (16, 24), 3, batch_norm=True), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(600, 5)
    )


@pytest.mark.parametrize("case", [*HALF_CASES, *RANDOM], ids=lambda case: case.name)
def test_whole_numbers_come_out_exact(case, half_device):
    with compiling(poison=True, algorithm=Algorithm()):
        assert not failures(check(case, half_device), tolerance=0)


def test_maps_round_to_the_nearest(device):
    assert not failures(check_rounding(device))


def test_a_nan_is_never_lost(device):
    assert not failures(check_nans(device))


def test_predict_agrees_with_f32_and_follows_new_weights(half_device):
    model = network()
    for _ in range(2):
        single, half = (model.predict(IMAGES, device=half_device, half=half) for half in (False, True))
        assert half.dtype == np.float32
        assert 1e-5 < relative_error(half, single) < 3e-3
        model[3].weight.assign(-2 * model[3].weight.numpy())


def test_predict_falls_back_on_f32_where_16_bits_overflow(caplog):
    model = network()
    np.testing.assert_array_equal(model.predict(1e6 * IMAGES, half=True), model.predict(1e6 * IMAGES))
    assert "computed again in f32" in caplog.text


def test_mixed_precision_learns_on_matrix_cores_with_no_further_setting(matrix_cores, monkeypatch):
    monkeypatch.setenv("GPUCONV_SCHEDULE", "matrix")
    model, labels = network(), np.arange(4)
    assert Trainer(model, optim.SGD(0.1)).device is open_device(schedule="staged")
    trainer = Trainer(model, optim.SGD(0.02, 0.5), mixed_precision=True)
    losses = [float(trainer.step(IMAGES, labels).loss) for _ in range(15)]
    assert losses[-1] < losses[0] / 5

    assert trainer.device is matrix_cores
    launches = next(iter(trainer.recent.entries.values())).plan.launches
    tiles = [launch.kernel.variables["tile"] for launch in launches if "tile" in launch.kernel.variables]
    assert [tile.method for tile in tiles] == [Method.MATRIX] * 8
    # The weights follow the model from one runtime to the other.
    elsewhere = model.predict(IMAGES, device=open_device(schedule="direct"))
    assert relative_error(elsewhere, model.predict(IMAGES)) < 1e-5
