"""The forms of kernels that only GPUs get."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from gpuconv import Trainer, nn, optim
from gpuconv.compiler import compiling, dispatch
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.gpu import open_device
from gpuconv.ops.tiles import Method
from gpuconv.ops.tiling import Dimensions, best_tiling
from gpuconv.reference.arrays import failures, relative_error
from gpuconv.reference.case import Case
from gpuconv.reference.cases import MAP, TABLE, chain, conv, deconv, max_pool, norm, relu
from gpuconv.reference.check import check


@pytest.fixture
def gpu():
    with compiling(poison=True):
        yield open_device(schedule="staged")


@pytest.mark.parametrize(
    "layer",
    [
        conv(6, 5, 1, stride=3),
        conv(6, 5, (7, 2), stride=(2, 3), padding=(3, 4)),
        conv(6, 5, (3, 1), stride=(11, 2), padding=(1, 0)),
        deconv(6, 5, 4, stride=2, padding=1),
    ],
)
def test_all_stride_phases_in_one_dispatch(layer, gpu):
    assert not failures(check(Case("it", layer, MAP), gpu))


@pytest.mark.parametrize(
    ("host", "algorithm"),
    [
        (conv(6, 6, 3, padding=1, bias=False), Algorithm(2, 4)),
        (conv(6, 6, 3, stride=2, padding=1, groups=6, bias=False), None),
        (conv(6, 6, 3, stride=2, dilation=(2, 1), bias=False), None),
        (conv(6, 6, 1, groups=2, bias=False), None),
        (max_pool(3, 2), None),
    ],
)
def test_batch_norm_on_either_side_of_each_kind_of_kernel(host, algorithm, gpu):
    with compiling(algorithm=algorithm):
        assert not failures(check(Case("it", chain(norm(6), relu, host, norm(6, affine=False)), MAP), gpu))


def test_tallies_above_the_binding_limit():
    cramped = open_device(schedule="staged", limits={"max-storage-buffer-binding-size": 16384})
    with compiling(poison=True):
        assert not failures(check(replace(TABLE["strided-norm-relu"], shape=(43, 9, 7, 6)), cramped))


def test_tallies_leave_out_the_padding_of_a_short_batch(gpu):
    x, y = np.random.default_rng(0).normal(50, 2, (9, 7, 7, 4)), np.zeros(9)
    model = nn.Sequential(nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4, momentum=1), nn.GlobalAvgPool())
    model[0].load_state_dict({"weight": np.eye(4)[..., None, None]})
    trainer = Trainer(model, optim.SGD(0), device=gpu)
    trainer.step(x, y)
    trainer.step(x[:2], y[:2])
    state = model.state_dict()
    assert relative_error(state["1.running_mean"], x[:2].mean((0, 1, 2))) < 1e-6
    assert relative_error(state["1.running_var"], x[:2].var((0, 1, 2), ddof=1)) < 1e-4


def test_a_layer_that_is_used_twice_moves_its_statistics_twice(gpu):
    shared = nn.BatchNorm2d(4, momentum=0.5, affine=False)
    model = nn.Sequential(shared, shared, nn.GlobalAvgPool(), nn.Linear(4, 2))
    Trainer(model, optim.SGD(0), device=gpu).step(np.random.default_rng(0).normal(8, 1, (2, 9, 9, 4)), [0, 1])
    np.testing.assert_allclose(shared.state_dict()["running_mean"], 2, atol=0.1)


def test_a_load_out_of_range_is_caught_even_if_its_value_is_dropped(gpu):
    render = dispatch.render

    def unguarded(*args, **named):
        return render(*args, **named).replace("select(0, u32(corner.row", "select(99999, u32(corner.row")

    with patch.object(dispatch, "render", unguarded):
        assert failures(check(TABLE["conv-6-channels"], gpu))


@pytest.mark.parametrize("channels", [24, 96, 160, 192, 320, 1000])
def test_tiles_fit_common_widths(channels, gpu):
    size = Dimensions(1 << 17, channels // 4, 256, 1, 1 << 17, sums_pixels=False, channels=4)
    tile = best_tiling(size, gpu.target).tile
    lanes = size.tile_counts(tile)[1] * tile.width * tile.threads / (tile.threads - tile.idle_threads)
    assert size.width / lanes > 0.95


def test_a_target_with_fast_caches_gets_no_stage(gpu):
    size = Dimensions(1 << 17, 32, 256, 1, 1 << 17, sums_pixels=False, channels=4)
    assert best_tiling(size, gpu.target).tile.method is Method.STAGED
    assert (
        best_tiling(size, replace(gpu.target, prefers_staging=False, registers=128)).tile.method
        is Method.DIRECT
    )
