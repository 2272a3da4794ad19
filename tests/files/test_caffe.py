"""Caffe files written here, byte by byte, and OpenCV as the oracle."""

import re

import numpy as np
import pytest

import gpuconv
from gpuconv import Error, Trainer, optim
from gpuconv.files.caffe.solver import locate
from gpuconv.images import ImageFormat, MeanImage


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def blob(array, shape=None):
    dims = b"".join(map(varint, shape or np.shape(array)))
    return field(7, field(1, dims)) + field(5, np.asarray(array, "<f4").tobytes())


def caffemodel(weights):
    return b"".join(
        field(100, field(1, name.encode()) + b"".join(field(7, blob(it)) for it in arrays))
        for name, arrays in weights.items()
    )


def layer(name, kind, bottoms, options="", tops=None):
    wires = [f'bottom: "{it}"' for it in bottoms.split()] + [f'top: "{it}"' for it in (tops or name).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(wires)} {options} }}\n'


def data(*shape):
    return 'input: "x" input_shape { ' + " ".join(f"dim: {size}" for size in (1, *shape)) + " }\n"


def conv(name, bottom, options, kind="Convolution", extra=""):
    return layer(name, kind, bottom, f"convolution_param {{ {options} }} {extra}")


def dense(name, bottom, options, extra=""):
    return layer(name, "InnerProduct", bottom, f"inner_product_param {{ {options} }} {extra}")


def pool(options, bottom="x"):
    return layer("p", "Pooling", bottom, f"pooling_param {{ {options} }}")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture
def load(tmp_path):
    def from_text(text, weights=None):
        (tmp_path / "net.prototxt").write_bytes(text if isinstance(text, bytes) else text.encode())
        if weights is not None:
            contents = weights if isinstance(weights, bytes) else caffemodel(weights)
            (tmp_path / "net.caffemodel").write_bytes(contents)
        return gpuconv.load(
            tmp_path / "net.prototxt", None if weights is None else tmp_path / "net.caffemodel"
        )

    return from_text


