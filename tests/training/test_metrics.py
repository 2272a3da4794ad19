"""Named metrics, and several targets."""

import csv

import numpy as np
import pytest

import gpuconv
from gpuconv import Error, Trainer, nn, optim

X = np.random.default_rng(0).standard_normal((22, 4), np.float32)
Y = X @ np.arange(8, dtype=np.float32).reshape(4, 2) / 8
METRICS = {"error": lambda out, y: (out - y).abs().mean(), "worst": lambda out, y: (out - y).abs().amax(1)}


def trainer(rate=0.05):
    gpuconv.manual_seed(0)
    return Trainer(nn.Linear(4, 2), optim.SGD(rate), nn.mse_loss, metrics=METRICS)


def test_a_step_and_an_evaluation_give_each_metric_over_the_real_samples():
    it = trainer()
    errors = np.abs(it.model.predict(X) - Y)
    score = it.evaluate(X, Y, batch_size=8)
    assert score.metrics == pytest.approx({"error": errors.mean(), "worst": errors.max(1).mean()}, rel=1e-5)
    step = it.step(X, Y)
    assert (float(step["error"]), step.accuracy) == (pytest.approx(errors.mean(), rel=1e-5), None)


def test_metrics_reach_the_progress_bar_the_table_and_the_curves(tmp_path, capsys):
    history = trainer().fit((X, Y), 3, 8, validation=(X, Y), out=tmp_path)
    assert "error" in "".join(capsys.readouterr())
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    for row, epoch in zip(rows, history, strict=True):
        assert float(row["error"]) == pytest.approx(epoch.metrics["error"], rel=1e-4)
        assert float(row["validation_error"]) == pytest.approx(epoch.validation_metrics["error"], rel=1e-4)
    assert (tmp_path / "curves.png").stat().st_size


@pytest.mark.parametrize(("criterion", "best"), [("min:error", min), ("max:error", max)])
def test_keep_best_follows_a_metric(criterion, best):
    it = trainer()
    history = it.fit((X, Y), 4, 8, validation=(X, Y), keep_best=criterion, progress=False)
    expected = best(epoch.validation_metrics["error"] for epoch in history)
    assert it.evaluate(X, Y, 8)["error"] == pytest.approx(expected, rel=1e-5)


def test_keep_best_refuses_a_metric_that_there_is_not_before_training():
    it = trainer()
    with pytest.raises(Error, match="'error'"):
        it.fit((X, Y), 1, 8, validation=(X, Y), keep_best="min:eror", progress=False)
    assert it.steps == 0


def test_a_run_with_metrics_resumes(tmp_path):
    options = {"validation": (X, Y), "progress": False, "resume": True}
    whole = trainer().fit((X, Y), 3, 8, out=tmp_path / "whole", **options)
    trainer().fit((X, Y), 1, 8, out=tmp_path / "parts", **options)
    parts = trainer().fit((X, Y), 3, 8, out=tmp_path / "parts", **options)
    assert [epoch.validation_metrics for epoch in parts] == [epoch.validation_metrics for epoch in whole]


def test_fit_takes_several_targets():
    def loss(out, y):
        return nn.mse_loss(out[:, :2], y[0]) + nn.cross_entropy(out[:, 2:], y[1])

    it = Trainer(nn.Linear(4, 4), optim.Adam(0.1), loss)
    first, *_, last = it.fit((X, (Y, (X[:, 0] > 0).astype(int))), 30, 8, progress=False)
    assert last.loss < first.loss / 10
    assert last.accuracy > 0.9


def test_a_name_that_a_spreadsheet_would_run_is_refused():
    with pytest.raises(Error, match="must start with a letter"):
        Trainer(nn.Linear(4, 2), optim.SGD(0.1), metrics={"=1+1": nn.l1_loss})
