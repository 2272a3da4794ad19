"""Imported models against ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.image_format import ImageFormat
from gpuconv.nn.lowered import lower_sample
from gpuconv.nn.summary import summarise
from gpuconv.nn.tracing import mixes_samples
from gpuconv.ops.shape import Rearrange
from gpuconv.reference.arrays import relative_error

onnxruntime = pytest.importorskip("onnxruntime")


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def oracle(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return session.run(None, {it.name: x for it, x in zip(session.get_inputs(), inputs, strict=True)})


def row_by_row(path, x):
    return [np.concatenate(rows) for rows in zip(*(oracle(path, row[None]) for row in x), strict=True)]


def assert_same(result, expected, tolerance=1e-4):
    assert isinstance(result, tuple) == (len(expected) > 1)
    for got, wanted in zip(result if isinstance(result, tuple) else [result], expected, strict=True):
        assert relative_error(got, wanted) <= tolerance


def matches(path, *inputs):
    model = gpuconv.load(path)
    assert_same(model.predict(*inputs), oracle(path, *inputs))
    return model


def moves(model):
    """The passes that only rearrange a map."""
    nodes = lower_sample(model).graph.nodes
    return sum(isinstance(node.op, Rearrange) and len(node.inputs[0].shape) == 4 for node in nodes)


def reloaded(model, folder):
    model.save(folder / "model.safetensors")
    return gpuconv.load(folder / "model.safetensors")


def real_file(name):
    if "GPUCONV_TEST_DATA" not in os.environ:
        pytest.skip("GPUCONV_TEST_DATA is not set")
    return Path(os.environ["GPUCONV_TEST_DATA"], "onnx", f"{name}.onnx")


@pytest.mark.parametrize(
    ("name", "shape", "channels_first"),
    [
        ("mnist_cntk", (1, 28, 28), True),
        ("mnist_keras", (28, 28, 1), False),
        ("cifar10_pytorch_winml", (3, 32, 32), True),
        pytest.param("ultraface_rfb320_pytorch", (3, 240, 320), True, marks=pytest.mark.slow),
    ],
)
def test_real_files(name, shape, channels_first, tmp_path):
    model, x = gpuconv.load(real_file(name)), random(2, *shape)
    expected = row_by_row(real_file(name), x)
    assert_same(model.predict(x), expected)
    assert model.channels_first == channels_first
    assert moves(model) <= 2 + 6 * ("ultraface" in name)
    assert_same(reloaded(model, tmp_path).predict(x), expected)
    assert sum(row.flops for row in summarise(model, model.input_shapes).layers) > 0


@pytest.mark.slow
def test_real_half_precision_file():
    path, x = real_file("squeezenet_fp16"), np.clip(120 + 60 * random(1, 3, 224, 224), 0, 255)
    assert_same(gpuconv.load(path).predict(x), oracle(path, x.astype(np.float16)), 1e-2)


def test_same_upper_pads_only_the_bottom_and_right(onnx_file):
    path = onnx_file(
        "(float[1,1,8,8] x) => (float[] y)",
        'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)',
        w=np.ones((1, 1, 3, 3)),
    )
    y = gpuconv.load(path).predict(np.ones((1, 1, 8, 8)))
    np.testing.assert_array_equal(y[0, 0], np.outer([3, 3, 3, 2], [3, 3, 3, 2]))


def test_pool_sizes_round_down_and_drop_a_window_in_the_padding(onnx_file):
    def shape(size, attributes):
        path = onnx_file(
            f"(float[1,3,{size},{size}] x) => (float[] y)",
            f"y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], {attributes}>(x)",
        )
        return summarise(gpuconv.load(path), [(3, size, size)]).layers[-1].shape

    assert shape(112, "strides=[2,2]") == (56, 56, 3)
    assert shape(2, "strides=[3,3], ceil_mode=1") == (1, 1, 3)


@pytest.fixture
def classifier(onnx_file):
    def write(batch="N", leading=-1):
        return onnx_file(
            f"(float[{batch},3,4,4] x) => (float[] y)",
            """[conv] c = Conv(x, w)
               [norm] n = BatchNormalization(c, gain, shift, mean, variance)
               r = Relu(n)  f = Reshape(r, flat)  m = MatMul(f, dense)
               [offset] y = Add(m, bias)""",
            **dict.fromkeys(["gain", "shift", "mean"], (4,)),
            w=(4, 3, 3, 3),
            variance=[0.5, 1.0, 1.5, 2.0],
            flat=[leading, 16],
            dense=(16, 3),
            bias=(3,),
        )

    return write


def test_symbolic_batch(classifier):
    model, x = gpuconv.load(classifier()), random(128, 3, 4, 4)
    [expected] = oracle(classifier(), x)
    for count in (1, 7, 128):
        assert_same(model.predict(x[:count]), [expected[:count]])


@pytest.mark.parametrize("baked", [1, 4])
def test_baked_batch_does_not_stop_others(classifier, baked):
    x = random(7, 3, 4, 4)
    expected = oracle(classifier(), x)
    assert_same(gpuconv.load(classifier(baked, baked)).predict(x), expected)


def test_batch_of_one_that_a_reshape_hides(onnx_file):
    path = onnx_file(
        "(float[1,2,6] x) => (float[] y)",
        "rows = Reshape(x, a)  s = Softmax<axis=0>(rows)  y = Reshape(s, b)",
        a=[-1, 4],
        b=[1, -1],
    )
    assert_same(gpuconv.load(path).predict(x := random(3, 2, 6)), row_by_row(path, x))


def test_fine_tuning(classifier, tmp_path):
    model = gpuconv.load(classifier(1, 1))
    assert model["norm"].describe().kind == "BatchNorm2d"
    before, x, labels = model.state_dict(), random(8, 3, 4, 4), np.arange(8) % 3
    trainer = Trainer(model, optim.SGD(lr=0.1), loss=nn.cross_entropy)
    losses = [float(trainer.step(x, labels).loss) for _ in range(20)]
    assert losses[-1] < losses[0] / 2
    assert {"conv.weight", "norm.running_var", "m.weight", "offset.weight"} < before.keys()
    assert all((array != before[name]).any() for name, array in model.state_dict().items())


def test_only_weights_are_trainable_and_shared_ones_are_tied(onnx_file):
    path = onnx_file(
        "(float[N,2,4,4] x) => (float[] y)",
        "centred = Sub(x, mean)  a = Conv(centred, w)  b = Conv(a, w)  y = Mul(b, gain)",
        mean=(2, 1, 1),
        w=(2, 2, 1, 1),
        gain=(2, 1, 1),
    )
    weights = dict(gpuconv.load(path).named_parameters())
    assert {name for name, it in weights.items() if it.trainable} == {"a.weight", "b.weight", "y.weight"}
    assert weights["a.weight"] is weights["b.weight"]


def test_free_image_size_survives_saving(onnx_file, tmp_path):
    path = onnx_file(
        "(float[N,3,H,W] x) => (float[] y, float[] rows)",
        """small = Conv<strides=[2,2], auto_pad="SAME_LOWER">(x, w)
           size = Shape(x)
           large = Resize<mode="linear">(small, , , size)
           y = Add(x, large)
           last = Transpose<perm=[0,2,3,1]>(small)
           batch = Slice(size, zero, one)
           target = Concat<axis=0>(batch, rest)
           rows = Reshape(last, target)""",
        w=(3, 3, 3, 3),
        zero=[0],
        one=[1],
        rest=[-1, 3],
    )
    model = reloaded(matches(path, random(2, 3, 6, 5)), tmp_path)
    assert model.is_batched
    assert_same(model.predict(x := random(1, 3, 4, 9)), oracle(path, x))
    assert model.channels_first


def test_transposes_cancel_in_a_channels_last_file(onnx_file):
    path = onnx_file(
        "(uint8[N,H,W,3] x) => (float[] y)",
        """f = Cast<to=1>(x)
           a = Transpose<perm=[0,3,1,2]>(f)  b = Conv(a, w)  c = Transpose<perm=[0,2,3,1]>(b)
           d = Add(c, bias)  e = Transpose<perm=[0,3,1,2]>(d)
           g = MaxPool<kernel_shape=[2,2]>(e)  y = Transpose<perm=[0,2,3,1]>(g)""",
        w=(5, 3, 1, 1),
        bias=(5,),
    )
    model = matches(path, np.arange(72, dtype=np.uint8).reshape(2, 3, 4, 3))
    assert moves(model) == 0
    assert not model.channels_first


MIXING = {
    "mean": ("y = ReduceMean<axes=[0]>(x)", {}),
    "softmax": ("y = Softmax<axis=0>(x)", {}),
    "transpose": ("y = Transpose(x)", {}),
    "reverse": ("y = Slice(x, a, b, c, a)", {"a": [-1], "b": [-9999], "c": [0]}),
    "reshape": ("y = Reshape(x, a)", {"a": [3, -1]}),
    "gram": ("t = Transpose(x)  y = MatMul(t, x)", {}),
    "batch size": ("s = Shape<end=1>(x)  n = Cast<to=1>(s)  y = Div(x, n)", {}),
}


@pytest.mark.parametrize("name", MIXING)
def test_graph_that_mixes_samples_is_neither_chunked_nor_padded(onnx_file, name):
    body, weights = MIXING[name]
    model = matches(onnx_file("(float[N,3] x) => (float[] y)", body, **weights), random(601, 3))
    assert mixes_samples(model, [(3,)]) == (name != "transpose")


def test_whole_graph_with_a_convolution(onnx_file, tmp_path):
    path = onnx_file(
        "(float[N,2,3,3] x, float gain) => (float[] y)",
        """both = Concat<axis=0>(x, x)  maps = Conv(both, w)
           m = ReduceMax<keepdims=0>(maps)  y = Mul(m, gain)""",
        w=(4, 2, 2, 2),
    )
    inputs = random(3, 2, 3, 3), np.array(2, np.float32)
    model = reloaded(matches(path, *inputs), tmp_path)
    assert_same(model.predict(*inputs), oracle(path, *inputs))
    assert model.feature_maps(*inputs, layers="maps")["maps"].shape == (6, 2, 2, 4)
    with pytest.raises(gpuconv.Error, match="mixes the samples"):
        Trainer(model, optim.SGD(lr=0.1), loss=nn.mse_loss).step((inputs[0], np.ones((3, 1))), np.ones(3))


# Each follows a convolution, so that it meets data that is not in the order the file declares.
AFTER_A_CONVOLUTION = {
    "shuffle": (
        "a = Reshape(c, split)  b = Transpose<perm=[0,2,1,3,4]>(a)  y = Reshape(b, whole)",
        {"split": [0, 2, 4, 4, 6], "whole": [0, 8, 4, 6]},
    ),
    "excitation": (
        """p = GlobalAveragePool(c)  f = Flatten(p)  g = Gemm<transB=1>(f, d)
           u = Unsqueeze(g, axes)  y = Mul(c, u)""",
        {"d": (8, 8), "axes": [2, 3]},
    ),
    "depth to space": ('y = DepthToSpace<blocksize=2, mode="CRD">(c)', {}),
    "split and join": ("a, b = Split<axis=1>(c, parts)  y = Concat<axis=1>(b, x, a)", {"parts": [3, 5]}),
    "broadcast rows": ("a = PRelu(c, slope)  y = Sub(rows, a)", {"slope": (8, 1, 1), "rows": (4, 1)}),
    "pad and crop": ('y = Pad<mode="edge">(c, pads)', {"pads": [0, 1, 2, 0, 0, 0, 0, -1]}),
    "signal": (
        """s = ReduceMax<axes=[2], keepdims=0>(c)  t = ConvTranspose<strides=[2]>(s, k)
           y = LpPool<kernel_shape=[2], p=3>(t)""",
        {"k": (8, 3, 3)},
    ),
    "rows times a matrix": ("y = MatMul(c, d)", {"d": (6, 5)}),
    "layer norm": ("t = Transpose<perm=[0,2,3,1]>(c)  y = LayerNormalization(t, g, g)", {"g": (8,)}),
    "dilated average": ("y = AveragePool<kernel_shape=[2,2], dilations=[2,2], pads=[1,0,0,1]>(c)", {}),
}


@pytest.mark.parametrize("sizes", ["4,6", "H,W"])
@pytest.mark.parametrize("name", AFTER_A_CONVOLUTION)
def test_operators_on_channels_last_data(onnx_file, name, sizes):
    body, weights = AFTER_A_CONVOLUTION[name]
    opset = 19 if name == "dilated average" else 17
    path = onnx_file(
        f"(float[N,3,{sizes}] x) => (float[] y)", f"c = Conv(x, w)  {body}", opset, w=(8, 3, 1, 1), **weights
    )
    assert matches(path, random(2, 3, 4, 6)).is_batched


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)"),
        (9, "y = Softmax(x)"),
        (9, "p = Pad<pads=[0,0,1,0,0,0,0,0], value=2.0>(x)  y = Clip<min=0.5>(p)"),
        (10, "y = Resize(x, scales)"),
    ],
)
def test_old_opsets(onnx_file, opset, body):
    path = onnx_file("(float[N,3,4,6] x) => (float[] y)", body, opset, scales=[1, 1, 0.6, 0.6])
    matches(path, random(2, 3, 4, 6))


def test_external_data_and_nodes_out_of_order(classifier, tmp_path):
    file, x = onnx.load(classifier()), random(1, 3, 4, 4)
    expected = oracle(classifier(), x)
    file.graph.node.reverse()
    onnx.save(file, tmp_path / "split.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert_same(gpuconv.load(tmp_path / "split.onnx").predict(x), expected)


def test_local_functions(onnx_file):
    def add_function(model):
        text = '<domain: "own", opset_import: ["" : 17]> Twice (a) => (b) { b = Add(a, a) }'
        model.functions.append(onnx.parser.parse_function(text))
        model.opset_import.add(domain="own", version=1)

    matches(onnx_file("(float[N,3] x) => (float[] y)", "y = own.Twice(x)", edit=add_function), random(2, 3))


def test_metadata(onnx_file):
    image_format = ImageFormat(channel_order="bgr")
    entries = {
        "gpuconv.class_names": '["a", "é"]',
        "gpuconv.image_format": json.dumps(image_format.to_json()),
    }
    model = gpuconv.load(
        onnx_file(
            "(float[N,2] x) => (float[] y)",
            "y = Relu(x)",
            edit=lambda it: onnx.helper.set_model_props(it, entries),
        )
    )
    assert (model.class_names, model.image_format) == (["a", "é"], image_format)


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [11, 13, 20])
def test_pytorch_export_with_free_sizes(opset, tmp_path):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional

    class UNet(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.down = torch.nn.Conv2d(3, 8, 3, 2, 1, padding_mode="reflect")
            self.norm = torch.nn.GroupNorm(2, 8)
            self.up = torch.nn.ConvTranspose2d(8, 4, 2, 2)
            self.head = torch.nn.Linear(8, 5)

        def forward(self, x):
            maps = functional.gelu(self.norm(self.down(functional.pad(x, (0, 0, 1, 0)))))
            n, c, h, w = maps.shape
            maps = maps.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, -1, h, w)
            left, right = maps.chunk(2, 1)
            up = self.up(torch.cat([right, functional.hardswish(left)], 1))
            up = functional.pad(up, (0, x.size(3) - up.size(3), 0, x.size(2) - up.size(2)))
            smooth = functional.interpolate(maps, x.shape[2:], mode="bilinear", align_corners=True)
            pooled = functional.adaptive_avg_pool2d(maps, 1).view(-1, 8) + maps.sum((2, 3)) / (h * w)
            return torch.cat([up, smooth, x], 1), self.head(pooled), functional.pixel_shuffle(maps, 2)

    path, free = tmp_path / "unet.onnx", {"x": {0: "n", 2: "h", 3: "w"}}
    torch.onnx.export(
        UNet().eval(),
        torch.zeros(1, 3, 8, 8),
        path,
        input_names=["x"],
        dynamic_axes=free,
        opset_version=opset,
        dynamo=False,
    )
    model = reloaded(matches(path, random(3, 3, 9, 7)), tmp_path)
    assert model.is_batched
    assert_same(model.predict(x := random(1, 3, 6, 12)), oracle(path, x))


@pytest.mark.parametrize("shape", ["N,2,3,4", "N,2,H,W"])
def test_a_constant_expands_to_free_sizes(onnx_file, shape):
    body = "s = Shape(x) e = Expand(token, s) y = Concat<axis=1>(e, x)"
    path, x = onnx_file(f"(float[{shape}] x) => (float[] y)", body, token=(2, 1, 1)), random(3, 2, 3, 4)
    model = gpuconv.load(path)
    assert model.is_batched
    assert_same(model.predict(x), oracle(path, x))
