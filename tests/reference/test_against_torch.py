"""The references against PyTorch, both in float64."""

from functools import partial, reduce
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from gpuconv.reference import layers, optim, schedules
from gpuconv.reference.arrays import failures, relative_error, relative_errors
from gpuconv.reference.case import named
from gpuconv.reference.cases import CASES
from gpuconv.reference.random_cases import FAMILIES, random_case
from gpuconv.reference.tape import Tensor

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.torch,
    pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Implicit dimension"),
]

EXACT = 1e-10


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def channels_last(kind):
    def forward(self, x):
        return kind.forward(self, x.movedim(-1, 1)).movedim(1, -1)

    return type(kind.__name__, (kind,), {"forward": forward})


# torch.nn and its functions, on channels-last tensors.
TORCH = SimpleNamespace(**vars(torch.nn) | vars(torch.nn.functional))
for name in {*vars(layers)} & {*vars(torch.nn)} - {"LayerNorm", "Module", "Sequential"}:
    if name[0].isupper():
        setattr(TORCH, name, channels_last(getattr(torch.nn, name)))


def maxout(x, pieces):
    return x.unflatten(-1, (-1, pieces)).max(dim=-1).values


class MaxoutConv2d(TORCH.Conv2d):
    def __init__(self, in_channels, out_channels, kernel_size, pieces=2, **options):
        super().__init__(in_channels, out_channels * pieces, kernel_size, **options)
        self.pieces = pieces

    def forward(self, x):
        return maxout(super().forward(x), self.pieces)


class ZCA(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape).flatten())
        self.register_buffer("matrix", torch.eye(len(self.mean)))

    def forward(self, x):
        return ((x.flatten(1) - self.mean) @ self.matrix).reshape(x.shape)


def mlp_conv(in_channels, widths, kernel_size, batch_norm=False, **options):
    convs = [TORCH.Conv2d(in_channels, widths[0], kernel_size, bias=not batch_norm, **options)]
    convs += [TORCH.Conv2d(a, b, 1, bias=not batch_norm) for a, b in pairwise(widths)]
    block = torch.nn.Sequential()
    for conv in convs:
        block.extend([conv, TORCH.BatchNorm2d(conv.out_channels)] if batch_norm else [conv])
        block.append(torch.nn.ReLU())
    return block


def contrast_norm(x, scale):
    centred = x - x.mean(dim=(1, 2, 3), keepdim=True)
    return scale * centred / torch.linalg.vector_norm(centred, dim=(1, 2, 3), keepdim=True)


def cross_entropy(scores, labels, weight=None, **options):
    weight = weight and scores.new_tensor(weight)
    return torch.nn.functional.cross_entropy(scores.movedim(-1, 1), labels, weight, **options)


def dice_loss(scores, labels):
    p, true = scores.softmax(-1).flatten(0, -2), torch.eye(scores.shape[-1])[labels.flatten()]
    return 1 - ((2 * (p * true).sum(0) + 1) / ((p + true).sum(0) + 1)).mean()


vars(TORCH).update(
    ContrastNorm=lambda scale=55.0: Function(partial(contrast_norm, scale=scale)),
    GlobalAvgPool=lambda: Function(lambda x: x.mean(dim=(1, 2))),
    # PyTorch's own has 1/6 as a float32 in its gradient.
    Hardsigmoid=lambda: Function(lambda x: torch.nn.functional.relu6(x + 3) / 6),
    Maxout=lambda pieces: Function(partial(maxout, pieces=pieces)),
    MaxoutConv2d=MaxoutConv2d,
    MLPConv=mlp_conv,
    Normalize=lambda mean, std: Function(lambda x: (x - x.new_tensor(mean)) / x.new_tensor(std)),
    # And this one turns linear at 20.
    Softplus=partial(torch.nn.Softplus, threshold=1e3),
    ZCA=ZCA,
    concat=lambda xs, axis=-1: torch.cat(xs, axis),
    cross_entropy=cross_entropy,
    dice_loss=dice_loss,
    maximum=lambda *xs: reduce(lambda best, x: torch.where(x > best, x, best), xs),
    minimum=lambda a, b: torch.where(b < a, b, a),
    where=torch.where,
)


