import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.gpu import Device, open_device

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((1200, 3), np.float32)


def affine(layer, x):
    weights = layer.state_dict()
    return x @ weights["weight"].T + weights["bias"]


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
        self.heads = {"a": [nn.Linear(3, 2)]}
        self.relu = nn.ReLU()

    def forward(self, x, y):
        hidden = self.relu(self.block(x) + self.relu(y))
        return hidden, self.heads["a"][0](hidden)


def test_names_follow_attributes():
    model = Branches()
    assert list(model.state_dict()) == [
        "block.0.weight",
        "block.0.bias",
        "heads.a.0.weight",
        "heads.a.0.bias",
    ]
    maps = model.feature_maps(ROWS[:4], ROWS[4:8])
    assert list(maps) == ["block.0", "block.1", "block", "relu", "add", "relu:2", "heads.a.0"]
    np.testing.assert_allclose(maps["block.0"], affine(model.block[0], ROWS[:4]), atol=1e-6)
    np.testing.assert_array_equal(maps["block"], maps["block.0"].clip(0))
    np.testing.assert_array_equal(maps["add"], maps["block"] + ROWS[4:8].clip(0))

    hidden, head = model.predict(ROWS[:4], ROWS[4:8])
    np.testing.assert_array_equal(hidden, maps["relu:2"])
    np.testing.assert_array_equal(head, maps["heads.a.0"])
    assert list(model.feature_maps(ROWS[:4], ROWS[4:8], layers=["add"])) == ["add"]


@pytest.mark.parametrize("count", [0, 1, 7, 1200])
def test_any_number_of_samples(count):
    layer = nn.Linear(3, 2)
    np.testing.assert_allclose(layer.predict(ROWS[:count]), affine(layer, ROWS[:count]), atol=1e-6)


def test_nearby_batch_sizes_share_a_plan(monkeypatch):
    layer = nn.Linear(3, 2)
    layer.predict(ROWS[:16])
    monkeypatch.setattr(Device, "pipelines", lambda *args: pytest.fail("compiled again"))
    np.testing.assert_allclose(layer.predict(ROWS[:15]), affine(layer, ROWS[:15]), atol=1e-6)


def test_changes_to_the_model_take_effect():
    model = nn.Sequential(nn.Linear(3, 2))
    model.predict(ROWS[:4])
    model.load_state_dict({"0.weight": np.ones((2, 3)), "0.bias": np.zeros(2)})
    np.testing.assert_allclose(model.predict(ROWS[:4])[:, 0], ROWS[:4].sum(1), atol=1e-6)
    model[0] = nn.Linear(3, 2)
    np.testing.assert_allclose(model.predict(ROWS[:4]), affine(model[0], ROWS[:4]), atol=1e-6)
    assert model.append(nn.ReLU()).predict(ROWS[:4]).min() == 0


def test_weights_follow_the_model_between_devices():
    model = nn.Linear(3, 2)
    first, second = open_device(schedule="direct"), open_device(schedule="staged")
    before = model.predict(ROWS[:4], device=second)
    Trainer(model, optim.SGD(lr=1.0), device=first).step(ROWS[:4], [0, 1, 0, 1])
    after = model.predict(ROWS[:4], device=second)
    assert not np.allclose(before, after)
    np.testing.assert_allclose(after, affine(model, ROWS[:4]), atol=1e-6)


def test_a_copy_keeps_its_weights_while_the_original_trains():
    model = nn.Linear(3, 2)
    trainer = Trainer(model, optim.SGD(lr=1.0))
    trainer.step(ROWS[:4], [0, 1, 0, 1])
    weights, twin = model.state_dict(), copy.deepcopy(model)
    trainer.step(ROWS[:4], [0, 1, 0, 1])
    np.testing.assert_equal(twin.state_dict(), weights)


def test_threads_share_a_model():
    layer = nn.Linear(3, 2)
    batches = np.split(ROWS[:160], 40)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(layer.predict, batches))
    np.testing.assert_allclose(np.concatenate(results), affine(layer, ROWS[:160]), atol=1e-6)


def test_the_seed_decides_the_initial_weights():
    def weights(seed):
        gpuconv.manual_seed(seed)
        return nn.Conv2d(3, 4, 3).state_dict()["weight"]

    np.testing.assert_array_equal(weights(1), weights(1))
    assert not np.array_equal(weights(1), weights(2))
    assert 0.9 / np.sqrt(27) < abs(weights(1)).max() <= 1 / np.sqrt(27)


def test_changes_inside_a_list_of_layers_take_effect():
    model = Branches()
    model.predict(ROWS[:4], ROWS[4:8])
    model.heads["a"][0] = nn.Linear(3, 2)
    hidden, head = model.predict(ROWS[:4], ROWS[4:8])
    np.testing.assert_allclose(head, affine(model.heads["a"][0], hidden), atol=1e-6)


def test_an_inplace_layer_changes_its_input_as_in_pytorch():
    class Twice(nn.Module):
        def forward(self, x):
            return nn.ReLU(inplace=True)(x) + x, x

    total, x = Twice().predict(ROWS[:4])
    np.testing.assert_array_equal(x, ROWS[:4].clip(0))
    np.testing.assert_array_equal(total, 2 * x)
