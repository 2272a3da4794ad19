"""Checkpoints, through `fit(resume=True)`: the record of the run, and the optimiser's arrays."""

import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from gpuconv import Trainer, nn, optim
from gpuconv.training import Observer
from tests.fuzz.model_files import rewritten
from tests.fuzz.mutations import changed, integer

# Steps taken, of which three make an epoch.
SEEDS = [3, 4]

DATA = (np.arange(6 * 4 * 4 * 4) % 7).astype(np.uint8).reshape(6, 4, 4, 4), np.arange(6) % 2


class Resumed(Exception):  # noqa: N818 - it is no error
    pass


class Stopper(Observer):
    def started(self, run):
        raise Resumed


def _fit(folder, steps, observers=()):
    model = nn.Sequential(nn.Conv2d(4, 2, 3), nn.GlobalAvgPool())
    trainer = Trainer(model, optim.Adam(lr=lambda step: 0.01 * 0.9**step), mixed_precision=True)
    options = {"resume": True, "progress": False, "tune": False, "keep_best": True, "observers": observers}
    if not any(folder.iterdir()):
        trainer.scale_rate(0.5)
    trainer.fit(DATA, batch_size=2, validation=DATA, out=folder, steps=steps, **options)


@cache
def _saved(steps):
    with tempfile.TemporaryDirectory() as folder:
        _fit(Path(folder), steps)
        return Path(folder, "checkpoint.safetensors").read_bytes()


def _change(rng, header):
    with suppress(LookupError, TypeError, AttributeError):
        run = header["training"]
        # The clock must not decide what an input is.
        for it in (run["tally"], *run["counters"]["history"]):
            it |= {name: 1.0 for name in it if "second" in name}
        run["curves"]["points"] = run["curves"]["points"][-1:]
        run["curves"]["seen"] = 1
        if rng.random() < 0.05:
            run["counters"]["late_moments"]["mean/0.weight"] = integer(rng)
            return
        header = rng.choice([header, run, run["counters"], run["counters"], run["tally"], run["curves"]])
    changed(rng, header)


def write(seed, folder, rng):
    data = _saved(seed)
    (folder / "checkpoint.safetensors").write_bytes(rewritten(rng, data, _change) if rng else data)


def read(folder, thorough):
    with suppress(Resumed):
        _fit(folder, 6, [] if thorough else [Stopper()])
