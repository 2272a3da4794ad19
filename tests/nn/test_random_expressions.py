"""Seeded random expressions over the whole tensor interface, trained on a full batch and then a short one."""

import math
import os
import random

import numpy as np
import pytest

from gpuconv.reference.arrays import failures
from gpuconv.reference.case import wired

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

COUNT = int(os.environ.get("GPUCONV_TEST_EXPRESSIONS", "60"))
# In each, x and y have one shape. a and b are axes of a sample, of sizes m and n, and `any` may be the batch.
STEPS = [
    *(
        "x + y",
        "x - 2 * y",
        "x * y",
        "x / (y * y + 1)",
        "2 / (x.abs() + 1)",
        "1 - x",
        "-x",
        "x ** 2",
        "x ** 3",
    ),
    *("(x.abs() + 0.5) ** y.tanh()", "2 ** x.tanh()", "x.tanh().exp()", "(x * x + 1).log()", "abs(x)"),
    *("(x * x + 1).sqrt()", "(x * x + 1).rsqrt()", "x.sigmoid()", "x.relu() + y", "x.erf()", "x.square()"),
    *("x.clamp(-0.5, 0.7) + y", "x.clamp(min=0.1) + y", "x * (y > 0.1)", "x * ((x <= 0.3) | (y >= 0.2)) + y"),
    *("nn.where(x < 0.2, x, 2 * y)", "nn.where((x > 0.1) & ~(y > 0.3), 1.5, y)", "x + y.detach()"),
    *("x.softmax({any}) + y", "x.log_softmax({any}) + y", "x.sum({a})", "x.mean({a}, keepdim=True)"),
    *("x - y.mean({any}, keepdim=True) / 2", "x * y.sum(({any},), keepdim=True)", "x + y.mean()"),
    *("x + y.var({any}, keepdim=True, unbiased=False)", "x + y.var()", "x.amax({a})", "x * y.amax()"),
    *("x + y.amin({any}, keepdim=True)", "x + y.argmax({a}, keepdim=True)", "x.mean(({a}, {b}))"),
    *("x.gather({a}, y.argmax({a}, keepdim=True))", "x.sum({a})[..., None] * nn.one_hot(y.argmax({a}), {m})"),
    *(
        "x.reshape(x.shape[0], -1)",
        "x.reshape(-1, {m}, {rest})",
        "x.reshape(-1, {m}).tanh().reshape(x.shape)",
    ),
    *("x.transpose({a}, {b})", "x.permute({order})", "x.transpose(0, {a}).softmax(0).transpose(0, {a}) + y"),
    *("x.flatten({a})", "x.unsqueeze({a})", "x.sum({a}, keepdim=True).squeeze({a})", "x[:, None]"),
    *("x.unsqueeze(1).expand(-1, 3, *x.shape[1:])", "x.mean({a}, keepdim=True).expand_as(y) * y"),
    *(
        "x.chunk(2, {a})[0]",
        "x.split(2, {a})[-1]",
        "x[:, {m0} // 2 :]",
        "x[..., ::2]",
        "x[:, -1]",
        "x - y[:1] / 2",
    ),
    *(
        "x[..., [0, -1, 0]]",
        "nn.concat([x, y], {a})",
        "nn.stack([x, y], {a})",
        "nn.pad(x, (2, 1), value=0.5)",
    ),
    *("x.unsqueeze(-1) @ y.unsqueeze(-2)", "x @ x.transpose(-1, -2) if x.ndim > 2 else x @ y.T @ x"),
    "nn.scaled_dot_product_attention(x, y, x) if x.ndim > 2 else x",
]


def expression(seed, names):
    """Lines of source, each of which makes the next x. y is an earlier one of the same shape."""
    rng = random.Random(seed)
    shape = tuple(rng.choice([1, 2, 3, 4, 5, 8, 9]) for _ in range(rng.randint(1, 3)))
    seen, lines = [torch.rand(4, *shape)], []
    while len(lines) < 5:
        x = seen[-1]
        a, b = (rng.randrange(1, x.ndim) for _ in range(2))
        order = 0, *rng.sample(range(1, x.ndim), x.ndim - 1)
        # The first step runs through the table, so that every row is used.
        step = STEPS[seed % len(STEPS)] if not lines and rng.random() < 0.95 else rng.choice(STEPS)
        sizes = {"m": x.shape[a], "m0": x.shape[1], "rest": math.prod(x.shape[1:]) // x.shape[a]}
        line = step.format(
            a=a - x.ndim * rng.randrange(2), b=b, any=rng.randrange(x.ndim), order=order, **sizes
        )
        other = rng.choice([index for index, y in enumerate(seen) if y.shape == x.shape])
        try:
            result = eval(line, {"nn": names, "x": x, "y": seen[other]})
        except (RuntimeError, IndexError):
            continue
        if 2 <= result.ndim <= 5 and len(result) == 4 and result.numel() < 20_000:
            seen.append(result)
            lines.append((line, other))
    return shape, lines


@pytest.mark.parametrize("seed", range(max(COUNT, len(STEPS))))
def test_values_and_gradients_match_pytorch(seed, errors_against_pytorch, torch_nn):
    shape, lines = expression(seed, torch_nn)

    def build(nn):
        def forward(model, x):
            seen = [x * model.gain + model.shift]
            for line, other in lines:
                seen.append(eval(line, {"nn": nn, "x": seen[-1], "y": seen[other]}))
            return seen[-1]

        gain, shift = np.random.default_rng(seed).uniform(0.5, 1, (2, *shape))
        model = wired(nn, forward, gain=nn.Parameter(gain), shift=nn.Parameter(shift - 0.75))
        return model, lambda out, y: out.reshape(out.shape[0], -1).tanh().sum(1, keepdim=True) * y

    rng = np.random.default_rng(seed)
    batches = [(rng.standard_normal((n, *shape), np.float32), rng.random((n, 1), np.float32)) for n in (5, 3)]
    if (errors := errors_against_pytorch(build, batches)) is None:
        pytest.skip("PyTorch's own float32 is not within 1e-5 of its float64")
    assert not failures(errors), (shape, lines)
