import csv

import numpy as np
import pytest
import wgpu
from PIL import Image

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.gpu import Device

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((100, 4), np.float32)
Y = X[:, :3].argmax(1)


def trainer(lr=0.1, seed=0):
    gpuconv.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3))
    return Trainer(model, optim.SGD(lr=lr, momentum=0.9))


def fit(it, **options):
    return it.fit((X, Y), batch_size=16, **{"progress": False, **options})


def test_fit_learns_and_writes_the_run_folder(tmp_path, capsys):
    it = trainer()
    history = fit(it, epochs=8, validation=(X[:40], Y[:40]), out=tmp_path / "run", progress=True)
    assert [(epoch.epoch, epoch.step) for epoch in history] == [(n, 7 * n) for n in range(1, 9)]
    assert history[-1].validation_loss < history[0].validation_loss / 2
    assert history[-1].validation_accuracy > 0.85

    logits = it.model.predict(X[:40]).astype(np.float64)
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(40), Y[:40]]
    assert history[-1].validation_loss == pytest.approx(losses.mean(), rel=1e-4)
    assert history[-1].validation_accuracy == pytest.approx(np.mean(logits.argmax(1) == Y[:40]))

    names = {"model.safetensors", "checkpoint.safetensors", "metrics.csv", "curves.png"}
    assert {path.name for path in (tmp_path / "run").iterdir()} == names
    for name in "model", "checkpoint":
        saved = gpuconv.load(tmp_path / "run" / f"{name}.safetensors")
        np.testing.assert_equal(saved.state_dict(), it.model.state_dict())
    rows = csv.DictReader((tmp_path / "run" / "metrics.csv").read_text().splitlines())
    assert [float(row["loss"]) for row in rows] == [epoch.loss for epoch in history]
    with Image.open(tmp_path / "run" / "curves.png") as picture:
        assert len(picture.getcolors(1 << 20)) > 20
    printed = capsys.readouterr()
    assert "epoch 8/8" in printed.err
    assert "images/s" in printed.err
    assert not printed.out


def test_one_seed_gives_the_same_bits():
    def weights(seed):
        it = trainer(seed=seed)
        fit(it, epochs=2)
        return it.model.state_dict()

    np.testing.assert_equal(weights(1), weights(1))
    assert not np.array_equal(weights(1)["0.weight"], weights(2)["0.weight"])


def test_fit_takes_the_steps_of_an_own_loop():
    fitted, stepped = trainer(), trainer()
    fit(fitted, steps=9, shuffle=False)
    for start in [*range(0, 100, 16), 0, 16]:
        stepped.step(X[start : start + 16], Y[start : start + 16])
    np.testing.assert_equal(fitted.model.state_dict(), stepped.model.state_dict())


