import json

import pytest
from typer.testing import CliRunner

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
    monkeypatch.setattr(survey, "checks", lambda it: [each for each in checks(it) if each.name in names])
    done = CliRunner().invoke(app, ["check"])
    [failure] = [line for line in done.stdout.splitlines() if "FAILED" in line]
    assert failure.startswith(name)
    assert detail in failure
    assert "1 of 2 checks agree" in done.stdout
    assert done.exit_code == 1
