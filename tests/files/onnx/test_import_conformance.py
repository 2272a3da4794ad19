"""ONNX's own node tests and light networks."""

import math
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import gpuconv
from gpuconv.files.onnx import translation
from gpuconv.reference.arrays import relative_error

pytestmark = pytest.mark.slow

CNN_OPERATORS = {
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool", "GlobalAveragePool", "GlobalMaxPool"),
    *(
        "GlobalLpPool",
        "BatchNormalization",
        "InstanceNormalization",
        "LRN",
        "Gemm",
        "MatMul",
        "Relu",
        "LeakyRelu",
    ),
    *("PRelu", "Elu", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip", "Exp", "Sqrt", "Pow"),
    *("Softmax", "LogSoftmax", "Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "ReduceMean", "ReduceMax"),
    *("Concat", "Split", "Slice", "Pad", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("DepthToSpace", "Resize", "Dropout", "Identity"),
}
# Each cause for which a node test may be refused, and those tests' names.
REFUSALS = {
    "an empty tensor": "empty|zero_size|allowzero_reordered|start_out_of_bounds",
    "training mode": "training",
    "an output that is not floats": "dropout.*mask|with_argmax|^test_(less|greater|equal)",
    "the outputs Mean and InvStdDev": "layer_normalization",
    "ONNX Runtime disagrees": "count_include_pad_is_1_ceil.*True|downsample_scales_(linear|cubic)_align",
    "not built": "convtranspose_3d|tf_crop_and_resize",
    "built only for sizes and constants": "reduce_prod|range_float",
}
NEEDS_CONSTANTS = "conv|batchnorm|instancenorm|constant_pad|resize.*scales"
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


def is_float32(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype == np.float32


@pytest.fixture(scope="module")
def cases():
    """The tests of one node whose first input is float32."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [
            case
            for case in collect_testcases(None)
            if len(case.model.graph.node) == 1 and any(map(is_float32, case.data_sets[0][0][:1]))
        ]


def outcome(case, folder, feed_all_floats):
    """ "passed", "refused", or what went wrong."""
    model, (inputs, expected) = onnx.ModelProto.FromString(case.model.SerializeToString()), case.data_sets[0]
    model.graph.node[0].name = "under test"
    fed = []
    for declared, value in zip(model.graph.input, inputs, strict=True):
        if not fed or (feed_all_floats and is_float32(value)):
            fed.append(value)
        else:
            tensor = (
                value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
            )
            model.graph.initializer.append(tensor)
            model.graph.initializer[-1].name = declared.name
    onnx.save(model, folder / "node.onnx")
    try:
        result = gpuconv.load(folder / "node.onnx").predict(*fed)
    except gpuconv.Error as error:
        return "refused" if re.search("'under test'|empty|not a tensor of floats", str(error)) else str(error)
    for got, wanted in zip(result if isinstance(result, tuple) else [result], expected, strict=True):
        if got.shape != wanted.shape or not np.allclose(got, wanted, case.rtol, 1e-6, equal_nan=True):
            return "wrong"
    return "passed"


def check(cases, kinds, folder, feed_all_floats=False):
    chosen = [case for case in cases if case.model.graph.node[0].op_type in kinds]
    results = {case.name: outcome(case, folder, feed_all_floats) for case in chosen}
    listed = "|".join([*REFUSALS.values(), *[NEEDS_CONSTANTS] * feed_all_floats])
    failed = {name: result for name, result in results.items() if result != "passed"}
    print(f"{len(results) - len(failed)} of {len(results)} pass")
    assert len(failed) < len(results)
    assert not {name: why for name, why in failed.items() if why != "refused" or not re.search(listed, name)}


def test_cnn_operators(cases, tmp_path):
    check(cases, CNN_OPERATORS, tmp_path)


def test_the_other_operators(cases, tmp_path):
    kinds = {kind for kind, operator in translation.OPERATORS.items() if operator.convert}
    check(cases, kinds - CNN_OPERATORS - {"Shape", "Size", "Cast", "CastLike"}, tmp_path)


def test_with_every_float_input_fed(cases, tmp_path):
    several = [case for case in cases if sum(map(is_float32, case.data_sets[0][0])) > 1]
    check(several, CNN_OPERATORS, tmp_path, feed_all_floats=True)


def with_random_weights(model):
    """The light networks fill their weights with one number, so all their classes get the same score."""
    graph, rng = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]].tolist()
        values = rng.random(shape, np.float32)
        is_filters = sum(size > 1 for size in shape) > 1
        fan_in = math.prod(shape[1:] if shape[0] > 1 else shape[-1:])
        weights = (2 * values - 1) * math.sqrt(6 / fan_in) if is_filters else 0.5 + values / 2
        graph.initializer.append(numpy_helper.from_array(weights, node.output[0]))
        graph.input.append(onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, shape))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        graph.node[-1].ClearField("attribute")
    return model


@pytest.mark.parametrize(
    "name",
    [
        *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet"),
        *("squeezenet", "vgg19", "zfnet512"),
    ],
)
def test_light_network(name, tmp_path):
    onnx.save(with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx")), path := tmp_path / "light.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    x = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    [expected] = session.run(None, {session.get_inputs()[0].name: x})
    model = gpuconv.load(path)
    path.unlink()
    assert model.is_batched
    assert expected.std() > 0.1 * np.abs(expected).mean()
    assert relative_error(model.predict(x), expected) < 1e-4
