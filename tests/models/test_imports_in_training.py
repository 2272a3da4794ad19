"""What a file says of its softmax and its batch norm, against what training it needs."""

import numpy as np
import pytest

import gpuconv
from gpuconv import Trainer, nn, optim
from gpuconv.data import Dataset, Split
from gpuconv.models.fine_tuning import fine_tune
from tests.files.onnx.conftest import onnx_file  # noqa: F401
from tests.files.test_caffe import data, dense, layer, load  # noqa: F401

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 4), np.float32)
Y = np.arange(8) % 3
W = RANDOM.standard_normal((3, 4), np.float32)


def assert_trains_on_the_scores(model, x=X):
    powers = np.exp(X.astype(float) @ W.T)
    probabilities = powers / powers.sum(1, keepdims=True)
    trainer = Trainer(model, optim.SGD(0.1))
    assert trainer.evaluate(x, Y).loss == pytest.approx(-np.log(probabilities[range(8), Y]).mean(), rel=1e-5)
    [gradient] = (array for array in trainer.gradients(x, Y).values() if array.size == W.size)
    np.testing.assert_allclose(gradient.reshape(3, 4), (probabilities - np.eye(3)[Y]).T @ X / 8, atol=1e-5)
    np.testing.assert_allclose(model.predict(x).reshape(8, 3), probabilities, atol=1e-5)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Softmax(s)",
        "p = Softmax(s) q = Identity(p) y = Flatten(q)",
        "m = ReduceMax<axes=[1]>(s) c = Sub(s, m) e = Exp(c) t = ReduceSum<axes=[1]>(e) y = Div(e, t)",
    ],
    ids=["plain", "reshaped", "spelled out"],
)
def test_cross_entropy_takes_the_scores_behind_an_onnx_files_softmax(onnx_file, ending, tmp_path):  # noqa: F811
    body = f"s = Gemm<transB=1>(x, w, b) {ending}"
    model = gpuconv.load(onnx_file("(float[N,4] x) => (float[N,3] y)", body, 11, w=W, b=np.zeros(3)))
    assert_trains_on_the_scores(model)
    model.save(tmp_path / "saved.safetensors")
    assert_trains_on_the_scores(nn.Sequential(gpuconv.load(tmp_path / "saved.safetensors"), nn.Identity()))


def test_cross_entropy_takes_the_scores_behind_a_caffe_nets_softmax_of_maps(load):  # noqa: F811
    maps = layer(
        "c", "Convolution", "x", "convolution_param { num_output: 3 kernel_size: 1 bias_term: false }"
    )
    model = load(data(4, 1, 1) + maps + layer("p", "Softmax", "c"), {"c": [W.reshape(3, 4, 1, 1)]})
    assert_trains_on_the_scores(model, X.reshape(8, 4, 1, 1))


def test_other_losses_and_other_softmaxes_get_the_probabilities(onnx_file):  # noqa: F811
    loaded = gpuconv.load(onnx_file("(float[N,4] x) => (float[N,4] y)", "y = Softmax(x)"))
    probabilities = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    squares = Trainer(loaded, optim.SGD(0.1), nn.mse_loss).evaluate(X, X).loss
    assert squares == pytest.approx(np.mean((probabilities - X) ** 2), rel=1e-5)
    twice = np.log(np.exp(probabilities).sum(1)) - probabilities[range(8), Y]
    assert Trainer(nn.Softmax(), optim.SGD(0.1)).evaluate(X, Y).loss == pytest.approx(twice.mean(), rel=1e-5)


IMAGES = RANDOM.integers(100, 200, size=(64, 2, 2, 1), dtype=np.uint8)
GREYS = Dataset("greys", Split(IMAGES, np.arange(64) % 2), None, ("a", "b"))


def assert_has_the_new_statistics(model):
    state = {name.rpartition(".")[2]: array for name, array in model.state_dict().items()}
    assert state["running_mean"] == pytest.approx(IMAGES.mean(), rel=0.03)
    assert state["running_var"] == pytest.approx(IMAGES.var(), rel=0.1)


@pytest.mark.parametrize("momentum", [0.999, 1.0])
def test_an_onnx_files_slow_batch_norm_takes_the_new_datas_statistics(onnx_file, momentum):  # noqa: F811
    body = f"n = BatchNormalization<momentum={momentum}>(x, g, o, m, v) f = Flatten(n) y = Gemm(f, w, b)"
    weights = {"g": [1.0], "o": [0.0], "m": [0.0], "v": [1.0], "w": (4, 2), "b": (2,)}
    model = gpuconv.load(onnx_file("(float[N,1,2,2] x) => (float[N,2] y)", body, **weights))
    Trainer(model, optim.SGD(0.01)).fit(
        (IMAGES.reshape(64, 1, 2, 2), GREYS.train.labels), 10, 16, progress=False
    )
    assert_has_the_new_statistics(model)


@pytest.mark.parametrize("options", [{"momentum": 0}, {"momentum": 0.001, "weight_total": 1000}], ids=str)
def test_fine_tuning_gives_any_slow_batch_norm_the_new_datas_statistics(options):
    model = nn.Sequential(nn.BatchNorm2d(1, **options), nn.Flatten(), nn.Linear(4, 2))
    assert_has_the_new_statistics(fine_tune(model, GREYS, batch_size=16, progress=False))


@pytest.mark.parametrize(
    ("total", "fraction"), [(None, 0.999), (0, 0.999), (2.5, 0.999), (999, 0.999), (3, 0.5), (3, 1), (3, 0)]
)
def test_a_caffe_nets_statistics_move_as_caffes_do(load, total, fraction, tmp_path):  # noqa: F811
    sums = np.array([[1.0, 2, 3, 4], [4, 3, 2, 1]]) * (total or 0)
    norm = layer("n", "BatchNorm", "x", f"batch_norm_param {{ moving_average_fraction: {fraction} }}")
    weights = None if total is None else {"n": [*sums, [total]], "f": [W, np.zeros(3)]}
    load(data(4) + norm + dense("f", "n", "num_output: 3"), weights).save(tmp_path / "net.safetensors")
    model, total = gpuconv.load(tmp_path / "net.safetensors"), total or 0
    trainer = Trainer(model, optim.SGD(0.01))
    for step in range(5):
        x = (step + 1) * X + step
        trainer.step(x, Y)
        sums, total = fraction * sums + [x.mean(0), x.var(0, ddof=1)], fraction * total + 1
        state = model.state_dict()
        np.testing.assert_allclose([state["n.running_mean"], state["n.running_var"]], sums / total, rtol=1e-4)
