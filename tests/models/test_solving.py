"""Caffe solvers, against Caffe's arithmetic written out in NumPy for a net of one dense layer."""

import math
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import gpuconv
from gpuconv import Error
from gpuconv.augment import Crop, Flip
from gpuconv.files.caffe.solver import read_solver
from gpuconv.gpu import open_device
from gpuconv.images import model_input
from gpuconv.models.solving import SolverFiles
from gpuconv.reference.arrays import TOLERANCE, relative_error

DATA = Path(os.environ.get("GPUCONV_TEST_DATA", ""))
SOLVER = 'net: "net.prototxt"\nbase_lr: 0.1\nlr_policy: "fixed"\nmax_iter: 3\n'
SCALED = "scale: 0.01 mean_value: 100"
SOFTMAX = 'type: "SoftmaxWithLoss"'
IMAGES = np.random.default_rng(0).integers(256, size=(24, 4, 4, 1), dtype=np.uint8)
LABELS = np.arange(24) % 3


def net(transform=SCALED, loss=SOFTMAX, extra="", outputs=3):
    return f"""
    layer {{ name: "data" type: "Data" top: "data" top: "label" include {{ phase: TRAIN }}
             transform_param {{ {transform} }} data_param {{ source: "gone" batch_size: 4 }} }}
    layer {{ name: "ip" type: "InnerProduct" bottom: "data" top: "ip"
             param {{ lr_mult: 1 }} param {{ lr_mult: 2 decay_mult: 0 }}
             inner_product_param {{ num_output: {outputs} weight_filler {{ type: "xavier" }} }} }}
    {extra}
    layer {{ name: "loss" bottom: "ip" bottom: "label" top: "loss" {loss} }}"""


@pytest.fixture
def job(tmp_path):
    np.savez(tmp_path / "data.npz", x_train=IMAGES, y_train=LABELS)

    def make(solver=SOLVER, definition=None, preprocess=None, weights=None):
        (tmp_path / "net.prototxt").write_text(definition or net())
        (tmp_path / "solver.prototxt").write_bytes(solver if isinstance(solver, bytes) else solver.encode())
        files = SolverFiles(tmp_path / "solver.prototxt", weights)
        return files.job(*files.load(str(tmp_path / "data.npz")), open_device(), preprocess)

    return make


def gradients(weights, rows):
    x = (IMAGES[rows].reshape(-1, 16) - 100.0) * 0.01
    powers = np.exp(x @ weights[0].T + weights[1])
    errors = (powers / powers.sum(1, keepdims=True) - np.eye(3)[LABELS[rows]]) / len(x)
    return [errors.T @ x, errors.sum(0)]


def sgd(gradient, rate, history, step):
    history[0] = 0.9 * history[0] + rate * gradient
    return history[0]


def nesterov(gradient, rate, history, step):
    before = history[0]
    return 1.9 * sgd(gradient, rate, history, step) - 0.9 * before


def rmsprop(gradient, rate, history, step):
    history[0] = 0.98 * history[0] + 0.02 * gradient**2
    return rate * gradient / (np.sqrt(history[0]) + 0.01)


def adam(gradient, rate, history, step):
    history[:] = 0.9 * history[0] + 0.1 * gradient, 0.99 * history[1] + 0.01 * gradient**2
    correction = math.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
    return rate * correction * history[0] / (np.sqrt(history[1]) + 0.01)


@pytest.mark.parametrize(
    ("text", "rule", "batches", "clip"),
    [
        ("momentum: 0.9 iter_size: 2 clip_gradients: 0.5", sgd, 2, 0.5),
        ("solver_type: NESTEROV momentum: 0.9", nesterov, 1, math.inf),
        ('type: "RMSProp" rms_decay: 0.98 delta: 0.01', rmsprop, 1, math.inf),
        ('type: "Adam" momentum: 0.9 momentum2: 0.99 delta: 1e-2', adam, 1, math.inf),
    ],
)
def test_updates(job, text, rule, batches, clip):
    it = job(SOLVER.replace("fixed", "exp") + f"gamma: 0.5 weight_decay: 0.1 {text}")
    weights, histories = [*map(np.float64, it.model.state_dict().values())], [[0, 0], [0, 0]]
    it.fit(it.trainer(), shuffle=False, progress=False)
    for step in range(3):
        parts = [gradients(weights, slice(4 * i, 4 * i + 4)) for i in range(step * batches, 6)[:batches]]
        sums = [sum(each) for each in zip(*parts, strict=True)]
        factor = min(1, clip / math.sqrt(sum((each**2).sum() for each in sums))) / batches
        for i, (lr_mult, decay) in enumerate([(1, 0.1), (2, 0)]):
            gradient = factor * sums[i] + decay * weights[i]
            weights[i] -= rule(gradient, lr_mult * 0.1 * 0.5**step, histories[i], step)
    for ours, theirs in zip(it.model.state_dict().values(), weights, strict=True):
        assert relative_error(ours, theirs) <= TOLERANCE


