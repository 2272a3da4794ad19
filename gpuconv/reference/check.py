"""Runs cases on a device, through the public layers."""

import math

import numpy as np

from gpuconv import Trainer, augment, nn, optim
from gpuconv.gpu import Device
from gpuconv.nn.pullback import pullback

from . import layers, training
from . import optim as reference_optim
from .arrays import relative_error, relative_errors
from .augment import brightened_towards, crops, cutouts, flips
from .case import Case, named
from .cases import layer, side_by_side
from .tape import Tensor
from .trainings import Training


def check(case: Case, device: Device, seed: int = 0) -> dict[str, float]:
    """The relative L2 error of the value and of each gradient."""
    sample = case.sample(seed)
    model = case.build(nn)
    model.load_state_dict(sample.state)

    if case.loss is not None:
        trainer = Trainer(model, optim.SGD(lr=0.1), loss=case.loss(nn), device=device)
        gradients = trainer.gradients(sample.inputs[0], sample.target)
        loss = float(trainer.step(sample.inputs[0], sample.target).loss)
        return relative_errors(named(np.asarray(loss), [], gradients), sample.expected)

    result = pullback(
        model, sample.inputs, sample.target, training=case.training, device=device, half=case.half
    )
    errors = relative_errors(named(result.output, result.inputs, result.parameters), sample.expected)
    if not case.training:
        # With no backward pass to feed, the plan fuses differently.
        prediction = model.predict(*sample.inputs, device=device, half=case.half)
        errors["prediction"] = relative_error(prediction, sample.expected["value"])
    return errors


def check_training(it: Training, device: Device) -> dict[str, float]:
    """The relative L2 error of the change in each parameter and statistic."""
    rng = np.random.default_rng(0)
    model, twin = it.build(nn), it.build(layers)
    for parameter in twin.parameters().values():
        parameter.value[...] = it.draw(rng, parameter.value.shape).astype(np.float32)
    model.load_state_dict(start := twin.state_dict())
    if it.max_norm:
        model.weight.max_norm = it.max_norm
    optimizer, twin_optimizer = (getattr(of, it.optimizer)(**it.settings) for of in (optim, reference_optim))
    trainer = Trainer(
        model, optimizer, nn.mse_loss, device, accumulate=it.accumulate, mixed_precision=it.mixed_precision
    )
    if trainer.loss_scale:
        # It makes the loss's gradient whole numbers, small enough that even their sums in f16 are exact.
        trainer.loss_scale.write(512, 0)
    target_shape = it.build(layers)(Tensor(np.ones(it.shape))).value.shape
    for _ in range(it.steps):
        x, y = (it.draw(rng, shape).astype(np.float32) for shape in (it.shape, target_shape))
        for part in zip(np.split(x, it.accumulate), np.split(y, it.accumulate), strict=True):
            trainer.step(*part)
        training.step(twin, twin_optimizer, layers.mse_loss, x, y)
        if it.max_norm:
            reference_optim.cap_norms(twin.weight, it.max_norm)
    changes = ({key: side.state_dict()[key] - start[key] for key in start} for side in (model, twin))
    return relative_errors(*changes)


def check_dropout(device: Device) -> dict[str, float]:
    """There is no reference mask, but one mask must serve both passes and keep the right share."""
    x, upstream = np.random.default_rng(0).uniform(1, 2, (2, 5000, 1, 2, 5)).astype(np.float32)
    errors: dict[str, float] = {}
    for kind, together in (nn.Dropout, ()), (nn.Dropout2d, (1, 2)), (nn.DropPath, (1, 2, 3)):
        result = pullback(kind(0.25), [x], upstream, device=device)
        gain = (result.output != 0).all(together, keepdims=True) / 0.75
        found = relative_errors(named(*result), named(x * gain, [upstream * gain], {}))
        found["share kept"] = 0.0 if abs(gain.mean() - 1) < 0.04 else math.inf
        errors |= {f"{kind.__name__} {name}": error for name, error in found.items()}
    return errors


def check_nans(device: Device) -> dict[str, float]:
    """A NaN must pass through each layer that compares or clamps, or divergence would go unseen."""
    x = np.random.default_rng(0).standard_normal((4, 2, 2, 2)).astype(np.float32)
    # The NaNs that different GPUs make. The last sample has none.
    for sample, bits in enumerate([0x7FC00000, 0xFFC00000, 0x7FFFFFFF]):
        x.view(np.uint32)[sample, sample % 2, 1, sample // 2] = bits
    pointwise = "ReLU", "ReLU6", "LeakyReLU", "Hardsigmoid", "Hardswish", "ELU", "GELU", "Sigmoid", "Tanh"
    models = {
        "activations": (side_by_side(*(layer(name) for name in pointwise))(nn), len(pointwise)),
        "max pooling": (nn.MaxPool2d(2), 1),
        "maxout": (nn.Maxout(2), 1),
    }
    counts = {
        name: (np.isnan(model.predict(x, device=device)).sum(axis=(1, 2, 3)).tolist(), each)
        for name, (model, each) in models.items()
    }
    return {name: 0.0 if found == [each] * 3 + [0] else math.inf for name, (found, each) in counts.items()}


def check_rounding(device: Device) -> dict[str, float]:
    """A map stored in 16 bits must round to the nearest, ties to even, and show an overflow."""
    ties = 1 + np.arange(8) * 2.0**-11
    values = np.concatenate(
        [np.random.default_rng(0).uniform(-300, 300, 100), ties, -ties, [65504, 1e5, -1e30]]
    )
    x = values.astype(np.float32).reshape(1, -1, 1, 1)
    model = nn.Conv2d(1, 1, 1, bias=False)
    model.load_state_dict({"weight": np.ones((1, 1, 1, 1))})
    *fitting, high, low = pullback(model, [x], np.zeros_like(x), device=device, half=True).output.ravel()
    return {
        "rounding": 0.0 if np.array_equal(fitting, x.ravel()[:-2].astype(np.float16)) else math.inf,
        "overflow": math.inf if np.isfinite([high, low]).any() else 0.0,
    }


def check_augmentation(device: Device) -> dict[str, float]:
    """The error of each augmented picture against the closest that the augmentations may make."""
    count, picture = 16, np.random.default_rng(0).integers(1, 200, (4, 5, 3), np.uint8)
    effects = [augment.Crop(padding=1), augment.Flip(), augment.Cutout(2), augment.ColorJitter(0.2)]
    allowed = [it for crop in crops(picture, 1) for flip in flips(crop) for it in cutouts(flip, 2)]

    # With zero weights and these targets, row n of the weights' gradient is picture n as the model saw it.
    model = nn.Sequential(nn.Flatten(), nn.Linear(picture.size, count, bias=False))
    model.load_state_dict({"1.weight": np.zeros((count, picture.size))})
    trainer = Trainer(model, optim.SGD(), nn.mse_loss, device, augment=effects)
    rows = trainer.gradients(np.stack([picture] * count), -(count**2) / 2 * np.eye(count))["1.weight"]
    seen = np.moveaxis(rows.reshape(count, 3, *picture.shape[:2]), 1, -1)

    errors = np.array([[relative_error(x, brightened_towards(it, x, 0.2)) for it in allowed] for x in seen])
    is_varied = len(set(errors.argmin(axis=1))) > count // 2
    return {"pictures": float(errors.min(axis=1).max()), "variety": 0.0 if is_varied else math.inf}
