"""The case table. Shapes are (N, H, W, C) or (N, features), and mostly odd so that tiles have edges."""

from dataclasses import replace
from functools import partial
from typing import Any

from .case import Builder, Case, function, positive, ties, wide, wired

MAP = (2, 9, 7, 6)


def layer(name: str, *args: Any, **kwargs: Any) -> Builder:
    return lambda nn: getattr(nn, name)(*args, **kwargs)


def chain(*parts: Builder) -> Builder:
    return lambda nn: nn.Sequential(*(part(nn) for part in parts))


def _loss(name: str, **options: Any) -> Builder:
    return lambda nn: partial(getattr(nn, name), **options)


conv, dense, norm = (partial(layer, name) for name in ("Conv2d", "Linear", "BatchNorm2d"))
max_pool, avg_pool, lp_pool = (partial(layer, name) for name in ("MaxPool2d", "AvgPool2d", "LPPool2d"))
maxout, maxout_conv, mlp_conv = (partial(layer, name) for name in ("Maxout", "MaxoutConv2d", "MLPConv"))
relu, flatten, average = layer("ReLU"), layer("Flatten"), layer("GlobalAvgPool")
deconv, upsample = (partial(layer, name) for name in ("ConvTranspose2d", "Upsample"))

concat = function(lambda nn, *xs: nn.concat(list(xs)))
maximum = function(lambda nn, *xs: nn.maximum(*xs))
conv_norm_relu = chain(conv(6, 5, 3, bias=False), norm(5), relu)
tiny_nin = chain(mlp_conv(6, (8, 5), 3, padding=1), max_pool(3, 2, ceil_mode=True), conv(5, 3, 1), average)


def residual(nn: Any) -> Any:
    return wired(nn, lambda m, x: m.relu(m.conv(x) + x), conv=nn.Conv2d(6, 6, 3, padding=1), relu=nn.ReLU())


def branches(nn: Any) -> Any:
    """The convolution's result is needed both before and after its activation."""

    def forward(m: Any, x: Any) -> Any:
        y = m.conv(x)
        return nn.concat([m.relu(y), x, y])

    return wired(nn, forward, conv=nn.Conv2d(6, 5, 1), relu=nn.ReLU())


def shared(nn: Any) -> Any:
    return wired(nn, lambda m, x: m.dense(m.dense(x)), dense=nn.Linear(7, 7))


def shifted(nn: Any) -> Any:
    """Adding a number must not leak into channels that only pad a vector, which the convolution reads."""
    return wired(nn, lambda m, x: m.conv(x + 3.0), conv=nn.Conv2d(6, 3, 3, padding=1))


def side_by_side(*parts: Builder) -> Builder:
    """Each part on the same input. Their kernels fuse, so this compiles faster than a case for each."""
    return function(lambda nn, x: nn.concat([part(nn)(x) for part in parts]))


def each_of(*methods: str) -> Builder:
    return function(lambda nn, x: nn.concat([getattr(x, name)() for name in methods]))


def attention(_: Any, query: Any, key: Any, value: Any) -> Any:
    return (query @ key.permute(0, 1, 3, 2) * 0.4).softmax(-1) @ value


def picked(_: Any, x: Any, choice: Any) -> Any:
    """Several take the same element, whose gradient is then a sum."""
    return x.gather(3, (choice > 0) * 4 + (choice > 1)) + choice


rectifiers = side_by_side(
    layer("LeakyReLU", 0.2),
    layer("Hardtanh", -2.0, 0.5),
    *map(layer, ("ReLU6", "Hardsigmoid", "Hardswish")),
)
curves = side_by_side(
    layer("ELU", 0.7),
    layer("GELU", "tanh"),
    *map(layer, ("GELU", "Mish", "Sigmoid", "SiLU", "Softplus", "Tanh")),
)
weighted_entropy = _loss("cross_entropy", label_smoothing=0.1, weight=(1.0, 0.5, 2.0), ignore_index=2)
divergence = _loss("kl_div", reduction="batchmean", log_target=True)
pads = chain(*(layer(f"{kind}Pad2d", (2, 1, 0, 3)) for kind in ("Reflection", "Zero", "Replication")))
signal_layers = chain(
    layer("Conv1d", 3, 6, 3, padding=1, dilation=2),
    layer("MaxPool1d", kernel_size=3, stride=2),
    layer("ConvTranspose1d", 6, 5, 3, stride=2),
    layer("AvgPool1d", kernel_size=2),
    layer("AdaptiveAvgPool1d", output_size=3),
)

