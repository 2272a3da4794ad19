import io
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from gpuconv import Error, load, nn
from gpuconv.data import load_dataset
from gpuconv.images import image_files, read_image

DATA = os.environ.get("GPUCONV_TEST_DATA")
COLOURS = np.array([[[250, 10, 10], [10, 250, 10], [10, 10, 250]], [[0, 0, 0], [128, 128, 128], [255] * 3]])
PICTURE = COLOURS.repeat(16, 0).repeat(16, 1).astype(np.uint8)


def encoded(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def from_bytes(contents):
        # The name is no guide to the format.
        (tmp_path / "picture.jpg").write_bytes(contents)
        return read_image(tmp_path / "picture.jpg")

    return from_bytes


@pytest.mark.parametrize(
    ("mode", "form"),
    [("RGB", form) for form in ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM", "GIF")]
    + [("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")],
)
def test_each_kind_gives_its_colours(read, mode, form):
    image = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    pixels = read(encoded(image, form))
    assert (pixels.shape, pixels.dtype) == (PICTURE.shape, np.uint8)
    np.testing.assert_allclose(pixels[8::16, 8::16], COLOURS, atol=6)


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, np.fliplr(PICTURE)), (3, np.rot90(PICTURE, 2)), (6, np.rot90(PICTURE)), (8, np.rot90(PICTURE, -1))],
)
def test_exif_rotation_is_undone(read, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pixels = read(encoded(Image.fromarray(stored), "JPEG", exif=exif))
    np.testing.assert_allclose(pixels[8::16, 8::16], COLOURS, atol=6)


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM"])
def test_sixteen_bit_greys_are_scaled(read, form):
    image = Image.fromarray(np.array([[0, 257 * 3, 257 * 128, 65535]], np.uint16))
    assert read(encoded(image, form)).tolist() == [[[grey] * 3 for grey in (0, 3, 128, 255)]]


def test_what_is_transparent_is_white(read):
    image = Image.fromarray(np.array([[[9, 9, 9, 0], [0, 0, 0, 128], [1, 2, 3, 255]]], np.uint8))
    assert read(encoded(image, "PNG")).tolist() == [[[255] * 3, [127] * 3, [1, 2, 3]]]
    palette = Image.fromarray(np.array([[0, 7]], np.uint8)).convert("P")
    assert read(encoded(palette, "PNG", transparency=0)).tolist() == [[[255] * 3, [7] * 3]]


def png_that_declares(width, height):
    small = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not a picture"),
        (encoded(Image.fromarray(PICTURE), "JPEG")[:-60], "cut short"),
        (encoded(Image.fromarray(PICTURE), "PNG")[:-60], "cut short"),
        (encoded(Image.fromarray(np.full((2, 2), 1.3, np.float32)), "TIFF"), "8 or 16 bits"),
        (png_that_declares(12_000, 12_000), "128,000,000 pixels"),
        (png_that_declares(100_000, 100_000), "128,000,000 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(read, contents, phrase):
    with pytest.raises(Error, match=f"picture.jpg: .*{phrase}"):
        read(contents)


def test_folders_give_their_pictures_in_order(tmp_path):
    for name in "b.JPG", "a/z.png", "notes.txt", "._b.JPG", ".cache/c.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list(image_files([tmp_path, "x.dat"])) == [tmp_path / "a/z.png", tmp_path / "b.JPG", Path("x.dat")]
    (tmp_path / "empty").mkdir()
    with pytest.raises(Error, match="holds no pictures"):
        list(image_files([tmp_path / "empty"]))


@pytest.mark.skipif(not DATA, reason="GPUCONV_TEST_DATA is not set")
def test_real_files():
    images = {path.name: read_image(path).astype(float) for path in image_files([Path(DATA, "images")])}
    assert len(images) == 11
    assert abs(images["Landscape_6.jpg"] - images["Landscape_1.jpg"]).mean() < 5
    # The CMYK file does not say which inks it means, so its red is a little brighter than its twin's.
    assert abs(images["pil_sample_cmyk.jpg"] - images["pil_sample_rgb.jpg"]).mean() < 6
    assert len(np.unique(images["basn0g16.png"])) > 200


def clear_inks_profile():
    """An ICC profile by which every ink but the black is clear."""
    ramp, corners = bytes(range(256)), bytes([255, 128, 128, 0, 128, 128]) * 8
    table = b"mft1" + struct.pack(">4x3Bx9i", 4, 3, 2, *65536 * np.eye(3, dtype=int).ravel())
    table += ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize(
    ("profile", "red"), [(clear_inks_profile(), 255), (b"broken", 0)], ids=["sound", "broken"]
)
def test_cmyk_is_read_through_its_profile(read, profile, red):
    cyan_and_black = Image.new("CMYK", (16, 8), (0, 0, 0, 255))
    cyan_and_black.paste((255, 0, 0, 0), (0, 0, 8, 8))
    pixels = read(encoded(cyan_and_black, "JPEG", icc_profile=profile))
    np.testing.assert_allclose(pixels[4, [4, 12]], [[red, 255, 255], [0, 0, 0]], atol=10)


def tiff(values, bits, sample_format):
    """One row of greys, written by hand."""
    tags = {256: len(values) * 8 // bits, 257: 1, 258: bits, 259: 1, 262: 1, 273: 8, 278: 1, 279: len(values)}
    entries = [struct.pack("<HHII", tag, 4, 1, value) for tag, value in (tags | {339: sample_format}).items()]
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(values))
        + values
        + struct.pack("<H", 9)
        + b"".join(entries)
        + bytes(4)
    )


@pytest.mark.parametrize(
    "contents",
    [
        tiff(struct.pack("<4i", 0, 3, 128, 255), 32, 2),
        tiff(struct.pack("<4I", 0, 3, 128, 255), 32, 1),
        tiff(struct.pack("<4i", 0, 257 * 3, 257 * 128, 65535), 32, 2),
        tiff(struct.pack("<4f", 0, 3.2, 127.9, 255), 32, 3),
        tiff(struct.pack("<4f", 0, 3 / 255, 128 / 255, 1), 32, 3),
        tiff(bytes.fromhex("000 030 808 fff".replace(" ", "")), 12, 1),
    ],
    ids=["signed", "unsigned", "to 65535", "floats to 255", "floats to 1", "12 bits"],
)
def test_a_deep_tiff_gives_its_greys(read, contents):
    assert read(contents).tolist() == [[[grey] * 3 for grey in (0, 3, 128, 255)]]


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM"])
def test_a_dark_sixteen_bit_picture_stays_dark(read, form):
    image = Image.fromarray(np.array([[0, 250]], np.uint16))
    assert read(encoded(image, form))[0, :, 0].tolist() == [0, 1]


def test_a_phones_heic_is_upright(read):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = pillow_heif.from_pillow(Image.fromarray(np.rot90(PICTURE)))
    stored.save(file := io.BytesIO(), quality=-1, chroma=444, exif=exif.tobytes())
    np.testing.assert_allclose(read(file.getvalue())[8::16, 8::16], COLOURS, atol=6)


@pytest.mark.parametrize("path", ["a\0b.png", Path("a\0b.png")])
def test_a_nul_in_a_path_is_one_message(path):
    model = nn.Sequential(nn.GlobalAvgPool())
    model.input_shapes = [(4, 4, 3)]
    for use in read_image, load_dataset, load, model.classify, model.save, lambda at: [*image_files([at])]:
        with pytest.raises(Error, match="holds a NUL"):
            use(path)
