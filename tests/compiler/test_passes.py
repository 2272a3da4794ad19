"""What the passes leave of a graph. That the results are right is tested in tests/ops."""

import numpy as np

from gpuconv import Trainer, nn, optim
from gpuconv.compiler import Plan, compiling, differentiate
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.compiler.buffers import owners, pool
from gpuconv.compiler.fusion import fuse, prune
from gpuconv.compiler.lowering import lower
from gpuconv.gpu import open_device
from gpuconv.graph import Tensor
from gpuconv.nn.lowered import Lowered
from gpuconv.nn.pullback import pullback
from gpuconv.nn.samples import TensorSpec
from gpuconv.training.examples import BatchSpec


def traced(model, training=False):
    lowered = Lowered(model, [TensorSpec((8, 8, 4), False)], batch=2, training=training)
    return lowered.graph, lowered.outputs[0]


def fused(graph, outputs):
    return fuse(prune(graph.nodes, outputs, assign=False), outputs, open_device().target)


def kernels(graph, outputs):
    return ["+".join(it.op.name for it in node.with_epilogue()) for node in fused(graph, outputs)]


def test_pointwise_ops_ride_on_their_producers():
    graph, output = traced(nn.Sequential(nn.Normalize(1, 2), nn.MLPConv(4, (4, 4), 1)))
    assert kernels(graph, [output]) == ["Unpack+subtract+multiply", "Conv+add+relu", "Conv+add+relu"]


def test_gradients_that_nothing_needs_are_not_computed():
    model = nn.Sequential(nn.MLPConv(4, (4, 4, 4), 1))
    graph, output = traced(model, training=True)
    middle = graph.state(model[0][2].weight)
    gradients = differentiate(graph, output, Tensor(output.shape), [middle])
    backward = [name for name in kernels(graph, [gradients[middle]]) if "Gradient" in name]
    assert backward == ["DataGradient+relu_gradient", "WeightGradient"]


def test_a_bias_gradient_takes_no_sum_of_its_own(device):
    model = nn.Conv2d(4, 5, 3, stride=2)
    graph, output = traced(model, training=True)
    weights = [graph.state(model.weight), graph.state(model.bias)]
    gradients = differentiate(graph, output, Tensor(output.shape), weights)
    launches = Plan(graph, [gradients[x] for x in weights], device).launches
    on_a_gpu = ["Unpack", "ColumnSum", "ColumnSum (sum)", "WeightGradient"]
    in_software = ["Unpack", "WeightGradient", "Slice"]
    assert [it.name for it in launches] == (on_a_gpu if device.target.cooperates else in_software)
    x, upstream = np.ones((2, 8, 8, 4)), np.random.default_rng(0).integers(-9, 9, (2, 3, 3, 5))
    with compiling(poison=True):
        found = pullback(model, [x], upstream, device=device).parameters
    np.testing.assert_array_equal(found["bias"], upstream.sum((0, 1, 2)))
    np.testing.assert_array_equal(found["weight"].T, np.broadcast_to(found["bias"], (3, 3, 4, 5)))


def test_a_chain_of_any_length_needs_two_buffers():
    graph, output = traced(nn.MLPConv(4, [4] * 12, 1))
    nodes = fused(graph, [output])
    assert len(pool(lower(nodes, [output], open_device().target), [output], owners(nodes))) == 2


class Inception(nn.Module):
    def __init__(self):
        self.branches = [nn.MLPConv(4, (width,), 1) for width in (4, 8, 3)]

    def forward(self, x):
        first, *rest = (branch(x) for branch in self.branches)
        return nn.concat([first, nn.concat(rest)])


def test_parts_are_stored_straight_into_a_concatenation(device):
    model = Inception()
    graph, output = traced(model)
    assert "Concat" not in [launch.node.op.name for launch in Plan(graph, [output], device).launches]
    x, upstream = (np.random.default_rng(0).standard_normal((2, 8, 8, width)) for width in (4, 15))
    upstream = upstream.round()  # The biases' gradients are then exact in any order of summation.
    with compiling(poison=True):
        in_place = pullback(model, [x], upstream, device=device)
    with compiling(fuse=False):
        np.testing.assert_equal(in_place, pullback(model, [x], upstream, device=device))


def test_work_on_fixed_weights_leaves_the_replayed_plan_but_follows_new_weights():
    model = nn.MLPConv(4, (4,), 3, batch_norm=True)
    graph, output = traced(model)
    x = np.random.default_rng(0).standard_normal((2, 8, 8, 4))
    with compiling(algorithm=Algorithm(1, 2)):
        launches = Plan(graph, [output], open_device()).launches
        assert [it.node.op.name for it in launches] == [
            "Unpack",
            "WinogradTransform",
            "Conv",
            "TransposedTransform",
        ]
        before = model.predict(x)
    model[0].weight.assign(2 * model[0].weight.numpy())
    model[1].weight.assign(3 * model[1].weight.numpy())
    np.testing.assert_allclose(model.predict(x), 6 * before, atol=1e-5)


def step_kernels(model, **options):
    trainer = Trainer(model, optim.SGD(0.1, 0.9), device=open_device(schedule="staged"), **options)
    program = trainer.compiled(
        "step", BatchSpec((TensorSpec((8, 8, 4), False),), (TensorSpec((), False),)), 64
    )
    return [launch.name for launch in program.compiled().launches]


def test_on_a_gpu_batch_norm_takes_its_sums_in_its_neighbours():
    names = step_kernels(nn.Sequential(nn.MLPConv(4, (8, 8), 1, batch_norm=True), nn.GlobalAvgPool()))
    assert names.count("Conv + Moments") == 2
    assert "DataGradient + relu_gradient + GradientTerms" in names
    assert not {"Moments", "GradientTerms"} & set(names)


def test_on_a_gpu_parameters_share_the_dispatches_that_clip_and_update_them():
    model = nn.Sequential(nn.MLPConv(4, (8, 8), 1, batch_norm=True), nn.GlobalAvgPool())
    names = step_kernels(model, clip_norm=1.0)
    assert [names.count(name) for name in ("sgd", "running", "SquareSums")] == [1, 1, 1]


def test_on_a_gpu_a_strided_data_gradient_is_one_dispatch():
    names = step_kernels(nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 3, stride=2), nn.GlobalAvgPool()))
    assert sum(name.startswith("DataGradient") for name in names) == 1
