"""Update rules, clipping, accumulation, max-norm and class weights, against float64 arithmetic."""

from functools import partial

import numpy as np
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.gpu import Device

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((8, 7), np.float32), np.array([0, 1, 2, 3, 4, 4, 4, 1])
START = RANDOM.standard_normal((5, 8), np.float32)
"""The weights, with the biases as a last column."""
WITH_ONES, ONE_HOT = np.c_[X, np.ones(8)], np.eye(5)[Y]
CLASS_WEIGHTS = np.array([0.5, 2, 0, 1, 3])
RATE, MOMENTUM = optim.Exponential(0.3, 0.6), optim.Linear(0.5, 0.9, 3)


def trainer(optimizer, **options):
    model = nn.Linear(7, 5)
    model.load_state_dict({"weight": START[:, :7], "bias": START[:, 7]})
    return Trainer(model, optimizer, **options)


def joined(arrays):
    return np.c_[arrays["weight"], arrays["bias"]]


def probabilities(weights):
    exponentials = np.exp(WITH_ONES @ weights.T)
    return exponentials / exponentials.sum(1, keepdims=True)


def gradient(weights):
    return (probabilities(weights) - ONE_HOT).T @ WITH_ONES / 8


def assert_moved_to(it, expected):
    np.testing.assert_allclose(joined(it.model.state_dict()) - START, expected - START, atol=3e-6, rtol=1e-4)


def torch_sgd(g, h, step):
    h[0] = MOMENTUM(step) * h[0] + g
    return RATE(step) * h[0]


def caffe_sgd(g, h, step):
    h[0] = MOMENTUM(step) * h[0] + RATE(step) * g
    return h[0]


def caffe_nesterov(g, h, step):
    before, momentum = h[0], MOMENTUM(step)
    return (1 + momentum) * caffe_sgd(g, h, step) - momentum * before


def caffe_adam(g, h, step):
    h[:] = 0.7 * h[0] + 0.3 * g, 0.9 * h[1] + 0.1 * g**2
    correction = np.sqrt(1 - 0.9 ** (step + 1)) / (1 - 0.7 ** (step + 1))
    return RATE(step) * correction * h[0] / (np.sqrt(h[1]) + 0.05)


def caffe_rmsprop(g, h, step):
    h[0] = 0.8 * h[0] + 0.2 * g**2
    return RATE(step) * g / (np.sqrt(h[0]) + 0.05)


@pytest.mark.parametrize(
    ("optimizer", "rule", "penalty"),
    [
        (optim.SGD(RATE, MOMENTUM, weight_decay=0.1), torch_sgd, np.positive),
        (optim.caffe.SGD(RATE, MOMENTUM, 0.1), caffe_sgd, np.positive),
        (optim.caffe.SGD(RATE, MOMENTUM, 0.1, True, regularization="L1"), caffe_nesterov, np.sign),
        (optim.caffe.Adam(RATE, (0.7, 0.9), 0.05, 0.1), caffe_adam, np.positive),
        (optim.caffe.RMSprop(RATE, 0.8, 0.05, 0.1, regularization="L1"), caffe_rmsprop, np.sign),
    ],
    ids=["momentum-schedule", "caffe-sgd", "caffe-nesterov", "caffe-adam", "caffe-rmsprop"],
)
def test_rule(optimizer, rule, penalty):
    it, weights, history = trainer(optimizer), START.astype(float), [0, 0]
    for step in range(5):
        it.step(X, Y)
        weights = weights - rule(gradient(weights) + 0.1 * penalty(weights), history, step)
    assert_moved_to(it, weights)


@pytest.mark.parametrize("scale", [0.25, 4])
def test_clipping_caps_the_joint_norm_before_decay(scale, device):
    limit = scale * np.linalg.norm(gradient(START))
    it = trainer(optim.SGD(0.5, weight_decay=0.1), clip_norm=limit, device=device)
    it.step(X, Y)
    assert_moved_to(it, START - 0.5 * (min(scale, 1) * gradient(START) + 0.1 * START))


def test_accumulated_batches_make_the_step_of_one_large_batch(device, monkeypatch):
    it, weights = trainer(optim.SGD(RATE), clip_norm=0.5, accumulate=3, device=device), START.astype(float)
    for step in range(3):
        with monkeypatch.context() as patch:
            for name in ("allocate", "read", "pipelines") if step else ():
                patch.setattr(Device, name, lambda *args, name=name: pytest.fail(f"{name} was called"))
            for rows in slice(4), slice(4, 5), slice(5, 8):
                assert it.steps == step
                it.step(X[rows], Y[rows])
        weights = weights - RATE(step) * gradient(weights) * min(1, 0.5 / np.linalg.norm(gradient(weights)))
    assert_moved_to(it, weights)