STATISTICS = [normal(6), abs(normal(6, 2)[:, 0]) + 1, [2.5]]
NETS = {
    "convolutions": (
        conv("a", "x", "num_output: 4 kernel_h: 3 kernel_w: 2 pad_h: 1 pad_w: 0 stride: 2 group: 2")
        + layer("r", "ReLU", "a", "relu_param { negative_slope: 0.1 }", tops="a")
        + conv("b", "a", "num_output: 5 kernel_size: 3 pad: 2 dilation: 2 bias_term: false")
        + conv("c", "b", "num_output: 3 kernel_size: 4 stride: 2 pad: 1", "Deconvolution"),
        {
            "a": [normal(4, 3, 3, 2), normal(4)],
            "b": [normal(5, 4, 3, 3)],
            "c": [normal(5, 3, 4, 4), normal(3)],
        },
    ),
    "padded maximum": (pool("pool: MAX kernel_size: 3 stride: 2 pad: 1"), {}),
    "padded average": (pool("pool: AVE kernel_size: 3 stride: 2 pad: 1"), {}),
    "overhanging average": (pool("pool: AVE kernel_size: 3 stride: 2"), {}),
    "wide padding": (pool("pool: AVE kernel_size: 3 stride: 2 pad: 2"), {}),
    "global maximum": (pool("pool: MAX global_pooling: true"), {}),
    "global average": (pool("pool: AVE global_pooling: true") + layer("s", "Softmax", "p"), {}),
    "across channels": (layer("n", "LRN", "x", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.6 }"), {}),
    "within a channel": (
        layer("n", "LRN", "x", "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }"),
        {},
    ),
    "batch norm": (
        layer("n", "BatchNorm", "x", "batch_norm_param { eps: 0.01 }")
        + layer("s", "Scale", "n", "scale_param { bias_term: true }", tops="n")
        + layer("a", "PReLU", "n")
        + layer("t", "Scale", "a"),
        {"n": STATISTICS, "s": [normal(6), -normal(6)], "a": [normal(6)], "t": [normal(6)]},
    ),
    "maxout": (
        layer("s", "Slice", "x", "slice_param { slice_point: 2 slice_point: 4 }", tops="a b c")
        + layer("m", "Eltwise", "a b c", "eltwise_param { operation: MAX }")
        + layer("u", "Eltwise", "a m", "eltwise_param { coeff: -1 coeff: 0.5 }")
        + layer("t", "TanH", "b")
        + layer("v", "Eltwise", "t u", "eltwise_param { operation: PROD }")
        + layer("j", "Concat", "v m c"),
        {},
    ),
    "other axes": (
        layer("s", "Slice", "x", "slice_param { axis: 2 }", tops="a b")
        + layer("j", "Concat", "b a", "concat_param { axis: 3 }")
        + layer("w", "Power", "j", "power_param { power: 2 scale: 0.5 shift: 1 }")
        + layer("o", "Softmax", "w"),
        {},
    ),
    "squeeze and excite": (
        pool("pool: AVE global_pooling: true")
        + dense("d", "p", "num_output: 6")
        + layer("g", "Sigmoid", "d")
        + layer("s", "Scale", "x g", "scale_param { axis: 0 }"),
        {"d": [normal(6, 6), normal(6)]},
    ),
    "reshapes": (
        layer("r", "Reshape", "x", "reshape_param { shape { dim: 0 dim: 3 dim: -1 dim: 0 } }")
        + pool("kernel_size: 2 stride: 2", "r")
        + layer("f", "Flatten", "p")
        + layer("o", "Dropout", "f", tops="f")
        + dense("d", "f", "num_output: 5"),
        {"d": [normal(5, 96), normal(5)]},
    ),
}


@pytest.mark.parametrize("name", NETS)
def test_layers_match_opencv(load, tmp_path, name):
    cv2 = pytest.importorskip("cv2")
    text, weights = NETS[name]
    model, x = load(data(6, 8, 7) + text, weights or None), normal(2, 6, 8, 7)
    oracle = cv2.dnn.readNetFromCaffe(*map(str, sorted(tmp_path.glob("net.*"), reverse=True)))
    oracle.setInput(x)
    expected = oracle.forward()
    np.testing.assert_allclose(
        model.predict(x), expected, rtol=1e-4, atol=1e-5 * abs(expected).max(), strict=True
    )


@pytest.mark.parametrize(("option", "size"), [("", 57), ("round_mode: FLOOR", 56), ("ceil_mode: false", 56)])
def test_pooling_rounds_up_unless_told(load, option, size):
    model = load(data(1, 112, 112) + pool(f"kernel_size: 3 stride: 2 pad: 1 {option}"))
    np.testing.assert_array_equal(
        model.predict(-np.ones((1, 1, 112, 112))), -np.ones((1, 1, size, size), np.float32), strict=True
    )


def test_pooling_skips_the_overhang_and_windows_that_start_in_the_padding(load):
    row = load(data(1, 1, 5) + pool("pool: AVE kernel_h: 1 kernel_w: 2 stride_h: 1 stride_w: 2"))
    assert row.predict(np.arange(1, 6).reshape(1, 1, 1, 5)).ravel().tolist() == [1.5, 3.5, 5]
    square = load(data(3, 2, 2) + pool("kernel_size: 3 stride: 3 pad: 1"))
    assert square.predict(np.ones((1, 3, 2, 2))).shape == (1, 3, 1, 1)


def test_lrn_adds_k_and_dense_weights_can_be_transposed(load):
    x = normal(2, 4, 1, 1)
    text = layer("n", "LRN", "x", "lrn_param { local_size: 1 alpha: 3 beta: 1 k: 2 }")
    model = load(
        data(4, 1, 1) + text + dense("d", "n", "num_output: 4 transpose: true bias_term: false"),
        {"d": [normal(4, 4)]},
    )
    np.testing.assert_allclose(model.predict(x), (x / (2 + 3 * x**2))[..., 0, 0] @ normal(4, 4), rtol=1e-5)


TRAIN_VAL = """
layers { name: "in" type: DATA top: "x" top: "label" include { phase: TRAIN }
         data_param { source: "a" backend: IMAGEDB } transform_param { mirror: true } }
layer { name: "in" type: "Data" top: "x" top: "label" include { phase: TEST }
        transform_param { scale: 0.5 mean_value: 10 } }
layers { name: "conv/1" type: CONVOLUTION bottom: "x" top: "c" blobs_lr: 1 blobs_lr: 2. weight_decay: 3
         weight_decay: 0 convolution_param { num_output: 4 kernel_size: 3
         weight_filler { type: "gaussian" std: 0.1 } bias_filler { value: 0.25 } } }
layer { name: "drop" type: "Dropout" bottom: "c" top: "c" include { phase: TRAIN } }
layer { name: "ip" type: "InnerProduct" bottom: "c" top: "ip" param { lr_mult: 0 } param { decay_mult: 0.5 }
        inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layers { name: "accuracy" type: ACCURACY bottom: "ip" bottom: "label" top: "top1" include: { phase: TEST } }
layers { name: "loss" type: SOFTMAX_LOSS bottom: "ip" bottom: "label" top: "loss" }
"""
TRAINED = {"conv/1": [normal(4, 2, 3, 3), normal(4)], "ip": [normal(3, 24), normal(3)]}


def test_a_train_val_file_takes_its_size_from_the_first_input(load, tmp_path):
    model, x = load(TRAIN_VAL), normal(2, 2, 4, 5)
    assert model.input_shapes is None
    with pytest.raises(Error, match="size"):
        model.save(tmp_path / "early.safetensors")
    scores = model.predict(x)
    assert (scores.shape, model.input_shapes) == ((2, 3), [(2, 4, 5)])
    assert (model.image_format.mean, model.image_format.scale) == ((10,), (0.5,))
    assert {name: (it.trainable, it.rate_scale, it.decay_scale) for name, it in model.named_parameters()} == {
        "conv/1.weight": (True, 1, 3),
        "conv/1.bias": (True, 2, 0),
        "ip.weight": (False, 1, 1),
        "ip.bias": (True, 1, 0.5),
    }
    assert "drop" in model.feature_maps(x)
    model.save(tmp_path / "net.safetensors")
    again = gpuconv.load(tmp_path / "net.safetensors")
    np.testing.assert_array_equal(again.predict(x), scores)
    assert (again.image_format, again.channels_first) == (model.image_format, True)


def test_weights_need_no_size(load):
    np.testing.assert_array_equal(load(TRAIN_VAL, TRAINED).state_dict()["ip.weight"], TRAINED["ip"][0])


def test_training_starts_from_the_fillers_and_spares_what_has_no_rate(load):
    model = load(TRAIN_VAL)
    trainer, x, y = Trainer(model, optim.SGD(lr=0.1)), normal(2, 2, 4, 5), [0, 2]
    assert trainer.gradients(x, y).keys() == {"conv/1.weight", "conv/1.bias", "ip.bias"}
    before = model.state_dict()
    assert (before["conv/1.bias"] == 0.25).all()
    trainer.step(x, y)
    changed = {name for name, array in model.state_dict().items() if (array != before[name]).any()}
    assert changed == {"conv/1.weight", "conv/1.bias", "ip.bias"}


@pytest.mark.parametrize(
    ("filler", "mean", "std"),
    [
        ('type: "gaussian" mean: 1 std: 0.5', 1, 0.5),
        ('type: "gaussian" sparse: 64', 0, 0.5),
        ('type: "uniform" min: 1 max: 3', 2, 3**-0.5),
        ('type: "xavier"', 0, 1 / 16),
        ('type: "msra" variance_norm: FAN_OUT', 0, (2 / 4096) ** 0.5),
        ('type: "positive_unitball"', 1 / 256, 3**-0.5 / 256),
        ('type: "bilinear"', 0.25, 0.1875),
    ],
)
def test_fillers(load, filler, mean, std):
    model = load(
        data(16, 4, 4) + conv("c", "x", f"num_output: 256 kernel_size: 4 weight_filler {{ {filler} }}")
    )
    weights = model.state_dict()["c.weight"]
    assert (weights.mean(), weights.std()) == pytest.approx((mean, std), abs=0.04 * std)


def test_named_parameters_are_shared(load):
    text = dense("a", "x", "num_output: 4", 'param { name: "w" }')
    parameters = dict(load(data(4) + text + text.replace('"a"', '"b"')).named_parameters())
    assert parameters["a.weight"] is parameters["b.weight"]
    assert parameters["a.bias"] is not parameters["b.bias"]


def test_several_inputs_and_outputs_keep_the_files_order(load):
    text = layer("in", "Input", "", "input_param { shape { dim: 9 dim: 4 } }", tops="b a label")
    text += layer("two", "Split", "a", tops="a1 a2") + layer("z", "Eltwise", "a1 b")
    text += layer("y", "ReLU", "a2") + layer("loss", "EuclideanLoss", "y label")
    z, y = load(text).predict(np.ones((1, 4)), [[-1, 0, 1, 2]])
    assert (z.tolist(), y.tolist()) == ([[0, 1, 2, 3]], [[0, 0, 1, 2]])


def test_the_mean_file_is_found_beside_the_definition(load, tmp_path):
    text = TRAIN_VAL.replace("mean_value: 10", r'crop_size: 3 mean_file: "C:\\old\\mean.binaryproto"')
    assert load(text).image_format.missing_mean == "mean.binaryproto"
    (tmp_path / "mean.binaryproto").write_bytes(blob(normal(1, 3, 4, 4)))
    model, mean = load(text), MeanImage.of(normal(1, 3, 4, 4)[0].transpose(1, 2, 0))
    assert model.image_format == ImageFormat("stretch", 0.75, "bilinear", None, mean, 0.5)
    assert model.input_shapes == [(3, 3, 3)]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: b"# caf\xe9\r" + text.replace("\n", "\r").encode(),
        lambda text: text.replace('"', "'").replace("{", "<").replace("}", ">;"),
        lambda text: text.replace("blobs_lr: 1 blobs_lr: 2.", "blobs_lr: [1.0f, 2e0]").replace("0.25", ".25"),
    ],
)
def test_other_spellings_give_the_same_model(load, change):
    x = normal(2, 2, 4, 5)
    np.testing.assert_array_equal(
        load(change(TRAIN_VAL), TRAINED).predict(x), load(TRAIN_VAL, TRAINED).predict(x)
    )


