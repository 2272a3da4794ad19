"""On a suspect compiler, no kernel gives a result before it has been verified."""

from dataclasses import replace

import numpy as np
import pytest

from gpuconv import Trainer, nn, optim
from gpuconv.compiler import dispatch, verification
from gpuconv.errors import DeviceError
from gpuconv.gpu import Adapter, open_device
from gpuconv.reference.arrays import failures
from gpuconv.reference.cases import HALF_CASES
from gpuconv.reference.check import check
from gpuconv.reference.random_graphs import random_graph

X, Y = np.ones((3, 6, 6, 4), np.float32), np.arange(3)


def network():
    layers = {"conv": nn.Conv2d(4, 16, 1), "norm": nn.BatchNorm2d(16), "pool": nn.GlobalAvgPool()}
    return nn.Sequential(layers)


@pytest.fixture
def suspect(device, monkeypatch):
    monkeypatch.setattr(Adapter, "has_suspect_compiler", True)
    return device


@pytest.fixture
def miscompile(monkeypatch):
    """Changes the shaders of one op, as a compiler would: the second opinion's have another text."""

    def plant(op, right, wrong):
        def broken(template, **variables):
            source = render(template, **variables)
            if variables["launch"].node.op.name != op or variables["poisoned"]:
                return source
            return source.replace(right, wrong)

        render = dispatch.render
        monkeypatch.setattr(dispatch, "render", broken)

    return plant


@pytest.fixture
def verified(monkeypatch):
    """The layer of each node that is verified."""
    layers, verify = [], verification._verify

    def counted(launches, *rest):
        layers.append(launches[0].node.layer)
        return verify(launches, *rest)

    monkeypatch.setattr(verification, "_verify", counted)
    return layers


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        # What FXC's optimiser did: an index loses its constant.
        ("return min(tile.left + across, WIDTH - 1);", "return min(tile.left + across, WIDTH - 1) % 2;"),
        # One vector of 432 is not stored, and then one is a little off.
        ("if is_real0 {", "if is_real0 && any(place0 != vec2u()) {"),
        ("place0.y, sums[0],", "place0.y, sums[0] * select(1.0, 1.01, all(place0 == vec2u())),"),
    ],
)
def test_a_wrong_kernel_is_refused_before_any_result(right, wrong, suspect, miscompile):
    miscompile("Conv", right, wrong)
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"computes Conv.* of layer 'conv' wrongly"):
            network().predict(X, device=suspect)


@pytest.mark.parametrize("op", ["WeightGradient", "GradientTerms", "Moments", "sgd"])
def test_a_wrong_training_kernel_is_refused_and_no_weight_moves(op, suspect, miscompile):
    model = network()
    before = model.state_dict()
    miscompile(op, "let clean = value;", "let clean = 1.01 * value;")
    with pytest.raises(DeviceError, match="wrongly"):
        Trainer(model, optim.SGD(0.1), device=suspect).step(X, Y)
    np.testing.assert_equal(model.state_dict(), before)


def test_a_pass_is_remembered_for_that_shader_and_driver(suspect, verified):
    network().predict(X, device=suspect)
    assert "conv" in verified
    verified.clear()
    network().predict(X, device=suspect)
    assert not verified

    network().predict(X[:2], device=suspect)
    assert "conv" in verified
    verified.clear()
    updated = open_device(replace(suspect.adapter, driver="newer"), schedule=suspect.target.schedule)
    network().predict(X, device=updated)
    assert "conv" in verified


def test_a_cache_that_cannot_be_written_only_costs_time(suspect, verified, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPUCONV_CACHE", str(tmp_path / "file"))
    for _ in range(2):
        assert network().predict(X, device=suspect).shape == (3, 16)
    assert verified.count("conv") == 2


def test_a_trusted_compiler_is_not_asked(verified, monkeypatch):
    monkeypatch.setattr(Adapter, "has_suspect_compiler", False)
    network().predict(X)
    assert not verified


@pytest.mark.parametrize("case", [random_graph(1), HALF_CASES[0]], ids=lambda case: case.name)
def test_right_kernels_pass_and_their_results_are_untouched(case, suspect, verified):
    assert not failures(check(case, suspect))
    assert verified


def test_parts_that_are_stored_straight_into_a_concatenation(suspect, miscompile):
    class Branches(nn.Module):
        def __init__(self):
            self.left, self.middle, self.right = (nn.Conv2d(4, width, 1) for width in (4, 8, 3))

        def forward(self, x):
            return nn.concat([x, nn.concat([self.left(x), self.middle(x)]), self.right(x)])

    assert Branches().predict(X, device=suspect).shape == (3, 6, 6, 19)
    miscompile("Conv", "row * 5 + 2 + column", "row * 5 + 1 + column")
    with pytest.raises(DeviceError, match="layer 'middle'"):
        Branches().predict(X, device=suspect)


def test_a_fault_that_both_schedules_share_is_found_by_another_compiler(suspect, monkeypatch):
    def broken(template, **variables):
        source = render(template, **variables)
        is_hit = variables["software"] == faulty.is_software
        return source.replace("let clean = value;", "let clean = 2 * value;") if is_hit else source

    # Each stands for a compiler, and the templates can tell them apart by their kind.
    faulty = replace(suspect.adapter, driver="faulty", kind="discrete")
    sound = replace(suspect.adapter, driver="sound", kind="software")
    monkeypatch.setattr(verification, "devices", lambda: [faulty, sound])
    render = dispatch.render
    monkeypatch.setattr(dispatch, "render", broken)
    with pytest.raises(DeviceError, match="wrongly"):
        network().predict(X, device=faulty)
