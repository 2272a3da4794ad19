import os
import pickle
import shutil
import struct
import tarfile

import numpy as np
import pytest

from gpuconv.data import files, load_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
LABELS = np.array([3, 9, 0, 1, 7, 3])
NAMES = tuple(f"class {letter}" for letter in "abcdefghij")


def encode(images, *labels):
    return b"".join(
        bytes(map(int, label)) + b"".join(image[:, :, channel].tobytes() for channel in range(3))
        for image, *label in zip(images, *labels, strict=True)
    )


def write(folder, rename=str):
    folder.mkdir(exist_ok=True)
    (folder / rename("data_batch_2.bin")).write_bytes(encode(IMAGES[:2], LABELS[:2]))
    (folder / rename("data_batch_5.bin")).write_bytes(encode(IMAGES[2:], LABELS[2:]))
    (folder / rename("test_batch.bin")).write_bytes(encode(IMAGES[:1], LABELS[:1]))
    (folder / rename("batches.meta.txt")).write_text("\n".join(NAMES))


@pytest.mark.parametrize("rename", [str, str.upper])
@pytest.mark.parametrize("folder", ["", "cifar-10-batches-bin"])
def test_cifar10_joins_the_batches_that_are_there(tmp_path, folder, rename):
    write(tmp_path / folder, rename)
    (tmp_path / folder / "._data_batch_1.bin").write_bytes(b"junk")
    dataset = load_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.train.images, IMAGES, strict=True)
    np.testing.assert_array_equal(dataset.train.labels, LABELS.astype(np.int64), strict=True)
    np.testing.assert_array_equal(dataset.test.images, IMAGES[:1])
    assert dataset.train.images.flags.c_contiguous
    assert dataset.classes == NAMES


def test_cifar100_takes_the_fine_labels(tmp_path):
    names = tuple(f"fine {index}" for index in range(100))
    (tmp_path / "train.bin").write_bytes(encode(IMAGES, LABELS, LABELS * 11))
    (tmp_path / "fine_label_names.txt").write_text("\n".join(names))
    (tmp_path / "coarse_label_names.txt").write_text("coarse\n" * 20)
    dataset = load_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.train.images, IMAGES)
    np.testing.assert_array_equal(dataset.train.labels, LABELS * 11)
    assert (dataset.test, dataset.classes) == (None, names)