def test_all_that_is_unsupported_is_named_at_once(load):
    text = data(3, 8, 8) + "colour: 1\n" + layer("box", "PriorBox", "x", "prior_box_param { min_size: 3 }")
    text += conv("c", "x", "num_output: 2 kernel_size: 1 hole: 2 axis: 2") + pool("pool: STOCHASTIC")
    text += layer("py", "Python", "x", 'python_param { module: "os" }')
    with pytest.raises(Error) as caught:
        load(text)
    for pattern in (
        "colour is not",
        "'box': the type PriorBox",
        "'c':[^;]*hole",
        "axis is 2",
        "'p':[^;]*STOCH",
        "'py'",
    ):
        assert re.search(pattern, str(caught.value))


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (TRAIN_VAL[:-20], "cut short"),
        (TRAIN_VAL + "}", "line 14"),
        (TRAIN_VAL.replace('"ip"', "“ip”"), "line 10 .*straight quotes"),
        (TRAIN_VAL.encode("utf-16"), "UTF-16"),
        ("# nothing\n", "0 layers"),
        ("a {" * 1000, "nest"),
        ("#" * (5 << 20), "4 MiB"),
        ('net: "train.prototxt" base_lr: 0.1', "solver.*train.prototxt"),
        ('layers { layer { name: "a" type: "conv" } }', "upgrade_net_proto_text"),
        (data(4) + layer("r", "ReLU", "y"), "'r'.*'y'"),
        (data(4) + layer("r", "ReLU", "x x"), "'r'.*bottom"),
        (data(4) + layer("r", "ReLU", "x", "propagate_down: false"), "'r': propagate_down"),
        (data(4) + dense("d", "x", "num_output: 2 num_output: 3"), "'d'.*num_output is given 2 times"),
        (data(4) + dense("d", "x", ""), "'d'.*num_output"),
        (data(4) + dense("d", "x", "num_output: 4000000000"), "'d'.*limit"),
        (data(10**5, 10**5, 10**5) + layer("r", "ReLU", "x"), "limit"),
        (data(0, 4) + layer("r", "ReLU", "x"), "input 'x'"),
        (data(4) + conv("c", "x", "num_output: 2 kernel_size: 1"), "'c'"),
        (data(1, 4, 4) + conv("c", "x", "num_output: 2"), "'c'.*kernel"),
        (data(1, 4, 4) + conv("c", "x", "num_output: 2 kernel_size: 5"), "'c'.*does not fit"),
        (data(1, 4, 4) + pool("kernel_size: 1 stride: 2"), "'p'.*outside"),
        (data(4) + layer("j", "Concat", "x x", "concat_param { axis: 0 }"), "'j'.*axis"),
        (data(5) + layer("s", "Slice", "x", tops="a b"), "'s'.*5"),
        (data(4) + layer("r", "Reshape", "x", "reshape_param { shape { dim: -1 dim: 2 } }"), "'r'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 36 else "",
)
def test_a_bad_definition_names_its_cause(load, text, phrase):
    with pytest.raises(Error, match=f"net.prototxt: .*{phrase}"):
        load(text)


