"""The comparison must be able to fail, and the references must stay independent of the engine."""

import ast
import math
from pathlib import Path

import numpy as np
import pytest

from gpuconv import nn, reference
from gpuconv.reference import layers
from gpuconv.reference.arrays import failures, relative_error, relative_errors
from gpuconv.reference.case import Case
from gpuconv.reference.cases import CASES, chain, conv, maxout, norm, relu
from gpuconv.reference.tape import Tensor


def test_error_is_relative_l2():
    assert relative_error([3.0, 4.5], [3.0, 4.0]) == pytest.approx(0.1)
    assert relative_error([0.0], [0.0]) == 0


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([1.0, np.nan], [1.0, 1.0]), ([np.inf], [np.inf]), ([1.0], [1.0, 1.0]), ([1e-9], [0.0])],
    ids=["nan", "infinite", "broadcastable shape", "zero expected"],
)
def test_incomparable_results_have_infinite_error(actual, expected):
    assert relative_error(actual, expected) == math.inf


def test_wrong_missing_and_extra_results_fail():
    actual = {"close": 1.00005, "wrong": 1.0002, "extra": 1.0}
    expected = {"close": 1.0, "wrong": 1.0, "missing": 1.0}
    assert failures(relative_errors(actual, expected)).keys() == {"wrong", "missing", "extra"}


def test_case_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)


def test_only_the_runners_import_the_engine():
    def leaves_the_package(node):
        if isinstance(node, ast.ImportFrom):
            return node.level > 1 or (node.module or "").startswith("gpuconv")
        return isinstance(node, ast.Import) and any(name.name.startswith("gpuconv") for name in node.names)

    importers = [
        path.name
        for path in Path(reference.__file__).parent.glob("*.py")
        if any(map(leaves_the_package, ast.walk(ast.parse(path.read_text()))))
    ]
    assert sorted(importers) == ["check.py", "survey.py"]


def values(*numbers):
    return lambda rng, shape: np.reshape(numbers, shape)


@pytest.mark.parametrize(
    ("case", "is_steady"),
    [
        (Case("clear", relu, (1, 3), draw=values(1, -1, 0.01)), True),
        (Case("just above zero", relu, (1, 3), draw=values(1, -1, 1e-5)), False),
        (Case("just below zero", relu, (1, 3), draw=values(1, -1, -1e-5)), False),
        (Case("first by a hair", maxout(2), (1, 2), draw=values(1.00001, 1)), False),
        (Case("second by a hair", maxout(2), (1, 2), draw=values(1, 1.00001)), False),
        (
            Case("a tie that reroutes nothing", chain(relu, maxout(2)), (1, 4), draw=values(-1, -2, 1, 2)),
            True,
        ),
        (Case("a gradient that cancels", chain(conv(2, 2, 1), norm(2)), (2, 3, 3, 2)), False),
    ],
    ids=lambda it: getattr(it, "name", ""),
)
def test_a_case_that_rounding_could_upset_is_not_steady(case, is_steady):
    assert case.is_steady() == is_steady


def test_the_case_table_has_every_layer_and_loss():
    class Recorder:
        def __getattr__(self, name):
            used.add(name)
            return getattr(layers, name)

    # Dropout has a check of its own.
    used = {"Dropout", "Dropout2d", "DropPath"}
    for case in CASES:
        case.build(Recorder())(*(Tensor(x) for x in case.sample().inputs))
        if case.loss:
            case.loss(Recorder())
    public = {name: getattr(nn, name) for name in nn.__all__}
    wanted = {
        name for name, x in public.items() if getattr(x, "is_layer", False) or x.__module__.endswith("losses")
    }
    assert not wanted - used
