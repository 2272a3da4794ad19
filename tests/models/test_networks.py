"""The published networks and the classic family. Nothing here needs a device."""

import numpy as np
import pytest

from gpuconv import Error, models
from gpuconv.models.recipes import PUBLISHED, RECIPES
from gpuconv.nn.parameter import Parameter, unfilled
from gpuconv.nn.summary import summarise


@pytest.fixture
def weightless(monkeypatch):
    monkeypatch.setattr(Parameter, "assign", lambda *_: None)
    monkeypatch.setattr("gpuconv.models.initial.learners", lambda _: [])
    with unfilled():
        yield


def count(model, shape):
    return sum(it.parameters for it in summarise(model, [shape]).layers)


def convs(*layers):
    """The weights and biases of (inputs, outputs, kernel) layers."""
    return sum(outputs * (inputs * kernel**2 + 1) for inputs, outputs, kernel in layers)


def mlpconvs(channels, *blocks):
    total = 0
    for kernel, *widths in blocks:
        total += convs(*zip([channels, *widths], widths, (kernel, 1, 1), strict=False))
        channels = widths[-1]
    return total


# Where no total is published, it is worked out here from the authors' layer sizes.
@pytest.mark.usefixtures("weightless")
@pytest.mark.parametrize(
    ("name", "shape", "classes", "parameters"),
    [
        ("nin_cifar", (32, 32, 3), 10, 966_986),
        ("nin_imagenet", (224, 224, 3), 1000, 7_595_176),
        ("nin_small", (28, 28, 1), 10, 90_602),
        ("nin_mnist", (28, 28, 1), 10, mlpconvs(1, (5, 96, 64, 48), (5, 128, 96, 48), (5, 128, 96, 10))),
        ("nin_svhn", (32, 32, 3), 10, mlpconvs(3, (5, 128, 96, 64), (5, 320, 256, 128), (5, 384, 256, 10))),
        ("maxout_mnist", (28, 28, 1), 10, convs((1, 96, 8), (48, 96, 8), (48, 96, 5), (24, 10, 3))),
        (
            "maxout_cifar",
            (32, 32, 3),
            10,
            convs((3, 192, 8), (96, 384, 8), (192, 384, 5), (192, 2500, 5), (500, 10, 1)),
        ),
        ("all_cnn_c", (32, 32, 3), 10, 1_369_738),
        ("lenet", (28, 28, 1), 10, 431_080),
        ("alexnet", (227, 227, 3), 1000, 60_965_224),
        ("zfnet", (224, 224, 3), 1000, 62_357_608),
        ("vgg16", (224, 224, 3), 1000, 138_357_544),
        ("googlenet", (224, 224, 3), 1000, 6_998_552),
        ("resnet9", (32, 32, 3), 10, 6_573_120),
    ],
)
def test_parameter_counts(name, shape, classes, parameters):
    layers = summarise(getattr(models, name)(), [shape]).layers
    assert sum(it.parameters for it in layers) == parameters
    assert layers[-1].shape == (classes,)


@pytest.mark.usefixtures("weightless")
def test_googlenet_with_its_auxiliary_classifiers():
    assert count(models.googlenet(auxiliary=True), (224, 224, 3)) == 13_378_280


@pytest.mark.usefixtures("weightless")
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_takes_other_sizes_and_lengths(name):
    recipe = RECIPES[name]
    assert summarise(recipe.model(7, (40, 36, 3)), [(40, 36, 3)]).layers[-1].shape == (7,)
    for steps in 1, 2, 100_000:
        assert 0 < max(map(recipe.rule(recipe.lr, steps).rate, range(min(steps, 50)))) <= recipe.lr


def test_schedules_at_their_published_lengths():
    def optimizer(name, per_epoch):
        return PUBLISHED[name].rule(PUBLISHED[name].lr, PUBLISHED[name].epochs * per_epoch)

    def rates(name, epochs):
        return pytest.approx([optimizer(name, 391).rate(391 * epoch) for epoch in epochs], rel=1e-3)

    assert rates("nin-cifar10", (199, 200, 229, 230)) == [0.1, 0.01, 0.01, 0.001]
    assert rates("all-cnn-c", (199, 200, 250, 300)) == [5e-2, 5e-3, 5e-4, 5e-5]
    assert rates("maxout-cifar10", (0, 250, 500)) == [0.17, 0.17 * 0.505, 0.0017]
    assert optimizer("maxout-cifar10", 391).momentum_at(391 * 125) == pytest.approx(0.575)
    assert optimizer("maxout-mnist", 469).rate(1000) == pytest.approx(0.05 / 1.00004**1000)


def test_initial_weights():
    assert models.nin_mnist().state_dict()["block2.0.weight"].std() == pytest.approx(0.05, rel=0.02)
    weights = models.maxout_mnist().state_dict()
    assert np.abs(weights["conv2.weight"]).max() == pytest.approx(0.005, rel=0.01)
    assert not weights["conv2.bias"].any()


def kinds(model):
    return " ".join(type(layer).__name__ for layer in model)


def test_the_family_starts_at_the_linear_classifier():
    model = models.convnet((32, 32, 3))
    assert (kinds(model), count(model, (32, 32, 3))) == ("Flatten Linear", 30_730)


@pytest.mark.parametrize(
    ("options", "pool", "side"),
    [
        ({}, "MaxPool2d ", 4),
        ({"pool": "average", "overlap": True}, "AvgPool2d ", 3),
        ({"pool": "l2"}, "LPPool2d ", 4),
        ({"pool": None}, "", 16),
    ],
)
def test_the_family(options, pool, side):
    model = models.convnet((16, 16, 1), 3, widths=(4, 6), convs=2, dense=(5,), **options)
    assert kinds(model) == f"Conv2d ReLU Conv2d ReLU {pool}" * 2 + "Flatten Linear ReLU Linear"
    assert model.fc1.in_features == 6 * side**2


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"widths": (4,), "pool": "mean"}, "'average'"),
        ({"widths": (4, 4), "convs": (1,)}, "1 numbers for 2 widths"),
        ({"widths": (4,) * 5}, "pool4"),
        ({"widths": 4}, "widths must be a list"),
    ],
)
def test_the_family_names_a_mistake(options, phrase):
    with pytest.raises(Error, match=phrase):
        models.convnet((8, 8, 1), **options)
