"""A run that diverges says where, truthfully however late it is asked, and spoils nothing that was saved."""

import numpy as np
import pytest

import gpuconv
from gpuconv import DivergedError, Trainer, nn, optim
from gpuconv.gpu import open_device
from gpuconv.reference.case import function
from gpuconv.training import Observer, folder

pytestmark = pytest.mark.usefixtures("_plain_curves")

X = np.random.default_rng(0).standard_normal((32, 4), np.float32)
Y = X[:, :3].argmax(1)


def trainer(lr=0.1, **options):
    gpuconv.manual_seed(0)
    model = nn.Sequential({"first": nn.Linear(4, 4), "relu": nn.ReLU(), "last": nn.Linear(4, 3)})
    return Trainer(model, optim.SGD(lr), **options)


def fit(it, x=X, **options):
    return it.fit((x, Y), batch_size=8, shuffle=False, progress=False, **options)


def files_in(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def test_a_nan_in_the_input_is_refused_before_it_reaches_the_device():
    it, x = trainer(), X.copy()
    x[5, 2] = np.nan
    for attempt in (lambda: it.step(x[:8], Y[:8]), lambda: fit(it, x)):
        with pytest.raises(gpuconv.Error, match="sample 5 of x holds NaN"):
            attempt()
    assert it.steps == 0


@pytest.mark.parametrize("options", [{}, {"clip_norm": 1.0}, {"accumulate": 2}], ids=str)
def test_one_huge_value_is_found_many_steps_later_and_changes_no_weight(options):
    it, healthy, batch = trainer(**options), trainer(**options), X[:8].copy()
    for each in it, healthy:
        each.model.first.weight.assign(2 * np.eye(4))
        early = [each.step(batch, Y[:8]) for _ in range(2)]
    batch[3, 1] = 3e38
    it.step(batch, Y[:8])
    batch[:] = X[:8]
    late = [it.step(batch, Y[:8]) for _ in range(20)]
    message = rf"at step {healthy.steps + 1}: layer 'first' is the first .* x holds a value of size 3e\+38"
    for metrics in late[-1], late[0]:
        with pytest.raises(DivergedError, match=message):
            float(metrics.loss)
    assert float(early[-1].loss) > 0

    assert it.steps == healthy.steps
    for each in it, healthy:
        for _ in range(2):
            each.step(X[8:16], Y[8:16])
    np.testing.assert_equal(it.model.state_dict(), healthy.model.state_dict())


def test_an_overflow_is_traced_to_its_layer_under_each_schedule(device):
    it = trainer(device=device)
    it.model.first.bias.assign([1e30] * 4)
    it.model.last.weight.assign(np.full((3, 4), 1e30))
    with pytest.raises(DivergedError, match=r"loss became nan at step 1: layer 'last' is .* Lower the"):
        fit(it)


def test_a_batch_above_the_binding_limit_is_kept_whole():
    device = open_device(limits={"max-storage-buffer-binding-size": 1 << 15})
    it, x = Trainer(nn.Linear(4400, 3), optim.SGD(0.1), device=device), np.zeros((4, 4400))
    it.model.weight.assign(np.full((3, 4400), 10))
    x[-1, -1] = 1e38
    with pytest.raises(DivergedError, match=r"layer 'linear' is the first .* size 1e\+38"):
        float(it.step(x, Y[:4]).loss)


def test_a_gradient_is_traced_to_its_layer_although_the_loss_is_finite():
    layers = {"first": nn.Linear(4, 4), "root": function(lambda _, x: x.sqrt())(nn), "last": nn.Linear(4, 3)}
    it = Trainer(nn.Sequential(layers), optim.SGD(0.1))
    it.model.first.bias.assign(np.zeros(4))
    before = it.model.state_dict()
    with pytest.raises(
        DivergedError, match=r"gradients stopped being finite at step 1: layer 'root\.sqrt' is the"
    ):
        float(it.step(np.zeros((8, 4)), Y[:8]).loss)
    np.testing.assert_equal(it.model.state_dict(), before)


def test_weights_that_were_spoiled_are_blamed():
    it = trainer()
    it.model.last.bias.assign([0, np.nan, 0])
    with pytest.raises(DivergedError, match="at step 1: the weights of layer 'last' already held NaN"):
        fit(it)


def test_mixed_precision_names_its_limit():
    layers = {"conv": nn.Conv2d(4, 4, 1), "pool": nn.MaxPool2d(2), "mean": nn.GlobalAvgPool()}
    it = Trainer(nn.Sequential(layers), optim.SGD(0.1), mixed_precision=True)
    it.model.conv.bias.assign([1e5] * 4)
    with pytest.raises(DivergedError, match="layer 'conv' is the first to pass 65,504"):
        float(it.step(np.ones((2, 2, 2, 4), np.uint8), [0, 1]).loss)


def test_evaluation_names_the_batch_and_the_layer():
    it, x = trainer(), X.copy()
    it.model.first.weight.assign(2 * np.eye(4))
    x[20, 0] = 3e38
    with pytest.raises(DivergedError, match=r"in batch 2 of the evaluation after step 0: layer 'first'"):
        it.evaluate(x, Y, batch_size=8)


@pytest.mark.parametrize(
    ("step", "message"),
    [(5, "at step 7: layer 'last' is the first"), (7, "after step 8: layer 'last' is the first")],
    ids=["inside an epoch", "at its last step"],
)
def test_an_exploding_rate_replaces_no_file(step, message, tmp_path):
    it = trainer(lambda done: 1e30 if done == step else 0.1)
    fit(it, out=tmp_path)
    saved = files_in(tmp_path)
    with pytest.raises(DivergedError, match=message):
        fit(it, out=tmp_path, epochs=2)
    assert files_in(tmp_path) == saved


def test_trying_the_weights_for_a_checkpoint_changes_no_bit(tmp_path, monkeypatch):
    def weights(**options):
        gpuconv.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm2d(4), nn.Linear(4, 3))
        model[2].weight.max_norm = 0.3
        fit(Trainer(model, optim.SGD(0.1)), **options)
        return model.state_dict()

    monkeypatch.setattr(folder, "CHECKPOINT_SECONDS", 0)
    np.testing.assert_equal(weights(out=tmp_path), weights())


