"""Files written by each released format version. They are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.files.native import FORMAT_VERSION

VERSIONS = [Path(__file__).with_name("released") / str(version) for version in range(1, FORMAT_VERSION + 1)]
X = (np.arange(8 * 6 * 6 * 3) ** 2 % 251).astype(np.uint8).reshape(8, 6, 6, 3)


def trainer():
    model = nn.Sequential(
        nn.Normalize(125, 70),
        nn.MLPConv(3, (4,), 3, batch_norm=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16, 3),
    )
    model.class_names = ["a", "b", "c"]
    return Trainer(model, optim.SGD(lr=0.05, momentum=0.9))


def fit(it, folder, epochs):
    return it.fit((X, np.arange(8) % 3), epochs, out=folder, resume=True, progress=False)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_the_model_opens_and_the_run_resumes(folder, tmp_path):
    outputs = np.load(folder / "outputs.npz")
    for name in "model", "checkpoint":
        model = gpuconv.load(folder / f"{name}.safetensors")
        assert list(model.class_names) == ["a", "b", "c"]
        np.testing.assert_allclose(model.predict(X), outputs["saved"], atol=1e-5)

    shutil.copy(folder / "checkpoint.safetensors", tmp_path)
    fit(it := trainer(), tmp_path, epochs=2)
    np.testing.assert_allclose(it.model.predict(X), outputs["resumed"], atol=1e-5)


@pytest.mark.parametrize("file", sorted(VERSIONS[0].glob("layers/*.safetensors")), ids=lambda file: file.stem)
def test_every_kind_of_layer_of_version_1_opens_whole_and_saves_again(file, tmp_path):
    outputs, stored = np.load(file.with_name("outputs.npz")), safetensors.numpy.load_file(file)
    gpuconv.load(file).save(tmp_path / file.name)
    for model in map(gpuconv.load, (file, tmp_path / file.name)):
        results = model.predict(outputs[f"{file.stem}/x"])
        for number, result in enumerate(results if isinstance(results, tuple) else [results]):
            np.testing.assert_allclose(result, outputs[f"{file.stem}/y{number}"], rtol=1e-4, atol=1e-5)
        np.testing.assert_equal(model.state_dict(), stored)


def test_an_import_of_version_1_that_declares_no_pixel_scale_asks_for_it():
    assert gpuconv.load(VERSIONS[0] / "layers/onnx.safetensors").image_format.scale is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run, _: run["counters"].update(steps=-(10**7)), "such numbers"),
        (lambda run, _: run["counters"].update(batches=2**32), "such counters"),
        (lambda run, _: run["counters"].update(loss_scale=[1, 1e39]), "such loss scales"),
        (lambda run, _: run.update(first_epoch=5), "such counts of epochs"),
        (lambda run, _: run["tally"].update(batches=1), "such sums"),
        (lambda run, _: run["curves"].update(stride=0), "such curves"),
        (lambda _, arrays: arrays.update({"training/best/x": np.ones(1)}), "best epoch are not its model's"),
    ],
)
def test_a_checkpoint_that_no_run_can_have_written(tmp_path, change, message):
    with safetensors.safe_open(source := VERSIONS[-1] / "checkpoint.safetensors", "np") as stored:
        header, arrays = json.loads(stored.metadata()["gpuconv"]), safetensors.numpy.load_file(source)
    change(header["training"], arrays)
    safetensors.numpy.save_file(arrays, tmp_path / source.name, {"gpuconv": json.dumps(header)})
    with pytest.raises(gpuconv.Error, match=message):
        fit(trainer(), tmp_path, epochs=2)
