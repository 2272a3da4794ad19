"""Named ways to train: a network, an optimiser and a schedule that belong together. See docs/recipes.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from gpuconv import models, nn, optim
from gpuconv.augment import Augmentation, Crop, Cutout, Flip
from gpuconv.data import Dataset, Split
from gpuconv.gpu import Device, DeviceChoice, open_device
from gpuconv.graph import Shape
from gpuconv.models.job import Job, Rule, training_split
from gpuconv.models.nin import Preprocessing
from gpuconv.models.preprocessing import Fitter, locally_normalised, standardised, unit_range, whitened
from gpuconv.models.steadying import Network, steadied, warmed_up

_MNIST, _CIFAR = (28, 28, 1), (32, 32, 3)
_CROP_AND_FLIP = Crop(padding=4), Flip()


@dataclass(frozen=True)
class Recipe:
    about: str
    network: Network
    """From the numbers of classes and channels, and the preprocessing."""
    preprocessing: Fitter
    rule: Rule
    lr: float
    epochs: int
    sample_shape: Shape
    """Of the data it was made for. Other sizes work too."""
    data: str
    """The data set that it uses unless it is given one."""
    classes: int = 10
    batch_size: int = 128
    loss: Callable[..., nn.Traced] = nn.cross_entropy
    augment: Sequence[Augmentation] = ()
    reads_size: bool = False
    """Its network has a dense layer, so it must be told the images' size."""
    clip_norm: float | None = None

    def model(self, classes: int, shape: Shape, preprocessing: Preprocessing = None) -> nn.Module:
        size = {"size": shape[:2]} if self.reads_size else {}
        model = self.network(classes, shape[-1], preprocessing, **size)
        model.input_shapes = [shape]
        return model

    def build(self, train: Split, classes: int, device: Device) -> nn.Module:
        return self.model(classes, train.images.shape[1:], self.preprocessing(train.images, device))

    def job(self, dataset: Dataset, device: DeviceChoice = None) -> Job:
        model = self.build(training_split(dataset), len(dataset.classes), open_device(device))
        model.class_names = dataset.classes
        job = Job(model, dataset, self.rule, self.lr, self.loss, self.batch_size, self.epochs)
        return job.changed(augment=self.augment, clip_norm=self.clip_norm)


def _one_cycle(peak: float, steps: int, rise: float = 0.2) -> optim.Optimizer:
    rate = optim.OneCycle(peak, steps, rise=rise, anneal="linear")
    return optim.SGD(rate, momentum=0.9, weight_decay=5e-4, nesterov=True)


def _tenfold_drops(lr: float, steps: int, at: Sequence[float], decay: float) -> optim.Optimizer:
    rate = optim.StepDecay(lr, [max(1, round(steps * fraction)) for fraction in at])
    return optim.caffe.SGD(rate, momentum=0.9, weight_decay=decay)


def _maxout_mnist(lr: float, steps: int) -> optim.Optimizer:
    published_steps = 250 * 469
    rate = optim.Exponential(lr, 1.00004 ** (-published_steps / steps))
    return optim.caffe.SGD(rate, momentum=optim.Linear(0.5, 0.7, steps))


def _maxout_cifar(lr: float, steps: int) -> optim.Optimizer:
    # The authors stopped at epoch 474, before the rate's line ends.
    rate = optim.Linear(lr, lr / 100, round(steps * 500 / 474))
    return optim.caffe.SGD(rate, momentum=optim.Linear(0.5, 0.65, round(steps * 250 / 474)))


def _falling_line(lr: float, steps: int) -> optim.Optimizer:
    return optim.caffe.SGD(optim.Linear(lr, lr / 100, steps), momentum=0.9)


_nin_drops = partial(_tenfold_drops, at=(200 / 260, 230 / 260), decay=1e-4)

