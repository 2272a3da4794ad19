"""Every recipe leaves chance on real images, in a short run. `pytest -s` prints the accuracies."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

import gpuconv
from gpuconv.cli import app
from gpuconv.data import Split, load_dataset
from gpuconv.images import ImageFormat
from gpuconv.models.feeding import resized
from gpuconv.models.recipes import RECIPES

DATA = Path(os.environ.get("GPUCONV_TEST_DATA", ""))
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (DATA / "mnist").is_dir(), reason="needs test data")]

# Chance is 10%. On 500 test images, 17% is five standard deviations above it.
LEAST = {"mnist": 0.2, "cifar10": 0.17}
# The data, the images' side, the steps and the seeds.
RUNS = {
    "nin-mnist": ("mnist", 28, 200, 5),
    "maxout-mnist": ("mnist", 28, 200, 5),
    "nin-cifar10": ("cifar10", 32, 200, 3),
    **dict.fromkeys(
        ("nin-cifar10-augmented", "nin-cifar100", "resnet9-cifar10", "maxout-cifar10"),
        ("cifar10", 16, 200, 1),
    ),
}
RUNS |= {name: ("mnist", 16, 100, 1) for name in RECIPES if name not in RUNS}


def marked(name, seed):
    is_quick = seed == 0 and name in {"nin-mnist", "maxout-mnist", "nin-small", "demo"}
    return pytest.param(name, seed, marks=[] if is_quick else pytest.mark.long)


@pytest.mark.parametrize(
    ("name", "seed"), [marked(name, seed) for name, (*_, seeds) in RUNS.items() for seed in range(seeds)]
)
def test_a_recipe_learns_in_a_few_small_steps(name, seed):
    source, side, steps, _ = RUNS[name]
    data = load_dataset(DATA / source)
    data = replace(data, test=Split(data.test.images[:500], data.test.labels[:500]))
    data = resized(data, (side, side, data.test.images.shape[-1]), ImageFormat())
    gpuconv.manual_seed(seed)
    job = RECIPES[name].job(data).changed(steps=steps, batch_size=16)
    accuracy = job.fit(job.trainer(), progress=False, tune=False)[-1].validation_accuracy
    print(f"{name}, seed {seed}: {accuracy:.1%}")
    assert accuracy > LEAST[source]


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "source", "least"),
    [
        ("nin-mnist --epochs 1", "mnist", 0.96),
        ("maxout-mnist --steps 150", "mnist", 0.8),
        ("all-cnn-c --steps 80", "cifar10", 0.17),
    ],
)
def test_a_shortened_command_learns(command, source, least, tmp_path, capsys):
    options = "--data", DATA / source, "--out", tmp_path, "--no-tune", "--json"
    app(["train", *command.split(), *map(str, options)], standalone_mode=False)
    accuracy = json.loads(capsys.readouterr().out)["test_accuracy"]
    print(f"{command}: {accuracy:.2%}")
    assert accuracy >= least
