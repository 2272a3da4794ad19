import numpy as np
import pytest

from gpuconv.data import files, load_dataset

X = np.random.default_rng(0).integers(0, 256, (4, 5, 6, 3), np.uint8)
Y = np.array([2, 0, 1, 2])


@pytest.fixture
def saved(tmp_path):
    def save(**arrays):
        np.savez_compressed(tmp_path / "set.npz", **arrays)
        return tmp_path / "set.npz"

    return save


SAME = {
    "plain": {"x": X, "y": Y},
    "positional": {"arr_0": X, "arr_1": Y},
    "channels first": {"images": X.transpose(0, 3, 1, 2), "labels": Y.astype(np.uint8)[:, None]},
    "floats and one-hot": {"X_train": X.astype(">f4"), "Y_train": np.eye(3)[Y]},
    "pickled extra": {"data": X, "target": Y * 1.0, "notes": np.array({}, object)},
}


@pytest.mark.parametrize("case", SAME)
def test_as_people_save_it(saved, case):
    dataset = load_dataset(saved(**SAME[case]))
    np.testing.assert_array_equal(dataset.train.images, X, strict=True)
    np.testing.assert_array_equal(dataset.train.labels, Y.astype(np.int64), strict=True)
    assert (dataset.name, dataset.test, dataset.classes) == ("set", None, ("0", "1", "2"))


def test_grey_images_in_three_splits(saved):
    rows = {"train": [0, 1], "val": [2], "test": [3]}
    arrays = {f"{split}_images": X[it, ..., 0] for split, it in rows.items()}
    dataset = load_dataset(saved(**arrays, **{f"{split}_labels": Y[it] for split, it in rows.items()}))
    np.testing.assert_array_equal(dataset.validation.images, X[2:3, ..., :1])
    np.testing.assert_array_equal(dataset.test.images, X[3:, ..., :1])


def test_names(saved):
    words = np.array(["bee", "cat", "ant"])
    assert load_dataset(saved(x=X, y=Y, classes=words)).classes == ("bee", "cat", "ant")
    dataset = load_dataset(saved(x_train=X, y_train=words[Y], x_test=X[:1], y_test=np.array([b"cat"])))
    assert dataset.classes == ("ant", "bee", "cat")
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([0, 1, 2, 0], [2])


BAD = {
    "other names": ({"a": X, "b": Y}, "holds a, b"),
    "half a split": ({"x": X, "y": Y, "x_test": X}, "y_test"),
    "two candidates": ({"x": X, "images": X, "y": Y}, "both x and images"),
    "scaled": ({"x": X / 255, "y": Y}, "unscaled"),
    "flat": ({"x": X.reshape(4, -1), "y": Y}, "not images"),
    "counts": ({"x": X, "y": Y[:3]}, "3 labels"),
    "negative": ({"x": X, "y": Y - 1}, "y[1] is -1"),
    "huge": ({"x": X, "y": Y * 10**9}, "y[0]"),
    "several classes each": ({"x": X, "y": np.ones((4, 3))}, "one class"),
    "too few names": ({"x": X, "y": Y, "classes": ["a"]}, "names 1"),
    "shapes": ({"x": X, "y": Y, "x_test": X[:, :2], "y_test": Y}, "different shapes"),
    "objects": ({"x": X, "y": Y.astype(object)}, "could run code"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_file_is_named_with_its_cause(saved, refused, case):
    arrays, cause = BAD[case]
    refused(saved(**arrays), "set.npz", cause)


def test_truncated_or_too_large(saved, refused, monkeypatch):
    path = saved(x=X, y=Y)
    monkeypatch.setattr(files, "MAX_ARRAY_BYTES", 100)
    refused(path, "limit")
    path.write_bytes(path.read_bytes()[:-30])
    refused(path, "truncated")


def test_labels_in_latin_1_stay_apart(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros((2, 3, 3), np.uint8), y=[b"p\xe9che", b"p\xeache"])
    dataset = load_dataset(tmp_path / "a.npz")
    assert [dataset.classes[label] for label in dataset.train.labels] == [r"p\xe9che", r"p\xeache"]
