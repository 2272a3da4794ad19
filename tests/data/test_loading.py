import os
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from gpuconv.data import load_dataset, sample

SAMPLE = Path(files("gpuconv.data") / "fashion-sample")
FASHION = Path("/usr/share/datasets/fashion-mnist")
RECORD = bytes(3073)


@pytest.fixture
def real_data():
    if not os.environ.get("GPUCONV_TEST_DATA"):
        pytest.skip("GPUCONV_TEST_DATA is not set")
    return Path(os.environ["GPUCONV_TEST_DATA"])


def test_sample_is_balanced_and_named():
    dataset = sample()
    for split, each in ((dataset.train, 350), (dataset.test, 50)):
        assert split.images.shape == (10 * each, 28, 28, 1)
        assert np.bincount(split.labels).tolist() == [each] * 10
    assert (dataset.classes[0], dataset.classes[9]) == ("T-shirt/top", "Ankle boot")


def test_sample_holds_out_its_test_images():
    dataset = sample()
    assert set(map(np.ndarray.tobytes, dataset.train.images)).isdisjoint(
        map(np.ndarray.tobytes, dataset.test.images)
    )


def test_sample_is_small_and_carries_its_licence():
    assert sum(path.stat().st_size for path in SAMPLE.iterdir()) < 2_000_000
    assert "Zalando SE" in (SAMPLE / "NOTICE.txt").read_text()


def test_the_name_sample_is_not_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sample").mkdir()
    Path("sample/test_batch.bin").write_bytes(RECORD)
    assert len(load_dataset("sample").test.labels) == 500
    assert len(load_dataset("./sample").test.labels) == len(load_dataset(Path("sample")).test.labels) == 1


def test_a_data_set_is_named_after_the_folder_given(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "clothes [new] é/raw")
    assert load_dataset(tmp_path / "clothes [new] é").name == "clothes [new] é"


@pytest.mark.parametrize(
    ("names", "phrases"),
    [
        ([], ["no data set", "IDX", "CIFAR"]),
        (["flowers.zip"], ["Unpack flowers.zip"]),
        (["mnist.npz"], ["mnist.npz", "give that file"]),
        (["cifar-10-python.tar.gz", "cifar-100-binary.tar.gz"], ["more than one", "cifar-100-binary"]),
        (["test_batch.bin", "test.bin"], ["more than one", "CIFAR-10 in", "CIFAR-100 in"]),
        (["a/test_batch.bin", "b/raw/t10k-images-idx3-ubyte"], ["more than one", "CIFAR-10 in", "IDX in"]),
    ],
)
def test_folder_without_exactly_one_data_set(tmp_path, refused, names, phrases):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(RECORD)
    refused(tmp_path, str(tmp_path), *phrases)


def test_path_that_is_no_folder(tmp_path, refused):
    refused(tmp_path / "absent", "absent", "no data set")
    refused(SAMPLE / "t10k-images-idx3-ubyte.gz", "is a file", "folder")


def test_unreadable_file(tmp_path, refused, symlink):
    symlink(tmp_path / "test_batch.bin", "gone")
    refused(tmp_path, "Cannot read", "test_batch.bin")


@pytest.mark.skipif(not FASHION.is_dir(), reason="Debian's dataset-fashion-mnist is not installed")
def test_sample_is_the_part_of_fashion_mnist_that_its_notice_says():
    whole, part = load_dataset(FASHION), sample()
    assert whole.classes == part.classes
    for source, split, each in ((whole.train, part.train, 350), (whole.test, part.test, 50)):
        rows = np.sort(np.concatenate([np.flatnonzero(source.labels == label)[:each] for label in range(10)]))
        np.testing.assert_array_equal(split.images, source.images[rows])
        np.testing.assert_array_equal(split.labels, source.labels[rows])


def test_real_mnist(real_data):
    dataset = load_dataset(real_data / "mnist")
    assert (dataset.train.images.shape, len(dataset.test.images)) == ((60000, 28, 28, 1), 10000)
    assert dataset.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert dataset.train.images.mean() / 255 == pytest.approx(0.1307, abs=1e-4)
    assert dataset.classes == tuple("0123456789")


def test_real_cifar10(real_data):
    dataset = load_dataset(real_data / "cifar10")
    assert dataset.train.images.shape[1:] == dataset.test.images.shape[1:] == (32, 32, 3)
    assert [dataset.classes[label] for label in dataset.train.labels[:3]] == ["frog", "truck", "truck"]
    assert dataset.train.images[0, 0, :2].tolist() == [[59, 62, 63], [43, 46, 45]]
