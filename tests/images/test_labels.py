import pytest

from gpuconv import Error
from gpuconv.images.labels import read_labels

NAMES = ["cat, tabby", "café", "7 up"]
SAME = {
    "plain.txt": "\ufeffcat, tabby\r\n\r\ncafé \r\n7 up",
    "quoted.csv": '"cat, tabby"\ncafé\n7 up',
    "synsets.txt": "n02123045 cat, tabby\nn00000001 café\nn00000002 7 up",
    "spaces.txt": "0 cat, tabby\n1 café\n2 7 up",
    "out of order.txt": "2: 7 up\n0: cat, tabby\n1: café",
    "from one.txt": "1. cat, tabby\n2. café\n3. 7 up",
    "tabs.txt": "0\tn02123045 cat, tabby\n1\tcafé\n2\t7 up",
    "numbers last.txt": "café 1\ncat, tabby 0\n7 up 2",
    "rows.csv": '0,"cat, tabby"\n1,café\n2,7 up\n,\n',
    "header.csv": "My classes\n\nClassId;SignName\n0;cat, tabby\n2;7 up\n1;café",
    "pandas.csv": ',name,id,note\n0,café,1,x\n1,"cat, tabby",0,\n2,7 up,2,',
    "wrapped.csv": 'id, name\n0, "cat,\ntabby"\n1, café\n2, 7 up',
    "printed.txt": "{0: 'cat, tabby',\n 1: 'café',\n 2: \"7 up\"}",
    "list.json": '["cat, tabby", "café", "7 up"]',
    "by number.json": '{"1": "café", "0": "cat, tabby", "2": "7 up"}',
    "by name.json": '{"café": 1, "7 up": 2, "cat, tabby": 0}',
    "keras.json": '{"0": ["n01", "cat, tabby"], "2": ["n03", "7 up"], "1": ["n02", "café"]}',
    "config.json": '{"depth": 3, "id2label": {"0": "cat, tabby", "1": "café", "2": "7 up"}}',
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="labels.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_labels(tmp_path / name)

    return from_text


@pytest.mark.parametrize("name", SAME)
def test_each_layout_gives_the_same_names(read, name):
    assert read(SAME[name], name) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["2", "0", "1"],
        ["30 mph", "50 mph", "70 km/h"],
        ["1 star", "2 stars", "3 stars"],
        ["class 0", "class 1"],
        ["1,000", "10,000", "2,500"],
        ["0-9", "10-19"],
        ["[red]", "{blue}"],
    ],
)
def test_numbers_in_names_are_kept(read, names):
    assert read("\n".join(names)) == names


def test_names_that_are_numbers_map_to_their_outputs(read):
    assert read('{"1": 0, "10": 1, "2": 2}', "class_to_idx.json") == ["1", "10", "2"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0: cat\n2: dog", "no name for class 1"),
        ("a.txt", "0,cat\n1,dog\n1,fox", "too many at 1"),
        ("a.json", '{"cat": 0, "dog": 0}', "too many at 0"),
        ("a.json", '{"0": "cat", "1": null}', "None for a class"),
        ("a.json", '{"cat": "dog"}', "must hold names"),
        ("a.csv", "id,name\n0,cat\nTotal,1", "'Total'"),
        ("a.txt", "{0: open('x')}", "cannot be read"),
        ("a.txt", "c\0a\0t\0", "UTF-8"),
    ],
)
def test_a_file_that_could_mislabel_is_refused(read, name, text, cause):
    with pytest.raises(Error, match=cause):
        read(text, name)
