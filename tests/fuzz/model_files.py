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
from gpuconv.primitives.base import PRIMITIVES
from gpuconv.seen_photos import SeenPhotos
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
    lambda: [nn.PReLU(4), nn.GELU(), nn.ELU(), nn.LeakyReLU(), nn.Hardtanh(), nn.LogSoftmax(2)],
    lambda: [nn.InstanceNorm2d(4), nn.LocalResponseNorm(3), nn.LayerNorm(4), nn.ContrastNorm()],
    lambda: [nn.AdaptiveAvgPool2d(2), nn.ZCA((2, 2, 4)), nn.PixelShuffle(2), nn.ReflectionPad2d(1)],
    lambda: [nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.Upsample((4, 5))],
    lambda: [Joined(nn.maximum, lambda a, b: nn.concat([a, b], 2), lambda a, b: a @ b.permute(0, 1, 3, 2))],
    lambda: [Joined(lambda a, b: a[:, : b.shape[1] - 4].amax(1), lambda a, b: nn.where(a > 0, a, b).mean(2))],
    lambda: [Joined(lambda a, b: a.gather(3, b.argmax(3, keepdim=True)).reshape(a.shape[0], -1))],
    *sorted(Path(__file__).parents[1].glob("files/released/1/layers/*.safetensors")),
]

_TYPES = ["BOOL", "U8", "I8", "F8_E4M3", "F4", "F16", "BF16", "I32", "U32", "F64", "I64", "C64"]


@cache
def _saved(seed):
    if isinstance(seed, Path):
        return seed.read_bytes()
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
        model, way = header["model"], rng.randrange(10)
        # Version 1 lists layers.
        part = rng.choice(model.get("instructions") or list(model["layers"].values()))
        options, shape = part.get("attributes", part.get("options")), model["input_shapes"][0]
        if way == 0 and "primitive" in part:
            part["primitive"] = rng.choice(sorted(PRIMITIVES))
        elif way == 0:
            part["kind"] = rng.choice(list(model["layers"].values()))["kind"]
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
