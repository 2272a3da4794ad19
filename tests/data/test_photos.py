import os
import shutil
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import nn, optim
from gpuconv.data import load_dataset
from gpuconv.images import ImageFormat


@pytest.fixture
def pets(photo, tmp_path):
    for number in range(15):
        photo(f"pets/{'cat' if number < 10 else 'dog'}/{number}.png", number)
    return tmp_path / "pets"


def noise(path, size=(64, 64)):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)).save(path)
    return path


def test_mixed_photos_among_strays(photo, greys, tmp_path, caplog):
    photo("cat/a.JPG", 10, (30, 50))
    photo("cat/deeper/b.png", 20, (50, 30))
    photo("dög [1]/c.WebP", 30, (1, 1))
    photo("dög [1]/d.bmp", 40)
    photo(".ipynb_checkpoints/e.png", 50)
    photo("__MACOSX/cat/f.png", 60)
    for stray in ("cat/Thumbs.db", "cat/._a.JPG", "README.txt", "test"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "empty").mkdir()
    dataset = load_dataset(tmp_path, size=(6, 8), channels=1, hold_out=0)
    assert greys(dataset, "train") == [("cat", 10), ("cat", 20), ("dög [1]", 30), ("dög [1]", 40)]
    assert dataset.train.images[:].shape == dataset.train.images.shape == (4, 6, 8, 1)
    assert (dataset.test, dataset.unreadable, caplog.text) == (None, (), "")


def test_the_short_side_is_resized_and_the_centre_kept(photo, tmp_path):
    pixels = np.zeros((40, 120, 3), np.uint8)
    pixels[:, 36:84] = 255, 128, 0
    Image.fromarray(pixels).save(photo("a/wide.png", 0))
    photo("b/other.png", 0)
    assert (load_dataset(tmp_path, size=(10, 10)).train.images[0] == (255, 128, 0)).all()
    stretched = load_dataset(tmp_path, size=(10, 10), image_format=ImageFormat("stretch")).train.images[0]
    assert stretched[0, [0, 5], 0].tolist() == [0, 255]


def test_a_large_rotated_jpeg_is_upright_and_close_to_a_full_decode(photo, tmp_path):
    y, x = np.mgrid[:400, :800]
    upright = Image.fromarray(np.uint8(np.dstack([x / 4, y / 2, 127 + 100 * np.sin(x / 40 + y / 30)])))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(photo("a/turned.jpg", 0), exif=exif, quality=95)
    photo("b/other.png", 0)
    wanted = np.asarray(upright.resize((48, 24), Image.Resampling.BILINEAR), int)
    assert abs(load_dataset(tmp_path, size=(24, 48)).train.images[0] - wanted).mean() < 1.5


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [([(9, 14), (9, 14)], (9, 14)), ([(20, 30), (40, 25)], (25, 25)), ([(1900, 2000)] * 2, (224, 224))],
)
def test_default_size(photo, tmp_path, sizes, shape):
    for number, size in enumerate(sizes):
        photo(f"{number}/a.jpg", 9, size)
    assert load_dataset(tmp_path).train.images.shape == (2, *shape, 3)


def test_the_held_out_part_is_stratified_and_depends_only_on_the_photos(pets, greys, tmp_path):
    first = load_dataset(pets)
    assert first.held_out
    assert np.bincount(first.test.labels).tolist() == [2, 1]
    assert sorted(grey for _, grey in greys(first, "train") + greys(first, "test")) == list(range(15))
    gpuconv.manual_seed(5)
    moved = load_dataset(shutil.copytree(pets, tmp_path / "elsewhere"))
    assert moved.files["test"] != first.files["test"]
    assert greys(moved, "test") == greys(first, "test")
    assert moved.train.images.fingerprint() == first.train.images.fingerprint()


def test_copies_of_a_photo_stay_on_one_side(pets, greys):
    for path in list(pets.glob("*/*")):
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    dataset = load_dataset(pets)
    assert len(dataset.test.labels) == 6
    assert set(greys(dataset, "train")).isdisjoint(greys(dataset, "test"))