def test_a_lone_test_batch_gets_numbered_classes(tmp_path):
    (tmp_path / "test_batch.bin").write_bytes(encode(IMAGES[:1], LABELS[:1]))
    dataset = load_dataset(tmp_path)
    assert (dataset.train, dataset.classes) == (None, tuple("0123456789"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("separator", ["\n", "\r\n", "\r", " \r\n\r\n"])
def test_names_as_editors_save_them(tmp_path, encoding, separator):
    write(tmp_path)
    (tmp_path / "batches.meta.txt").write_bytes(separator.join([*NAMES, "", ""]).encode(encoding))
    assert load_dataset(tmp_path).classes == NAMES


BAD_FILES = {
    "empty": ("test_batch.bin", b"", "truncated"),
    "cut": ("data_batch_5.bin", encode(IMAGES, LABELS)[:-1], "truncated"),
    "CIFAR-100 records": ("test_batch.bin", encode(IMAGES, LABELS, LABELS), "not CIFAR-10"),
    "renamed pickle": ("test_batch.bin", pickle.dumps({b"data": IMAGES}), "binary version"),
    "label out of range": ("data_batch_2.bin", encode(IMAGES, LABELS + 1), "image 1 has label 10"),
    "too few names": ("batches.meta.txt", b"cat\ndog\n", "names 2 classes"),
    "UTF-16 names": ("batches.meta.txt", "\n".join(NAMES).encode("utf-16"), "UTF-8"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_file_is_named_with_its_cause(tmp_path, refused, case):
    name, content, cause = BAD_FILES[case]
    write(tmp_path)
    (tmp_path / name).write_bytes(content)
    refused(tmp_path, name, cause)


def test_the_limit_counts_all_batches_of_a_split(tmp_path, refused, monkeypatch):
    write(tmp_path)
    monkeypatch.setattr(files, "MAX_ARRAY_BYTES", 5 * 3073)
    refused(tmp_path, "data_batch_5.bin", "limit")


def python2_pickle(images, labels):
    """A batch as Python 2's cPickle spelled it, which is how the published files are."""

    def string(data):
        return b"T" + struct.pack("<I", len(data)) + data

    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    state = b"(K\x01K%cM\x00\x0c\x86%b\x89%btb" % (len(images), dtype, string(encode(images)))
    listed = b"](" + b"".join(b"K%c" % label for label in labels) + b"e"
    return b"\x80\x02}(" + string(b"data") + array + state + string(b"labels") + listed + b"u."


def write_pickles(folder):
    folder.mkdir(exist_ok=True)
    (folder / "data_batch_1").write_bytes(python2_pickle(IMAGES, LABELS))
    (folder / "test_batch").write_bytes(python2_pickle(IMAGES[:1], LABELS[:1]))
    (folder / "batches.meta").write_bytes(pickle.dumps({b"label_names": [it.encode() for it in NAMES]}))


@pytest.mark.filterwarnings("ignore")
def test_the_python2_pickle_is_one_that_numpy_reads():
    batch = pickle.loads(python2_pickle(IMAGES, LABELS), encoding="bytes")
    assert (batch[b"data"].shape, batch[b"labels"]) == ((6, 3072), LABELS.tolist())


@pytest.mark.parametrize("writer", [write, write_pickles])
@pytest.mark.parametrize("form", ["unpacked beside its archive", "archive", "folder of the archive"])
def test_as_the_site_and_torchvision_leave_it(tmp_path, writer, form):
    writer(folder := tmp_path / "cifar-10-batches")
    with tarfile.open(path := tmp_path / "cifar-10-x.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    if form != "unpacked beside its archive":
        shutil.rmtree(folder)
    before = set(tmp_path.rglob("*"))
    dataset = load_dataset(path if form == "archive" else tmp_path)
    np.testing.assert_array_equal(dataset.train.images, IMAGES, strict=True)
    np.testing.assert_array_equal(dataset.train.labels, LABELS)
    assert (dataset.classes, len(dataset.test.labels), set(tmp_path.rglob("*"))) == (NAMES, 1, before)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar100_pickled_again_by_python3(tmp_path, protocol):
    planes = np.frombuffer(encode(IMAGES), np.uint8).reshape(6, -1).copy(order="F")
    batch = {"data": planes, "fine_labels": (LABELS * 11).tolist(), "coarse_labels": LABELS.tolist()}
    (tmp_path / "test").write_bytes(pickle.dumps(batch, protocol))
    (tmp_path / "meta").write_bytes(pickle.dumps({"fine_label_names": [f"n{i}" for i in range(100)]}))
    dataset = load_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.test.images, IMAGES)
    assert dataset.classes[dataset.test.labels[1]] == "n99"


def test_a_pickle_of_many_frames(tmp_path):
    names = [f"{number}.png" for number in range(20_000)]
    batch = {"filenames": names, "data": np.ones((50, 3072), np.uint8), "labels": [3] * 50}
    (tmp_path / "test_batch").write_bytes(pickle.dumps(batch, 4))
    assert load_dataset(tmp_path).test.labels.tolist() == [3] * 50


def test_a_pickle_that_names_code_is_refused_unrun(tmp_path, refused):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "test_batch").write_bytes(pickle.dumps({"data": Marker()}))
    refused(tmp_path, "test_batch", "would run", "mkdir")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [b"", python2_pickle(IMAGES, LABELS)[:-99], python2_pickle(IMAGES, LABELS[:2]), pickle.dumps([1])],
    ids=["empty", "cut", "too few labels", "no dictionary"],
)
def test_bad_pickle(tmp_path, refused, content):
    (tmp_path / "test_batch").write_bytes(content)
    refused(tmp_path, "test_batch", "truncated or is not CIFAR-10")


@pytest.mark.parametrize("damage", ["cut early", "cut late", "flipped bit", "web page"])
def test_bad_archive(tmp_path, refused, damage):
    write(tmp_path / "batches")
    with tarfile.open(path := tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "batches", "batches")
    data = path.read_bytes()
    flipped = data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]
    damaged = {"cut early": data[:40], "cut late": data[:-4], "flipped bit": flipped, "web page": b"<html>"}
    path.write_bytes(damaged[damage])
    refused(path, path.name, "web page" if damage == "web page" else "damaged")


@pytest.mark.parametrize("damage", ["bad header", "cut between files"])
def test_damage_in_a_plain_tar_does_not_lose_the_later_batches(tmp_path, refused, damage):
    write(tmp_path / "batches")
    with tarfile.open(path := tmp_path / "cifar-10.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add(tmp_path / "batches", "batches")
    before, _, after = path.read_bytes().partition(b"batches/data_batch_5.bin")
    path.write_bytes(before + b"batches/data_batch_6.bin" + after if damage == "bad header" else before)
    refused(path, path.name, "damaged archive")


@pytest.mark.parametrize(
    ("kind", "size", "extended"),
    [
        (tarfile.GNUTYPE_LONGNAME, 2**40, {}),
        (tarfile.XHDTYPE, 2**70, {}),
        (tarfile.REGTYPE, -512, {}),
        (tarfile.REGTYPE, 0, {"GNU.sparse.map": "x"}),
    ],
)
def test_archive_whose_header_has_wrong_numbers(tmp_path, refused, kind, size, extended):
    member = tarfile.TarInfo("test_batch.bin")
    member.type, member.size, member.pax_headers = kind, size, extended
    header = member.tobuf(tarfile.PAX_FORMAT if extended else tarfile.GNU_FORMAT)
    (path := tmp_path / "cifar-10.tar").write_bytes(tarfile.TarInfo("readme").tobuf() + header + bytes(1024))
    refused(path, path.name, "damaged archive")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"}r\0\0\0\x01", "more objects than it holds"),
        (b"\x96\0\0\0\x10\0\0\0\0", "expected 268435456 bytes"),
        (b"})" + b"\x85" * 1000 + b"Ns", "more than 100 tuples"),
        (b"\x95" + (4).to_bytes(8, "little") + b"}r\0\0\0\0", "frames has the wrong length"),
    ],
    ids=["slot", "length", "nesting", "frame"],
)
def test_a_pickle_is_refused_before_it_takes_what_it_declares(tmp_path, refused, body, cause):
    (tmp_path / "test_batch").write_bytes(b"\x80\x05" + body + b".")
    refused(tmp_path, "test_batch", cause)
