"""Files that cannot be loaded, and inputs that do not suit a file."""

import contextlib
import random
import tracemalloc

import numpy as np
import onnx
import pytest

import gpuconv

IMAGE = "(float[N,3,8,8] x) => (float[] y)"


def refusal(path):
    with pytest.raises(gpuconv.Error) as caught:
        gpuconv.load(path)
    assert str(path) in str(caught.value)
    return str(caught.value)


def test_everything_unsupported_is_in_one_message(onnx_file):
    message = refusal(
        onnx_file(
            IMAGE,
            """[first] a = Sin(x)  [second] b = Sin(a)  [custom] c = com.example.Relu(b)
               [odd] d = Relu<slope=2>(c)
               [crop] e = Resize<coordinate_transformation_mode="tf_crop_and_resize">(d)
               [unpool] f, places = MaxPool<kernel_shape=[2,2]>(e)
               [volume] g = Conv<kernel_shape=[1,1,1]>(f, places)
               [computed] h = Conv(x, x)  y = Add(g, h)""",
        )
    )
    assert message.splitlines()[1:-1] == [
        "  operator Sin is not supported (nodes 'first', 'second')",
        "  operator com.example.Relu is not supported (node 'custom')",
        "  Relu: attribute 'slope' is not supported (node 'odd')",
        "  Resize: coordinate_transformation_mode='tf_crop_and_resize' is not supported (node 'crop')",
        "  MaxPool: output 'Indices' is not supported (node 'unpool')",
        "  Conv: windows of 3 dimensions are not supported (node 'volume')",
        "  Conv: the weight must be constant, not computed from the input (node 'computed')",
    ]


@pytest.mark.parametrize(
    ("body", "weights", "cause"),
    [
        ("y = Conv(x, w)", {"w": (4, 5, 3, 3)}, "5 channels"),
        ("y = Conv(x, w, b)", {"w": (4, 3, 3, 3), "b": (5,)}, "bias has shape (5,)"),
        ("y = Conv(x, w)", {"w": (4, 3, 9, 9)}, "does not fit"),
        ("y = Conv<strides=2>(x, w)", {"w": (4, 3, 3, 3)}, "'strides' has the wrong type"),
        ("y = Conv<strides=[0,0]>(x, w)", {"w": (4, 3, 3, 3)}, "stride must be"),
        ("y = Conv(x)", {}, "wrong number of inputs"),
        ("y = Conv(x, w)", {}, "nothing defines 'w'"),
        ("y = MaxPool(x)", {}, "'kernel_shape' is missing"),
        ("y = BatchNormalization<training_mode=1>(x, s, s, s, s)", {"s": (3,)}, "training_mode=1"),
        ("y = Add(x, b)", {"b": (3,)}, "do not broadcast"),
        ("y = Reshape(x, s)", {"s": [0, 7]}, "cannot be reshaped"),
        ("y = Cast<to=7>(x)", {}, "not a tensor of floats"),
        ("y = Range(x, x, x)", {}, "only on constants"),
        ("y = Gelu(x)", {}, "does not exist in opset 17"),
        ("y = Shape(x)", {}, "not a tensor of floats"),
        ("a = Relu(y)  y = Add(a, x)", {}, "cycle"),
        ("y = Relu(x)  y = Relu(x)", {}, "twice"),
    ],
)
def test_bad_graphs(onnx_file, body, weights, cause):
    assert cause in refusal(onnx_file(IMAGE, body, **weights))


def test_bad_declarations(onnx_file):
    assert "opset 6" in refusal(onnx_file(IMAGE, "y = Relu(x)", 6))
    assert "opset 999" in refusal(onnx_file(IMAGE, "y = Relu(x)", 999))
    assert "is string" in refusal(onnx_file("(string[1] x) => (string[] y)", "y = Identity(x)"))
    assert "no declared rank" in refusal(onnx_file("(float[] x) => (float[] y)", "y = Relu(x)"))
    assert "whole numbers" in refusal(
        onnx_file("(uint8[N,3] x) => (float[] y)", "a = Add(x, x)  y = Cast<to=1>(a)")
    )


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("c = ConstantOfShape(s)  y = Add(x, c)", {"s": [10**6, 10**6]}),
        ("c = Expand(one, s)  y = Add(x, c)", {"one": [1.0], "s": [10**6, 10**6]}),
        ("c = Tile(one, s)  y = Add(x, c)", {"one": [1.0], "s": [10**12]}),
        ("c = Range(a, b, a)  y = Add(x, c)", {"a": 1.0, "b": 1e12}),
        ("c = Mul(a, b)  y = Add(x, c)", {"a": (40_000, 1), "b": (40_000,)}),
        ("y = Resize(x, , s)", {"s": [1, 1, 1e8, 1]}),
        ("y = Pad(x, p)", {"p": [0, 0, 0, 0, 0, 0, 10**5, 10**5]}),
    ],
)
def test_huge_sizes_are_refused_before_they_are_allocated(onnx_file, body, weights):
    path = onnx_file(IMAGE, body, **weights)
    refusal(path)  # Imports are not what is measured.
    tracemalloc.start()
    try:
        assert "limit" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("size", "cause"), [(10**12, "above the limit"), (9, "does not fill"), (-8, "negative")]
)
def test_weights_that_misstate_their_shape(onnx_file, size, cause):
    def misstate(model):
        model.graph.initializer[0].dims[0] = size

    assert cause in refusal(onnx_file(IMAGE, "y = Add(x, b)", edit=misstate, b=(8,)))


