"""`gpuconv eval` on photos, and its pictures."""

import io
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from gpuconv import nn
from gpuconv.analysis.pictures import draw_confusion, draw_mistakes
from gpuconv.analysis.report import classification_report
from gpuconv.cli import app
from gpuconv.images import ImageFormat

NAMES = ("red", "$\\green{$", "blue")
COLOURS = {"red": (200, 0, 0), "blue": (0, 0, 200)}


@pytest.fixture
def evaluate(tmp_path):
    """Runs a model that names the strongest colour in the middle half of a photo."""
    model = nn.Sequential(nn.GlobalAvgPool(), nn.Linear(3, 3))
    model.load_state_dict({"1.weight": np.eye(3) / 50, "1.bias": np.zeros(3)})
    model.class_names, model.input_shapes = NAMES, [(8, 8, 3)]
    model.image_format = ImageFormat(crop_fraction=0.5)
    model.save(tmp_path / "model.safetensors")

    def run(*options):
        arguments = ["eval", tmp_path / "model.safetensors", "--data", tmp_path / "photos", *options]
        return CliRunner().invoke(app, list(map(str, arguments)))

    for name, colour in COLOURS.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(5):
            # Green wins without the crop, and again if the crop is made twice.
            image = Image.new("RGB", (64, 64), (number, 255, 0))
            image.paste(colour, (16, 16, 48, 48))
            image.paste((0, 255, 0), (24, 24, 40, 40))
            image.save(tmp_path / "photos" / name / f"{number}.png")
    return run


def test_photos_are_matched_by_name_and_drawn(evaluate, tmp_path):
    Image.new("RGB", (9, 9), "lime").save(odd := tmp_path / "photos/blue/$odd^$.png")
    (tmp_path / "photos/red/empty.jpg").touch()
    report = json.loads(evaluate("--all", "--json", "--out", tmp_path / "new/report").stdout)
    assert report["confusion"] == [[5, 0, 0], [0, 0, 0], [0, 1, 5]]
    (mistake,) = report["worst_mistakes"]
    assert (mistake["file"], mistake["label"], mistake["predicted"]) == (str(odd), "blue", NAMES[1])
    assert [it["path"][-9:] for it in report["unreadable"]] == ["empty.jpg"]
    assert min(Image.open(tmp_path / "new/report/confusion.png").size) > 300
    sheet = np.asarray(Image.open(tmp_path / "new/report/mistakes.png").convert("RGB"))
    assert (sheet == (0, 255, 0)).all(axis=2).sum() > 150 * 150


def test_only_the_held_out_photos_count_by_default(evaluate):
    done = evaluate()
    assert "Accuracy 100.00% on 2 images" in done.stdout
    assert "--all" in done.stderr


def test_a_class_that_the_model_lacks(evaluate, tmp_path):
    (tmp_path / "photos/red").rename(tmp_path / "photos/pink")
    assert "'pink'" in str(evaluate().exception)


def test_batches_make_one_report():
    scores = np.float32([[3, 0], [0, 1], [0, 5], [2, 1], [0, 1]])
    batches = [(part, part / 10) for part in np.split(scores, [2])]
    report = classification_report(batches, np.array([0, 0, 0, 1, 1]), ["a", "b"])
    assert report.confusion == [[1, 2], [1, 1]]
    assert [it.sample for it in report.worst_mistakes] == [2, 1, 3]
    assert report.worst_mistakes[0].probability == 0.5


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(("count", "shift"), [(2, 0), (30, 1), (1000, 1)])
def test_any_names_and_any_number_of_them_can_be_drawn(count, shift):
    names = ["$x^$", "猫\x1b\n" + "long" * 50, *map(str, range(2, count))]
    scores = np.roll(np.eye(count, dtype=np.float32), shift, axis=1)
    report = classification_report([(scores, scores)], np.arange(count), names)
    images = np.zeros((len(report.worst_mistakes), 4, 4, 1), np.uint8)
    draw_confusion(report, matrix := io.BytesIO())
    draw_mistakes(report, images, sheet := io.BytesIO())
    assert all(200 < max(Image.open(file).size) < 2200 for file in (matrix, sheet))


def test_memory_is_in_step_with_the_classes():
    """ImageNet-21k's confusion matrix alone would take 3.8 GB."""
    count, labels = 21_843, np.arange(100) * 218
    scores = np.zeros((100, count), np.float32)
    scores[np.arange(100), labels + np.arange(100) % 4] = 1
    draw_confusion(classification_report([(scores[:1], scores[:1])], labels[:1], ["a"] * count), io.BytesIO())
    tracemalloc.start()
    report = classification_report([(scores, scores)], labels, [*map(str, range(count))])
    assert report.confusion is None
    draw_confusion(report, io.BytesIO())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # Matplotlib's canvas takes most of this, for any number of classes.
    assert peak < 8 * count**2 / 10
    assert report.accuracy == 0.25
    assert report.confusion_cells == [[218 * row, 218 * row + row % 4, 1] for row in range(100)]