def test_many_weights_are_counted_before_any_is_made(load):
    text = "".join(
        dense(f"d{i}", "x", 'num_output: 30000 weight_filler { type: "xavier" }') for i in range(99)
    )
    with pytest.raises(Error, match="limit"):
        load(data(30_000) + text)


@pytest.mark.parametrize(
    ("weights", "phrase"),
    [
        (caffemodel(TRAINED)[:-9], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\x80\x02\x8a\nl\xfc\x9c", "pickle"),
        (b"", "empty"),
        (blob(normal(3, 4, 4)), "no layer's weights"),
        (field(100, field(1, b"ip") + field(7, blob([1], (10**6, 10**6)))), "'ip'.*declares"),
        ({"conv/1": TRAINED["conv/1"]}, "'ip'.*no weights"),
        ({**TRAINED, "ip": [normal(5, 24), normal(5)]}, r"'ip'.*\(5, 24\)"),
        ({**TRAINED, "ip": [normal(3, 24)]}, "'ip'.*1 array"),
        ({**TRAINED, "ip": [normal(3, 24), [0, 1, np.nan]]}, "'ip'.*NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights_name_their_cause(load, weights, phrase):
    with pytest.raises(Error, match=phrase):
        load(TRAIN_VAL, weights)


def norm(flag, extra=""):
    options = "" if flag is None else f"batch_norm_param {{ use_global_stats: {flag} }}"
    return layer("n", "BatchNorm", "x", f"{options} {extra}")


@pytest.mark.parametrize(
    ("layers", "keeps"),
    [
        (norm("true"), True),
        (norm(None, "phase: TEST"), True),
        (norm(None), False),
        (norm("false", "include { phase: TRAIN }") + norm("true", "include { phase: TEST }"), False),
    ],
    ids=["true", "pinned to the test phase", "unset", "true in the test phase alone"],
)
def test_batch_norm_trains_as_the_training_phase_says(load, layers, keeps):
    weights = {"n": [[2, 4], [8, 18], [2]], "s": [[1, 1]]}
    model, x = load(data(2) + layers + layer("s", "Scale", "n"), weights), normal(4, 2)
    mean, variance = (np.array([1, 2]), np.array([4, 9])) if keeps else (x.mean(0), x.var(0))
    trainer = Trainer(model, optim.SGD(lr=0.1), gpuconv.nn.mse_loss)
    loss = float(trainer.step(x, np.zeros_like(x)).loss)
    assert loss == pytest.approx(np.mean((x - mean) ** 2 / (variance + 1e-5)), rel=1e-4)
    assert (model.state_dict()["n.running_mean"].tolist() == [1, 2]) == keeps


def test_batch_norm_with_no_caffemodel_has_no_statistics_to_keep(load):
    assert not load(data(2) + norm("true"))["n"].running_mean.frozen


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("layers", "weights", "message"),
    [
        (conv("c", "x", f"num_output: {10**400} kernel_size: 1"), None, "num_output is too large"),
        (dense("d", "x", "num_output: 1 bias_filler { value: 1e39 }"), None, "value is too large"),
        (
            dense("d", "x", 'num_output: 1 bias_filler { type: "uniform" min: -3e38 max: 3e38 }'),
            None,
            "too large for float32",
        ),
        (norm(None), {"n": [[1], [1], [1e-45]]}, "too large for float32"),
    ],
    ids=["integer", "float", "filler", "statistics"],
)
def test_numbers_out_of_range(load, layers, weights, message):
    with pytest.raises(Error, match=message):
        load(data(1, 2, 2) + layers, weights)


def test_names_that_no_file_can_have(load, tmp_path):
    source = layer("x", "Data", "", f'transform_param {{ mean_file: "{"m" * 5000}" }}')
    assert load(source + layer("r", "ReLU", "x")).image_format.missing_mean == "m" * 5000
    assert locate("a\0b", tmp_path / "solver.prototxt") is None


@pytest.mark.filterwarnings("error")
def test_a_windows_path_with_lone_backslashes(load):
    source = layer("x", "Data", "", r'transform_param { mean_file: "C:\data\mean.binaryproto" }')
    assert load(source + layer("r", "ReLU", "x")).image_format.missing_mean == "mean.binaryproto"
