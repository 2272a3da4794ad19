import pytest

from gpuconv import Error
from gpuconv.data import Dataset
from gpuconv.data.class_matching import match_classes


def match(classes, model_names, outputs=3, photos=True):
    dataset = Dataset("set", None, None, tuple(classes), files={"test": ()} if photos else {})
    return list(match_classes(dataset, range(len(classes)), model_names, outputs).values())


@pytest.mark.parametrize(
    ("classes", "model_names", "wanted"),
    [
        (["ant", "cat"], ["cat", "bee", "ant"], [2, 0]),
        (["A", "a"], ["a", "b", "A"], [2, 0]),
        (["Tabby_cat", "t-shirt top"], ["T-shirt/top", "cat", "tabby, tabby cat"], [2, 0]),
        (["1", "2"], None, [1, 2]),
        (["0", "02"], ["cat", "bee", "ant"], [0, 2]),
        (["1", "3"], ["1", "2", "3"], [0, 2]),
    ],
)
def test_by_name_or_number(classes, model_names, wanted, caplog):
    assert (match(classes, model_names), caplog.text) == (wanted, "")


@pytest.mark.parametrize(("model_names", "photos"), [(None, True), (["plane", "bird", "cat"], False)])
def test_by_order_aloud(model_names, photos, caplog):
    assert match(["airplane", "bird", "cat"], model_names, photos=photos) == [0, 1, 2]
    assert "by their order" in caplog.text


@pytest.mark.parametrize(
    ("classes", "model_names", "photos", "cause"),
    [
        (["ant", "bee", "cow"], ["ant", "bee", "cat"], True, "'cow'"),
        (["ant", "bee", "cow"], ["bee", "ant", "cat"], False, "'cow'"),
        (["crane"], ["crane", "crane", "cat"], True, "'crane'"),
        (["ant", "bee"], None, True, "no names"),
        (["0", "1"], ["1", "2", "3"], True, "'0'"),
        (["1", "3"], None, True, "class 3"),
    ],
)
def test_no_guessing(classes, model_names, photos, cause):
    with pytest.raises(Error, match=cause):
        match(classes, model_names, photos=photos)


@pytest.mark.parametrize("names", [["10", "1,000"], ["-1", "0"]])
def test_a_number_does_not_match_a_part_of_another(names):
    with pytest.raises(Error, match="not just one of the model's"):
        match_classes(Dataset("notes", None, None, ("1",)), [0], names, 2)