@pytest.mark.parametrize("use", ["predict", "state_dict", "save"])
def test_a_divergence_that_nobody_asked_about_is_raised_when_the_model_is_used(use, tmp_path):
    it = trainer(1e30)
    for _ in range(3):
        it.step(X[:8], Y[:8])
    arguments = {"predict": [X], "state_dict": [], "save": [tmp_path / "model.safetensors"]}[use]
    with pytest.raises(DivergedError, match="at step 2"):
        getattr(it.model, use)(*arguments)
    assert not files_in(tmp_path)


def test_weights_that_the_last_update_spoiled_are_not_saved_or_returned(tmp_path):
    it = trainer(2e38)
    it.model.save(tmp_path / "model.safetensors")
    saved = files_in(tmp_path)
    with pytest.raises(DivergedError, match=r"left NaN or infinity in 'first\.weight'"):
        fit(it, 1000 * X, steps=1)
    with pytest.raises(DivergedError, match="left NaN or infinity"):
        it.model.save(tmp_path / "model.safetensors")
    assert files_in(tmp_path) == saved


def normalised(optimizer):
    gpuconv.manual_seed(0)
    return Trainer(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm2d(4), nn.Linear(4, 3)), optimizer)


def test_weights_that_explode_only_in_evaluation_replace_no_file(tmp_path, caplog):
    gpuconv.manual_seed(0)
    blocks = [layer for _ in range(4) for layer in (nn.Linear(4, 4), nn.BatchNorm2d(4))]
    model = nn.Sequential(*blocks, nn.Linear(4, 3))
    for norm in blocks[1::2]:
        norm.weight.trainable = norm.bias.trainable = False
    model[-1].freeze()
    it = Trainer(model, optim.SGD(lambda done: 1e14 if done == 7 else 0.1))
    fit(it, out=tmp_path)
    saved = files_in(tmp_path)
    with pytest.raises(DivergedError, match="after step 8: layer"):
        fit(it, out=tmp_path)
    assert files_in(tmp_path) == saved
    assert "checkpoint.safetensors holds the last weights" in caplog.text


def test_a_batch_that_diverges_leaves_the_running_statistics():
    it = normalised(optim.SGD(0.1))
    it.step(X[:8], Y[:8])
    before = it.model.state_dict()
    with pytest.raises(DivergedError):
        float(it.step(X[:8] * np.float32(1e30), Y[:8]).loss)
    np.testing.assert_equal(it.model.state_dict(), before)


@pytest.mark.parametrize("size", [1e18, 1e30])
def test_a_batch_statistic_that_overflows_is_a_divergence_although_the_loss_is_finite(size, device):
    norms = [nn.BatchNorm2d(4) for _ in range(5)]
    it = Trainer(nn.Sequential(*norms, nn.Linear(4, 3)), optim.SGD(0.1), device=device)
    it.step(X[:8], Y[:8])
    before, x = it.model.state_dict(), X[:8].copy()
    # With a mean of zero, the variance overflows to infinity and not to NaN, as it does where a GPU fuses.
    x[:, 3] = size * np.array([0, 1, -1, 0, 0, 0, 0, 0])
    with pytest.raises(DivergedError, match="batch norm overflowed at step 2: layer '0' is the first whose"):
        float(it.step(x, Y[:8]).loss)
    np.testing.assert_equal(it.model.state_dict(), before)
    assert float(it.step(X[:8], Y[:8]).loss) > 0


def test_trying_the_weights_needs_no_further_rate_and_changes_no_statistics(tmp_path):
    class Reloading(Observer):
        def finished_epoch(self, run, epoch):
            run.trainer.model.load_state_dict(run.trainer.model.state_dict())

    rates = [0.1] * 8
    plain, kept = (normalised(optim.SGD(rates.__getitem__)) for _ in range(2))
    fit(plain, epochs=2, observers=[Reloading()])
    fit(kept, epochs=2, observers=[Reloading()], out=tmp_path)
    np.testing.assert_equal(gpuconv.load(tmp_path / folder.MODEL).state_dict(), plain.model.state_dict())