def test_shape_arithmetic_that_doubles_at_each_step(onnx_file):
    steps = "  ".join(f"s{i + 1} = Add(s{i}, s{i})" for i in range(60))
    path = onnx_file("(float[N,W] x) => (float[] y)", f"s0 = Shape(x)  {steps}  y = Reshape(x, s60)")
    with pytest.raises(gpuconv.Error, match="reshape"):
        gpuconv.load(path).predict(np.ones((2, 3)))


def test_functions_that_double_at_each_level(onnx_file):
    def nest(model):
        for level in range(40):
            text = (
                f'<domain: "own"> F{level} (a) => (c) {{ b = own.F{level + 1}(a)  c = own.F{level + 1}(b) }}'
            )
            model.functions.append(onnx.parser.parse_function(text))

    assert "more nodes than the limit" in refusal(onnx_file(IMAGE, "y = own.F0(x)", edit=nest))


@pytest.fixture
def with_external_data(onnx_file, tmp_path):
    def write(**entries):
        def point(model):
            model.graph.initializer[0].ClearField("raw_data")
            model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
            for key, value in entries.items():
                model.graph.initializer[0].external_data.add(key=key, value=str(value))

        (tmp_path / "inner").mkdir(exist_ok=True)
        return onnx_file(IMAGE, "y = Add(x, b)", edit=point, b=(8,)).replace(tmp_path / "inner/model.onnx")

    return write


def test_external_data_outside_the_folder(with_external_data, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(32))
    assert "outside the model's folder" in refusal(with_external_data(location="../secret"))
    assert "outside the model's folder" in refusal(with_external_data(location=tmp_path / "secret"))


def test_external_data_through_a_link_out_of_the_folder(with_external_data, symlink, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(32))
    path = with_external_data(location="link")
    symlink(tmp_path / "inner/link", tmp_path / "secret")
    assert "outside the model's folder" in refusal(path)


def test_external_data_in_a_cache_of_links(with_external_data, symlink, tmp_path):
    symlink(tmp_path / "model-link.onnx", with_external_data(location="data"))
    (tmp_path / "inner/blob").write_bytes(np.arange(8, dtype="<f4").tobytes())
    (tmp_path / "snapshot").mkdir()
    symlink(tmp_path / "snapshot/data", tmp_path / "inner/blob")
    path = (tmp_path / "model-link.onnx").rename(tmp_path / "snapshot/model.onnx")
    assert gpuconv.load(path).state_dict()["y.weight"].ravel().tolist() == list(range(8))


def test_external_data_that_is_missing_or_wrong(with_external_data, tmp_path):
    assert "no such file" in refusal(with_external_data(location="data"))
    (tmp_path / "inner/data").write_bytes(bytes(40))
    assert "cut short" in refusal(with_external_data(location="data", offset=16))
    assert "does not fit its shape" in refusal(with_external_data(location="data", length=40))
    (tmp_path / "inner/data").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    assert "Git LFS pointer" in refusal(with_external_data(location="data"))


@pytest.fixture
def small_network(onnx_file):
    return onnx_file(
        "(float[N,3,H,8] x) => (float[] y)",
        """c = Conv<strides=[2,2], pads=[1,1,0,0]>(x, w)  s = Shape(c)  r = Resize(x, , , s)
           a, b = Split<axis=1>(r)  p = AveragePool<kernel_shape=[2,2]>(a)
           f = Reshape(p, flat)  y = Softmax(f)""",
        w=(2, 3, 1, 1),
        flat=[0, -1],
    )


def test_every_truncation_is_named(small_network):
    gpuconv.load(small_network)
    data = small_network.read_bytes()
    for size in range(1, len(data)):
        small_network.write_bytes(data[:size])
        assert "cut short" in refusal(small_network)


def test_damaged_bytes_never_give_a_traceback(small_network):
    data, rng, loaded = small_network.read_bytes(), random.Random(0), 0
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 1, 2, 3, 255, rng.randrange(256)])
        small_network.write_bytes(damaged)
        with contextlib.suppress(gpuconv.Error):
            loaded += bool(gpuconv.load(small_network))
    assert 0 < loaded < 1500


def test_names_cannot_drive_the_terminal(onnx_file):
    def rename(model):
        model.graph.node[0].name = model.graph.node[0].op_type = "\x1b[2J"

    assert "\x1b" not in refusal(onnx_file(IMAGE, "y = Relu(x)", edit=rename))


@pytest.mark.parametrize(
    ("shape", "remedy"),
    [
        ((1, 8, 8, 3), r"transpose\(0, 3, 1, 2\)"),
        ((3, 8, 8), r"x\[None\]"),
        ((1, 3, 9, 9), r"\(N, 3, 8, 8\).*Resize"),
    ],
)
def test_input_that_is_not_as_declared(onnx_file, shape, remedy):
    with pytest.raises(gpuconv.Error, match=remedy):
        gpuconv.load(onnx_file(IMAGE, "y = Relu(x)")).predict(np.zeros(shape))


@pytest.mark.parametrize("making", ["Expand(one, s)", "Reshape(one, s)", "ConstantOfShape(s)"])
def test_a_constant_of_too_many_axes(onnx_file, making):
    path = onnx_file(IMAGE, f"c = {making}  d = Neg(c)  y = Add(x, d)", one=[1.0], s=[1] * 48)
    assert "above the limit of" in refusal(path)


def test_axes_that_are_floats(onnx_file):
    path = onnx_file(IMAGE, "y = Unsqueeze(x, axes)", axes=np.float32([0.5]))
    assert "'axes' must hold whole numbers" in refusal(path)


def test_missing_names_of_which_one_is_not_utf8(onnx_file):
    path = onnx_file(IMAGE, "y = Add(absent, damaged)")
    path.write_bytes(path.read_bytes().replace(b"damaged", b"\xffamaged"))
    assert "nothing defines 'absent'" in refusal(path)
