"""The commands, run as a user runs them."""

import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from gpuconv import nn


def gpuconv(*arguments, cwd=None):
    command = [sys.executable, "-m", "gpuconv", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)


def result(*arguments, cwd=None):
    done = gpuconv(*arguments, "--json", cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def linear(tmp_path):
    model = nn.Sequential(
        {"scale": nn.Normalize(73, 90), "flat": nn.Flatten(), "[b]\x1b[2J": nn.Linear(784, 10)}
    )
    model.save(tmp_path / "linear.safetensors")
    return tmp_path / "linear.safetensors"


def test_bare_train_repeats_bit_for_bit_in_new_folders(tmp_path):
    first, second = (result("train", "--steps", 2, cwd=tmp_path) for _ in range(2))
    assert first["model"] != second["model"]
    assert (tmp_path / first["model"]).read_bytes() == (tmp_path / second["model"]).read_bytes()


def test_train_a_file_then_eval(linear, tmp_path):
    trained = result("train", linear, "--data", "sample", "--epochs", 2, "--out", tmp_path / "run")
    assert trained["validation_accuracy"] > 0.7
    report = result("eval", trained["model"], "--data", "sample")
    assert report["accuracy"] == pytest.approx(trained["validation_accuracy"])
    assert sum(row[i] for i, row in enumerate(report["confusion"])) == round(500 * report["accuracy"])
    assert report["classes"][9]["name"] == "Ankle boot"
    assert "Ankle boot" in gpuconv("eval", trained["model"], "--data", "sample").stdout


def test_summary_shows_names_as_text(linear):
    shown = gpuconv("summary", linear, "--input", "28x28x1").stdout
    assert "[b]\\x1b[2J" in shown
    assert "7,850 parameters" in shown


def test_profile(linear):
    kernels = result("profile", linear, "--input", "28x28x1", "--batch-size", 4)["kernels"]
    assert any(it["kernel"].startswith("WeightGradient") and it["gflops"] for it in kernels)


def test_profile_and_tune_in_16_bits(linear):
    arguments = linear, "--input", "28x28x1", "--batch-size", 4, "--half"
    assert result("profile", *arguments)["milliseconds"] > 0
    assert result("tune", *arguments)["findings"]


def test_version():
    assert gpuconv("--version").stdout == f"gpuconv {version('gpuconv')}\n"


def test_devices():
    assert result("devices")[0].keys() == {"index", "name", "backend", "kind", "driver"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nin-smal"], "nin-small"),
        (["train", "nin-cifar10", "--data", "nowhere"], "nowhere"),
        (["train", "--device", "abacus"], "matches no adapter"),
        (["eval", "gone.safetensors", "--data", "sample"], "gone.safetensors"),
        (["eval", "nin-small", "--data", "sample"], "gpuconv train nin-small"),
        (["summary", "nin-small", "--input", "big"], "32x32x3"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, arguments, message):
    done = gpuconv(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())
