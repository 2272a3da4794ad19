"""GPUCONV_TEST_GRAPHS sets how many seeds run. The half that is in evaluation mode also runs `predict`.

Every other seed gets the kernels for GPUs, unless GPUCONV_SCHEDULE forces one kind.
"""

import os
from random import Random

import pytest

from gpuconv.compiler import compiling
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.gpu import open_device
from gpuconv.reference.arrays import failures
from gpuconv.reference.check import check
from gpuconv.reference.random_graphs import random_graph

# Layers this small would seldom get a transform unless it is forced.
ALGORITHMS = [None] * 6 + [Algorithm(1, 4), Algorithm(1, 6), Algorithm(2, 2), Algorithm(4, 4)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUCONV_TEST_GRAPHS", "8"))))
def test_values_and_gradients_match_the_references(seed):
    rng = Random(f"options-{seed}")
    device = open_device(schedule=os.environ.get("GPUCONV_SCHEDULE", ["direct", "staged"][seed % 2]))
    case = random_graph(seed, products=rng.choice((1, 2, 2)))
    # Poison changes a shader's text, so a quarter of the graphs run the very shaders that a user gets.
    with compiling(algorithm=rng.choice(ALGORITHMS), fuse=rng.random() < 0.9, poison=rng.random() < 0.75):
        assert not failures(check(case, device))
