"""Each recipe's first steps against its description, written out in PyTorch. Dropout and crops are off."""

from functools import partial

import numpy as np
import pytest

from gpuconv import nn
from gpuconv.data import Dataset, Split
from gpuconv.models.initial import initialised
from gpuconv.models.recipes import RECIPES
from gpuconv.reference.arrays import failures, relative_error, relative_errors

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = [pytest.mark.torch, pytest.mark.slow]

STEPS = 3


def standardise(x):
    return (x - x.mean((0, 2, 3), keepdim=True)) / x.std((0, 2, 3), correction=0, keepdim=True)


def contrast(x):
    flat = x.flatten(1) - x.flatten(1).mean(1, keepdim=True)
    return (55 * flat / flat.norm(dim=1, keepdim=True)).view_as(x)


def whiten(x):
    flat = contrast(x).flatten(1)
    flat = flat - flat.mean(0)
    values, vectors = torch.linalg.eigh(flat.T @ flat / len(flat))
    return (flat @ vectors / (values + 0.1).sqrt() @ vectors.T).view_as(x)


def local_contrast(x):
    def blur(x):
        for _ in range(3):
            x = F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
        return x

    x = contrast(x) - blur(contrast(x))
    deviation = blur(x * x).sqrt()
    return x / torch.maximum(deviation, deviation.mean((2, 3), keepdim=True))


