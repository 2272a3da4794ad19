import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import Error, nn
from gpuconv.data import Dataset, Split, load_dataset
from gpuconv.images import ImageFormat, model_input, with_preset
from gpuconv.models.fine_tuning import fine_tune, fine_tuning_job
from gpuconv.models.heads import set_frozen
from gpuconv.models.rewiring import output_shape
from gpuconv.training.batches import Part, batches_of

DATA = Path(os.environ.get("GPUCONV_TEST_DATA", ""))


def shades(*classes, side=4):
    """Each class is lighter than the one before."""
    labels = np.arange(24) % len(classes)
    noise = np.random.default_rng(0).integers(20, size=(24, side, side, 1))
    return Dataset(
        "shades", Split((100 * labels.reshape(-1, 1, 1, 1) + noise).astype("u1"), labels), None, classes
    )


def classifier(names=None, **head):
    head = head or {"flatten": nn.Flatten(), "fc": nn.Linear(32, 3), "softmax": nn.Softmax()}
    model = nn.Sequential(
        {"scale": nn.Normalize(60, 50), "conv": nn.Conv2d(1, 2, 1), "relu": nn.ReLU(), **head}
    )
    model.input_shapes, model.class_names = [(4, 4, 1)], names
    return model


def test_a_new_head_learns_while_a_frozen_body_stays(tmp_path):
    model = classifier(["a", "b", "c"])
    before, data = model.state_dict(), shades("dark", "light")
    tuned = fine_tune(model, data, freeze="body", epochs=30, lr=0.01, progress=False)
    np.testing.assert_equal(model.state_dict(), before)
    np.testing.assert_equal(tuned.state_dict()["conv.weight"], before["conv.weight"])
    tuned.save(tmp_path / "tuned.safetensors")
    found = gpuconv.load(tmp_path / "tuned.safetensors").classify(data.train.images, top=1)
    assert [it.label for [it] in found] == ["dark", "light"] * 12


def test_options_reach_the_trainer(monkeypatch):
    made = []
    monkeypatch.setattr(gpuconv.Trainer, "fit", lambda trainer, *_, **__: made.append(trainer))
    fine_tune(classifier(), shades("dark", "light"), mixed_precision=True, clip_norm=2, accumulate=3)
    [trainer] = made
    assert (trainer.loss_scale is not None, trainer.clip_norm, trainer.accumulate) == (True, 2, 3)


def test_the_same_classes_in_another_order_keep_the_head_and_its_names():
    model = classifier(["b", "c", "a"])
    job = fine_tuning_job(model, shades("a", "b", "c"))
    np.testing.assert_equal(job.model.state_dict(), model.state_dict())
    assert (job.model.class_names, job.train.labels[:3].tolist()) == (["b", "c", "a"], [2, 0, 1])
    assert "softmax" not in dict(job.model.members())


@pytest.mark.parametrize(("names", "phrase", "kept"), [(None, "no names", True), ("xyz", "new head", False)])
def test_classes_are_never_relabelled_in_silence(names, phrase, kept, caplog):
    model = classifier(names and list(names))
    tuned = fine_tuning_job(model, shades("a", "b", "c")).model
    assert phrase in caplog.text
    assert tuned.class_names == ("a", "b", "c")
    assert np.array_equal(tuned.state_dict()["fc.weight"], model.state_dict()["fc.weight"]) == kept


def test_a_convolutional_head():
    model = classifier(maps=nn.Conv2d(2, 5, 3), norm=nn.BatchNorm2d(5), average=nn.GlobalAvgPool())
    tuned = fine_tuning_job(model, shades("a", "b")).model
    assert ([*dict(tuned.members())], output_shape(tuned)) == (
        ["scale", "conv", "relu", "maps", "average"],
        (2,),
    )


def test_images_are_fed_as_predict_feeds_them():
    model, data = classifier(), shades("a", "b", side=9)
    model.image_format = ImageFormat(crop_fraction=0.8, mean=[3], scale=[0.5])
    job = fine_tuning_job(model, data)
    np.testing.assert_equal(job.train.images[[7]][0], model_input(job.model, data.train.images[7]))


def test_freezing_and_thawing():
    def trained():
        return {name.partition(".")[0] for name, it in model.named_parameters() if it.trainable}

    model = classifier()
    set_frozen(model, "conv")
    assert trained() == {"fc"}
    set_frozen(model, "none")
    assert trained() == {"conv", "fc"}
    with pytest.raises(Error, match=r"no layer 'con'.*'conv', 'fc'"):
        set_frozen(model, "con")


def test_balanced_class_weights():
    data = shades("a", "b")
    data.train.labels[:12] = 0
    job = fine_tuning_job(classifier(), data).changed(class_weights="balanced")
    assert job.loss.keywords["weight"] == pytest.approx([24 / 36, 24 / 12])


def test_a_model_that_is_no_classifier_is_refused():
    with pytest.raises(Error, match=r"\(4, 4, 2\) for a sample"):
        fine_tuning_job(classifier(same=nn.Identity()), shades("a", "b"))


