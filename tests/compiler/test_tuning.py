import itertools

import numpy as np
import pytest

from gpuconv import nn, tuning
from gpuconv.compiler import Plan, compiling
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.compiler.tuned import Findings
from gpuconv.gpu import open_device
from gpuconv.nn.lowered import Lowered
from gpuconv.nn.samples import TensorSpec
from gpuconv.ops.tiles import tiles_for


@pytest.fixture(autouse=True)
def _each_candidate_seems_faster(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(tuning, "seconds_per_run", lambda *_: 0.5 ** next(clock))


def plan(kernel=(1, 1)):
    lowered = Lowered(nn.Conv2d(4, 16, kernel, bias=False), [TensorSpec((8, 8, 4), False)])
    return Plan(lowered.graph, [lowered.outputs[0]], open_device())


def tile_of(it):
    return it.launches[-1].node.op.tile


def test_later_plans_use_the_winner():
    [finding] = tuning.tune_tiles(plan())
    assert not finding.rejected
    assert finding.after != finding.before
    assert tile_of(plan()) == finding.after
    assert not list(tuning.tune_tiles(plan()))


def test_a_candidate_with_wrong_output_never_wins(monkeypatch):
    read, calls = Plan.read, itertools.count()
    monkeypatch.setattr(Plan, "read", lambda self, x: read(self, x) + np.float32(next(calls) > 0))
    [finding] = tuning.tune_tiles(plan())
    assert finding.after == finding.before
    assert len(finding.rejected) == min(len(tiles_for(open_device().target, False, False)), 8) - 1


def test_nothing_is_tried_after_the_deadline():
    assert not list(tuning.tune_tiles(plan(), deadline=0))


def test_a_pinned_algorithm_overrides_the_tuned_one():
    before = {problem.key: it for problem, it in plan((1, 3)).algorithms.items()}
    [finding] = tuning.tune_algorithms(plan((1, 3)))
    assert list(plan((1, 3)).algorithms.values()) == [finding.after] == [Algorithm(1, 6)]
    with compiling(algorithms=before):
        assert list(plan((1, 3)).algorithms.values()) == [Algorithm()]


@pytest.mark.parametrize("damage", [b"", b"\xff\x00", b"[1]", b'{"KEY": [0, 0, 0, 0, 0]}', b'{"KEY": null}'])
def test_a_damaged_cache_is_ignored(damage):
    findings = Findings(open_device())
    findings.path.parent.mkdir()
    key = tuning.product_key(plan().launches[-1].node)
    findings.path.write_bytes(damage.replace(b"KEY", key.encode()))
    assert tile_of(plan()) is None