def to_torch(array):
    return torch.tensor(array, dtype=None if array.dtype.kind == "i" else torch.float64)


def from_torch(tensor):
    return tensor.detach().numpy()


def errors_against_torch(case):
    sample = case.sample()
    model = case.build(TORCH).double().train(case.training)
    model.load_state_dict({name: torch.tensor(array) for name, array in sample.state.items()})
    inputs = [to_torch(x).requires_grad_() for x in sample.inputs]
    output = model(*inputs)
    if case.loss:
        loss = case.loss(TORCH)(output, to_torch(sample.target))
        loss.backward()
        value, gradients = loss.item(), []
    else:
        output.backward(to_torch(sample.target))
        value, gradients = from_torch(output), [from_torch(x.grad) for x in inputs]
    parameters = {name: parameter.grad.numpy() for name, parameter in model.named_parameters()}
    return relative_errors(sample.expected, named(value, gradients, parameters))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_table(case):
    assert not failures(errors_against_torch(case), EXACT)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_shapes(family):
    for seed in range(50):
        assert not failures(errors_against_torch(random_case(family, seed)), EXACT), seed


def test_running_statistics():
    ours, theirs = layers.BatchNorm2d(3, momentum=0.3), TORCH.BatchNorm2d(3, momentum=0.3).double()
    for x in np.random.default_rng(0).normal(2, 3, (3, 2, 4, 5, 3)):
        ours(Tensor(x))
        theirs(to_torch(x))
    assert relative_error(ours.running_mean, theirs.running_mean.numpy()) < EXACT
    assert relative_error(ours.running_var, theirs.running_var.numpy()) < EXACT


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"dampening": 0.3}),
        ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {}),
        ("Adam", {"betas": (0.7, 0.9), "eps": 0.01, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("RMSprop", {}),
        ("RMSprop", {"alpha": 0.9, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ],
)
def test_optimizers(name, options):
    start, *gradients = np.random.default_rng(0).standard_normal((6, 20))
    ours, theirs = Tensor(start.copy()), torch.tensor(start, requires_grad=True)
    our_optimizer = getattr(optim, name)(lr=0.1, **options)
    their_optimizer = getattr(torch.optim, name)([theirs], lr=0.1, **options)
    for gradient in gradients:
        our_optimizer.step({"weight": ours}, {"weight": gradient})
        theirs.grad = torch.tensor(gradient)
        their_optimizer.step()
    assert relative_error(ours.value, theirs.detach().numpy()) < EXACT


@pytest.mark.parametrize(
    ("ours", "name", "arguments"),
    [
        (partial(schedules.step_decay, lr=0.5, milestones=[3, 9]), "MultiStepLR", {"milestones": [3, 9]}),
        (
            partial(schedules.cosine, lr=0.5, steps=25, final=0.1),
            "CosineAnnealingLR",
            {"T_max": 25, "eta_min": 0.1},
        ),
        (partial(schedules.one_cycle, peak=0.5, steps=25), "OneCycleLR", {"max_lr": 0.5, "total_steps": 25}),
        (
            partial(schedules.one_cycle, peak=0.5, steps=25, rise=0.2, anneal="linear"),
            "OneCycleLR",
            {"max_lr": 0.5, "total_steps": 25, "pct_start": 0.2, "anneal_strategy": "linear"},
        ),
    ],
)
def test_schedules(ours, name, arguments):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    theirs = getattr(torch.optim.lr_scheduler, name)(optimizer, **arguments)
    for step in range(25):
        assert ours(step) == pytest.approx(theirs.get_last_lr()[0], rel=1e-9), step
        optimizer.step()
        theirs.step()
