"""Sizes that pass an adapter's limits on loops, grids and bindings."""

import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from gpuconv import Trainer, nn, optim
from gpuconv.compiler import dispatch
from gpuconv.gpu import open_device
from gpuconv.nn.pullback import pullback
from gpuconv.reference import layers
from gpuconv.reference.arrays import TOLERANCE, failures, relative_error, relative_errors
from gpuconv.reference.case import Case, function
from gpuconv.reference.cases import TABLE, average, avg_pool, conv, dense, max_pool, norm
from gpuconv.reference.check import check
from gpuconv.reference.tape import Tensor

PIXELS = (1, 600, 500)


@pytest.fixture
def dispatched(monkeypatch):
    """Shows that a test reaches the form of a kernel that it is meant for."""
    seen, original = [], dispatch.Piece.shader

    def spy(piece):
        shader = original(piece)
        seen.append(SimpleNamespace(source=shader.source, grid=piece.grid))
        return shader

    monkeypatch.setattr(dispatch.Piece, "shader", spy)
    return seen


def smoothed(nn):
    return partial(nn.cross_entropy, label_smoothing=0.1)


# Mesa 22 silently ends a loop after 65,535 iterations; 300,000 passes that even four at a time.
LONG_REDUCTIONS = [
    Case("dense-inputs", dense(300_000, 3), (2, 300_000)),
    Case("dense-outputs", dense(3, 300_000), (2, 3)),
    Case("conv-pixels", conv(2, 3, 2), (*PIXELS, 2)),
    Case("depthwise-pixels", conv(2, 2, 2, groups=2), (*PIXELS, 2)),
    Case("avg-pool", avg_pool(256), (2, 256, 256, 3)),
    Case("max-pool", max_pool(400), (2, 400, 400, 3)),
    Case("global-avg-pool", average, (*PIXELS, 3)),
    Case("batch-norm", norm(3), (*PIXELS, 3)),
    Case("contrast-norm", lambda nn: nn.ContrastNorm(), (*PIXELS, 3)),
    Case("broadcast", function(lambda _, a, b: a * b), [(*PIXELS, 3), (1, 1, 1, 3)]),
    Case("loss-classes", dense(3, 65_536), (2, 3), loss=smoothed),
    Case("loss-rows", dense(3, 4), (70_000, 3), loss=smoothed),
]


@pytest.mark.parametrize("case", LONG_REDUCTIONS, ids=lambda case: case.name)
def test_long_reduction(case, device):
    assert not failures(check(case, device))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_global_average_of_a_large_map_of_ones(dtype, device):
    output = nn.GlobalAvgPool().predict(np.ones((1, 256, 256, 1), dtype), device=device)
    np.testing.assert_array_equal(output, [[1.0]])


def test_global_average_of_a_large_map_that_is_stored_in_16_bits(device, dispatched):
    """A 16-bit sum would stall at 2,048, or overflow at 65,536."""
    model = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.GlobalAvgPool())
    model.load_state_dict({"0.weight": np.ones((1, 1, 1, 1))})
    trainer = Trainer(model, optim.SGD(lr=0.125), nn.mse_loss, device, mixed_precision=True)
    assert float(trainer.step(np.ones((1, 256, 256, 1)), np.zeros((1, 1))).loss) == 1
    assert model.state_dict()["0.weight"].item() == 1 - 0.125 * 2
    assert any("ACROSS_LANES" in it.source and "array<Stored_f16>" in it.source for it in dispatched)


def assert_relu_is_right(shape, device):
    x, upstream = np.random.default_rng(0).random((2, *shape), np.float32)
    x -= 0.5
    result = pullback(nn.ReLU(), [x], upstream, device=device)
    assert np.array_equal(result.output, np.maximum(x, 0))
    assert np.array_equal(result.inputs[0], upstream * (x > 0))


def test_relu_on_25_million_values(device):
    assert_relu_is_right((128, 32, 32, 192), device)


def test_relu_on_more_than_65535_workgroups(dispatched):
    assert_relu_is_right((3, 999, 701, 1), open_device(schedule="direct"))
    assert max(math.prod(it.grid) for it in dispatched) > 65_535


@pytest.mark.parametrize("binding_bytes", [16384, 128 << 20], ids=["sliced", "whole"])
def test_workgroups_that_wrap_into_rows_of_the_grid(cramped_device, dispatched, monkeypatch):
    monkeypatch.setattr(dispatch, "_WIDEST_GRID", 3)
    assert not failures(check(replace(TABLE["batch-norm"], shape=(23, 9, 7, 6)), cramped_device))
    assert any(it.grid[1] > 1 for it in dispatched)


def wide_nin(nn):
    """NiN's 192 channels at 32x32, 192 MiB at batch 256, with little arithmetic around them."""
    return nn.Sequential(
        nn.MLPConv(3, (192, 4), 1),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Conv2d(4, 10, 1),
        nn.GlobalAvgPool(),
    )


def test_nin_at_batch_256_equals_its_chunks(device):
    rng = np.random.default_rng(0)
    reference, model = wide_nin(layers), wide_nin(nn)
    reference.randomize(rng)
    model.load_state_dict(reference.state_dict())
    x, y = rng.standard_normal((256, 32, 32, 3), np.float32), rng.integers(10, size=256)
    # An offset for each image makes rows differ enough that a misplaced one shows.
    x += rng.standard_normal((256, 1, 1, 3), np.float32)
    chunks = np.split(np.arange(256), 4)

    # The chunks go first, so that they cannot be padded into the larger plan.
    chunked = np.concatenate([model.predict(x[rows], device=device) for rows in chunks])
    logits = model.predict(x, device=device)
    assert relative_error(logits, chunked) <= TOLERANCE
    ends = [0, 255]
    assert relative_error(logits[ends], reference(Tensor(x[ends].astype(np.float64))).value) <= TOLERANCE

    trainer = Trainer(model, optim.SGD(lr=0.1), device=device)
    parts = [trainer.gradients(x[rows], y[rows]) for rows in chunks]
    mean = {name: np.mean([part[name] for part in parts], axis=0) for name in reference.parameters()}
    assert not failures(relative_errors(trainer.gradients(x, y), mean))
