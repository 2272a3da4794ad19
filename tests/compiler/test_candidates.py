"""Every choice that the tuner can make, forced."""

from random import Random

import numpy as np
import pytest

from gpuconv import nn
from gpuconv.compiler import Plan, Step, compiling
from gpuconv.compiler.algorithms import Algorithm, Problem, candidates
from gpuconv.compiler.choices import interchangeable_tiles
from gpuconv.gpu import open_device
from gpuconv.nn.lowered import Lowered, uploads
from gpuconv.nn.pullback import pullback
from gpuconv.nn.samples import TensorSpec
from gpuconv.ops.conv import Geometry
from gpuconv.ops.tiles import tiles_for
from gpuconv.ops.window import Axis, Window
from gpuconv.reference.arrays import failures
from gpuconv.reference.case import Case
from gpuconv.reference.cases import conv
from gpuconv.reference.check import check


def some_tiles(device, half, count=7):
    """GPUs have hundreds."""
    tiles = tiles_for(device.target, half, False)
    return Random(0).sample(tiles, min(count, len(tiles)))


def transforms(kernel):
    geometry = Geometry(Window(*[Axis(kernel, 1, 1, 1, 1)] * 2), (9, 7), 1, 6, 5)
    return [(kernel, algorithm) for algorithm in candidates(Problem(geometry, 2, False), 1 << 30)[1:]]


@pytest.mark.parametrize(("kernel", "algorithm"), [*transforms(3), *transforms(5), *transforms(7)], ids=str)
def test_winograd(kernel, algorithm):
    with compiling(algorithm=algorithm, poison=True):
        assert not failures(check(Case("it", conv(6, 5, kernel, padding=1), (2, 9, 7, 6)), open_device()))


@pytest.mark.parametrize(
    ("layer", "algorithm"),
    [
        (conv(5, 6, (4, 6), padding="same"), Algorithm(4, 2)),
        (conv(5, 6, 3, stride=(2, 1), padding=(0, 4), dilation=(2, 1)), Algorithm(1, 4)),
        (lambda nn: nn.ConvTranspose2d(5, 6, 3, stride=(2, 1), output_padding=(1, 0)), Algorithm(1, 2)),
    ],
)
def test_winograd_on_uneven_windows(layer, algorithm, device):
    with compiling(algorithm=algorithm, poison=True):
        assert not failures(check(Case("it", layer, (2, 9, 7, 5)), device))


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 2), (2, 1)])
def test_winograd_on_the_fewest_channels(inputs, outputs):
    with compiling(algorithm=Algorithm(2, 2), poison=True):
        assert not failures(check(Case("it", conv(inputs, outputs, 3), (2, 6, 7, inputs)), open_device()))


def test_winograd_above_the_binding_limit():
    cramped = open_device(limits={"max-storage-buffer-binding-size": 16384})
    with compiling(algorithm=Algorithm(4, 4), poison=True):
        assert not failures(check(Case("it", conv(6, 5, 3, padding=1), (21, 9, 7, 6)), cramped))


@pytest.mark.parametrize(("kernel", "algorithm"), [(3, Algorithm(6, 6)), (5, Algorithm(4, 4))], ids=str)
def test_the_largest_transforms_keep_the_bound_over_long_sums(kernel, algorithm):
    def like_relu(random, shape):
        return random.standard_normal(shape).clip(0)

    with compiling(algorithm=algorithm):
        case = Case("it", conv(96, 16, kernel, padding=1), (8, 24, 24, 96), draw=like_relu)
        assert not failures(check(case, open_device()))


def test_all_tiles_give_the_same_bits(device):
    random = np.random.default_rng(0)
    x, upstream = (random.standard_normal((3, 7, 7, channels), np.float32) for channels in (18, 70))
    layer = nn.Conv2d(18, 70, 3, padding=1, bias=False)
    with compiling(algorithm=Algorithm(), poison=True):
        guessed = pullback(layer, [x], upstream, device=device)
        for tile in some_tiles(device, half=False):
            with compiling(tile=tile):
                np.testing.assert_equal(
                    pullback(layer, [x], upstream, device=device), guessed, err_msg=str(tile)
                )


def test_work_cut_into_short_submissions_gives_the_same_bits(device):
    random = np.random.default_rng(0)
    x, upstream = (random.standard_normal((8, 12, 12, 4), np.float32) for _ in range(2))
    model = nn.MLPConv(4, (4,), 1)
    whole = pullback(model, [x], upstream, device=device)
    with compiling(submission_cost=1e5):
        np.testing.assert_equal(pullback(model, [x], upstream, device=device), whole)


def test_all_16_bit_tiles_give_the_same_bits(half_device):
    random = np.random.default_rng(0)
    x, upstream = (random.standard_normal((3, 7, 7, channels), np.float32) for channels in (18, 70))
    layer = nn.Conv2d(18, 70, 3, padding=1, bias=False)
    with compiling(algorithm=Algorithm(), poison=True):
        guessed = pullback(layer, [x], upstream, device=half_device, half=True)
        for tile in some_tiles(half_device, half=True, count=3):
            with compiling(tile=tile):
                forced = pullback(layer, [x], upstream, device=half_device, half=True)
            np.testing.assert_equal(forced, guessed, err_msg=str(tile))


def test_a_product_that_tallies_is_offered_only_tiles_that_keep_its_bits():
    device, x = open_device(schedule="staged"), np.random.default_rng(0).standard_normal((5, 9, 9, 8))
    model = nn.Sequential(nn.Conv2d(8, 24, 1, bias=False), nn.BatchNorm2d(24))
    lowered = Lowered(model, [TensorSpec(x.shape[1:], False)], len(x), training=True)

    def run(**options):
        with compiling(**options):
            plan = Plan(lowered.graph, [lowered.outputs[0]], device)
        [result] = plan.results(Step(len(x)), uploads(lowered.feeds, [x]), [lowered.outputs[0]])
        return result, next(launch.node for launch in plan.launches if launch.name == "Conv + Moments")

    guessed, node = run()
    offered = interchangeable_tiles(node, device.target)
    assert 1 < len(offered) < len(tiles_for(device.target, False, False))
    for tile in Random(0).sample(offered, 3):
        forced, node = run(tile=tile)
        assert node.op.tile == tile
        np.testing.assert_array_equal(forced, guessed)
