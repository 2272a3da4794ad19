"""No photo that a model was trained on is scored as a test photo."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.cli import app
from gpuconv.data import load_dataset
from gpuconv.models.fine_tuning import fine_tuning_job
from gpuconv.models.heads import with_new_head
from gpuconv.models.rewiring import graph_copy

SHAPE = 4, 4, 3


@pytest.fixture
def pets(tmp_path):
    """Each photo is known by its file's name. The bytes are the same with any release of any library."""
    for number in range(20):
        path = tmp_path / "pets" / ("cat", "dog")[number % 2] / f"{number}.ppm"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"P6 4 4 255\n" + bytes((number * 11 + place) % 256 for place in range(48)))
    return tmp_path / "pets"


def trainer():
    model = nn.Sequential(nn.Normalize(0, 255), nn.Flatten(), nn.Linear(48, 2))
    model.class_names = ["cat", "dog"]
    return Trainer(model, optim.SGD(0.01))


def trained(data):
    (made := trainer()).fit(data, progress=False)
    return made.model


def names(files):
    return {Path(file).stem for file in files}


@pytest.fixture
def evaluate(tmp_path):
    """The report on a model that gets every photo wrong, so that its mistakes name all that were scored."""

    def run(model, data, *options, file="model.safetensors"):
        model = with_new_head(graph_copy(model), 3)
        model.load_state_dict({"2.weight": np.zeros((3, 48)), "2.bias": [0, 0, 1]})
        model.class_names = ["cat", "dog", "fox"]
        model.save(tmp_path / file)
        done = CliRunner().invoke(
            app, ["eval", str(tmp_path / file), "--data", str(data), "--json", *options]
        )
        if done.exception:
            raise done.exception
        report = json.loads(done.stdout)
        return report | {"scored": names(mistake["file"] for mistake in report["worst_mistakes"])}

    return run


def retag(path):
    """The same pixels in another file, with a turn in its metadata."""
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "a caption"
    Image.fromarray(np.array(Image.open(path))).save(path.with_suffix(".png"), exif=exif)
    path.unlink()


def retouch(path):
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")


@pytest.mark.parametrize(
    ("hold_out", "edit", "file"),
    [
        (0.2, retag, "a.safetensors"),
        (0.2, retouch, "a.onnx"),
        (0.1, str, "a.onnx"),
        (0.5, str, "a.safetensors"),
    ],
)
def test_eval_scores_just_the_photos_that_were_held_out(pets, evaluate, hold_out, edit, file):
    dataset = load_dataset(pets, hold_out=hold_out)
    model = trained(dataset.train)
    for path in list(pets.glob("*/*")):
        edit(path)
    report = evaluate(model, pets, file=file)
    assert report["scored"] == names(pets.glob("*/*")) - names(dataset.files["train"])
    assert (report["samples"], report["trained_on"]) == (20 * hold_out, 20 - 20 * hold_out)


@pytest.mark.parametrize(("as_arrays", "cause"), [(False, "all 20 of these"), (True, "trained on arrays")])
def test_eval_refuses_where_no_photo_is_known_to_be_held_out(pets, evaluate, as_arrays, cause):
    images, labels = load_dataset(pets, hold_out=0).train
    model = trained((images[:] if as_arrays else images, labels))
    with pytest.raises(gpuconv.Error, match=cause):
        evaluate(model, pets)
    assert evaluate(model, pets, "--all")["samples"] == 20


def test_pictures_in_two_splits_are_counted_and_kept_out_of_the_score(pets, evaluate, tmp_path):
    root = tmp_path / "split"
    shutil.copytree(pets, root / "train")
    shutil.copytree(pets, root / "val")
    for path in list(root.glob("val/*/*")):
        if int(path.stem) < 3:
            (root / "train" / path.parent.name / path.name).unlink()
        retag(path)
    dataset = load_dataset(root)
    assert (names(dataset.files["test"]), len(dataset.repeated)) == ({"0", "1", "2"}, 17)
    untrained = trainer().model
    untrained.input_shapes = [SHAPE]
    for model in trained(dataset.train), untrained:
        report = evaluate(model, root)
        assert (report["scored"], len(report["repeated"])) == ({"0", "1", "2"}, 17)
    shutil.copytree(pets, root / "train", dirs_exist_ok=True)
    with pytest.raises(gpuconv.Error, match="none is left to score"):
        evaluate(untrained, root)


def test_a_second_run_is_not_tested_on_the_first_runs_photos(pets):
    first = load_dataset(pets, hold_out=0.1)
    job = fine_tuning_job(trained(first.train), pets)
    assert names(job.dataset.files["test"]) == names(first.files["test"])
    wanted = [np.array(Image.open(file)) for file in job.dataset.files["test"]]
    np.testing.assert_array_equal(job.dataset.test.images[:], wanted)


def with_copies(pets):
    for path in list(pets.glob("*/?.ppm")):
        path.with_stem(f"copy {path.stem}").write_bytes(path.read_bytes().replace(b"P6", b"P6 #copy\n", 1))
    return load_dataset(pets)


def test_a_run_from_before_models_recorded_their_photos_resumes(pets, tmp_path):
    """The checkpoint is of the first epoch of this run, by release 0.1.0. It is never regenerated."""
    dataset = with_copies(pets)
    assert dataset.repeated
    run = tmp_path / "run"
    shutil.copytree(Path(__file__).with_name("released-photo-run"), run)
    resumed = trainer()
    resumed.fit(dataset.train, 2, validation=dataset.test, out=run, resume=True, progress=False)
    assert resumed.history[0].loss == 0.7096924185752869
    assert gpuconv.load(run).seen_photos.among(dataset.train.images.photo_digests).all()