CASES = (
    Case("conv-1-channel", conv(1, 13, 3, padding=1), (2, 9, 7, 1)),
    Case("conv-6-channels", conv(6, 13, 3, padding=1), MAP),
    Case("conv-9-channels", conv(9, 13, 3, padding="valid"), (2, 9, 7, 9)),
    Case("conv-1x1-several-tiles", conv(70, 133, 1), (3, 7, 7, 70)),
    Case("conv-1x1-strided", conv(8, 16, 1, stride=2, bias=False), (2, 6, 5, 8)),
    Case("conv-5x5-aligned", conv(16, 32, 5, padding=2), (2, 8, 8, 16)),
    Case("conv-strided", conv(6, 5, 3, stride=2, padding=1), MAP),
    Case("conv-stride-remainder", conv(3, 4, 2, stride=(2, 1)), (2, 5, 5, 3)),
    Case("conv-dilated", conv(6, 5, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(2, 3)), MAP),
    Case("conv-same-even-kernel", conv(6, 3, (4, 2), padding="same"), MAP),
    Case("conv-padding-beyond-kernel", conv(3, 2, 2, padding=3), (1, 1, 2, 3)),
    Case("conv-grouped", conv(6, 4, 3, padding=1, groups=2), MAP),
    Case("conv-grouped-aligned", conv(16, 24, 3, groups=2), (2, 5, 4, 16)),
    Case("conv-depthwise", conv(6, 6, 3, padding=2, dilation=2, groups=6), MAP),
    Case("conv-depthwise-multiplier", conv(8, 64, 3, stride=2, padding=1, groups=8), (2, 9, 7, 8)),
    Case("deconv", deconv(6, 5, (3, 2), stride=(2, 1), padding=(1, 0), output_padding=(1, 0)), (2, 4, 3, 6)),
    Case("deconv-grouped-dilated", deconv(6, 4, 3, groups=2, dilation=2), (2, 4, 3, 6)),
    Case("deconv-depthwise", deconv(6, 6, (4, 1), stride=(2, 1), groups=6), (2, 4, 3, 6)),
    Case("matmul", function(lambda _, a, b: a @ b), [(2, 3, 5, 7), (2, 1, 7, 6)]),
    Case("dense", dense(37, 13), (5, 37)),
    Case("dense-one-row", dense(5, 1, bias=False), (1, 5)),
    Case("max-pool-overlapping", max_pool(3, 2, 1), MAP),
    Case("max-pool-ceil", max_pool(3, 2, ceil_mode=True), (2, 8, 6, 5)),
    Case("max-pool-dilated", max_pool((2, 3), (3, 1), (1, 0), 2), MAP),
    Case("max-pool-ties", max_pool(3, 2, 1), MAP, draw=ties),
    Case("avg-pool-padded-ceil", avg_pool(3, 2, 1, ceil_mode=True), (2, 8, 6, 5)),
    Case("avg-pool-uncounted-padding", avg_pool((3, 2), (1, 2), 1, count_include_pad=False), MAP),
    Case("avg-pool-divisor", avg_pool(2, divisor_override=3), MAP),
    Case("l1-pool", lp_pool(1, 2), MAP),
    Case("l2-pool-ceil", lp_pool(2, 3, 2, ceil_mode=True), (2, 8, 6, 5)),
    Case("l2-pool-zero-windows", chain(relu, lp_pool(2, 2)), MAP, draw=ties),
    Case("global-avg-pool", average, MAP),
    Case("batch-norm", norm(6), MAP),
    Case("batch-norm-plain", norm(6, eps=0.1, affine=False), MAP),
    Case("batch-norm-eval", norm(6, eps=0.1), MAP, training=False),
    Case("instance-norm", layer("InstanceNorm2d", 6, eps=0.1, affine=True), MAP),
    Case("response-norm", layer("LocalResponseNorm", 4, 0.9, 0.6, 1.5), MAP),
    Case("upsample-nearest", upsample(scale_factor=2), MAP),
    Case("upsample-bilinear", upsample((5, 10), mode="bilinear"), MAP),
    Case("upsample-bicubic-corners", upsample(scale_factor=1.5, mode="bicubic", align_corners=True), MAP),
    Case("adaptive-avg-pool", layer("AdaptiveAvgPool2d", (4, 3)), MAP),
    Case("pixel-shuffle", chain(layer("PixelShuffle", 3), layer("PixelUnshuffle", 2)), (2, 4, 2, 27)),
    Case("signals", signal_layers, (2, 19, 3)),
    Case("batch-norm-features", layer("BatchNorm1d", 7), (9, 7)),
    Case("group-norm", layer("GroupNorm", 2, 6, eps=0.1), MAP),
    Case("layer-norm", layer("LayerNorm", 6, eps=0.1), MAP),
    Case("layer-norm-long", layer("LayerNorm", 1030), (3, 1030)),
    Case("pad", pads, MAP),
    Case("slice", function(lambda _, x: x[:, 2::3, :, 1:-2]), MAP),
    Case("permute", function(lambda _, x: x.permute(0, 3, 1, 2).reshape(-1, 18, 21)), MAP),
    Case("gather", function(picked), [MAP, (2, 9, 7, 5)]),
    Case("attention", function(attention), [(2, 3, 5, 7), (2, 3, 9, 7), (2, 3, 9, 6)]),
    Case("sums", function(lambda _, x: x.sum((1, 3)) * x.mean(1).mean(-1)), MAP),
    Case("where", function(lambda nn, a, b: nn.where(a > 0, a.clamp(0.5, 1.0), b)), [MAP, MAP]),
    Case("largest-pixels-ties", function(lambda _, x: x.amax((1, 2))), (2, 19, 17, 5), draw=ties),
    Case("largest-channels", function(lambda _, x: (x - 9.0).amax(3)), (2, 3, 1, 1030)),
    Case("softmax-long", layer("Softmax"), (3, 1030)),
    Case("softmax", layer("Softmax"), (5, 13), draw=wide),
    Case("log-softmax-maps", chain(layer("Identity"), layer("LogSoftmax")), MAP),
    Case("rectifiers", rectifiers, (7, 12), draw=wide),
    Case("curves", curves, (7, 12), draw=wide),
    Case("signed-functions", each_of("abs", "erf", "exp", "square"), (7, 12)),
    Case("positive-functions", each_of("log", "rsqrt", "sqrt"), (7, 12), draw=positive),
    Case("prelu", layer("PReLU", 6), MAP),
    Case("divide", function(lambda _, a, b: a / b), [MAP, MAP], draw=positive),
    Case("power", function(lambda _, a, b: a**b), [MAP, MAP], draw=positive),
    Case("minimum-ties", function(lambda nn, a, b: nn.minimum(a, b)), [MAP, MAP], draw=ties),
    Case("normalize", layer("Normalize", (0.5, -1.0, 2.0), (2.0, 0.5, 3.0)), (2, 5, 4, 3)),
    Case("contrast-norm", layer("ContrastNorm"), MAP),
    Case("zca", layer("ZCA", (4, 3, 3)), (5, 4, 3, 3)),
    Case("relu", relu, MAP),
    Case("relu-at-zero", relu, MAP, draw=ties),
    Case("maxout-2", maxout(2), MAP),
    Case("maxout-3-ties", maxout(3), MAP, draw=ties),
    Case("maxout-5-dense", maxout(5), (3, 35)),
    Case("flatten-dense", chain(flatten, dense(60, 7)), (3, 4, 3, 5)),
    Case("flatten", flatten, MAP),
    Case("arithmetic", function(lambda _, a, b: (a - b) * a + b), [MAP, MAP]),
    Case("arithmetic-numbers", function(lambda _, x: (2 - x) * (0.5 * x + 1) - 3), MAP),
    Case("broadcast-pixels", function(lambda _, a, b: a * b), [MAP, (2, 1, 1, 6)]),
    Case("broadcast-channels", function(lambda _, a, b: a * b), [MAP, (2, 9, 7, 1)]),
    Case("broadcast-both-ways", function(lambda _, a, b: a - b), [(2, 9, 1, 6), (2, 1, 7, 6)]),
    Case("concat-channels", concat, [(2, 4, 3, 3), (2, 4, 3, 8), (2, 4, 3, 2)]),
    Case("concat-rows", function(lambda nn, a, b: nn.concat([a, b], axis=1)), [MAP, (2, 4, 7, 6)]),
    Case("concat-32", concat, [(2, 3, 2, 3)] * 32),
    Case("maximum-ties", maximum, [MAP] * 3, draw=ties),
    Case("maximum-32", maximum, [(2, 6, 5, 3)] * 32),
    Case("maxout-conv-2", maxout_conv(6, 5, 3, padding=1), MAP),
    Case("maxout-conv-3-eval", maxout_conv(6, 5, 3, pieces=3), MAP, training=False),
    Case("maxout-conv-4", maxout_conv(6, 8, 1, pieces=4), MAP),
    Case("maxout-dense", chain(dense(9, 14), maxout(2)), (5, 9)),
    Case("conv-norm-relu", conv_norm_relu, MAP),
    Case("conv-norm-relu-eval", conv_norm_relu, MAP, training=False),
    Case("strided-norm-relu", chain(conv_norm_relu, conv(5, 7, 3, stride=2, padding=1, bias=False)), MAP),
    Case("long-sums", chain(conv(40, 8, 3, padding=1), relu, conv(8, 5, 1)), (5, 21, 19, 40)),
    Case("mlp-conv-norm", mlp_conv(6, (5, 4), 3, batch_norm=True), MAP),
    Case("residual", residual, MAP),
    Case("branches", branches, MAP),
    Case("shared-weights", shared, (3, 7)),
    Case("shifted-conv", shifted, MAP),
    Case("nin", tiny_nin, MAP),
    Case("cross-entropy", dense(5, 10), (7, 5), loss=_loss("cross_entropy")),
    Case("cross-entropy-smoothed", dense(5, 10), (7, 5), loss=_loss("cross_entropy", label_smoothing=0.2)),
    Case("cross-entropy-pixels", conv(6, 3, 1), MAP, loss=weighted_entropy),
    Case(
        "binary-entropy", dense(5, 10), (7, 5), loss=_loss("binary_cross_entropy_with_logits"), labels=False
    ),
    Case("dice", conv(6, 3, 1), MAP, loss=_loss("dice_loss")),
    Case("kl", dense(5, 10), (7, 5), loss=divergence, labels=False),
    Case("l1", dense(5, 10), (7, 5), loss=_loss("l1_loss"), labels=False),
    Case("smooth-l1", dense(5, 10), (7, 5), loss=_loss("smooth_l1_loss", beta=0.7), labels=False),
    Case("multi-margin", dense(5, 10), (7, 5), loss=_loss("multi_margin_loss", margin=0.7)),
    Case("mse", dense(5, 10), (7, 5), loss=_loss("mse_loss"), labels=False),
    Case("mse-maps", conv(6, 3, 1), MAP, loss=_loss("mse_loss"), labels=False),
)
TABLE = {case.name: case for case in CASES}

_IN_HALF = "conv-1-channel", "conv-1x1-several-tiles", "conv-strided", "conv-grouped", "dense", "long-sums"
HALF_CASES = (
    *(replace(TABLE[name], name=f"half-{name}", half=True) for name in _IN_HALF),
    replace(TABLE["residual"], name="half-residual-eval", half=True, training=False),
)