@pytest.mark.parametrize(
    ("policy", "factor"),
    [
        ('"fixed"', lambda i: 1),
        ('"step" gamma: 0.5 stepsize: 4', lambda i: [1, 0.5, 0.25][i // 4]),
        (
            '"multistep" gamma: 0.5 stepvalue: 2 stepvalue: 7',
            lambda i: 1 if i < 2 else 0.5 if i < 7 else 0.25,
        ),
        ('"exp" gamma: 0.9', lambda i: 0.9**i),
        ('"inv" gamma: 0.1 power: 0.75', lambda i: (1 + 0.1 * i) ** -0.75),
        ('"poly" power: 2', lambda i: (1 - i / 10) ** 2),
        ('"sigmoid" gamma: -2 stepsize: 5', lambda i: 1 / (1 + math.exp(2 * (i - 5)))),
    ],
)
def test_rate_policies(tmp_path, policy, factor):
    (path := tmp_path / "solver.prototxt").write_text(SOLVER.replace('"fixed"', policy))
    rate = read_solver(path).optimizer(0.1, 10).rate
    assert [*map(rate, range(10))] == pytest.approx([0.1 * factor(i) for i in range(10)])


def test_weighted_losses_with_a_hinge(job):
    softmax = f'layer {{ name: "aux" {SOFTMAX} bottom: "ip" bottom: "label" top: "aux" loss_weight: 0.3 }}'
    it = job(definition=net(loss='type: "HingeLoss" hinge_loss_param { norm: L2 }', extra=softmax))
    weight, bias = it.model.state_dict().values()
    x = (IMAGES[:4].reshape(4, 16) - 100.0) * 0.01
    signs = 1 - 2 * np.eye(3)[LABELS[:4]]
    hinge = (2 * signs * np.maximum(0, 1 + signs * (x @ weight.T + bias))).T @ x / 4
    found = it.trainer().gradients(it.train.images[:4], LABELS[:4])["ip.weight"]
    assert relative_error(found, hinge + 0.3 * gradients([weight, bias], slice(4))[0]) <= TOLERANCE


def test_a_missing_mean_file_crops_and_mirrors(job, tmp_path):
    it = job(definition=net('mean_file: "old/mean.binaryproto" scale: 0.5 crop_size: 2 mirror: true'))
    expected = ((IMAGES - IMAGES.mean(0)) * 0.5).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(it.train.images[:], expected, atol=1e-4)
    assert it.augment == [Crop(2), Flip()]
    assert it.changed(augment="none").augment == [Crop(2)]
    it.model.save(tmp_path / "saved.safetensors")
    fed = model_input(gpuconv.load(tmp_path / "saved.safetensors"), IMAGES[5])
    np.testing.assert_allclose(fed, expected[5, :, 1:3, 1:3], atol=1e-4)


def test_a_net_with_no_transform_gets_preprocessing_layers(job, caplog):
    normalize = job(definition=net("")).model["normalize"]
    assert (*normalize.mean, *normalize.std) == pytest.approx((IMAGES.mean(), IMAGES.std()))
    assert "standardised" in caplog.text
    assert "normalize" not in dict(job(definition=net(""), preprocess="none").model.members())
    assert "normalize" not in dict(job().model.members())


def caffemodel(path, name, *arrays):
    def field(tag, data):
        size = len(data)
        return tag + (bytes([size]) if size < 128 else bytes([size % 128 + 128, size // 128])) + data

    blobs = (
        field(b"\x3a", field(b"\x0a", bytes(it.shape)))
        + field(b"\x2a", struct.pack(f"<{it.size}f", *it.flat))
        for it in arrays
    )
    layer = field(b"\x0a", name.encode()) + b"".join(field(b"\x3a", blob) for blob in blobs)
    path.write_bytes(field(b"\xa2\x06", layer))
    return path


def test_starting_weights(job, tmp_path):
    path = caffemodel(tmp_path / "start.caffemodel", "ip", np.full((3, 16), 2.0), np.ones(3))
    for it in job(weights=path), job(SOLVER + 'weights: "old/start.caffemodel"'):
        assert (it.model.state_dict()["ip.weight"] == 2).all()
    renamed = 'layer { name: "new" type: "Scale" bottom: "ip" top: "ip" }'
    with pytest.warns(UserWarning, match="lacks 'new'"):
        weights = job(definition=net(extra=renamed), weights=path).model.state_dict()
    assert (weights["ip.bias"].tolist(), weights["new.weight"].tolist()) == ([1] * 3, [1] * 3)
    with pytest.raises(Error, match="none of its layers"):
        job(weights=caffemodel(tmp_path / "other.caffemodel", "fc", np.ones(3)))


def test_the_pixels_that_a_caffemodel_was_trained_on_are_never_guessed(job, tmp_path):
    path = caffemodel(tmp_path / "start.caffemodel", "ip", np.full((3, 16), 2.0), np.ones(3))
    with pytest.raises(Error, match="Give --preprocess none"):
        job(definition=net(transform=""), weights=path)
    plain = job(definition=net(transform=""), weights=path, preprocess="none")
    np.testing.assert_allclose(plain.model.predict(plain.train.images[:1]), [[2.0 * IMAGES[0].sum() + 1] * 3])


def test_batch_norm_keeps_the_statistics_that_it_is_told_to_use(job):
    norm = """layer { name: "bn" type: "BatchNorm" bottom: "ip" top: "ip"
                      batch_norm_param { use_global_stats: true } }"""
    it = job(definition=net(extra=norm))
    it.fit(it.trainer(), progress=False)
    assert not it.model.state_dict()["bn.running_mean"].any()


@pytest.mark.parametrize(
    "text",
    [
        ("\ufeff" + SOLVER.replace("\n", "  \r\n")).encode(),
        b"# caf\xe9\n" + SOLVER.strip().encode(),
        SOLVER.replace('"', "'").replace(": ", ":\t").replace("0.1", "1e-1"),
        SOLVER.replace("net.prototxt", "/home/someone/caffe/net.prototxt"),
        SOLVER.replace("net.prototxt", r"C:\\caffe\\net.prototxt"),
        SOLVER.replace("net:", "train_net:") + 'test_net: "gone.prototxt" solver_mode: CPU',
    ],
)
def test_variants_give_the_clean_result(job, text):
    def essence(it):
        return it.rule(it.lr, it.length), it.length, it.batch, [*dict(it.model.members())]

    assert essence(job(text)) == essence(job())


def test_a_renamed_net_is_found_only_if_it_is_the_only_one(job, tmp_path):
    stale = SOLVER.replace("net.prototxt", "train_test.prototxt")
    with pytest.warns(UserWarning, match="net.prototxt, the only one"):
        job(stale)
    (tmp_path / "other.prototxt").write_text(net())
    with pytest.raises(Error, match=r"net.prototxt or other.prototxt"):
        job(stale)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (SOLVER + "warmup_iter: 5 momentun: 0.9", "warmup_iter is not supported, momentun is not"),
        (SOLVER + 'type: "AdaGrad"', "AdaGrad"),
        (SOLVER.replace("fixed", "plateau"), "plateau"),
        (SOLVER.replace("fixed", "step") + "gamma: 0.1", "needs stepsize"),
        (SOLVER + "base_lr: 0.01", "base_lr is given 2 times"),
        (SOLVER.replace("0.1", "0,1"), "line 2"),
        (SOLVER.replace('"fixed"', "\u201cfixed\u201d"), "straight quotes"),
        (SOLVER.replace("0.1", "nan"), "base_lr"),
        (SOLVER.encode("utf-16"), "UTF-16"),
        (SOLVER[:-12], "max_iter is missing"),
        (SOLVER + 'type: "RMSProp" momentum: 0.9', "no momentum"),
        (SOLVER + 'weights: "gone.caffemodel"', "gone.caffemodel"),
        ("<!DOCTYPE html><html>", "web page"),
        ("", "empty"),
    ],
)
def test_a_faulty_solver_is_refused_by_its_cause(job, text, phrase):
    with pytest.raises(Error, match=phrase):
        job(text)


@pytest.mark.parametrize(
    ("definition", "phrase"),
    [
        (net(loss='type: "Accuracy"'), "no loss layer"),
        (net(loss='type: "EuclideanLoss"'), "EuclideanLoss"),
        (net(loss=SOFTMAX + " loss_param { ignore_label: 2 }"), "ignore_label"),
        (net(outputs=2), "2 classes, but data has 3"),
        (net().replace('bottom: "ip" bottom: "label"', ""), "its bottoms"),
    ],
)
def test_a_net_that_cannot_be_trained_is_refused(job, definition, phrase):
    with pytest.raises(Error, match=phrase):
        job(definition=definition)


@pytest.mark.slow
@pytest.mark.skipif(not DATA.name, reason="GPUCONV_TEST_DATA is not set")
@pytest.mark.parametrize(
    ("solver", "data", "steps", "batch"),
    [
        ("lenet/lenet_solver_adam", "mnist", 10_000, 64),
        ("cifar10_quick/cifar10_quick_solver", "cifar10", 4000, 100),
    ],
)
def test_published_solvers_take_a_step(solver, data, steps, batch):
    files = SolverFiles(DATA / "caffe" / f"{solver}.prototxt")
    it = files.job(*files.load(str(DATA / data)), open_device())
    assert (it.length, it.batch) == (steps, batch)
    trainer, batch = it.trainer(), (it.train.images[:16], it.train.labels[:16])
    first, *_, last = (float(trainer.step(*batch).loss) for _ in range(5))
    assert last < first
