import csv

import pytest

from gpuconv.data import load_dataset

CLEAN = "path,label\nimg/a.png,cat\nimg/b c.png,dög\nimg/d.JPG,cat\n"
WANTED = [("cat", 1), ("cat", 3), ("dög", 2)]


@pytest.fixture
def table(photo, tmp_path):
    for grey, name in enumerate(("a.png", "b c.png", "d.JPG"), 1):
        photo(f"img/{name}", grey)

    def write(text, encoding="utf-8", name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


SAME = {
    "clean": CLEAN,
    "Excel": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n").replace("/", "\\"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces and blank rows": CLEAN.replace(",", " , ").replace("\n", ",,\n\n,,\n"),
    "no header": CLEAN.partition("\n")[2],
    "title": "sep=,\nMy pets, 2024\n\n" + CLEAN,
    "loose accent": CLEAN.replace("ö", "o\u0308"),
    "joined files": CLEAN + CLEAN,
    "other headings": CLEAN.replace("path,label", "Image ID,Species"),
    "pandas": ',Class,note,File Name\n0,cat,"a, b",img/a.png\n1,dög,,img/b c.png\n2,"cat",x,./img/d.JPG',
}


@pytest.mark.parametrize("case", SAME)
def test_as_people_save_it(table, greys, case):
    dataset = load_dataset(table(SAME[case]), hold_out=0)
    assert (greys(dataset, "train"), dataset.unreadable) == (WANTED, ())


def test_a_split_column_numbers_and_absolute_paths(table, greys, tmp_path):
    text = f"file,label,split\nimg/a.png,1.0E+01,train\nimg/b c.png,9.0,Train\n{tmp_path}/img/d.JPG,9,val\n"
    dataset = load_dataset(table(text))
    assert dataset.classes == ("9", "10")
    assert (greys(dataset, "train"), greys(dataset, "test")) == ([("10", 1), ("9", 2)], [("9", 3)])


def test_the_files_name_can_give_the_split(table, greys):
    assert greys(load_dataset(table(CLEAN, name="test.csv")), "test") == WANTED
    assert load_dataset(table(CLEAN, name="train.csv")).held_out


def test_a_missing_photo_is_listed(table, greys):
    dataset = load_dataset(table(CLEAN + "img/gone.png,cat\n"), hold_out=0)
    assert greys(dataset, "train") == WANTED
    assert [it.path[-8:] for it in dataset.unreadable] == ["gone.png"]


BAD = {
    "empty": ("", "empty"),
    "header alone": ("path,label\n", "no row"),
    "no extensions": ("id,label\na,cat\n", "with its extension"),
    "no label": (CLEAN + "img/e.png,\n", "line 5"),
    "NA": (CLEAN + "img/e.png,NA\n", "line 5"),
    "failed formula": (CLEAN + "img/e.png,#DIV/0!\n", "line 5"),
    "no path": (CLEAN + "Total,3\n", "line 5"),
    "two labels": (CLEAN + "img/a.png,dög\n", "lines 2 and 5"),
    "unquoted comma": (CLEAN + "img/e.png,cat,black\n", "more cells"),
    "open quote": (CLEAN.replace("dög", '"dög'), "quotes"),
    "which column": ("path,colour,kind\nimg/a.png,black,cat\n", "2 of its columns could hold the label"),
    "unknown split": ("path,label,split\nimg/a.png,cat,later\n", "'later'"),
    "capitals": (CLEAN.replace("JPG,cat", "JPG,Cat"), "'Cat' and 'cat'"),
    "wrong folder": (CLEAN.replace("img/", ""), "none of the 3 photos"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_table_is_named_with_its_cause(table, refused, case):
    text, cause = BAD[case]
    refused(table(text), "labels.csv", cause)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_not_guessed(table, refused, encoding):
    refused(table(CLEAN, encoding), "UTF-8")


def test_the_folder_points_to_its_table(table, refused):
    refused(table(CLEAN).parent, "labels.csv", "give that file")


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "10", "1,000", "10,000"],
        ["1", "10", "1.000", "10.000"],
        ["1", "1,000", "1,000,000", "1 500"],
        ["1.1", "1.10", "01", "1"],
        ["-1", "1", "1e3", "1000"],
    ],
)
def test_labels_that_look_like_numbers_stay_apart(photo, greys, tmp_path, labels):
    with (path := tmp_path / "notes.csv").open("w", newline="") as file:
        csv.writer(file).writerows((photo(f"{grey}.png", grey), label) for grey, label in enumerate(labels))
    assert greys(load_dataset(path, hold_out=0), "train") == sorted(zip(labels, range(4), strict=True))


def test_one_number_spelled_in_two_ways_is_not_guessed(table, refused):
    refused(table('img/a.png,1000\nimg/d.JPG,"1,000"'), "'1000' and '1,000'")
