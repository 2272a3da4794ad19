import errno
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import gpuconv
from gpuconv import augment, nn, optim
from gpuconv.training import Observer, checkpoint, folder
from tests.training import job
from tests.training.job import X, Y, figures, fit, trainer

pytestmark = pytest.mark.usefixtures("_plain_curves")


class At(Observer):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def stepped(self, run, metrics):
        if run.trainer.steps == self.step:
            self.action()


def interrupt(it, out, step, number=signal.SIGINT, **options):
    with pytest.raises(KeyboardInterrupt):
        fit(it, out, observers=[At(step, lambda: signal.raise_signal(number))], **options)


def saved_step(out):
    return checkpoint.read(out / folder.CHECKPOINT).position.counters.steps


def model_bytes(out):
    return (out / folder.MODEL).read_bytes()


@pytest.mark.parametrize("options", [{}, {"accumulate": 4}], ids=["plain", "accumulated"])
def test_signals_leave_a_checkpoint_that_resumes_with_the_same_bits(options, tmp_path):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    expected = fit(trainer(**options), tmp_path / "whole")
    out, epoch = tmp_path / "pieces", expected[0].step
    stops = (
        (1, signal.SIGINT),
        (epoch, signal.SIGTERM),
        (3 * epoch - 1, signal.SIGINT),
        (3 * epoch, signal.SIGTERM),
    )
    for seed, (step, number) in enumerate(stops):
        interrupt(trainer(seed, **options), out, step, number, resume=True)
        assert saved_step(out) == step
    for _ in ("finish", "find it finished"):
        assert figures(fit(trainer(9, **options), out, resume=True)) == figures(expected)
        assert model_bytes(out) == model_bytes(tmp_path / "whole")
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]


@pytest.mark.parametrize("data", [(X, Y), job.Batches()], ids=["arrays", "iterable"])
def test_a_run_that_ended_inside_an_epoch_can_be_lengthened(data, tmp_path):
    expected = fit(trainer(), tmp_path / "whole", data, steps=14, keep_best=True)
    for steps in 4, 5, 5, 6, 14:
        history = fit(trainer(), tmp_path / "pieces", data, steps=steps, keep_best=True, resume=True)
        assert history[-1].step == steps
    assert figures(history) == figures(expected)
    assert model_bytes(tmp_path / "pieces") == model_bytes(tmp_path / "whole")
    with pytest.raises(gpuconv.Error, match="reached 14 steps, more than the 3"):
        fit(trainer(), tmp_path / "pieces", data, steps=3, keep_best=True, resume=True)


def test_a_rate_changed_by_hand_is_resumed(tmp_path):
    first, second = trainer(), trainer()
    first.scale_rate(0.5)
    interrupt(first, tmp_path, 2)
    fit(second, tmp_path, resume=True)
    assert second.rate_changes == first.rate_changes == [(0, 0.5)]


@pytest.mark.parametrize("kills", [2, pytest.param(15, marks=pytest.mark.slow)])
def test_sigkill_at_random_moments(kills, tmp_path):
    expected = fit(trainer(), tmp_path / "whole", epochs=20, keep_best=True)
    out, moments = tmp_path / "killed", random.Random(0)

    def version():
        return [path.stat().st_mtime_ns for path in out.glob(folder.CHECKPOINT)]

    for _ in range(kills):
        before = version()
        with subprocess.Popen([sys.executable, job.__file__, out, "killable"]) as process:
            while version() == before and process.poll() is None:
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 0.05))
            process.kill()
    assert saved_step(out) > 0
    (out / ".0123abcd.partial").write_bytes(b"half a checkpoint")
    assert figures(fit(trainer(1), out, epochs=20, keep_best=True, resume=True)) == figures(expected)
    assert model_bytes(out) == model_bytes(tmp_path / "whole")
    assert len(list(out.iterdir())) == 4


@pytest.mark.parametrize("writes", range(1, 9))
def test_a_disk_that_fills_at_any_write_leaves_a_run_that_resumes(writes, tmp_path, monkeypatch):
    fit(trainer(), tmp_path / "whole", epochs=2)
    room = iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(gpuconv.Error, match="No space left"):
            fit(trainer(), tmp_path / "full", epochs=2)
    if writes > 1:
        assert saved_step(tmp_path / "full") == (6 if writes < 6 else 12)
    fit(trainer(), tmp_path / "full", epochs=2, resume=True)
    assert model_bytes(tmp_path / "full") == model_bytes(tmp_path / "whole")
    assert len((tmp_path / "full" / folder.METRICS).read_text().splitlines()) == 3


def test_an_error_between_steps_leaves_a_checkpoint(tmp_path):
    with pytest.raises(ZeroDivisionError):
        fit(trainer(), tmp_path, observers=[At(4, lambda: 1 / 0)])
    assert saved_step(tmp_path) == 4


