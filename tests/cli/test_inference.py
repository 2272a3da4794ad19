"""predict, export and eval on imported models, through the command line's entry point."""

import json
import os
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pillow_heif
import pytest
from PIL import Image
from scipy.special import softmax

from gpuconv import cli, load, nn
from gpuconv.images import MeanImage

DATA = os.environ.get("GPUCONV_TEST_DATA")
# Its classes are its input's channels.
NET = """input: "x" input_dim: [1, 3, 4, 4]
layer { name: "mean" type: "Pooling" bottom: "x" top: "m" pooling_param { pool: AVE global_pooling: true } }
layer { name: "prob" type: "Softmax" bottom: "m" top: "prob" }"""
FLAGS = "--mean 10,20,30 --scale 1/50 --channel-order BGR --labels labels.txt"


@pytest.fixture
def gpuconv(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # The command replaces this, so it is put back afterwards.
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    Path("net.prototxt").write_text(NET)
    Path("labels.txt").write_text("blue\ngreen\n[red]\x1b[2J\n")
    Path("photos").mkdir()
    Image.new("RGB", (9, 5), (200, 100, 0)).save("photos/a.PNG")

    def run(command):
        monkeypatch.setattr(sys, "argv", ["gpuconv", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_flags_feed_the_model_and_travel_with_an_export(gpuconv):
    scores = np.exp((np.array([0, 100, 200]) - [10, 20, 30]) / 50)
    assert gpuconv(f"export net.prototxt a.onnx {FLAGS}")[0] == 0
    assert gpuconv("export a.onnx a.safetensors")[0] == 0
    for model in f"net.prototxt {FLAGS}", "a.onnx", "a.safetensors":
        [result] = json.loads(gpuconv(f"predict {model} photos --top 2 --json")[1])
        assert result["image"] == str(Path("photos/a.PNG"))
        assert [(it["label"], it["number"]) for it in result["classes"]] == [
            ("[red]\x1b[2J", 2),
            ("green", 1),
        ]
        assert [it["probability"] for it in result["classes"]] == pytest.approx(scores[:0:-1] / scores.sum())


def test_half_gives_nearly_the_same_classes(gpuconv):
    gpuconv(f"export net.prototxt a.safetensors {FLAGS}")
    exact, half = (
        [found["probability"] for found in json.loads(gpuconv(command)[1])[0]["classes"]]
        for command in ("predict a.safetensors photos --json", "predict a.safetensors photos --json --half")
    )
    assert half == pytest.approx(exact, rel=1e-2)


def test_one_bad_picture_does_not_stop_the_rest(gpuconv):
    Path("photos/0.jpg").write_text("<html>")
    code, out, errors = gpuconv("predict net.prototxt photos --labels labels.txt --pixels 0-255")
    assert (code, out.split()[0]) == (1, str(Path("photos/a.PNG")))
    assert out.split()[1:] == ["100.0%", "blue", "0.0%", "green", "0.0%", r"[red]\x1b[2J"]
    for phrase in "0.jpg: this is not a picture", "1 of the 2":
        assert phrase in errors


@pytest.mark.parametrize(
    ("preset", "scores"),
    [
        ("0-255", [200, 100, 0]),
        ("0-1", [200 / 255, 100 / 255, 0]),
        ("inception", [400 / 255 - 1, 200 / 255 - 1, -1]),
        ("imagenet", (np.array([200, 100, 0]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        ("caffe", [0 - 104, 100 - 117, 200 - 123]),
    ],
)
def test_presets(gpuconv, preset, scores):
    [result] = json.loads(gpuconv(f"predict net.prototxt photos --pixels {preset} --json")[1])
    found = {entry["number"]: entry["probability"] for entry in result["classes"]}
    assert [found[number] for number in range(3)] == pytest.approx(softmax(scores), abs=1e-6)


def test_heic_files_and_linked_folders_are_classified_and_the_rest_are_named(gpuconv, symlink):
    Path("far").mkdir()
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), "lime")).save("photos/IMG_1.HEIC")
    Image.new("RGB", (9, 5), "blue").save("far/b.png")
    Path("photos/raw.CR3").write_bytes(bytes(99))
    for link, target in {"linked": "../far", "loop": ".", "unplugged": "../gone", "c.png": "gone"}.items():
        symlink(Path("photos", link), target)
    code, out, errors = gpuconv("predict net.prototxt photos --pixels 0-1 --json")
    found = {Path(result["image"]).name: result["classes"][0]["number"] for result in json.loads(out)}
    assert (code, found) == (1, {"a.PNG": 0, "IMG_1.HEIC": 1, "b.png": 2})
    assert all(name in errors for name in ("raw.CR3", "unplugged", "c.png"))


def test_a_lone_sigmoid_tells_two_classes_apart(gpuconv):
    graph = """<ir_version: 8, opset_import: ["": 17]> g (float[N,3,4,4] x) => (float[N] y)
    <float[3,1] w = {2, -1, 0}, int64[1] axes = {1}>
    { m = ReduceMean<axes=[2,3], keepdims=0>(x) s = MatMul(m, w) p = Sigmoid(s) y = Squeeze(p, axes) }"""
    onnx.save(onnx.parser.parse_model(graph), "binary.onnx")
    colours = {"no/1": (0, 200, 0), "no/2": (90, 100, 0), "yes/3": (200, 100, 0)}
    for name, colour in colours.items():
        Path("test", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), colour).save(f"test/{name}.png")
    Path("two.txt").write_text("no\nyes\n")
    model = "binary.onnx --pixels 0-1 --labels two.txt --json"
    results = json.loads(gpuconv(f"predict {model} test")[1])
    for result, (red, green, _) in zip(results, colours.values(), strict=True):
        yes = 1 / (1 + np.exp((green - 2 * red) / 255))
        found = {entry["label"]: entry["probability"] for entry in result["classes"]}
        assert found == pytest.approx({"no": 1 - yes, "yes": yes}, abs=1e-6)
    assert json.loads(gpuconv(f"eval {model} --data test")[1])["confusion"] == [[1, 1], [0, 1]]


def test_a_mean_image_in_numpys_format(gpuconv):
    mean = np.arange(3 * 5 * 6.0).reshape(3, 5, 6)
    np.save("mean.npy", mean)
    gpuconv("export net.prototxt a.safetensors --mean mean.npy")
    assert load("a.safetensors").image_format.mean == MeanImage.of(mean.transpose(1, 2, 0))


def test_eval_takes_no_second_softmax(gpuconv):
    model = nn.Sequential(nn.Normalize(73, 90), nn.Flatten(), nn.Linear(784, 10))
    model.save("logits.safetensors")
    model.append(nn.Softmax()).save("softmax.safetensors")
    reports = [
        json.loads(gpuconv(f"eval {it}.safetensors --data sample --json")[1]) for it in ("logits", "softmax")
    ]
    assert reports[0]["confusion"] == reports[1]["confusion"]
    first, second = (
        {it["sample"]: it["probability"] for it in report["worst_mistakes"]} for report in reports
    )
    shared = sorted(first.keys() & second.keys())
    assert shared
    assert [second[it] for it in shared] == pytest.approx([first[it] for it in shared], rel=1e-4)


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("predict net.prototxt gone.jpg --pixels 0-1", "gone.jpg: No such file"),
        ("predict net.prototxt photos", "0-255 (RGB or grey, unscaled), 0-1"),
        ("eval net.prototxt --data sample --resize stretch", "how its pixels are scaled"),
        ("predict net.prototxt photos --mean 104,117,123", "RGB or BGR"),
        ("predict net.prototxt photos --pixels torch", "'imagenet'"),
        ("predict dense.prototxt photos --pixels caffe", "holds no weights"),
        ("predict net.prototxt photos --mean 1,2", "--mean takes one number or three"),
        ("predict net.prototxt photos --scale 1/0", "--scale takes"),
        ("predict net.prototxt photos --scale nan", "scale must be a finite number"),
        ("predict net.prototxt photos --mean labels.binaryproto", "labels.binaryproto: No such file"),
        ("predict net.prototxt photos --labels two.txt", "2 names, but the model has 3"),
        ("predict net.prototxt photos --input 4x4x3", "not one grey or colour picture"),
        ("predict net.prototxt photos --weights model.pt", "model.pt: this is not a caffemodel but a zip"),
        ("predict model.pt photos", "PyTorch pickle"),
        ("predict net.caffemodel photos", "--weights"),
        ("predict photos/a.PNG net.prototxt", "not a model file"),
        ("predict photos photos", "Name a model file inside"),
        ("summary page.onnx", "web page"),
        ("summary page.onnx --weights net.caffemodel", "only a Caffe prototxt"),
        ("summary nin-small --weights net.caffemodel", "takes no --weights"),
        ("export net.prototxt out.pt", "must end in"),
        ("export page.onnx ./page.onnx", "the model itself"),
    ],
)
def test_a_mistake_is_one_message(gpuconv, command, phrase):
    dense = 'name: "ip" type: "InnerProduct" bottom: "prob" top: "ip" inner_product_param { num_output: 2 }'
    Path("dense.prototxt").write_text(f"{NET} layer {{ {dense} }}")
    Path("two.txt").write_text("a\nb\n")
    Path("model.pt").write_bytes(b"PK\x03\x04\0\0")
    Path("net.caffemodel").write_bytes(b"\n\x03net")
    Path("page.onnx").write_text("\n\n<!DOCTYPE html>")
    code, out, errors = gpuconv(command)
    assert (code, out) == (1, "")
    assert phrase in errors.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.skipif(not DATA, reason="GPUCONV_TEST_DATA is not set")
def test_eval_takes_the_scale_and_the_size_from_a_train_val_file(gpuconv):
    for folder in "caffe/lenet", "mnist":
        shutil.copytree(Path(DATA, folder), Path("data", folder))
    model = "data/caffe/lenet/lenet_train_test.prototxt --weights data/caffe/lenet/lenet_iter_9000.caffemodel"
    assert json.loads(gpuconv(f"eval {model} --data data/mnist --json")[1])["accuracy"] == pytest.approx(
        0.9916
    )
