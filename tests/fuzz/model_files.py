"""gpuconv's own model files: the description's JSON, the table of arrays, and the bytes."""

import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import gpuconv
from gpuconv import nn
from gpuconv.files import native
from gpuconv.images import ImageFormat, MeanImage
from gpuconv.images.seen import SeenPhotos
from gpuconv.nn import merging
from gpuconv.nn.activations import Clip, Function
from gpuconv.nn.constants import Constant, WithConstant
from gpuconv.nn.convolution import LastAxisLinear
from gpuconv.nn.deferred import Deferred
from gpuconv.nn.layer import Layer
from gpuconv.nn.normalization import SpatialResponseNorm
from gpuconv.nn.pooling import Pool2d
from gpuconv.nn.rearranging import Fold, Pad, Reshape, Slice, Take, Transpose, Unfold
from gpuconv.nn.reductions import Reduce
from gpuconv.nn.resizing import Resize
from tests.fuzz.mutations import changed, damaged, few, integer
from tests.fuzz.using import use


class Joined(nn.Module):
    def __init__(self, *merges):
        self.left, self.right, self.merges = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1), merges
        self.right.weight = self.left.weight

    def forward(self, x):
        left, right = self.left(x), self.right(x)
        return tuple(merge(left, right) for merge in self.merges)


SEEDS = [
    lambda: [nn.Normalize((1, 2, 3, 4), 2), nn.MLPConv(4, (4,), 3, batch_norm=True), nn.GlobalAvgPool()],
    lambda: [nn.Conv2d(4, 2, 2, padding="same", groups=2), nn.ConvTranspose2d(2, 2, 3, 2, 1, 1)],
    lambda: [nn.MaxoutConv2d(4, 2, 3, pieces=2), nn.Flatten(), nn.Dropout(), nn.Linear(32, 4), nn.Maxout(2)],
    lambda: [nn.MaxPool2d(2, 1, 1), nn.AvgPool2d(2, 1, divisor_override=3), nn.LPPool2d(2, 2, 1)],
    lambda: [Pool2d("average", 2, 1, (1, 0, 1, 1), 2), Reduce("max", (1, -1)), nn.LogSoftmax(2)],
    lambda: [nn.PReLU(4), nn.GELU(), nn.ELU(), nn.LeakyReLU(), nn.Hardtanh(), Clip(0, 1), Function("Exp")],
    lambda: [nn.InstanceNorm2d(4), nn.LocalResponseNorm(3), SpatialResponseNorm(3), nn.ContrastNorm()],
    lambda: [Slice(1, 0, 4, 2), Take(2, (0, -1)), nn.ZCA((2, 2, 4)), LastAxisLinear(4, 2)],
    lambda: [Transpose((0, 3, 1, 2)), Reshape((3, -1)), Fold(), nn.Softmax(), Unfold()],
    lambda: [
        Pad((1, 3), (1, -1), (2, 1)),
        Pad((2,), (2,), (1,), "reflect"),
        merging.Scale(2),
        merging.Shift(1),
    ],
    lambda: [WithConstant("Subtract", (6, 1)), Constant((2, 3))],
    lambda: [nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.Upsample((4, 5))],
    lambda: [Resize((1, 2), scales=(0.6, 1.5), mode="cubic", antialias=True), Resize((3,), (6,))],
    lambda: [Joined(merging.Add(), merging.Concat(2), merging.Maximum())],
    lambda: [Reshape((3, 4, 3, 4)), Transpose((0, 1, 3, 2, 4)), Reshape((9, 4, 4)), Joined(merging.MatMul())],
    lambda: [Joined(Deferred("Slice", {"axis": 1, "stop": {"subtract": [{"size": [1, 2]}, 4]}}))],
    lambda: [Deferred("Resize", {"axes": [1], "scales": [{"divide": [{"size": [0, 1]}, 4.0]}]})],
]

_TYPES = ["BOOL", "U8", "I8", "F8_E4M3", "F4", "F16", "BF16", "I32", "U32", "F64", "I64", "C64"]


@cache
def _saved(seed):
    model = nn.Sequential(*seed())
    model.input_shapes, model.class_names = [(6, 6, 4)], ["a", "b"]
    if seed is SEEDS[0]:
        model.image_format = ImageFormat(mean=MeanImage.of(np.ones((1, 1, 3))))
        model.seen_photos = SeenPhotos(bytes(range(16)))
    with tempfile.TemporaryDirectory() as folder:
        native.write(model, path := Path(folder, "model.safetensors"))
        return path.read_bytes()


def rewritten(rng, data, change):
    """A safetensors file, of which `change(rng, header)` mostly damages the description."""
    way, end = rng.randrange(10), 8 + int.from_bytes(data[:8], "little")
    if way == 0:
        return damaged(rng, data)
    table, body = json.loads(data[8:end]), data[end:]
    header = json.loads(table.pop("__metadata__")["gpuconv"])
    for _ in few(rng):
        if way > 2 or not table:
            change(rng, header)
        elif way == 1:
            changed(rng, table)
        else:
            entry, kind = table[rng.choice(list(table))], rng.choice(_TYPES)
            bits = int("".join(filter(str.isdigit, kind.partition("_")[0])) or 8)
            if rng.random() < 0.5:
                entry["dtype"], entry["shape"][-1] = kind, entry["shape"][-1] * 32 // bits
            elif rng.random() < 0.5:
                entry["shape"] += [1] * rng.choice([1, 70])
            else:
                body = rng.randbytes(len(body))
    depth = rng.choice([150, 5000]) if rng.random() < 0.03 else 0
    described = json.dumps(header).replace("null", "[" * depth + "null" + "]" * depth, 1)
    text = json.dumps({"__metadata__": {"gpuconv": described}, **table}).encode()
    return len(text).to_bytes(8, "little") + text + body


def _change(rng, header):
    try:
        layer = rng.choice(list(header["model"]["layers"].values()))
        options, shape = layer["options"], header["model"]["input_shapes"][0]
        way = rng.randrange(10)
        if way == 0:
            layer["kind"] = rng.choice(sorted(Layer.kinds))
        elif way == 1:
            shape[rng.randrange(len(shape))] = integer(rng, 6)
        else:
            changed(rng, options if way < 7 and options else header)
    except (LookupError, TypeError, AttributeError, ValueError):
        # An earlier change has taken that place away.
        changed(rng, header)


def write(seed, folder, rng):
    (folder / "model.safetensors").write_bytes(rewritten(rng, _saved(seed), _change) if rng else _saved(seed))


def read(folder, thorough):
    use(gpuconv.load(folder / "model.safetensors"), folder, thorough)
