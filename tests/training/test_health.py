"""A network that fails while its numbers stay finite stops the run. A healthy one never does."""

import numpy as np
import pytest

import gpuconv
from gpuconv import DivergedError, Trainer, nn, optim
from gpuconv.training import Observer
from gpuconv.training.vitals import Accuracies

pytestmark = pytest.mark.usefixtures("_plain_curves")

X = np.random.default_rng(0).standard_normal((1024, 4), np.float32)
Y = X.argmax(1)


def trainer(lr=0.1, loss=nn.cross_entropy, **options):
    gpuconv.manual_seed(0)
    layers = {
        "first": nn.Linear(4, 16),
        "relu": nn.ReLU(),
        "second": nn.Linear(16, 16),
        "drop": nn.Dropout(0.1),
        "last": nn.Linear(16, 4),
    }
    return Trainer(nn.Sequential(layers), optim.SGD(lr), loss, **options)


def fit(it, data=(X, Y), **options):
    return it.fit(data, **{"batch_size": 32, "progress": False} | options)


def files_in(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def kill(model):
    model.first.bias.assign(np.full(16, -100))


def inflate(model):
    model.last.weight.assign(-1e16 * model.last.weight.numpy())
    model.last.weight.rate_scale = model.second.weight.rate_scale = model.first.weight.rate_scale = 0
    model.second.bias.rate_scale = model.first.bias.rate_scale = 0


def smother(model):
    """A few samples still get through."""
    model.first.bias.assign(-2.5 * np.linalg.norm(model.first.weight.numpy(), axis=1))
    model.first.bias.rate_scale = model.first.weight.rate_scale = 0


class After(Observer):
    def __init__(self, step, mishap, out=None):
        self.step, self.mishap, self.out = step, mishap, out

    def stepped(self, run, metrics):
        if run.trainer.steps == self.step:
            self.files = self.out and files_in(self.out)
            self.mishap(run.trainer.model)


MISHAPS = [
    (kill, r"has died after step \d+: layer 'relu' gives the same for every sample"),
    (inflate, r"has exploded after step \d+, with a loss of \S+e\+1\d .* layer 'last' enlarges"),
    (smother, r"has collapsed after step \d+, from an accuracy of [89]\d% .* layer 'relu' loses"),
]


@pytest.mark.parametrize("step", [50, 64], ids=["inside an epoch", "at its last step"])
@pytest.mark.parametrize(("mishap", "message"), MISHAPS, ids=["dead", "exploded", "collapsed"])
def test_a_failed_network_names_the_layer_and_replaces_no_file(mishap, message, step, tmp_path):
    after = After(step + 32, mishap, tmp_path)
    data = np.tile(X, (2, 1)), np.tile(Y, 2)
    with pytest.raises(DivergedError, match=message):
        fit(trainer(0.3), data, epochs=4, batch_size=64, out=tmp_path, observers=[after])
    assert files_in(tmp_path).items() <= after.files.items()
    assert (gpuconv.load(tmp_path).predict(X).argmax(1) == Y).mean() > 0.9


@pytest.mark.parametrize("options", [{}, {"mixed_precision": True}, {"accumulate": 2}], ids=str)
def test_a_run_with_no_folder_stops_too_and_keeps_its_best_weights(options):
    it = trainer(0.3, **options)
    with pytest.raises(DivergedError, match="has died"):
        fit(it, epochs=3, validation=(X, Y), keep_best=True, observers=[After(40, kill)])
    assert it.evaluate(X, Y).accuracy > 0.8


def test_class_maps_that_have_all_died_under_each_schedule(device):
    model = nn.Sequential({"block": nn.MLPConv(1, (4, 4), 1), "average": nn.GlobalAvgPool()})
    model.block[2].bias.assign(np.full(4, -100))
    with pytest.raises(DivergedError, match=r"has died after step 2: layer 'block\.3'"):
        fit(Trainer(model, optim.SGD(0.1), device=device), (X.reshape(-1, 2, 2, 1), Y), steps=2)


@pytest.mark.parametrize(("mishap", "message"), MISHAPS[:2], ids=["dead", "exploded"])
@pytest.mark.parametrize(("loss", "y"), [(nn.cross_entropy, Y), (nn.mse_loss, X)], ids=["classes", "values"])
def test_a_loop_of_your_own_is_stopped_by_its_next_step(mishap, message, loss, y):
    it = trainer(1e-3, loss)
    if loss is nn.mse_loss:
        message = message.replace(r"e\+1", r"e\+3")

    def train():
        return [float(it.step(X[:8], y[:8]).loss) for _ in range(60)]

    train()
    healthy = it.model.state_dict()
    mishap(it.model)
    it.model.last.bias.rate_scale = 0
    with pytest.raises(DivergedError, match=message):
        train()
    it.model.load_state_dict(healthy)
    assert max(train()) < 2


def test_odd_but_healthy_runs_go_on(tmp_path):
    zero_head = trainer(lambda step: 0.1 * (step > 0))
    zero_head.model.last.weight.assign(np.zeros((4, 16)))
    dead_branch = trainer()
    dead_branch.model.first.bias.assign([-100] * 15 + [0])
    sorted_rows = np.argsort(Y)
    late_outliers = [(X[:8], X[:8])] + [(X[:8], 1e5 * X[:8])] * 20
    runs = [
        (zero_head, (X, Y), {"steps": 1}),
        (dead_branch, (X, Y), {"epochs": 2}),
        (trainer(0), (X, Y), {"epochs": 2}),
        (trainer(), (np.ones_like(X), Y), {"epochs": 2}),
        (trainer(), (X, np.roll(Y, 1)), {"epochs": 2}),
        (trainer(), (X[sorted_rows], Y[sorted_rows]), {"epochs": 3, "shuffle": False}),
        (trainer(1, nn.multi_margin_loss), (X[:16], Y[:16]), {"steps": 40}),
        (trainer(0.01), (X[:100], Y[:100]), {"batch_size": 1}),
        (trainer(0.01, nn.mse_loss, clip_norm=1), late_outliers, {}),
    ]
    for number, (it, data, options) in enumerate(runs):
        assert fit(it, data, out=tmp_path / str(number), **options)[-1].step == it.steps


@pytest.mark.parametrize(("classes", "accuracy", "batch"), [(2, 0.5, 4), (2, 0.75, 16), (10, 0.3, 128)])
def test_luck_alone_is_never_a_collapse(classes, accuracy, batch):
    rng, accuracies = np.random.default_rng(0), Accuracies()
    for _ in range(5000):
        labels, seen = rng.integers(classes, size=batch), rng.binomial(batch, accuracy) / batch
        accuracies.reach(seen, batch)
        assert not accuracies.note(seen, labels, is_shuffled=True)
        assert not accuracies.judge(seen, labels)
