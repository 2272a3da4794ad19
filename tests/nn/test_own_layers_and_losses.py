"""Blocks and losses as users write them, against the same code in PyTorch. The last batch is short."""

import numpy as np
import pytest

import gpuconv
from gpuconv import nn
from gpuconv.reference.arrays import failures
from gpuconv.reference.case import wired

pytestmark = pytest.mark.torch
SIDE, CLASSES = 8, 5


def convnext(nn, width=6):
    def forward(m, x):
        return x + m.gamma * m.narrow(m.gelu(m.widen(m.norm(m.depthwise(x)))))

    return wired(
        nn,
        forward,
        depthwise=nn.Conv2d(width, width, 7, padding=3, groups=width),
        norm=nn.LayerNorm(width, eps=1e-6),
        widen=nn.Linear(width, 4 * width),
        gelu=nn.GELU(),
        narrow=nn.Linear(4 * width, width),
        gamma=nn.Parameter(np.full(width, 0.5)),
    )


def attention(nn, width=6, heads=2):
    def forward(m, x):
        batch, height, across, _ = x.shape
        tokens = m.norm(x.flatten(1, 2) + m.position)
        q, k, v = m.qkv(tokens).reshape(batch, height * across, 3, heads, -1).permute(2, 0, 3, 1, 4)
        by_hand = (q @ k.transpose(-2, -1) * q.shape[-1] ** -0.5).softmax(-1) @ v
        mixed = by_hand + nn.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + m.out(mixed.transpose(1, 2).reshape(batch, height, across, width))

    position = nn.Parameter(np.random.default_rng(0).standard_normal((1, SIDE * SIDE, width)))
    layers = {"qkv": nn.Linear(width, 3 * width, bias=False), "out": nn.Linear(width, width)}
    return wired(nn, forward, position=position, norm=nn.LayerNorm(width), **layers)


def segmenter(nn):
    return nn.Sequential(
        nn.Conv2d(6, 7, 3, padding=1, bias=False), nn.BatchNorm2d(7), nn.Conv2d(7, CLASSES, 1)
    )


def classifier(nn):
    return wired(nn, lambda m, x: m.dense(x.mean((1, 2))) * 4, dense=nn.Linear(6, CLASSES))


def focal(nn, out, y):
    log_p = out.log_softmax(-1).gather(-1, y[..., None]).squeeze(-1)
    return -((1 - log_p.exp()) ** 2 * log_p).mean()


def dice(nn, out, y):
    p, wanted = out.softmax(-1), nn.one_hot(y, CLASSES)
    return 1 - ((2 * (p * wanted).sum((0, 1, 2)) + 1) / ((p + wanted).sum((0, 1, 2)) + 1)).mean()


def ssim(nn, out, y):
    blur = nn.AvgPool2d(3, 1)
    a, b = blur(out), blur(y)
    spread, shared = blur(out * out) - a**2 + blur(y * y) - b**2, blur(out * y) - a * b
    return 1 - ((2 * a * b + 0.1) * (2 * shared + 0.1) / ((a**2 + b**2 + 0.1) * (spread + 0.1))).mean()


def distillation(nn, out, y):
    labels, teacher = y
    soft = nn.kl_div((out / 3).log_softmax(-1), (teacher / 3).softmax(-1), reduction="batchmean")
    return 9 * soft + 0.3 * nn.cross_entropy(out, labels)


def soft_targets(nn, out, y):
    return nn.cross_entropy(out, y[1].softmax(-1), label_smoothing=0.1)


def squares(nn, out, y):
    return (out - y) ** 2


TARGETS = {
    "picture": lambda rng, n: rng.random((n, SIDE, SIDE, 6), np.float32),
    "mask": lambda rng, n: rng.integers(CLASSES, size=(n, SIDE, SIDE)),
    "teacher": lambda rng, n: (rng.integers(CLASSES, size=n), rng.standard_normal((n, CLASSES), np.float32)),
}
JOBS = [
    (convnext, squares, "picture"),
    (attention, squares, "picture"),
    (convnext, ssim, "picture"),
    (segmenter, focal, "mask"),
    (segmenter, dice, "mask"),
    (classifier, distillation, "teacher"),
    (classifier, soft_targets, "teacher"),
]


def batches(target):
    rng = np.random.default_rng(0)
    return [(rng.standard_normal((n, SIDE, SIDE, 6), np.float32), TARGETS[target](rng, n)) for n in (5, 3)]


@pytest.mark.parametrize(("network", "loss", "target"), JOBS)
def test_values_and_gradients_match_pytorch(network, loss, target, errors_against_pytorch):
    gpuconv.manual_seed(0)
    # The factor makes each change large beside the rounding of the weight that it is added to.
    factor = 10 if network is attention or loss in {ssim, dice} else 1
    errors = errors_against_pytorch(
        lambda nn: (network(nn), lambda *xy: factor * loss(nn, *xy)), batches(target)
    )
    assert errors
    assert not failures(errors)


def test_the_built_in_dice_loss_is_the_one_written_out():
    [(x, y), _] = batches("mask")
    model = segmenter(nn)
    built_in, by_hand = (
        gpuconv.Trainer(model, gpuconv.optim.SGD(0.1), loss).evaluate(x, y).loss
        for loss in (nn.dice_loss, lambda *xy: dice(nn, *xy))
    )
    assert built_in == pytest.approx(by_hand, rel=1e-5)


@pytest.mark.parametrize("suffix", ["safetensors", "onnx"])
@pytest.mark.parametrize("network", [convnext, attention])
def test_a_block_is_saved_and_exported(network, suffix, tmp_path):
    model, [(x, _), (fewer, _)] = network(nn), batches("picture")
    model.predict(x)
    model.save(path := tmp_path / f"model.{suffix}")
    np.testing.assert_allclose(gpuconv.load(path).predict(fewer), model.predict(fewer), atol=1e-5)
    if suffix == "onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        [theirs] = session.run(None, {session.get_inputs()[0].name: fewer})
        np.testing.assert_allclose(theirs, model.predict(fewer), atol=1e-5)