def test_the_fingerprint_follows_contents_and_size(pets, photo):
    def fingerprint(**options):
        return load_dataset(pets, hold_out=0, **options).train.images.fingerprint()

    seen = {fingerprint(), fingerprint(size=(4, 4)), fingerprint(image_format=ImageFormat("stretch"))}
    photo("pets/cat/0.png", 99)
    assert len(seen | {fingerprint()}) == 4


@pytest.mark.parametrize(
    ("train", "test"), [("train", "val"), ("x/Training", "x/TEST"), ("train/train", "dev")]
)
def test_given_splits_share_their_classes(photo, greys, tmp_path, train, test):
    for number, name in enumerate((f"{train}/2", f"{train}/10", f"{train}/9", f"{test}/10")):
        photo(f"{name}/a.png", number)
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.held_out, dataset.validation) == (("2", "9", "10"), False, None)
    assert greys(dataset, "train") == [("10", 1), ("2", 0), ("9", 2)]
    assert greys(dataset, "test") == [("10", 3)]
    assert Path(*dataset.files["test"]) == tmp_path / test / "10/a.png"


def test_three_splits_and_reading_just_the_last(photo, greys, tmp_path):
    for number, name in enumerate(("train/a", "train/b", "valid/a", "test/b")):
        photo(f"{name}/a.png", number)
    dataset = load_dataset(tmp_path)
    assert (greys(dataset, "validation"), greys(dataset, "test")) == ([("a", 2)], [("b", 3)])
    (tmp_path / "train/a/a.png").write_text("never opened")
    dataset = load_dataset(tmp_path, test_only=True)
    assert (dataset.train, dataset.unreadable, greys(dataset, "test")) == (None, (), [("b", 3)])


def test_a_folder_called_test_is_all_test(pets):
    dataset = load_dataset(pets.rename(pets.with_name("test")))
    assert (dataset.train, len(dataset.test.labels)) == (None, 15)


def test_a_class_may_be_called_train(photo, tmp_path):
    photo("car/a.png", 1)
    photo("train/a.png", 2)
    assert load_dataset(tmp_path).classes == ("car", "train")


def test_unlabelled_photos_are_left_out_aloud(photo, tmp_path, caplog):
    for number, name in enumerate(("train/a/1", "train/b/1", "train/cover", "test/1")):
        photo(f"{name}.png", number)
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, len(dataset.train.labels)) == (("a", "b"), 2)
    assert "cover.png" in caplog.text
    assert "'test'" in caplog.text


@pytest.mark.parametrize(
    ("names", "phrase"),
    [
        (["a", "b"], "no class folders"),
        (["train/cat.0", "test1/0"], "no class folders"),
        (["images/a", "images/b"], "one class folder"),
        (["train/a/1", "train/b/1", "unsorted/1"], "a class or a split"),
        (["seg_train/a/1", "seg_train/b/1", "seg_test/a/1"], "look like splits"),
        (["train/a/1", "val/a/1", "valid/a/1"], "both validation"),
        (["train/cat/1", "train/dog/1", "test/Cat/1"], "'Cat' and 'cat'"),
    ],
)
def test_a_layout_that_could_mislabel_is_refused(photo, refused, tmp_path, names, phrase):
    for number, name in enumerate(names):
        photo(f"{name}.png", number)
    refused(tmp_path, phrase)


