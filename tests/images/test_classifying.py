import json

import numpy as np
import pytest
from PIL import Image

from gpuconv import Error, Trainer, nn, optim
from gpuconv.images import ImageFormat, MeanImage, model_input

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 8, 3), np.uint8)


def taking(shape, channels_first=False, **form):
    model = nn.Sequential(nn.ReLU())
    model.input_shapes, model.channels_first = [shape], channels_first
    model.image_format = ImageFormat(**form)
    return model


def colour_namer(*ending):
    model = nn.Sequential(nn.Normalize(128, 64), nn.GlobalAvgPool(), *ending)
    model.input_shapes, model.class_names = [(4, 4, 3)], ["red", "green", "blue"]
    return model


def test_the_centre_is_cropped_or_the_whole_is_stretched():
    np.testing.assert_array_equal(model_input(taking((4, 4, 3)), PIXELS), PIXELS[:, 2:6])
    np.testing.assert_array_equal(model_input(taking((2, 2, 3), crop_fraction=0.5), PIXELS), PIXELS[1:3, 3:5])
    stretched = model_input(taking((4, 4, 3), resize="stretch", interpolation="nearest"), PIXELS)
    np.testing.assert_array_equal(stretched, PIXELS[:, 1::2])


def test_a_thin_strip_is_not_blown_up_whole():
    strip = np.zeros((1, 1_000_000, 3), np.uint8)
    strip[:, 499_990:500_010] = 200
    assert (model_input(taking((224, 224, 3)), strip) == 200).all()


def test_order_mean_and_scale_come_in_that_order():
    model = taking((3, 4, 8), True, channel_order="bgr", mean=(1, 2, 3), scale=(1, 10, 100))
    expected = (PIXELS[..., ::-1] - np.array([1, 2, 3])) * [1, 10, 100]
    np.testing.assert_array_equal(model_input(model, PIXELS), expected.transpose(2, 0, 1))


def test_a_mean_image_gives_its_centre():
    mean = np.arange(6 * 10 * 3.0).reshape(6, 10, 3)
    sample = model_input(taking((4, 8, 3), mean=MeanImage.of(mean)), PIXELS)
    np.testing.assert_array_equal(sample, PIXELS - mean[1:5, 1:9])


@pytest.mark.parametrize(
    ("shape", "channels_first"), [((4, 8, 1), False), ((1, 4, 8), True), ((4, 8), False)]
)
def test_grey_models(shape, channels_first):
    sample = model_input(taking(shape, channels_first), PIXELS)
    np.testing.assert_allclose(sample, (PIXELS @ [0.299, 0.587, 0.114]).reshape(shape), atol=0.51)


@pytest.mark.parametrize(
    ("model", "picture", "phrase"),
    [
        (nn.ReLU(), PIXELS, "what size"),
        (taking((4, 4, 5)), PIXELS, "not one grey or colour picture"),
        (taking((4, 4, 3)), PIXELS / 255, "must be uint8"),
        (taking((4, 4, 1), mean=(1, 2, 3)), PIXELS, "mean has 3 channels"),
        (taking((4, 4, 3), mean=MeanImage.of(np.zeros((3, 9, 3)))), PIXELS, "mean image is 3x9"),
        (taking((4, 4, 3), missing_mean="mean.binaryproto"), PIXELS, "mean.binaryproto"),
    ],
)
def test_what_cannot_be_fitted(model, picture, phrase):
    with pytest.raises(Error, match=phrase):
        model_input(model, picture)


def test_a_format_survives_json():
    for form in (
        ImageFormat(mean=MeanImage.of(PIXELS)),
        ImageFormat("stretch", 0.9, "bicubic", None, (1, 2, 3)),
    ):
        assert ImageFormat.from_json(json.loads(json.dumps(form.to_json()))) == form


@pytest.mark.parametrize(
    "record",
    [
        [],
        {"gamma": 2},
        {"resize": "pad"},
        {"crop_fraction": 0},
        {"scale": [1, 2]},
        {"mean": "1"},
        {"mean": [float("nan")]},
        {"mean": {"shape": [10**6, 10**6, 3], "base64": ""}},
        {"mean": {"shape": 3}},
    ],
)
def test_a_damaged_format_is_refused(record):
    with pytest.raises(Error, match="its image format"):
        ImageFormat.from_json(record)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


