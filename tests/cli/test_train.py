"""The options of `gpuconv train`, on a net small enough to compile at once."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import DivergedError, Error
from gpuconv.cli import app
from gpuconv.data import Dataset, Split, load_dataset
from gpuconv.models.fine_tuning import fine_tune, fine_tuning_job
from gpuconv.models.recipes import PUBLISHED
from gpuconv.training.folder import RunFolder

NET = """
layer { name: "data" type: "Data" top: "data" top: "label"
        transform_param { scale: 0.01 mean_value: 100 } data_param { batch_size: 4 } }
layer { name: "ip" type: "InnerProduct" bottom: "data" top: "ip"
        inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "ip" bottom: "label" top: "loss" }
"""
TRAIN = "train", "solver.prototxt", "--data", "photos"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("net.prototxt").write_text(NET)
    Path("solver.prototxt").write_text('net: "a/net.prototxt" base_lr: 0.05 lr_policy: "fixed" max_iter: 12')
    rng = np.random.default_rng(0)
    for name, shade in ("dark", 0), ("light", 150):
        Path("photos", name).mkdir(parents=True)
        for number in range(10):
            Image.fromarray(rng.integers(shade, shade + 50, (4, 4, 3), "u1")).save(
                f"photos/{name}/{number}.png"
            )

    def run(*arguments):
        app([*map(str, arguments), "--json"], standalone_mode=False)
        printed = capsys.readouterr().out
        return printed and json.loads(printed)

    return run


def test_a_solvers_model_needs_no_flags_afterwards(run):
    trained = run(*TRAIN)
    assert (trained["step"], trained["test_accuracy"]) == (12, 1)
    assert run("eval", trained["model"], "--data", "photos")["accuracy"] == 1
    assert (
        run("predict", trained["model"], "photos/light/0.png", "--top", 1)[0]["classes"][0]["label"]
        == "light"
    )


def test_resume_finds_the_run_of_the_same_command(run, monkeypatch):
    def interrupt(self, run, metrics):
        if run.trainer.steps == 6:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "stepped", interrupt)
        assert not run(*TRAIN, "--resume")
    run(*TRAIN, "--seed", 1)
    resumed, whole = run(*TRAIN, "--resume"), run(*TRAIN)
    assert [Path(it["model"]).parent.name for it in (resumed, whole)] == ["solver-1", "solver-3"]
    assert Path(resumed["model"]).read_bytes() == Path(whole["model"]).read_bytes()
    with pytest.raises(Error, match="the optimiser is"):
        run(*TRAIN, "--resume", "--lr", 0.5)
    with pytest.raises(Error, match="already holds a run"):
        run(*TRAIN, "--out", "runs/solver-2")


def test_resume_passes_over_a_run_that_diverged(run):
    run(*TRAIN, "--steps", 6)
    with pytest.raises(DivergedError, match="Lower the learning rate"):
        run(*TRAIN, "--lr", 1e38)
    assert Path(run(*TRAIN, "--resume")["model"]).parent.name == "solver-1"


def test_resume_tells_models_of_one_name_apart_by_their_weights(run):
    first, second = (("train", run(*TRAIN, "--seed", seed)["model"], "--data", "photos") for seed in (1, 2))
    folder = run(*first)["model"]
    assert run(*second)["model"] != folder
    assert run(*first, "--resume")["model"] == folder


@pytest.fixture
def fitted(monkeypatch):
    """The training and validation images of each call of `fit`, as sets of bytes."""
    calls, fit = [], gpuconv.Trainer.fit

    def watched(trainer, data, epochs, batch_size, validation, **options):
        calls.append([{image.tobytes() for image in split.images[:]} for split in (data, validation)])
        return fit(trainer, data, epochs, batch_size, validation, **options)

    monkeypatch.setattr(gpuconv.Trainer, "fit", watched)
    return calls


@pytest.mark.parametrize("option", [["--keep-best"], ["--patience", 2]], ids=str)
def test_an_epoch_is_chosen_by_a_part_of_the_training_images(run, fitted, option):
    run(*TRAIN)
    result = run(*TRAIN, *option)
    (whole, test), (train, validation) = fitted
    assert (train | validation, len(train), len(validation)) == (whole, len(whole) - 2, 2)
    assert not test & validation
    assert result["test_accuracy"] == run("eval", result["model"], "--data", "photos")["accuracy"]


def test_python_chooses_by_the_training_images_too(run, fitted):
    images = np.random.default_rng(0).integers(256, size=(50, 4, 4, 3), dtype="u1")
    labels = np.arange(50) % 2
    data = Dataset(
        "noise", Split(images[:40], labels[:40]), Split(images[40:], labels[40:]), ("dark", "light")
    )
    model = gpuconv.load(run(*TRAIN)["model"])
    fine_tune(model, data, epochs=1, progress=False)
    fine_tune(model, data, epochs=1, progress=False, keep_best=True)
    job = fine_tuning_job(model, data).changed(epochs=1)
    job.fit(job.trainer(), progress=False, patience=1)
    _, (whole, _), *chosen = fitted
    assert [(train | validation, len(validation)) for train, validation in chosen] == [(whole, 4)] * 2


def test_choosing_an_epoch_needs_only_two_images_of_a_class(run):
    np.savez("plain.npz", x_train=np.zeros((8, 4, 4, 3), "u1"), y_train=np.arange(8) % 2)
    assert run(*TRAIN[:3], "plain.npz", "--keep-best")["test_accuracy"] is None
    np.savez("few.npz", x_train=np.zeros((2, 4, 4, 3), "u1"), y_train=np.arange(2))
    with pytest.raises(Error, match="leaves none to choose an epoch by"):
        run(*TRAIN[:3], "few.npz", "--keep-best")


def test_a_resumed_run_keeps_the_split_that_it_began_with(run, fitted):
    run(*TRAIN, "--epochs", 1, "--patience", 5, "--out", "held")
    assert run(*TRAIN, "--epochs", 2, "--resume", "--out", "held")["test_accuracy"] is not None
    run(*TRAIN, "--epochs", 1, "--out", "whole")
    # Its test images now judge the epochs, so they give no test figure.
    assert run(*TRAIN, "--epochs", 2, "--patience", 5, "--resume", "--out", "whole")["test_accuracy"] is None
    assert fitted[0] == fitted[1] != fitted[2] == fitted[3]


@pytest.mark.slow
def test_a_run_with_a_recipes_published_settings_is_resumed_with_them(run):
    job = PUBLISHED["nin-mnist"].job(load_dataset("photos", size=(8, 8), channels=3)).changed(steps=2)
    job.fit(job.trainer(), out="runs/nin-mnist-1", settings={"seed": 0}, progress=False)
    result = run("train", "nin-mnist", "--data", "photos", "--input", "8x8x3", "--steps", 2, "--resume")
    np.testing.assert_equal(gpuconv.load(result["model"]).state_dict(), job.model.state_dict())


def test_a_size_that_was_guessed_is_blamed(run):
    run(*TRAIN, "--out", "first")
    model = gpuconv.load("first/model.safetensors")
    model.input_shapes = None
    images = np.zeros((8, 5, 5, 3), "u1")
    with pytest.raises(Error, match="no --input was given, so pictures are 5x5"):
        fine_tune(model, Dataset("noise", Split(images, np.arange(8) % 2), None, ("dark", "light")))


def test_early_stopping_reports_the_epoch_that_it_keeps(run):
    result = run(*TRAIN, "--epochs", 50, "--lr", 0, "--patience", 2, "--keep-best", "--out", "still")
    assert result["epoch"] == 1
    assert len(Path("still/metrics.csv").read_text().splitlines()) == 1 + 3


def test_fine_tuning_with_every_option(run):
    options = "--augment flip --class-weights balanced --clip-norm 1 --accumulate 2 --batch-size 4 --epochs 2"
    result = run("train", run(*TRAIN)["model"], "--data", "photos", *options.split(), "--tensorboard")
    assert (result["step"], result["test_accuracy"]) == (4, 1)
    assert list(Path(result["model"]).parent.rglob("*tfevents*"))


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (TRAIN[:2], "needs --data"),
        ((*TRAIN, "--augment", "spin"), "crop,flip"),
        ((*TRAIN, "--class-weights", "1,2,3"), "3 values"),
        ((*TRAIN, "--class-weights", "even"), "'balanced'"),
        ((*TRAIN, "--freeze", "ip"), "nothing to train"),
        ((*TRAIN, "--input", "4x4x3"), "CxHxW"),
        ((*TRAIN, "--preprocess", "whiten"), "a scale of its own"),
        (("train", "demo", "--preprocess", "whiten"), "for Caffe solvers"),
        (("train", "demo", "--mean", 3), "is a recipe"),
        (("train", "nin-cifar10", "--data", "photos", "--input", "224x224x3"), "too large to whiten"),
    ],
)
def test_a_mistake_is_named(run, arguments, phrase):
    with pytest.raises(Error, match=phrase):
        run(*arguments)
    assert not list(Path().glob("runs/*/*"))