@pytest.mark.slow
@pytest.mark.skipif(not DATA.name, reason="GPUCONV_TEST_DATA is not set")
@pytest.mark.parametrize(
    "name",
    [
        "onnx/mnist_keras.onnx",
        "onnx/mnist_cntk.onnx",
        "onnx/cifar10_pytorch_winml.onnx",
        "onnx/squeezenet_fp16.onnx",
        "caffe/lenet/lenet.prototxt",
        "caffe/nin_cifar10/train_val.prototxt",
        "caffe/squeezenet/deploy.prototxt",
    ],
)
def test_imported_models_get_a_head(name):
    model = gpuconv.load(DATA / name)
    model.image_format = with_preset(model.image_format, "0-255")
    job = fine_tuning_job(model, shades("a", "b", side=32))
    assert output_shape(job.model) == (2,)
    assert job.train.images.shape[1:] == tuple(job.model.input_shapes[0])


def torch_resnet18(torch, w, x, training):
    functional = torch.nn.functional

    def unit(x, conv, norm, stride=1):
        x = functional.conv2d(x, w[f"{conv}.weight"], None, stride, w[f"{conv}.weight"].shape[-1] // 2)
        names = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(x, *(w[f"{norm}.{name}"] for name in names), training)

    x = (torch.tensor(x) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = functional.max_pool2d(unit(x.movedim(-1, 1).contiguous(), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{level}.{number}" for level in (1, 2, 3, 4) for number in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in w else 1
        y = unit(unit(x, f"{block}.conv1", f"{block}.bn1", stride).relu(), f"{block}.conv2", f"{block}.bn2")
        x = (y + (x if stride == 1 else unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2))).relu()
    return functional.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"])


def torch_accuracy(torch, job, seed, epochs):
    """From the job's starting weights, on its batches."""
    w = {
        name: torch.tensor(it).requires_grad_("running" not in name)
        for name, it in job.model.state_dict().items()
    }
    head, steps = [w["fc.weight"], w["fc.bias"]], job.length
    body = [it for name, it in w.items() if it.requires_grad and not name.startswith("fc.")]
    adamw = torch.optim.AdamW([{"params": body, "lr": 3e-4}, {"params": head, "lr": 3e-3}])
    warmup = steps // 10
    schedule = torch.optim.lr_scheduler.LambdaLR(
        adamw,
        lambda i: (
            (i + 1) / (warmup + 1) if i < warmup else np.cos(np.pi / 2 * (i - warmup) / (steps - warmup)) ** 2
        ),
    )
    for epoch in range(1, epochs + 1):
        for batch in batches_of(job.train, 1, 32).epoch(epoch, Part(), seed, 0, None):
            x, y = batch.examples.arrays
            adamw.zero_grad()
            torch.nn.functional.cross_entropy(
                torch_resnet18(torch, w, x, True), torch.tensor(y).long()
            ).backward()
            adamw.step()
            schedule.step()
    with torch.no_grad():
        scores = torch_resnet18(torch, w, job.validation.images[:], False)
    return np.mean(scores.argmax(1).numpy() == job.validation.labels)


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.skipif(not DATA.name, reason="GPUCONV_TEST_DATA is not set")
def test_resnet18_on_photos_keeps_up_with_pytorch_and_exports(tmp_path):
    torch, runtime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    cifar, name, epochs = load_dataset(DATA / "cifar10"), "timm/resnet18.a1_in1k", 4
    classes = "airplane", "automobile", "cat", "horse", "ship"
    for part, split, each in ("train", cifar.train, 64), ("test", cifar.test, 200):
        for label in classes:
            (folder := tmp_path / "photos" / part / label).mkdir(parents=True)
            for number, image in enumerate(split.images[split.labels == cifar.classes.index(label)][:each]):
                Image.fromarray(image).save(folder / f"{number}.png")
    options = ["--data", tmp_path / "photos", "--input", "64x64x3", "--epochs", epochs, "--augment", "none"]
    command = [sys.executable, "-m", "gpuconv", "train", name, *map(str, options), "--json"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, cwd=tmp_path, check=True).stdout)

    gpuconv.manual_seed(0)
    model = gpuconv.load(name)
    model.input_shapes = [(64, 64, 3)]
    job = fine_tuning_job(model, tmp_path / "photos").changed(epochs)
    theirs = torch_accuracy(torch, job, job.trainer().seed, epochs)

    tuned, (images, labels) = gpuconv.load(tmp_path / result["model"]), job.validation
    tuned.save(tmp_path / "tuned.onnx")
    session = runtime.InferenceSession(tmp_path / "tuned.onnx")
    [exported] = session.run(None, {session.get_inputs()[0].name: images[:].astype(np.float32)})
    print(f"gpuconv {result['test_accuracy']:.2%}, PyTorch {theirs:.2%}, of {len(labels)} images")
    assert result["test_accuracy"] > 0.5
    assert abs(result["test_accuracy"] - theirs) <= 0.02
    np.testing.assert_equal(exported.argmax(1), tuned.predict(images[:]).argmax(1))