_NIN_SMALL = Recipe(
    "a small NiN with batch norm, for Fashion-MNIST",
    models.nin_small,
    standardised,
    _one_cycle,
    lr=0.15,
    epochs=5,
    sample_shape=_MNIST,
    data="sample",
    loss=partial(nn.cross_entropy, label_smoothing=0.1),
)
_NIN = Recipe(
    "Network in Network for CIFAR-10", models.nin_cifar, whitened, _nin_drops, 0.1, 260, _CIFAR, "cifar10"
)

PUBLISHED = {
    "demo": replace(
        _NIN_SMALL,
        about="nin-small at half its width, quick even on a software adapter",
        network=partial(models.nin_small, width=16),
        lr=0.1,
        epochs=4,
        batch_size=32,
    ),
    "nin-small": _NIN_SMALL,
    "nin-cifar10": _NIN,
    "nin-cifar10-augmented": replace(_NIN, about="nin-cifar10 with crops and flips", augment=_CROP_AND_FLIP),
    "nin-cifar100": replace(
        _NIN,
        about="Network in Network for CIFAR-100",
        rule=partial(_nin_drops, decay=5e-4),
        lr=0.02,
        data="cifar100",
        classes=100,
    ),
    "nin-svhn": replace(
        _NIN,
        about="Network in Network for SVHN",
        network=models.nin_svhn,
        preprocessing=locally_normalised,
        data="svhn",
    ),
    "nin-mnist": replace(
        _NIN,
        about="Network in Network for MNIST",
        network=models.nin_mnist,
        preprocessing=unit_range,
        sample_shape=_MNIST,
        data="mnist",
    ),
    "maxout-mnist": Recipe(
        "the maxout network for MNIST",
        models.maxout_mnist,
        unit_range,
        _maxout_mnist,
        lr=0.05,
        epochs=250,
        sample_shape=_MNIST,
        data="mnist",
        reads_size=True,
    ),
    "maxout-cifar10": Recipe(
        "the maxout network for CIFAR-10, with crops and flips",
        models.maxout_cifar,
        whitened,
        _maxout_cifar,
        lr=0.17,
        epochs=474,
        sample_shape=_CIFAR,
        data="cifar10",
        augment=_CROP_AND_FLIP,
        reads_size=True,
    ),
    "all-cnn-c": replace(
        _NIN,
        about="All-CNN-C for CIFAR-10",
        network=models.all_cnn_c,
        rule=partial(_tenfold_drops, at=(200 / 350, 250 / 350, 300 / 350), decay=1e-3),
        lr=0.05,
        epochs=350,
    ),
    "resnet9-cifar10": Recipe(
        "a small residual network that aims at 94% on CIFAR-10 in 24 epochs",
        models.resnet9,
        standardised,
        partial(_one_cycle, rise=5 / 24),
        lr=0.4,
        epochs=24,
        sample_shape=_CIFAR,
        data="cifar10",
        batch_size=512,
        augment=(*_CROP_AND_FLIP, Cutout(8)),
    ),
}
"""The recipes with their authors' settings, with which several learn only by luck and at full length."""


def _departing(recipe: Recipe) -> Recipe:
    if recipe.preprocessing is standardised:
        return recipe  # These have batch norm and one cycle, and are steady as they are.
    # In a short run, NiN and All-CNN need batch norm to leave chance. Maxout is held at chance by batch norm,
    # by whitening, and by its own schedules.
    is_maxout = recipe.network in {models.maxout_mnist, models.maxout_cifar}
    keeps_pixels = not is_maxout and recipe.preprocessing is not unit_range
    return replace(
        recipe,
        network=steadied(recipe.network, batch_norm=not is_maxout),
        preprocessing=recipe.preprocessing if keeps_pixels else standardised,
        rule=warmed_up(_falling_line if is_maxout else recipe.rule),
        # Clipping makes this rate safe, also for a small batch, whose gradients are longer.
        lr=0.1 if is_maxout else max(recipe.lr, 0.1),
        clip_norm=1.0,
    )


RECIPES = {name: _departing(recipe) for name, recipe in PUBLISHED.items()}