def test_fit_counts_updates_and_ends_each_epoch_with_one():
    large, small = trainer(optim.SGD(RATE)), trainer(optim.SGD(RATE), accumulate=3)
    small.seed = large.seed
    expected = large.fit((X, Y), batch_size=6, steps=5, progress=False)
    history = small.fit((X, Y), batch_size=2, steps=5, progress=False)
    assert [it.step for it in history] == [2, 4, 5]
    assert [it.loss for it in history] == pytest.approx([it.loss for it in expected], rel=1e-5)
    assert_moved_to(small, joined(large.model.state_dict()))


def test_max_norm_caps_each_filter_after_the_step(device):
    model = nn.Sequential(nn.Conv2d(7, 5, (2, 1)), nn.GlobalAvgPool())
    it = Trainer(model, optim.SGD(0.5), device=device)
    x = np.stack([X, X[::-1]], axis=1)[:, :, None]
    free = model[0].weight.numpy() - 0.5 * it.gradients(x, Y)["0.weight"]
    norms = np.sqrt(np.square(free).sum((1, 2, 3), keepdims=True))
    model[0].weight.max_norm = limit = float(np.median(norms))
    it.step(x, Y)
    np.testing.assert_allclose(model[0].weight.numpy(), free * np.minimum(1, limit / norms), atol=1e-6)


def test_weighted_cross_entropy(device):
    loss = partial(nn.cross_entropy, label_smoothing=0.2, weight=CLASS_WEIGHTS)
    it = trainer(optim.SGD(), loss=loss, device=device)
    emphasis = (0.8 * ONE_HOT + 0.2 / 5) * CLASS_WEIGHTS / CLASS_WEIGHTS[Y].sum()
    slopes = emphasis.sum(1, keepdims=True) * probabilities(START) - emphasis
    np.testing.assert_allclose(joined(it.gradients(X, Y)), slopes.T @ WITH_ONES, atol=1e-6)
    expected = -(emphasis * np.log(probabilities(START))).sum()
    assert it.evaluate(X, Y, batch_size=3).loss == pytest.approx(expected, rel=1e-5)
    assert float(it.step(X, Y).loss) == pytest.approx(expected, rel=1e-5)


def test_a_batch_whose_labels_weigh_nothing_has_no_loss():
    it = trainer(optim.SGD(), loss=partial(nn.cross_entropy, weight=CLASS_WEIGHTS))
    assert float(it.step(X, np.full(8, 2)).loss) == 0


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "options"), [("cross_entropy", {"label_smoothing": 0.2}), ("multi_margin_loss", {"margin": 2.0})]
)
def test_class_weights_are_pytorchs(name, options):
    torch = pytest.importorskip("torch")
    weights = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    scores = torch.tensor(WITH_ONES) @ weights.T
    loss = getattr(torch.nn.functional, name)(
        scores, torch.tensor(Y), weight=torch.tensor(CLASS_WEIGHTS), **options
    )
    loss.backward()
    it = trainer(optim.SGD(1.0), loss=partial(getattr(nn, name), weight=CLASS_WEIGHTS, **options))
    assert float(it.step(X, Y).loss) == pytest.approx(loss.item(), rel=1e-5)
    assert_moved_to(it, START - weights.grad.numpy())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: optim.SGD(momentum=lambda step: 2), "momentum must be from 0 to 1"),
        (lambda: optim.caffe.Adam(regularization="L3"), "'L2' or 'L1'"),
        (lambda: optim.Exponential(0.1, 1.5), "Exponential: gamma"),
        (lambda: optim.Linear(0.1, 0, 0), "Linear: steps"),
        (lambda: trainer(optim.SGD(), clip_norm=0), "clip_norm"),
        (lambda: trainer(optim.SGD(), accumulate=0), "accumulate"),
        (lambda: trainer(optim.SGD(), loss=partial(nn.cross_entropy, weight=[1, 2])).step(X, Y), "2 values"),
        (
            lambda: trainer(optim.SGD(), loss=partial(nn.cross_entropy, weight=[-1] * 5)).step(X, Y),
            "at least 0",
        ),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(gpuconv.Error, match=message):
        attempt()
