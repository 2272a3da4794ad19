import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import gpuconv
from gpuconv import Error, models
from gpuconv.gpu import open_device
from gpuconv.gpu.dawn import with_matrix_cores
from gpuconv.images import ImageFormat, model_input, read_image
from gpuconv.nn.parameter import unfilled

DATA = os.environ.get("GPUCONV_TEST_DATA")
CONFIG = {
    "architecture": "mobilenetv2_100",
    "num_classes": 2,
    "label_names": ["cat", "dog"],
    "pretrained_cfg": {"input_size": [3, 32, 48], "crop_pct": 0.9, "mean": [0.5] * 3, "std": [0.2] * 3},
}


@pytest.mark.parametrize(
    ("network", "count"),
    [(models.resnet18, 11_689_512), (models.resnet50, 25_557_032), (models.mobilenet_v2, 3_504_872)],
)
def test_parameter_counts_are_the_published_ones(network, count):
    with unfilled():
        assert sum(math.prod(it.shape) for _, it in network().named_parameters() if it.trainable) == count


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    safetensors.numpy.save_file(models.mobilenet_v2(2).state_dict(), tmp_path / "model.safetensors")
    return tmp_path


def test_a_folder_gives_weights_preprocessing_and_names(folder):
    model = gpuconv.load(folder)
    np.testing.assert_equal(model.state_dict(), safetensors.numpy.load_file(folder / "model.safetensors"))
    assert (model.class_names, model.input_shapes) == (["cat", "dog"], [(32, 48, 3)])
    assert (model.normalize.mean, model.normalize.std) == ([127.5] * 3, [51] * 3)
    assert model.image_format == ImageFormat(crop_fraction=0.9, interpolation="bicubic")


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"architecture": "vit_base_patch16_224"}, "is a vit_base_patch16_224.*resnet18"),
        ({"architecture": None}, "not in timm's format"),
        ({"architecture": "resnet18"}, "the weights are not this model's"),
        ({"num_classes": 800_000}, "classifier.weight' has shape"),
        ({"num_classes": 10**12}, "above the limit"),
        ({"global_pool": "max"}, "global_pool"),
        ({"model_args": {"act_layer": "silu"}}, "model_args"),
    ],
)
def test_a_folder_that_does_not_fit_is_refused(folder, change, phrase):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(Error, match=phrase):
        gpuconv.load(folder)


def test_a_clone_without_lfs(folder):
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(Error, match=r"model\.safetensors: .*git lfs pull"):
        gpuconv.load(folder)


def test_only_what_looks_like_a_name_goes_to_the_hub(folder, monkeypatch):
    asked = []

    def download(repository, name):
        asked.append(repository)
        return folder / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.chdir(folder)
    (folder / "runs").mkdir()
    for path in "runs/gone", "gone/model.onnx", "./someone/pets", Path("someone/pets"):
        with pytest.raises(Error, match="Check the path"):
            gpuconv.load(path)
    assert gpuconv.load("someone/pets.v1").class_names == ["cat", "dog"]
    assert set(asked) == {"someone/pets.v1"}


def torch_logits(torch, weights, x):
    """Both families, written from their weights' names and shapes alone."""
    functional = torch.nn.functional
    weights = {name: torch.from_numpy(array) for name, array in weights.items()}

    def unit(x, conv, norm, stride=1):
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(
            x, filters, None, stride, filters.shape[2] // 2, 1, x.shape[1] // filters.shape[1]
        )
        statistics = (weights[f"{norm}.{it}"] for it in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *statistics)

    if "fc.weight" in weights:
        x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for at in sorted({name[:8] for name in weights if name.startswith("layer")}):
            stride, depth = 1 + (at[5] > "1" and at[7] == "0"), 2 + (f"{at}.conv3.weight" in weights)
            y = x
            for i in range(1, depth + 1):
                y = unit(y.relu(), f"{at}.conv{i}", f"{at}.bn{i}", stride if i == depth - 1 else 1)
            if f"{at}.downsample.0.weight" in weights:
                x = unit(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = (x + y).relu()
        return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])
    x = unit(x, "conv_stem", "bn1", 2).clamp(0, 6)
    x = unit(
        unit(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1").clamp(0, 6), "blocks.0.0.conv_pw", "blocks.0.0.bn2"
    )
    for at in sorted({name[:10] for name in weights if name.startswith("blocks")})[1:]:
        y = unit(x, f"{at}.conv_pw", f"{at}.bn1").clamp(0, 6)
        y = unit(y, f"{at}.conv_dw", f"{at}.bn2", 1 + (at[7:] in {"1.0", "2.0", "3.0", "5.0"})).clamp(0, 6)
        y = unit(y, f"{at}.conv_pwl", f"{at}.bn3")
        x = x + y if x.shape == y.shape else y
    x = unit(x, "conv_head", "bn2").clamp(0, 6)
    return functional.linear(x.mean((2, 3)), weights["classifier.weight"], weights["classifier.bias"])


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "side"),
    [("timm/resnet18.a1_in1k", 235), ("timm/resnet50.a1_in1k", 235), ("timm/mobilenetv2_100.ra_in1k", 256)],
)
def test_logits_match_pytorch(name, side):
    torch = pytest.importorskip("torch")
    from huggingface_hub import hf_hub_download

    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)).resize((400, 300))
    resized = np.asarray(photo.resize((side * 4 // 3, side), Image.Resampling.BICUBIC))
    top, left = (round((size - 224) / 2) for size in resized.shape[:2])
    x = (resized[top : top + 224, left : left + 224] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    weights = safetensors.numpy.load_file(hf_hub_download(name, "model.safetensors"))
    expected = torch_logits(torch, weights, torch.from_numpy(x).float().permute(2, 0, 1)[None]).numpy()

    model = gpuconv.load(name)
    logits = model.predict(model_input(model, np.asarray(photo))[None])
    assert np.linalg.norm(logits - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.skipif(not DATA, reason="GPUCONV_TEST_DATA is not set")
def test_resnet18_names_the_photos():
    subjects = {"airplane": "plane"}
    photos = sorted(Path(DATA, "photos").glob("*.jp*g"))
    results = gpuconv.load("timm/resnet18.a1_in1k").classify(photos, top=2)
    assert len(results) == 8
    for photo, best in zip(photos, results, strict=True):
        assert any(subjects.get(photo.stem, photo.stem) in it.label for it in best), (photo, best)


@pytest.mark.slow
@pytest.mark.skipif(not DATA, reason="GPUCONV_TEST_DATA is not set")
@pytest.mark.parametrize("schedule", ["staged", "matrix"])
def test_resnet50_in_16_bits_is_within_a_hundredth(schedule):
    if schedule == "matrix" and not with_matrix_cores(open_device().adapter):
        pytest.skip("the adapter has no matrix cores")
    model = gpuconv.load("timm/resnet50.a1_in1k")
    x = model_input(model, read_image(min(Path(DATA, "photos").glob("*.jp*g"))))[None]
    exact, half = model.predict(x), model.predict(x, device=open_device(schedule=schedule), half=True)
    error = np.linalg.norm(half - exact) / np.linalg.norm(exact)
    print(f"{schedule}: {error:.1e} of the norm, and {np.abs(half - exact).max():.1e} at most")
    assert 0 < error < 1e-2
