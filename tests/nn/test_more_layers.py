"""What the case table leaves out for the activations, resizing and their arguments."""

import numpy as np
import pytest

import gpuconv
from gpuconv import nn
from gpuconv.files.spelled_out import spatial_response_norm
from gpuconv.gpu import open_device
from gpuconv.reference import layers
from gpuconv.reference.arrays import failures, relative_error
from gpuconv.reference.case import Case, wired
from gpuconv.reference.cases import curves, rectifiers
from gpuconv.reference.check import check
from gpuconv.reference.tape import Tensor


@pytest.mark.parametrize("build", [curves, rectifiers])
def test_activations_keep_nan_and_survive_extremes(build):
    x = np.array([[np.nan, 0, 1e-6, -1e-6, 50, -50, 1e4, -1e4]], np.float32)
    with np.errstate(all="ignore"):
        expected = build(layers)(Tensor(x.astype(np.float64))).value
    np.testing.assert_allclose(build(nn).predict(x), expected, rtol=1e-4, atol=1e-30)


def test_softmax_of_huge_scores():
    x = np.array([[1e4, -1e4, 1e4, 0, -np.inf]], np.float32)
    np.testing.assert_allclose(nn.Softmax(dim=1).predict(x), [[0.5, 0, 0.5, 0, 0]], atol=1e-7)


def test_power_follows_c():
    base, exponent = np.array([[[-2, -2, -2, 0, 0, 0, 2]], [[2, 3, 0.5, 0, 2, -1, -1]]], np.float32)
    model = wired(nn, lambda _, a, b: a**b)
    np.testing.assert_allclose(model.predict(base, exponent), [[4, -8, np.nan, 1, 0, np.inf, 0.5]], rtol=1e-6)


def test_response_norm_within_a_channel_counts_the_padding():
    y = wired(nn, lambda _, x: spatial_response_norm(x, 3, alpha=9, beta=1, k=1)).predict(
        np.ones((1, 3, 3, 1))
    )
    np.testing.assert_allclose(y[0, :, :, 0], 1 / (1 + np.outer([2, 3, 2], [2, 3, 2])), rtol=1e-6)


def test_tensors_above_the_binding_limit():
    def build(nn):
        return nn.Sequential(nn.Upsample((12, 8), mode="bilinear"), nn.Softmax())

    device = open_device(limits={"max-storage-buffer-binding-size": 16384})
    assert not failures(check(Case("cramped", build, (9, 8, 8, 6)), device))


def test_arguments_survive_saving(tmp_path):
    model = nn.Sequential(
        nn.ConvTranspose2d(2, 4, 3, 2, 1, 1, groups=2, bias=False, dilation=2),
        *(nn.PReLU(4, 0.1), nn.LeakyReLU(0.3), nn.ELU(0.5), nn.GELU("tanh"), nn.Hardtanh(-2, 3), nn.ReLU6()),
        *(nn.InstanceNorm2d(4, 0.1, affine=True), nn.LocalResponseNorm(3, 0.5, 0.6, 2), nn.LogSoftmax(-2)),
        nn.Upsample(scale_factor=(2, 1.5), mode="bilinear", align_corners=True),
    )
    model.save(tmp_path / "model.safetensors")
    loaded = gpuconv.load(tmp_path / "model.safetensors")
    x = np.random.default_rng(0).standard_normal((2, 5, 4, 2))
    assert str(loaded) == str(model)
    np.testing.assert_array_equal(loaded.predict(x), model.predict(x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Softmax(dim=1), "Use dim=-1 for the channels"),
        (lambda: nn.Softmax(dim=4), "axis"),
        (lambda: nn.PReLU(5), "takes 5 channels"),
        (lambda: nn.GELU("fast"), "approximate must be one of"),
        (lambda: nn.Hardtanh(1, 0), "must be below"),
        (nn.Upsample, "either size or scale_factor"),
        (lambda: nn.Upsample(scale_factor=0.1), "would be empty"),
        (lambda: nn.Upsample(scale_factor=1e8), "above the limit"),
        (lambda: nn.Upsample(8, align_corners=True), "align_corners is for"),
        (lambda: nn.ConvTranspose2d(3, 2, 1, padding=2), "leaves nothing"),
        (lambda: nn.InstanceNorm2d(3, track_running_stats=True), "not supported"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(gpuconv.Error, match=message):
        make().predict(np.zeros((1, 4, 4, 3)))


@pytest.mark.torch
@pytest.mark.parametrize(
    "options",
    [
        {"size": (7, 46)},
        {"size": (41, 5), "mode": "nearest-exact"},
        {"scale_factor": 1.7, "mode": "bilinear"},
        {"scale_factor": 0.55, "mode": "bicubic", "recompute_scale_factor": True},
        {"scale_factor": (1.05, 2.0), "mode": "bilinear"},
    ],
    ids=str,
)
def test_upsample_places_pixels_as_pytorch_does(options):
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).standard_normal((1, 2, 14, 26)).astype(np.float32)
    expected = torch.nn.Upsample(**options)(torch.tensor(x)).numpy().transpose(0, 2, 3, 1)
    assert relative_error(nn.Upsample(**options).predict(x.transpose(0, 2, 3, 1)), expected) < 1e-5