def conv(x, w, **options):
    weight = next(w)
    return F.conv2d(x, weight, next(w), **{"padding": weight.shape[-1] // 2, **options})


def norm(x, w):
    return F.batch_norm(x, None, None, next(w), next(w), True)


def normed(x, w, **options):
    weight = next(w)
    return norm(F.conv2d(x, weight, **{"padding": weight.shape[-1] // 2, **options}), w).relu()


def nin(x, w, second_pool=F.avg_pool2d):
    for pool in F.max_pool2d, second_pool:
        x = pool(normed(normed(normed(x, w), w), w), 3, 2, ceil_mode=True)
    return conv(normed(normed(x, w), w), w).mean((2, 3))


def nin_small(x, w):
    for pool in F.max_pool2d, F.avg_pool2d:
        x = pool(normed(normed(x, w), w), 3, 2, ceil_mode=True)
    return conv(normed(normed(x, w), w), w).mean((2, 3))


def maxout(x, w, pieces, paddings, dense=False):
    for count, padding, pool in zip(pieces, paddings, (4, 4, 2), strict=True):
        x = conv(x, w, padding=padding).unflatten(1, (-1, count)).amax(2)
        x = F.max_pool2d(x, pool, 2, ceil_mode=True)
    x = x.flatten(1)
    if dense:
        x = F.linear(x, next(w), next(w)).unflatten(1, (500, 5)).amax(2)
    return F.linear(x, next(w), next(w))


def all_cnn(x, w):
    for stride in 1, 1, 2, 1, 1, 2:
        x = normed(x, w, stride=stride)
    return conv(normed(normed(x, w, padding=0), w), w).mean((2, 3))


def resnet9(x, w):
    x = normed(x, w)
    for has_shortcut in True, False, True:
        x = F.max_pool2d(normed(x, w), 2)
        x = x + normed(normed(x, w), w) if has_shortcut else x
    return F.linear(x.amax((2, 3)), next(w)) / 8


def caffe(weights, rates, decay=0, caps=None, bias_decay=True):
    """Warmed up over 20 steps, and clipped. Yields before each step's gradients are wanted."""
    velocities = [torch.zeros_like(it) for it in weights]
    for step, rate in enumerate(rates):
        yield
        torch.nn.utils.clip_grad_norm_(weights, 1)
        limits = iter(caps or ())
        for weight, velocity in zip(weights, velocities, strict=True):
            gradient = weight.grad + decay * weight.data * (bias_decay or not weight.is_conv_bias)
            weight.data -= velocity.mul_(0.9).add_(rate * (step + 1) / 21 * gradient)
            if caps and weight.ndim > 1:
                weight.data = weight.data.renorm(2, 0, next(limits))
            # Weights are kept in float32, which is coarse beside a warm-up's first changes.
            weight.data = weight.data.float().double()


def one_cycle(weights, peak, rise):
    sgd = torch.optim.SGD(weights, peak, momentum=0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        sgd, peak, 100, pct_start=rise, anneal_strategy="linear", cycle_momentum=False
    )
    for _ in range(STEPS):
        yield
        sgd.step()
        schedule.step()


def nin_rule(decay):
    return partial(caffe, rates=[0.1] * STEPS, decay=decay, bias_decay=False)


# The schedules are those of a run of 100 steps.
NIN_CIFAR = whiten, nin, nin_rule(1e-4)
NIN_MAX = partial(nin, second_pool=F.max_pool2d)
DESCRIPTIONS = {
    "demo": (standardise, nin_small, partial(one_cycle, peak=0.1, rise=0.2)),
    "nin-small": (standardise, nin_small, partial(one_cycle, peak=0.15, rise=0.2)),
    "nin-cifar10": NIN_CIFAR,
    "nin-cifar10-augmented": NIN_CIFAR,
    "nin-cifar100": (whiten, nin, nin_rule(5e-4)),
    "nin-svhn": (local_contrast, NIN_MAX, nin_rule(1e-4)),
    "nin-mnist": (standardise, NIN_MAX, nin_rule(1e-4)),
    "maxout-mnist": (
        standardise,
        partial(maxout, pieces=(2, 2, 4), paddings=(0, 3, 3)),
        partial(
            caffe,
            rates=[0.1 * (1 - 0.99 * step / 100) for step in range(STEPS)],
            caps=[0.9, 1.9365, 1.9365, 1.9365],
        ),
    ),
    "maxout-cifar10": (
        standardise,
        partial(maxout, pieces=(2, 2, 2), paddings=(4, 3, 3), dense=True),
        partial(
            caffe,
            rates=[0.1 * (1 - 0.99 * step / 100) for step in range(STEPS)],
            caps=[0.9, 1.9365, 1.9365, 1.9, 1.9365],
        ),
    ),
    "all-cnn-c": (whiten, all_cnn, partial(caffe, rates=[0.1] * STEPS, decay=1e-3)),
    "resnet9-cifar10": (standardise, resnet9, partial(one_cycle, peak=0.4, rise=5 / 24)),
}


@pytest.mark.parametrize("name", RECIPES)
def test_first_steps(name):
    # Now and then one of a million ReLUs is within rounding of zero, and the two sides take it differently.
    # That spoils one draw of the images. A wrong recipe spoils them all.
    for seed in range(4):
        if not (faults := mismatches(name, np.random.default_rng(seed))):
            break
    assert not faults


def mismatches(name, rng):
    recipe, (preprocess, network, rule) = RECIPES[name], DESCRIPTIONS[name]
    side = {"maxout-mnist": 28, "resnet9-cifar10": 16}.get(name, 12)
    images = rng.integers(256, size=(600, side, side, recipe.sample_shape[-1]), dtype=np.uint8)
    labels = rng.integers(10, size=600)
    dataset = Dataset("noise", Split(images, labels), None, tuple("0123456789"))
    job = recipe.job(dataset).changed(steps=100, augment="none")
    for _, layer in job.model.named_modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    if "maxout" in name:
        # Filters of about the caps' length, so that some are shortened.
        initialised(job.model, lambda shape: rng.normal(0, 1.9 / np.prod(shape[1:]) ** 0.5, shape))
    start = {key: it.numpy() for key, it in job.model.named_parameters() if it.trainable}
    weights = [torch.tensor(it, dtype=torch.float64, requires_grad=True) for it in start.values()]

    for key, weight in zip(start, weights, strict=True):
        weight.is_conv_bias = key.endswith("bias") and "_norm" not in key

    trainer, inputs = job.trainer(), preprocess(torch.tensor(images, dtype=torch.float64).movedim(-1, 1))
    losses = {}
    for step, _ in enumerate(rule(weights)):
        rows = slice(2 * step, 2 * step + 2)
        smoothing = 0.1 if network is nin_small else 0
        scores = network(inputs[rows], iter(weights))
        loss = F.cross_entropy(scores, torch.tensor(labels[rows]), label_smoothing=smoothing)
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.grad = gradient
        losses[f"loss {step}"] = relative_error(
            float(trainer.step(images[rows], labels[rows]).loss), loss.item()
        )

    # The changes are compared, since the unchanged part of a weight would hide a mistake.
    state = job.model.state_dict()
    ours = {key: state[key] - start[key] for key in start}
    theirs = {key: it.detach().numpy() - start[key] for key, it in zip(start, weights, strict=True)}
    # A change is a thousandth or so of its weight, and so has three digits fewer than float32.
    return failures(losses) | failures(relative_errors(ours, theirs), 1e-3)
