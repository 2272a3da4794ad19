"""Exported models, run by ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import gpuconv
from gpuconv import Error, nn
from gpuconv.images import ImageFormat
from gpuconv.reference.case import wired
from gpuconv.reference.cases import CASES

onnxruntime = pytest.importorskip("onnxruntime")

X = np.random.default_rng(0).standard_normal((3, 6, 7, 4), np.float32)
LAYERS = sorted(Path(__file__).with_name("released").glob("1/layers/*.safetensors"))


def run(path, *inputs):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {it.name: x for it, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_same(got, expected):
    for number, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        assert ours.shape == theirs.shape, number
        assert np.linalg.norm(ours - theirs) <= 1e-4 * np.linalg.norm(theirs), number


def assert_exported(model, inputs, path):
    expected = model.predict(*inputs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    model.save(path)
    assert_same(run(path, *inputs), expected)
    return expected


@pytest.mark.parametrize("case", [x for x in CASES if not x.loss], ids=lambda case: case.name)
def test_onnx_runtime_agrees_on_the_case_table_and_the_file_opens_again(tmp_path, case):
    model, sample = case.build(nn), case.sample()
    model.load_state_dict(sample.state)
    expected = assert_exported(model, sample.inputs, tmp_path / "model.onnx")
    assert_same([gpuconv.load(tmp_path / "model.onnx").predict(*sample.inputs)], expected)


@pytest.mark.parametrize("file", LAYERS, ids=lambda file: file.stem)
def test_onnx_runtime_agrees_on_what_only_files_hold(tmp_path, file):
    assert_exported(gpuconv.load(file), [X], tmp_path / "model.onnx")
    assert gpuconv.load(tmp_path / "model.onnx").input_shapes == [X.shape[1:]]


def test_a_parameter_of_ones_own_comes_back_as_one_that_trains(tmp_path):
    model = wired(
        nn, lambda m, x: x * m.gain + m.shift, gain=nn.Parameter(X[0, 0]), shift=nn.Parameter(X[1, 0, 0])
    )
    expected = assert_exported(model, [X], tmp_path / "model.onnx")
    again = gpuconv.load(tmp_path / "model.onnx")
    assert_same([again.predict(X)], expected)
    assert [parameter.trainable for parameter in again.parameters()] == [True, True]


def test_an_imported_caffe_net_stays_channels_first_with_no_transpose(tmp_path):
    (tmp_path / "net.prototxt").write_text("""
        input: "x" input_dim: [1, 6, 7, 4]
        layer { name: "input" type: "Convolution" bottom: "x" top: "c"
                convolution_param { num_output: 4 kernel_size: 2 weight_filler { type: "msra" } } }
        layer { name: "s" type: "Slice" bottom: "c" top: "a" top: "b" }
        layer { name: "m" type: "Eltwise" bottom: "a" bottom: "b" top: "m" eltwise_param { operation: MAX } }
        layer { name: "p" type: "Pooling" bottom: "m" top: "p"
                pooling_param { pool: AVE kernel_size: 3 stride: 2 } }
        layer { name: "output" type: "Softmax" bottom: "p" top: "o" }
    """)
    model = gpuconv.load(tmp_path / "net.prototxt")
    model.save(tmp_path / "net.onnx")
    assert_same(run(tmp_path / "net.onnx", X), [model.predict(X)])
    assert "Transpose" not in {node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node}


def test_names_and_preprocessing_come_back(tmp_path):
    model = nn.Sequential(nn.Normalize(1, 2), nn.MaxoutConv2d(4, 2, 3), nn.GlobalAvgPool())
    model.class_names, model.image_format = ["café", 'a "b"'], ImageFormat(channel_order="bgr", scale=0.5)
    expected = model.predict(X)
    model.save(tmp_path / "model.ONNX")
    metadata = {it.key: json.loads(it.value) for it in onnx.load(tmp_path / "model.ONNX").metadata_props}
    assert metadata["gpuconv.class_names"] == model.class_names
    again = gpuconv.load(tmp_path / "model.ONNX")
    assert (again.class_names, again.image_format) == (model.class_names, model.image_format)
    assert (again.input_shapes, again.channels_first) == ([(6, 7, 4)], False)
    assert_same([again.predict(X)], [expected])


def test_a_graph_with_no_batch_axis_keeps_its_shapes(tmp_path):
    ports = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3, 6]) for name in "aby"]
    nodes = [
        onnx.helper.make_node("Sub", ["a", "b"], ["d"]),
        onnx.helper.make_node("Softmax", ["d"], ["y"], axis=0),
    ]
    graph = onnx.helper.make_graph(nodes, "whole", ports[:2], ports[2:])
    original = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(original, tmp_path / "a.onnx")
    gpuconv.load(tmp_path / "a.onnx").save(tmp_path / "b.onnx")
    inputs = X[..., 0, 0].copy(), X[..., 1, 1].copy()
    assert_same(run(tmp_path / "b.onnx", *inputs), run(tmp_path / "a.onnx", *inputs))


def test_a_model_that_cannot_be_exported_leaves_the_old_file(tmp_path):
    model, path = nn.Linear(2, 2), tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(Error, match="size of the model's input"):
        model.save(path)
    model.input_shapes = [(2,)]
    model.bias.assign([0, np.nan])
    with pytest.raises(Error, match="'bias' holds NaN"):
        model.save(path)
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]