@pytest.mark.parametrize("fault", ["unreadable", "wrong label"])
def test_a_bad_batch_inside_a_step_leaves_a_checkpoint_of_the_last_whole_one(fault, tmp_path):
    class Batches:
        def __init__(self, bad=None):
            self.bad = bad

        def __iter__(self):
            for number, start in enumerate(range(0, 40, 4)):
                if number == self.bad and fault == "unreadable":
                    raise OSError("unreadable")
                yield X[start : start + 4], Y[start : start + 4] + 7 * (number == self.bad)

    expected = fit(trainer(accumulate=4), tmp_path / "whole", Batches(), epochs=2)
    with pytest.raises((OSError, gpuconv.Error), match=r"unreadable|batch 6: sample 0 has label"):
        fit(trainer(accumulate=4), tmp_path / "pieces", Batches(bad=6), epochs=2)
    assert saved_step(tmp_path / "pieces") == 1
    history = fit(trainer(accumulate=4), tmp_path / "pieces", Batches(), epochs=2, resume=True)
    assert figures(history) == figures(expected)
    assert model_bytes(tmp_path / "pieces") == model_bytes(tmp_path / "whole")


def test_ctrl_c_after_the_last_step_is_not_lost(tmp_path):
    class Press(Observer):
        def closed(self, run):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fit(trainer(), tmp_path, observers=[Press()])


def test_a_second_ctrl_c_does_not_wait(tmp_path):
    def press_twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        pytest.fail("it went on")

    with pytest.raises(KeyboardInterrupt):
        fit(trainer(), tmp_path, observers=[At(2, press_twice)])
    assert saved_step(tmp_path) == 2


def test_resuming_another_run_says_what_differs(tmp_path):
    def rate(step):
        return 0.1

    fit(trainer(lr=rate), tmp_path, steps=2, settings={"recipe": "a"})
    saved = (tmp_path / folder.CHECKPOINT).read_bytes()
    one_pixel = X.copy()
    one_pixel[17, 1, 2, 0] ^= 1
    for made, called, message in [
        ({}, {"data": (one_pixel, Y)}, "the data is 41 samples"),
        ({}, {"data": (X[:40], Y[:40])}, "40 samples.* here, but 41 samples"),
        ({}, {"validation": None}, "the validation data is none here"),
        ({}, {"batch_size": 4}, "the batch size is 4 here, but 8 there"),
        ({}, {"shuffle": False}, "the shuffling is off"),
        ({}, {"settings": {"recipe": "b"}}, '\'recipe\' is "b" here, but "a" there'),
        ({"lr": lambda step: 0.1 / (step + 1)}, {}, "the learning rate at step 1 is 0.05 here, but 0.1"),
        ({"lr": optim.Cosine(0.1, 7)}, {}, r"Cosine\(lr=0.1, steps=7"),
        ({"loss": nn.cross_entropy}, {}, r"the loss is cross_entropy\(smoothing=0, weighted=False"),
        ({"augment": [augment.Flip()]}, {}, r"the augmentation is \[Flip\(\)\] here, but \[Crop"),
        ({"dropout": 0.3}, {}, r"layer '3' is Dropout\(p=0.3"),
        ({"clip_norm": 1}, {}, "clipping is 1 here"),
        ({"accumulate": 2}, {}, "accumulation is 2 here"),
    ]:
        it = trainer(**{"lr": rate} | made)
        with pytest.raises(gpuconv.Error, match=message):
            fit(it, tmp_path, **{"resume": True, "settings": {"recipe": "a"}} | called)
        assert it.steps == 0
    assert (tmp_path / folder.CHECKPOINT).read_bytes() == saved
    fit(trainer(lr=rate), tmp_path, (np.asfortranarray(X), Y.tolist()), resume=True, settings={"recipe": "a"})
    assert saved_step(tmp_path) == 18


def test_resume_overwrites_nothing_that_it_cannot_go_on_from(tmp_path):
    fit(trainer(), tmp_path, epochs=1)
    model, path = model_bytes(tmp_path), tmp_path / folder.CHECKPOINT
    whole = path.read_bytes()
    for contents, message in [
        (whole[:-20], "cut short"),
        (b"", "empty file"),
        (model, "a model but no run"),
        (whole.replace(b"first_step", b"worst_step"), "record of the run is damaged"),
        (whole.replace(b"velocity/1.bias", b"velocity/9.bias"), "belongs to no parameter"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(gpuconv.Error, match=message):
            fit(trainer(), tmp_path, resume=True)
    path.unlink()
    with pytest.raises(gpuconv.Error, match=r"no checkpoint\.safetensors to resume from"):
        fit(trainer(), tmp_path, resume=True)
    assert model_bytes(tmp_path) == model


def test_a_run_killed_before_its_first_checkpoint_starts_afresh(tmp_path):
    class Look(Observer):
        def stepped(self, run, metrics):
            self.table = (tmp_path / "first" / folder.METRICS).read_bytes()

    fit(trainer(), tmp_path / "first", steps=1, observers=[look := Look()])
    (tmp_path / folder.METRICS).write_bytes(look.table)
    fit(trainer(), tmp_path, steps=1, resume=True)
    assert model_bytes(tmp_path) == model_bytes(tmp_path / "first")
