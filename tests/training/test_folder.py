"""A run folder that is shared: with another run, with an earlier `fit`, or with another program."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from gpuconv import DivergedError, Trainer, nn, optim
from gpuconv.atomic import replacing
from gpuconv.cli.run_folders import new_folder
from gpuconv.files.stand_ins import newest, publish
from gpuconv.training import Observer
from gpuconv.training.folder import CHECKPOINT, FILES, METRICS, MODEL
from tests.training import job
from tests.training.job import figures, fit, trainer
from tests.training.test_resume import At, interrupt, model_bytes, saved_step

pytestmark = pytest.mark.usefixtures("_plain_curves")


def names_in(folder):
    return {file.name for file in folder.iterdir()}


def test_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(new_folder, ["demo"] * 40))) == 40


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("step", [1, 8], ids=["before its first checkpoint", "after it"])
def test_a_live_runs_folder_is_refused(step, resume, tmp_path):
    def intrude():
        with pytest.raises(gpuconv.Error, match="in use by a run that is still going"):
            fit(trainer(), tmp_path, resume=resume)

    assert figures(fit(trainer(), tmp_path, observers=[At(step, intrude)])) == figures(fit(trainer(), None))
    assert names_in(tmp_path) == set(FILES)


def test_another_process_is_refused_too(tmp_path):
    def intrude():
        command = [sys.executable, job.__file__, tmp_path, "killable"]
        errors.append(subprocess.run(command, capture_output=True, text=True, check=False).stderr)

    errors = []
    fit(trainer(), tmp_path, observers=[At(8, intrude)])
    assert "in use by a run that is still going" in errors[0]


def test_a_trainer_does_not_return_to_a_folder_that_another_run_has_taken_over(tmp_path):
    fit(first := trainer(), tmp_path, epochs=1)
    fit(trainer(), tmp_path, epochs=2, resume=True)
    with pytest.raises(gpuconv.Error, match="already holds a run"):
        fit(first, tmp_path)


def test_the_checkpoint_survives_the_abort_of_a_lost_device(tmp_path):
    expected = fit(trainer(), tmp_path / "whole")
    command = [sys.executable, job.__file__, out := tmp_path / "aborted", "abort"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode not in {0, 1}
    assert saved_step(out) == 6
    assert figures(fit(trainer(1), out, resume=True)) == figures(expected)
    assert model_bytes(out) == model_bytes(tmp_path / "whole")


def test_a_users_config_json_does_not_hide_the_model(tmp_path):
    fit(it := trainer(), tmp_path, epochs=1)
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "lr": 0.1}')
    np.testing.assert_equal(gpuconv.load(tmp_path).state_dict(), it.model.state_dict())


X = np.random.default_rng(0).standard_normal((512, 4), np.float32)
Y = X.argmax(1)


def linear():
    gpuconv.manual_seed(0)
    return Trainer(nn.Linear(4, 4), optim.SGD(0.5))


def fit_best(it, out, labels=Y, **options):
    defaults = {"epochs": 2, "validation": (X, Y), "keep_best": True, "progress": False}
    return it.fit((X, labels), out=out, **defaults | options)


@pytest.mark.parametrize("first_keeps_best", [True, False])
def test_a_second_fit_that_does_worse_leaves_the_best_model(first_keeps_best, tmp_path):
    fit_best(it := linear(), tmp_path, keep_best=first_keeps_best)
    best, weights = model_bytes(tmp_path), it.model.state_dict()
    for _ in range(2):
        fit_best(it, tmp_path, (Y + 1) % 4)
        assert model_bytes(tmp_path) == best
        np.testing.assert_equal(it.model.state_dict(), weights)

    with pytest.raises(KeyboardInterrupt):
        fit_best(it, tmp_path, (Y + 1) % 4, observers=[At(it.steps + 5, press_ctrl_c)])
    fit_best(linear(), tmp_path, (Y + 1) % 4, resume=True)
    assert model_bytes(tmp_path) == best


def press_ctrl_c():
    raise KeyboardInterrupt


def test_a_second_fit_replaces_a_model_that_its_own_validation_finds_worse(tmp_path):
    [*_, first] = fit_best(it := linear(), tmp_path, epochs=8)
    other = (Y + 1) % 4
    [*_, second] = fit_best(it, tmp_path, other, validation=(X, other), epochs=4)
    assert 0.3 < second.validation_accuracy < first.validation_accuracy
    assert (gpuconv.load(tmp_path).predict(X).argmax(1) == other).mean() == second.validation_accuracy


def test_a_second_fit_that_collapses_at_once_leaves_the_model(tmp_path):
    class Spoil(Observer):
        def started(self, run):
            run.trainer.model.bias.assign([1e3, 0, 0, 0])

    fit_best(it := linear(), tmp_path, keep_best=False, epochs=4)
    good = model_bytes(tmp_path)
    with pytest.raises(DivergedError, match="has collapsed"):
        fit_best(it, tmp_path, keep_best=False, observers=[Spoil()])
    assert model_bytes(tmp_path) == good


@pytest.fixture
def held(monkeypatch):
    """The names of files that another program has open. Windows neither replaces nor deletes those."""
    names = set()

    def refusing(action):
        def attempt(*paths, **options):
            if any(Path(path).name in names and os.path.lexists(path) for path in paths):
                raise PermissionError(errno.EACCES, "Access is denied", os.fspath(paths[0]))
            action(*paths, **options)

        return attempt

    for name in "replace", "unlink":
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    return names


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_open_for_a_while_catches_up(name, held, tmp_path):
    fit(trainer(), tmp_path / "whole")
    out = tmp_path / "shared"
    fit(trainer(), out, observers=[At(7, lambda: held.add(name)), At(13, held.clear)])
    assert names_in(out) == set(FILES)
    assert (model_bytes(out), saved_step(out)) == (model_bytes(tmp_path / "whole"), 18)
    assert len((out / METRICS).read_text().splitlines()) == 1 + 3


def test_files_that_stay_open_lose_nothing(held, tmp_path, caplog):
    expected = fit(whole := trainer(), None)
    fit(trainer(), tmp_path, epochs=1)
    held.update(FILES)
    interrupt(trainer(), tmp_path, 14, resume=True)
    assert figures(fit(trainer(), tmp_path, resume=True)) == figures(expected)
    assert "resuming after step 14" in caplog.text
    assert newest(tmp_path / MODEL).name in caplog.text
    np.testing.assert_equal(gpuconv.load(tmp_path).state_dict(), whole.model.state_dict())
    assert len(newest(tmp_path / METRICS).read_text().splitlines()) == 1 + 3
    assert len(names_in(tmp_path)) == 2 * len(FILES)
    with pytest.raises(gpuconv.Error, match="Close any program that has it open"):
        whole.model.save(tmp_path / CHECKPOINT)

    held.clear()
    fit(trainer(), tmp_path, resume=True)
    assert (names_in(tmp_path), saved_step(tmp_path)) == (set(FILES), 18)


def test_a_stand_in_that_is_opened_too_never_passes_for_the_newest(held, tmp_path):
    path = tmp_path / METRICS

    def write(text):
        def into(target):
            with replacing(target) as file:
                file.write(text.encode())

        publish(path, into)
        assert newest(path).read_text() == text

    write("1")
    held.add(METRICS)
    write("2")
    held.clear()
    held.add(newest(path).name)
    write("3")
    held.clear()
    write("4")
    assert names_in(tmp_path) == {METRICS}