@pytest.mark.parametrize(
    ("ending", "rule"), [([], softmax), (["Softmax"], softmax), (["Sigmoid"], lambda x: 1 / (1 + np.exp(-x)))]
)
def test_probabilities_are_taken_once(tmp_path, ending, rule):
    Image.new("RGB", (9, 5), (64, 255, 128)).save(tmp_path / "a.png")
    [best] = colour_namer(*(getattr(nn, kind)() for kind in ending)).classify([tmp_path / "a.png"], top=2)
    assert [(it.label, it.number) for it in best] == [("green", 1), ("blue", 2)]
    expected = rule((np.array([64, 255, 128]) - 128) / 64)[1:]
    np.testing.assert_allclose([it.probability for it in best], expected, rtol=1e-5)


def test_pictures_are_taken_a_batch_at_a_time(monkeypatch):
    model, made, made_at_each_batch = colour_namer(), [], []

    def pictures():
        for number in range(600):
            made.append(number)
            yield np.full((4, 4, 3), 255 * (np.arange(3) == number % 3), np.uint8)

    def predict(*inputs, **options):
        made_at_each_batch.append(len(made))
        return nn.Module.predict(model, *inputs, **options)

    monkeypatch.setattr(model, "predict", predict)
    assert [best[0].label for best in model.classify(pictures())] == ["red", "green", "blue"] * 200
    assert made_at_each_batch == [256, 512, 600]


def test_one_picture_none_and_models_that_do_not_classify():
    assert [len(best) for best in colour_namer().classify(PIXELS, top=9)] == [3]
    assert colour_namer().classify([]) == []
    with pytest.raises(Error, match="not one score for each"):
        taking((4, 4, 3)).classify([PIXELS])


@pytest.mark.parametrize("names", [["green", "blue"], ["none", "red", "green", "blue"]])
def test_one_name_too_few_or_too_many_is_an_error(tmp_path, names):
    model = colour_namer()
    model.class_names = names
    for use in lambda: model.classify(PIXELS), lambda: model.save(tmp_path / "a.onnx"):
        with pytest.raises(Error, match=f"{len(names)} names, but the model has 3 classes"):
            use()


@pytest.mark.parametrize("names", ["rgb", {0: "red", 1: "green", 2: "blue"}, {"red", "green", "blue"}, 3])
def test_names_that_have_no_order_are_refused(names):
    with pytest.raises(Error, match="class_names must list"):
        colour_namer().class_names = names


def test_a_wrong_count_of_names_is_found_before_training_and_not_on_saving():
    model = colour_namer(nn.Linear(3, 4))
    trainer, batch = Trainer(model, optim.SGD(0.1)), (PIXELS[None], [0])
    for train in lambda: trainer.fit(batch), lambda: trainer.step(*batch):
        with pytest.raises(Error, match="3 names, but the model has 4"):
            train()
    assert trainer.steps == 0


def test_one_output_that_is_no_sigmoid_is_not_taken_for_a_class():
    model = colour_namer(nn.Linear(3, 1))
    model.class_names = None
    with pytest.raises(Error, match="end it in a sigmoid"):
        model.classify(PIXELS)


def test_a_pil_image_is_taken_as_its_file_would_be(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(model_input(taking((4, 8, 3)), image), PIXELS)
        assert image.size == (4, 8)
    blue = Image.new("RGB", (9, 5), "blue")
    assert colour_namer().classify(blue)[0][0].label == "blue"
    assert [best[0].label for best in colour_namer().classify([blue.convert("P"), blue])] == ["blue"] * 2


@pytest.mark.parametrize("pictures", [None, b"\x89PNG", [7], [[1, 2]]])
def test_what_is_no_picture_is_one_message(pictures):
    with pytest.raises(Error, match="a picture is a path, a PIL image or an array"):
        colour_namer().classify(pictures)