def test_unreadable_photos_are_listed_once_and_move_no_label(pets, greys, caplog):
    clean = load_dataset(pets)
    for name in ("cat/cut.jpg", "cat/cut.png"):
        (pets / name).write_bytes(noise(pets / name).read_bytes()[:-900])
    (pets / "cat/empty.jpg").touch()
    (pets / "cat/page.jpg").write_text("<html>")
    (pets / "dog/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    dataset = load_dataset(pets)
    reasons = {Path(path).name: reason for path, reason in dataset.unreadable}
    assert reasons.keys() == {"cut.jpg", "cut.png", "empty.jpg", "page.jpg", "phone.HEIC"}
    assert "cut short" in reasons["cut.jpg"]
    for split in ("train", "test"):
        assert greys(dataset, split) == greys(clean, split)
    (record,) = caplog.records
    assert all(part in record.getMessage() for part in ("5 of 20", *reasons))


@pytest.mark.parametrize("suffix", ["gif", "bmp", "tif", "webp", "avif", "ppm"])
def test_damage_in_any_format_is_found_on_loading(pets, suffix):
    data = noise(pets / f"cat/cut.{suffix}", (16, 16)).read_bytes()
    (pets / f"cat/cut.{suffix}").write_bytes(data[: len(data) // 2])
    for place in range(0, 200, 10):
        (pets / f"cat/{place}.x.{suffix}").write_bytes(data[:place] + b"\x07" + data[place + 1 :])
    dataset = load_dataset(pets, size=(4, 4), hold_out=0)
    assert any("cut." in it.path for it in dataset.unreadable)
    assert len(dataset.train.images[:]) + len(dataset.unreadable) == 36


def test_a_class_that_cannot_be_read_keeps_its_number(pets, caplog):
    (pets / "cow").mkdir()
    (pets / "cow/a.jpg").touch()
    dataset = load_dataset(pets)
    assert (dataset.classes, set(dataset.train.labels)) == (("cat", "cow", "dog"), {0, 2})
    assert "or none, of 'cow'" in caplog.text


def test_nothing_readable(pets, refused):
    for path in pets.glob("*/*"):
        path.write_text("version https://git-lfs.github.com/spec/v1")
    refused(pets, "none of the 15", "git lfs pull")


def test_a_photo_that_goes_missing_later_is_named(pets):
    images = load_dataset(pets, hold_out=0).train.images
    (pets / "dog/12.png").unlink()
    with pytest.raises(gpuconv.Error, match=r"changed since.*12\.png"):
        images[:]


def test_links_are_followed_but_not_in_circles(pets, photo, symlink):
    symlink(pets / "fox", photo("far/a.png", 99).parent)
    symlink(pets / "cat/back", pets)
    symlink(pets / "cat/broken.png", "gone")
    dataset = load_dataset(pets, hold_out=0)
    assert np.bincount(dataset.train.labels).tolist() == [10, 5, 1]
    assert len(dataset.unreadable) == 1


def test_decoding_on_threads_leaves_the_warning_filters_alone(pets):
    images, before = load_dataset(pets).train.images, list(warnings.filters)
    images[np.arange(300) % len(images)]
    assert warnings.filters == before


def test_loading_holds_no_pixels(photo, tmp_path):
    for number in range(100):
        photo(f"{number % 2}/{number}.jpg", number, (224, 224))
    load_dataset(tmp_path)  # Imports are not to be counted.
    tracemalloc.start()
    dataset = load_dataset(tmp_path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert dataset.train.images.shape == (80, 224, 224, 3)
    assert held < 2 * 224 * 224 * 3


@pytest.mark.parametrize("options", [{"size": (0, 3)}, {"channels": 2}, {"hold_out": 1.5}])
def test_bad_argument(pets, options):
    with pytest.raises(gpuconv.Error, match=next(iter(options))):
        load_dataset(pets, **options)


def test_class_folders_named_in_latin_1_train_and_save(pets, tmp_path):
    try:
        for old, new in ("cat", b"p\xe9che"), ("dog", b"p\xeache"):
            (pets / old).rename(pets / os.fsdecode(new))
    except (OSError, UnicodeError):
        pytest.skip("this system's file names are all Unicode")
    dataset = load_dataset(pets)
    model = nn.Sequential(nn.Normalize(0, 255), nn.GlobalAvgPool(), nn.Linear(3, 2))
    model.class_names = dataset.classes
    gpuconv.Trainer(model, optim.SGD(0.1)).fit(dataset.train, out=tmp_path / "run", progress=False)
    assert gpuconv.load(tmp_path / "run").class_names == [r"p\udce9che", r"p\udceache"]
    model.class_names = sorted(path.name for path in pets.iterdir())
    model.save(tmp_path / "listed.safetensors")
    assert gpuconv.load(tmp_path / "listed.safetensors").class_names == [r"p\udce9che", r"p\udceache"]
