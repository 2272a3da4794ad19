"""One job of two local MPI ranks goes through every scenario, because starting it is what takes time."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gpuconv
from gpuconv.gpu import Adapter
from gpuconv.training import checkpoint, ranks
from tests.training import job

MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
)


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    pytest.importorskip("mpi4py")
    if MPIEXEC is None:
        pytest.skip("there is no mpiexec")
    out = tmp_path_factory.mktemp("ranks")
    command = [MPIEXEC, "-n", "2", sys.executable, job.__file__, out, "ranks"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    assert (out / "bad-batch-0").exists(), result.stderr
    return out, result


def table(folder):
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    names = "step", "loss", "accuracy", "validation_loss", "validation_accuracy"
    return [[float(row[name]) for name in names] for row in rows]


@pytest.mark.usefixtures("_plain_curves")
def test_two_ranks_match_one_process(launched, tmp_path):
    out, _ = launched
    job.shared_runs(tmp_path)
    for name in "plain", "accumulated":
        alone, shared = (gpuconv.load(it / name).state_dict() for it in (tmp_path, out))
        for key, array in alone.items():
            np.testing.assert_allclose(shared[key], array, atol=1e-5, rtol=0)
        np.testing.assert_allclose(table(out / name), table(tmp_path / name), atol=1e-5)
    with np.load(tmp_path / "own.npz") as alone, np.load(out / "own.npz") as shared:
        for key, array in alone.items():
            np.testing.assert_allclose(shared[key], array, atol=1e-5, rtol=0)


def test_a_signal_to_one_rank_stops_all_and_they_resume_with_the_same_bits(launched):
    out, _ = launched
    assert {path.name for path in out.glob("resumed-*")} == {"resumed-0", "resumed-1"}
    whole, resumed = ((out / name / "model.safetensors").read_bytes() for name in ("whole", "stopped"))
    assert whole == resumed


def test_ranks_with_other_data_are_refused(launched):
    for rank in 0, 1:
        assert "rank 1 differs from rank 0: the data is" in (launched[0] / f"other-data-{rank}").read_text()


@pytest.mark.parametrize("use", ["shuffled", "shuffled-validation", "shuffled-step"])
def test_ranks_that_shuffle_differently_are_refused(launched, use):
    for rank in 0, 1:
        assert "rank 1 was given another batch than rank 0" in (launched[0] / f"{use}-{rank}").read_text()


def test_a_failure_reaches_the_other_rank_which_saves_the_last_whole_step(launched):
    assert "rank 1 failed: ZeroDivisionError" in (launched[0] / "bad-batch-0").read_text()
    assert checkpoint.read(launched[0] / "failed" / "checkpoint.safetensors").position.counters.steps == 3


def test_an_exit_ends_the_job(launched):
    _, result = launched
    assert result.returncode != 0
    assert "rank 1 has exited" in result.stderr


@pytest.mark.parametrize(
    ("second", "choice", "expected"),
    [
        ("discrete", None, ["A", "B", "A"]),
        ("integrated", None, ["A"] * 3),
        ("integrated", "B", ["B"] * 3),
        ("integrated", "1,0", ["1", "0", "1"]),
    ],
)
def test_ranks_take_turns_among_the_best_gpus(second, choice, expected, monkeypatch):
    listed = ("A", "Vulkan", "discrete"), ("A again", "D3D12", "discrete"), ("B", "Vulkan", second)
    adapters = [Adapter(0, *it, "", None) for it in (*listed, ("llvmpipe", "Vulkan", "software"))]
    monkeypatch.delenv("GPUCONV_DEVICE", raising=False)
    monkeypatch.setattr(ranks, "devices", lambda: adapters)
    monkeypatch.setattr(ranks, "open_device", lambda it, half=False: getattr(it, "name", it))
    for local_rank, name in enumerate(expected):
        monkeypatch.setattr(ranks, "_world", lambda rank=local_rank: SimpleNamespace(local_rank=rank))
        assert ranks.own_device(choice) == name


def test_a_launcher_without_mpi4py_gets_a_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(gpuconv.Error, match=r"2 ranks were started.*gpuconv\[mpi\]"):
        ranks._world.__wrapped__()
