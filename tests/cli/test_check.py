import json

import numpy as np
import pytest
from typer.testing import CliRunner

from gpuconv import nn
from gpuconv.cli import app
from gpuconv.compiler import dispatch
from gpuconv.reference import survey
from gpuconv.reference.cases import TABLE


@pytest.mark.slow
def test_every_check_passes():
    done = CliRunner().invoke(app, ["check", "--json"])
    report = json.loads(done.stdout)
    assert [it for it in report["checks"] if not it["passed"]] == []
    assert {it["name"] for it in report["checks"]} > TABLE.keys()
    assert {it["schedule"] for it in report["checks"]} >= {"direct", "staged"}
    assert done.exit_code == 0


@pytest.mark.parametrize(
    ("name", "right", "wrong", "detail"),
    [
        ("avg-pool-padded-ceil", "sum / divisor_at", "1.001 * sum / divisor_at", "value"),
        ("augmentation", "contrasted * factors.x", "contrasted + factors.x", "pictures"),
        ("avg-pool-padded-ceil", "] = stored;", "+ 1] = stored;", "wrote past the end"),
        ("avg-pool-padded-ceil", "fn divisor_at", "fn misspelt", "rejected a shader"),
    ],
)
def test_a_broken_kernel_fails_and_the_rest_still_run(name, right, wrong, detail, monkeypatch):
    render, checks, names = dispatch.render, survey.checks, (name, "relu")

    def broken(*args, **named):
        source = render(*args, **named)
        return source.replace(right, wrong) if "divisor_at" in source or "LUMA" in source else source

    monkeypatch.setattr(dispatch, "render", broken)
    monkeypatch.setattr(
        survey, "checks", lambda *given: [each for each in checks(*given) if each.name in names]
    )
    done = CliRunner().invoke(app, ["check"])
    [failure] = [line for line in done.stdout.splitlines() if "FAILED" in line]
    assert failure.startswith(name)
    assert detail in failure
    assert "1 of 2 checks agree" in done.stdout
    assert done.exit_code == 1


@pytest.fixture
def model_file(tmp_path):
    model = nn.Sequential({"conv": nn.Conv2d(3, 4, 3), "relu": nn.ReLU(), "pool": nn.GlobalAvgPool()})
    model.predict(np.zeros((1, 6, 6, 3), np.float32))
    model.save(tmp_path / "model.safetensors")
    return str(tmp_path / "model.safetensors")


@pytest.mark.parametrize("options", [[], ["--half"]])
def test_a_models_own_kernels_pass_forward_and_backward(options, model_file):
    done = CliRunner().invoke(app, ["check", model_file, "--batch-size", "5", "--json", *options])
    report = json.loads(done.stdout)
    convolutions = {
        (each["plan"], each["kernel"].split()[0]) for each in report["checks"] if each["layer"] == "conv"
    }
    assert convolutions >= {("predict", "Conv"), ("train", "Conv"), ("train", "WeightGradient")}
    assert (report["failed"], done.exit_code) == (0, 0)


def test_a_kernel_that_is_wrong_at_one_batch_size_fails_there(model_file, monkeypatch):
    def broken(template, **variables):
        source = render(template, **variables)
        is_hit = "BIAS_ROW" in variables and variables["PIXELS"] == 5 * 4 * 4 and not variables["poisoned"]
        return source.replace("let clean = value;", "let clean = value.yxzw;") if is_hit else source

    render = dispatch.render
    monkeypatch.setattr(dispatch, "render", broken)
    assert CliRunner().invoke(app, ["check", model_file, "--batch-size", "4"]).exit_code == 0
    done = CliRunner().invoke(app, ["check", model_file, "--batch-size", "5"])
    [failure] = [line for line in done.stdout.splitlines() if "FAILED" in line]
    assert failure.split()[:3] == ["train", "conv", "WeightGradient"]
    assert done.exit_code == 1


def test_a_model_with_nothing_to_train_is_verified_forward(tmp_path):
    model = nn.MaxPool2d(2)
    model.predict(np.zeros((1, 6, 6, 3), np.float32))
    model.save(tmp_path / "pool.safetensors")
    done = CliRunner().invoke(app, ["check", str(tmp_path / "pool.safetensors")])
    assert "MaxPool" in done.stdout
    assert "no training step" in done.stderr
    assert done.exit_code == 0
