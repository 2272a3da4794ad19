"""Bad input is a gpuconv.Error that names the layer and the remedy, before any work on the device."""

import numpy as np
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.gpu import Device, open_device

IMAGES = np.zeros((4, 8, 8, 3), np.float32)
LABELS = np.arange(4)


@pytest.fixture(autouse=True)
def _no_device_work(monkeypatch):
    open_device()
    for method in "allocate", "pipelines", "submit":
        monkeypatch.setattr(Device, method, lambda *args: pytest.fail("the device was used"))


def classifier():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.GlobalAvgPool())


def module(forward):
    return type("Custom", (nn.Module,), {"forward": lambda self, x: forward(x)})()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Conv2d(3, 0, 3), "Conv2d: out_channels must be a whole number of at least 1"),
        (lambda: nn.Conv2d(3, 8, 2.5), "kernel_size"),
        (lambda: nn.Conv2d(3, 8, (3, 3, 3)), "pair"),
        (lambda: nn.Conv2d(6, 4, 3, groups=4), "groups=4 must divide"),
        (lambda: nn.Conv2d(3, 8, 3, stride=2, padding="same"), "'same' with stride 1"),
        (lambda: nn.Conv2d(3, 8, 3, padding_mode="mirror"), "padding_mode must be one of"),
        (lambda: nn.Linear(10**6, 10**6), "above the limit"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.Dropout(1.5), "Dropout: p must be from 0 to 1"),
        (lambda: nn.Normalize((1, 2, 3), (1, 0, 1)), "std must be at least"),
        (lambda: nn.Normalize((1, 2, 3), (1, 1)), "3 values and std has 2"),
        (lambda: nn.MLPConv(3, 192, 5), "widths must list"),
        (lambda: nn.Sequential(nn.ReLU), "Pass instances"),
        (lambda: optim.SGD(lr=-1), "SGD: lr must be at least 0"),
        (lambda: optim.SGD(lr=0.1, nesterov=True), "needs a momentum"),
        (lambda: optim.Adam(betas=(0.9, 1.0)), "betas"),
        (lambda: optim.OneCycle(0.1, 0), "OneCycle: steps"),
        (lambda: Trainer(classifier(), optim.SGD), "Trainer takes a model"),
        (lambda: gpuconv.manual_seed(-1), "seed"),
    ],
)
def test_bad_argument(make, message):
    with pytest.raises(gpuconv.Error, match=message):
        make()


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (classifier, IMAGES.transpose(0, 3, 1, 2), r"layer '0' \(Conv2d\).*channels-first"),
        (classifier, IMAGES[..., :2], "takes 3 channels.*has 2.*in_channels"),
        (classifier, IMAGES[..., 0], r"x\[..., None\]"),
        (classifier, IMAGES[:, :2], "3x3 window does not fit the 2x8 input"),
        (classifier, IMAGES.astype(complex), "dtype complex128"),
        (classifier, [[1, 2], [3]], "same shape"),
        (classifier, np.zeros(5), "Pass a batch"),
        (lambda: nn.Linear(192, 2), IMAGES, "nn.Flatten"),
        (lambda: nn.Maxout(2), IMAGES, "3 channels do not divide"),
        (lambda: module(lambda x: x if x > 0 else -x), IMAGES, "cannot branch"),
        (lambda: module(lambda x: x + nn.MaxPool2d(2)(x)), IMAGES, "layer 'add'.*differ"),
        (lambda: module(lambda x: x * nn.GlobalAvgPool()(x)), IMAGES, "numbers of axes"),
        (lambda: module(lambda x: nn.concat([x, nn.MaxPool2d(2)(x)])), IMAGES, "only on axis 3"),
        (lambda: module(nn.Conv2d(3, 3, 1)), IMAGES, "Create it in __init__"),
        (lambda: module(lambda x: None), IMAGES, "must return a tensor"),
    ],
)
def test_bad_model_input(model, x, message):
    with pytest.raises(gpuconv.Error, match=message):
        model().predict(x)


@pytest.mark.parametrize("call", ["step", "gradients", "evaluate", "fit"])
@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (IMAGES, [0, 1, 4, 2], "sample 2 has label 4, but the model has 4 classes"),
        (IMAGES, [0, -1, 1, 2], "sample 1 has label -1"),
        (IMAGES, [0, 1, 2, 0.5], "sample 3 has label 0.5"),
        (IMAGES, ["cat"] * 4, "dtype"),
        (IMAGES, np.eye(4)[:, :3], "labels"),
        (IMAGES, LABELS[:3], "x has 4 samples"),
        (IMAGES[:0], LABELS[:0], "at least one sample"),
        (IMAGES + np.array([0, 0, np.nan, 0]).reshape(4, 1, 1, 1), LABELS, "sample 2 of x holds NaN"),
    ],
)
def test_bad_examples(call, x, y, message):
    trainer = Trainer(classifier(), optim.SGD(lr=0.1))
    with pytest.raises(gpuconv.Error, match=message):
        trainer.fit((x, y)) if call == "fit" else getattr(trainer, call)(x, y)
    assert trainer.steps == 0


def test_bad_validation_labels_are_found_before_training():
    with pytest.raises(gpuconv.Error, match="validation: sample 0 has label 9"):
        Trainer(classifier(), optim.SGD(lr=0.1)).fit((IMAGES, LABELS), validation=(IMAGES, LABELS + 9))


def test_maps_are_not_class_scores():
    with pytest.raises(gpuconv.Error, match=r"End the model with nn\.GlobalAvgPool"):
        Trainer(nn.Conv2d(3, 4, 3), optim.SGD(lr=0.1)).step(IMAGES, LABELS)


def test_too_many_classes():
    with pytest.raises(gpuconv.Error, match="at most 65,536 classes"):
        Trainer(nn.Linear(1, 70_000), optim.SGD(lr=0.1)).step(np.zeros((4, 1)), LABELS)


def test_tensor_above_the_buffer_limit():
    with pytest.raises(gpuconv.Error, match=r"layer '0' needs a tensor of .* MB.*smaller"):
        nn.Sequential(nn.Conv2d(1, 4000, 1)).predict(np.zeros((1, 512, 512, 1), np.uint8))


def test_unknown_layer_name():
    with pytest.raises(gpuconv.Error, match=r"no layer 'conv'\. Its layers are '0', '1'"):
        classifier().feature_maps(IMAGES, layers=["conv"])


def test_wrong_weights_change_nothing():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1))
    before = model.state_dict()
    wrong = {**before, "0.bias": np.ones(4), "1.weight": np.ones((4, 4)), "extra": np.ones(1)}
    del wrong["1.bias"]
    with pytest.raises(gpuconv.Error, match=r"'1.bias' is missing; '1.weight' has shape.*'extra' is not in"):
        model.load_state_dict(wrong)
    np.testing.assert_equal(model.state_dict(), before)