def test_another_run_is_never_overwritten(tmp_path):
    first = trainer()
    fit(first, out=tmp_path)
    fit(first, out=tmp_path)
    saved = (tmp_path / "model.safetensors").read_bytes()
    with pytest.raises(gpuconv.Error, match="already holds a run"):
        fit(trainer(), out=tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == saved


def test_a_step_allocates_compiles_and_reads_nothing(monkeypatch):
    it = trainer()
    it.step(X[:16], Y[:16])
    with monkeypatch.context() as patch:
        for owner, names in {
            Device: ["allocate", "read", "pipelines"],
            type(it.device.handle): ["create_buffer", "_create_buffer", "create_bind_group"],
            wgpu.GPUBuffer: ["map_sync"],
        }.items():
            for name in names:
                patch.setattr(
                    owner, name, lambda *args, name=name, **options: pytest.fail(f"{name} was called")
                )
        steps = [it.step(X[:count], Y[:count]) for count in (16, 16, 5, 16)]
    assert all(0 < float(metrics.loss) < 3 for metrics in steps)


def test_metrics_stay_valid_however_late_they_are_read():
    it = Trainer(nn.Linear(4, 3), optim.SGD(lr=0.0))
    steps = [it.step(X[i % 3 :][:4], Y[i % 3 :][:4]) for i in range(1100)]
    losses = [float(metrics.loss) for metrics in steps]
    assert len(set(losses[:3])) == 3
    assert losses[3:] == losses[:-3]
    assert f"{steps[0].loss:.2f}" == f"{losses[0]:.2f}"


def test_gradients_change_no_state():
    it = trainer()
    before = it.model.state_dict()
    first = it.gradients(X[:16], Y[:16])
    np.testing.assert_equal(it.gradients(X[:16], Y[:16]), first)
    np.testing.assert_equal(it.model.state_dict(), before)
    assert list(first) == [name for name in before if "running" not in name]


def test_divergence_names_the_step_and_keeps_the_last_files(tmp_path):
    it = trainer(lr=lambda step: 0.1 if step < 9 else 1e38)
    with pytest.raises(gpuconv.DivergedError, match=r"at step 1[12]: .* Lower the learning rate"):
        fit(it, epochs=5, out=tmp_path)
    saved = gpuconv.load(tmp_path / "checkpoint.safetensors").state_dict()
    assert all(np.isfinite(array).all() for array in saved.values())


@pytest.mark.parametrize("hider", [nn.ReLU, lambda: nn.MaxPool2d(2), nn.Maxout])
def test_no_layer_hides_a_nan(hider):
    model = nn.Sequential(nn.Conv2d(1, 4, 1), hider(), nn.GlobalAvgPool())
    model[0].bias.assign([0, np.nan, 0, 0])
    with pytest.raises(gpuconv.DivergedError, match="nan at step 1"):
        float(Trainer(model, optim.SGD(lr=0.1)).step(np.ones((2, 2, 2, 1)), [0, 1]).loss)


def test_settings_changed_between_steps_take_effect():
    model = nn.Linear(4, 3)
    it = Trainer(model, optim.SGD(lr=0.1))
    it.step(X[:4], Y[:4])
    it.optimizer.lr, it.optimizer.weight_decay = 0.5, 0.2
    model.bias.trainable, model.weight.rate_scale = False, 0.5
    before, gradient = model.state_dict(), it.gradients(X[:4], Y[:4])["weight"]
    it.step(X[:4], Y[:4])
    expected = before["weight"] - 0.25 * (gradient + 0.2 * before["weight"])
    np.testing.assert_allclose(model.weight.numpy(), expected, atol=1e-6)
    np.testing.assert_array_equal(model.bias.numpy(), before["bias"])


def test_losses_compose():
    model = nn.Linear(4, 3)

    def loss_of(loss):
        return Trainer(model, optim.SGD(lr=0.0), loss).evaluate(X[:4], Y[:4]).loss

    both = loss_of(lambda out, y: nn.cross_entropy(out, y) + 0.5 * nn.multi_margin_loss(out, y))
    assert both == pytest.approx(loss_of(nn.cross_entropy) + 0.5 * loss_of(nn.multi_margin_loss), rel=1e-5)


def test_adam_starts_afresh_for_a_layer_that_is_unfrozen_late():
    model = nn.Linear(4, 3)
    model.weight.trainable = False
    it = Trainer(model, optim.Adam(lr=0.01))
    for _ in range(50):
        it.step(X[:4], Y[:4])
    model.weight.trainable, before = True, model.weight.numpy()
    it.step(X[:4], Y[:4])
    np.testing.assert_allclose(abs(model.weight.numpy() - before), 0.01, rtol=1e-3)


def test_many_batches_of_mixed_shapes_keep_their_own_scores():
    it = Trainer(nn.GlobalAvgPool(), optim.SGD(lr=0.1))
    images = [np.ones((1, size, size, 1)) * [1, 0] for size in (1, 2)]
    batches = [(images[number % 2], [number // 1024]) for number in range(2048)]
    assert it.evaluate(batches).accuracy == 0.5


def test_a_layer_that_is_infinite_at_zero_survives_a_short_batch():
    class Reciprocal(nn.Module):
        def __init__(self):
            self.dense = nn.Linear(4, 3)

        def forward(self, x):
            return self.dense((x + 1) / x)

    it = Trainer(Reciprocal(), optim.SGD(lr=0.01))
    it.fit((abs(X[:6]) + 1, Y[:6]), batch_size=4, progress=False)
    assert np.isfinite(it.model.dense.weight.numpy()).all()
