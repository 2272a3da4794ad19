"""Pictures reach a model at the scale that it was trained on, or not at all."""

import numpy as np
import onnx
import pytest

import gpuconv
from gpuconv import Error, Trainer, nn, optim
from gpuconv.images import ImageFormat, model_input

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 4, 4, 3), np.uint8)
LABELS = np.arange(8) % 2
SCALED = {
    "bytes": PIXELS,
    "floats to 255": np.float32(PIXELS),
    "0 to 1": PIXELS / 255,
    "0 to 1 in 16 bits": np.float16(PIXELS / 255),
    "-1 to 1": np.float32(PIXELS) / 127.5 - 1,
    "imagenet": (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
}


@pytest.fixture
def trainer():
    return Trainer(nn.Sequential(nn.Flatten(), nn.Linear(48, 2)), optim.SGD(1e-6))


@pytest.mark.parametrize("name", SCALED)
def test_the_training_scale_is_saved(trainer, tmp_path, name):
    trainer.fit((SCALED[name], LABELS), progress=False)
    for file in "a.safetensors", "a.onnx":
        trainer.model.save(tmp_path / file)
        sample = model_input(gpuconv.load(tmp_path / file), PIXELS[0])
        np.testing.assert_allclose(sample, SCALED[name][0], atol=5e-4 if "16" in name else 1e-6)


def test_the_latest_training_counts_however_it_is_fed(trainer):
    for name, train in [
        ("0 to 1", trainer.step),
        ("bytes", trainer.step),
        ("-1 to 1", lambda *batch: trainer.fit([batch], progress=False)),
    ]:
        train(SCALED[name], LABELS)
        np.testing.assert_allclose(model_input(trainer.model, PIXELS[0]), SCALED[name][0], atol=1e-6)


@pytest.mark.parametrize("scaled", [(PIXELS - 33.3) / 78.6, PIXELS - 33.0, PIXELS / 256])
def test_another_scale_is_asked_for_and_then_kept(trainer, tmp_path, scaled):
    trainer.fit((scaled, LABELS), out=tmp_path, progress=False)
    with pytest.raises(Error, match=r"how its pixels are scaled.*imagenet"):
        gpuconv.load(tmp_path).classify(PIXELS)
    trainer.model.image_format = own = ImageFormat(mean=33.3, scale=1 / 78.6)
    trainer.step(scaled, LABELS)
    assert trainer.model.image_format == own


def test_a_model_that_normalises_fractions_is_not_fed_bytes():
    model = nn.Sequential(nn.Normalize(0.1307, 0.3081), nn.GlobalAvgPool())
    model.input_shapes = [(4, 4, 3)]
    with pytest.raises(Error, match="how its pixels are scaled"):
        model.classify(PIXELS)


def imported(folder, kind="float", sizes="3,4,4", **metadata):
    graph = f"g ({kind}[N,{sizes}] x) => (float[N,{sizes}] y) {{ f = Cast<to=1>(x) y = Relu(f) }}"
    file = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    onnx.helper.set_model_props(file, {f"Image.{key}": value for key, value in metadata.items()})
    onnx.save(file, folder / "in.onnx")
    return gpuconv.load(folder / "in.onnx")


def test_what_an_onnx_file_declares_is_used(tmp_path):
    planes = PIXELS[0].transpose(2, 0, 1)
    np.testing.assert_array_equal(model_input(imported(tmp_path, "uint8"), PIXELS[0]), planes)
    model = imported(tmp_path, NominalPixelRange="Normalized_0_1", BitmapPixelFormat="Bgr8")
    np.testing.assert_allclose(model_input(model, PIXELS[0]), planes[::-1] / 255, atol=1e-6)


@pytest.mark.parametrize("sizes", ["3,4,4", "4,4,3"])
def test_an_import_that_declares_nothing_asks_in_any_file(tmp_path, sizes):
    model = imported(tmp_path, sizes=sizes)
    for file in "a.onnx", "a.safetensors":
        model.save(tmp_path / file)
    for file in "in.onnx", "a.onnx", "a.safetensors":
        with pytest.raises(Error, match="how its pixels are scaled"):
            model_input(gpuconv.load(tmp_path / file), PIXELS[0])
