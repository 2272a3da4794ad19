"""A small run that uses every kind of state: `python job.py OUT SCENARIO`, alone or under mpiexec."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np

import gpuconv
from gpuconv import Trainer, augment, nn, optim
from gpuconv.training import folder, ranks
from gpuconv.training.curves import Curves

RANDOM = np.random.default_rng(0)
# The last batch of 8 has one sample, which leaves the second of two ranks with none.
X = RANDOM.integers(256, size=(41, 4, 4, 3), dtype=np.uint8)
Y = X.mean((1, 2)).argmax(1)


def trainer(seed=0, batch_norm=True, dropout=0.2, lr=None, **options):
    gpuconv.manual_seed(seed)
    model = nn.Sequential(
        nn.Normalize((128,), (64,)),
        nn.Conv2d(3, 4, 1),
        nn.BatchNorm2d(4) if batch_norm else nn.Tanh(),
        nn.Dropout(dropout),
        nn.GlobalAvgPool(),
        nn.Linear(4, 3),
    )
    optimizer = optim.SGD(lr or optim.Cosine(0.2, 30), momentum=optim.Linear(0.5, 0.9, 10))
    defaults = {"loss": partial(nn.cross_entropy, weight=[1, 2, 0.5]), "augment": [augment.Crop(padding=1)]}
    return Trainer(model, optimizer, **defaults | options)


def fit(it, out, data=(X, Y), **options):
    defaults = {"epochs": 3, "batch_size": 8, "validation": (X[:9], Y[:9]), "progress": False}
    return it.fit(data, out=out, **defaults | options)


def figures(history):
    return [(it.step, it.loss, it.accuracy, it.validation_loss, it.validation_accuracy) for it in history]


def shared_runs(out):
    """What two ranks must do as one process does. Only rank 0's seed may count."""
    fit(trainer(ranks.rank(), batch_norm=False), out / "plain")
    fit(trainer(ranks.rank(), batch_norm=False, accumulate=2, clip_norm=0.1), out / "accumulated")
    it = trainer(ranks.rank(), batch_norm=False)
    steps = [it.step(X[:count], Y[:count]) for count in (8, 7, 1)]
    if ranks.rank() == 0:
        np.savez(out / "own.npz", losses=[float(step.loss) for step in steps], **it.model.state_dict())


class Batches:
    """On rank 1 only, something happens as the fourth batch is fetched."""

    def __init__(self, event=None):
        self.event = event

    def __iter__(self):
        for start in range(0, 40, 8):
            if self.event and start == 24 and ranks.rank() == 1:
                self.event()
            yield X[start : start + 8], Y[start : start + 8]


def ranks_at_work(out):
    shared_runs(out)
    fit(trainer(), out / "whole", Batches())
    try:
        fit(trainer(), out / "stopped", Batches(partial(os.kill, os.getpid(), signal.SIGTERM)))
    except KeyboardInterrupt:
        fit(trainer(seed=5), out / "stopped", Batches(), resume=True)
        (out / f"resumed-{ranks.rank()}").touch()
    # The labels agree, so only the images can tell.
    shuffled = [
        (X[rows], Y[:8]) for rows in np.random.default_rng(ranks.rank()).permutation(40).reshape(5, 8)
    ]
    for name, attempt in {
        "shuffled": lambda: fit(trainer(), None, shuffled),
        "shuffled-validation": lambda: fit(trainer(), None, validation=shuffled),
        "shuffled-step": lambda: trainer().step(*shuffled[0]),
        "other-data": lambda: fit(trainer(), None, (X, np.roll(Y, ranks.rank()))),
        "bad-batch": lambda: fit(trainer(), out / "failed", Batches(lambda: 1 / 0)),
    }.items():
        try:
            attempt()
        except (gpuconv.Error, ZeroDivisionError) as error:
            (out / f"{name}-{ranks.rank()}").write_text(str(error))
    if ranks.rank() == 1:
        sys.exit(0)
    fit(trainer(), None)


def killable(out):
    folder.CHECKPOINT_SECONDS = 0
    fit(trainer(), out, resume=True, epochs=20, keep_best=True)


def abort(out):
    """As wgpu does inside `submit` when the device has been lost, here in the second epoch."""
    it = trainer()
    submit = it.device.handle.queue.submit
    it.device.handle.queue.submit = lambda work: os.abort() if it.steps == 8 else submit(work)
    fit(it, out)


if __name__ == "__main__":
    Curves.draw = lambda self, history, file: file.write(b"curves")
    {"ranks": ranks_at_work, "killable": killable, "abort": abort}[sys.argv[2]](Path(sys.argv[1]))
