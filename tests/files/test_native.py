import errno
import json
import os

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.reference.case import function

IMAGES = np.random.default_rng(0).standard_normal((2, 6, 6, 3), np.float32)


class Residual(nn.Module):
    def __init__(self):
        self.conv = nn.Conv2d(3, 3, 1, bias=False)
        self.twin = nn.Conv2d(3, 3, 1, bias=False)
        self.twin.weight = self.conv.weight
        self.tail = nn.Sequential(nn.BatchNorm2d(6), nn.Dropout(0.3), nn.GlobalAvgPool())
        self.spare = nn.Linear(2, 2)

    def forward(self, x):
        return self.tail(nn.concat([nn.ReLU()(self.conv(x)) + x, 2 * self.twin(x)]))


@pytest.fixture
def path(tmp_path):
    nn.Sequential(nn.Linear(3, 2), nn.ReLU()).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_a_loaded_model_predicts_and_trains_as_the_original(tmp_path):
    model = Residual()
    model.class_names = ["[red]a", "b\x00", "猫", "=1+1", "{{ x }}", "f"]
    model.tail[0].bias.rate_scale = 2.0
    model.save(tmp_path / "first.safetensors")
    loaded = gpuconv.load(tmp_path / "first.safetensors")
    assert loaded.class_names == model.class_names
    loaded.save(tmp_path / "second.safetensors")
    assert (tmp_path / "second.safetensors").read_bytes() == (tmp_path / "first.safetensors").read_bytes()

    for it in model, loaded:
        gpuconv.manual_seed(0)
        Trainer(it, optim.SGD(lr=0.1)).step(IMAGES, [0, 5])
    np.testing.assert_equal(loaded.state_dict(), model.state_dict())
    np.testing.assert_equal(loaded.feature_maps(IMAGES[:, :4]), model.feature_maps(IMAGES[:, :4]))


def test_sizes_that_forward_reads_stay_free_in_the_file(tmp_path):
    model = function(lambda _, x: x.reshape(x.shape[0], -1) * (x.shape[1] // 2))(nn)
    model.predict(IMAGES)
    model.save(tmp_path / "m.safetensors")
    loaded = gpuconv.load(tmp_path / "m.safetensors")
    for rows in 6, 4:
        expected = rows // 2 * IMAGES[:, :rows].reshape(2, -1)
        np.testing.assert_array_equal(loaded.predict(IMAGES[:, :rows]), expected)


def test_a_forward_that_branches_on_a_size_is_saved_for_sizes_on_the_same_side(tmp_path):
    model = function(lambda _, x: x * 2 if x.shape[1] > 4 else x)(nn)
    with pytest.raises(gpuconv.Error, match="one batch"):
        model.save(tmp_path / "m.safetensors")
    model.predict(IMAGES)
    model.save(tmp_path / "m.safetensors")
    loaded = gpuconv.load(tmp_path / "m.safetensors")
    np.testing.assert_array_equal(loaded.predict(IMAGES[:, :5]), 2 * IMAGES[:, :5])
    np.testing.assert_array_equal(model.predict(IMAGES[:, :4]), IMAGES[:, :4])
    with pytest.raises(gpuconv.Error, match="size"):
        loaded.predict(IMAGES[:, :4])


def test_a_subclass_of_a_layer_is_saved_as_what_it_computes(tmp_path):
    class Twice(nn.Tanh):
        def forward(self, x):
            return super().forward(super().forward(x))

    nn.Sequential(Twice()).save(tmp_path / "model.safetensors")
    actual = gpuconv.load(tmp_path / "model.safetensors").predict(IMAGES)
    np.testing.assert_allclose(actual, np.tanh(np.tanh(IMAGES)), atol=1e-6)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gpuconv.Error, match="No space left"):
        nn.Linear(5, 5).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_weights_that_are_not_finite_replace_no_file(path):
    before, model = path.read_bytes(), nn.Linear(1, 1)
    model.bias.assign([np.inf])
    with pytest.raises(gpuconv.Error, match="'bias' holds NaN or infinity"):
        model.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.update(format_version=999), "format version 999.*Upgrade"),
        (lambda it: it["model"]["instructions"][-1].update(primitive="os.system"), "no primitive"),
        (lambda it: it["model"]["instructions"][-1]["attributes"].update(colour=1), "damaged: colour"),
        (lambda it: it["model"]["instructions"][-1]["attributes"].update(function="eval"), "no function"),
        (lambda it: it["model"]["instructions"][-1].update(inputs=[99]), "does not exist"),
        (lambda it: it["model"]["parameters"][0].update(order=[0]), "has shape"),
        (lambda it: it["model"]["calls"][0].update(inputs=[99]), "not a stretch of its program"),
        (lambda it: it["model"].update(input_shapes=[[10**400, 3]]), "above the limit"),
        (lambda it: it["model"].pop("calls"), "damaged: model.calls"),
    ],
)
def test_damaged_description(path, change, message):
    with safetensors.safe_open(path, "np") as stored:
        header = json.loads(stored.metadata()["gpuconv"])
    change(header)
    path.write_bytes(
        safetensors.numpy.save(safetensors.numpy.load_file(path), {"gpuconv": json.dumps(header)})
    )
    with pytest.raises(gpuconv.Error, match=f"model.safetensors: .*{message}"):
        gpuconv.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"F32","shape":[2]', b'"F4","shape":[16]', "'0.bias' is of type F4"),
        (b'"shape":[2]', b'"shape":[2' + b",1" * 70 + b"]", "'0.bias' has more axes"),
    ],
    ids=["type", "axes"],
)
def test_arrays_that_numpy_cannot_hold(path, old, new, message):
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little") + len(new) - len(old)
    path.write_bytes(length.to_bytes(8, "little") + data[8:].replace(old, new))
    with pytest.raises(gpuconv.Error, match=message):
        gpuconv.load(path)


def test_weights_that_damage_has_made_infinite(path):
    path.write_bytes(path.read_bytes()[:-4] + np.float32(np.inf).tobytes())
    with pytest.raises(gpuconv.Error, match=r"damaged: '0.weight' holds NaN or infinity"):
        gpuconv.load(path)


def test_truncated_file(path):
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(gpuconv.Error, match="cut short"):
        gpuconv.load(path)


def test_weights_alone(path):
    safetensors.numpy.save_file({"weight": np.ones(3)}, path)
    with pytest.raises(gpuconv.Error, match="load_state_dict"):
        gpuconv.load(path)
