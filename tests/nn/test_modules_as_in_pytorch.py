"""What a PyTorch user does to a module takes effect, or is refused."""

import numpy as np
import pytest

import gpuconv
from gpuconv import Error, Trainer, nn, optim
from gpuconv.reference.case import function, wired

X = np.random.default_rng(0).standard_normal((5, 6, 7, 3), np.float32)
LABELS = np.arange(5) % 3


def network():
    body = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
    return wired(nn, lambda m, x: m.head(m.body(x).mean((1, 2))), body=body, head=nn.Linear(4, 2))


def reloaded(model, folder):
    model.save(folder / "model.safetensors")
    return gpuconv.load(folder / "model.safetensors")


@pytest.fixture
def channels_first(tmp_path):
    (tmp_path / "net.prototxt").write_text("""
        input: "x" input_dim: [1, 3, 6, 7]
        layer { name: "conv" type: "Convolution" bottom: "x" top: "c"
                convolution_param { num_output: 4 kernel_size: 2 weight_filler { type: "msra" } } }
    """)
    return gpuconv.load(tmp_path / "net.prototxt")


def test_image_layers_follow_the_channels_of_an_import(channels_first):
    x = X.transpose(0, 3, 1, 2)
    maps, head = channels_first.predict(x), nn.Conv2d(4, 2, 1)
    pooled = nn.Sequential(channels_first, nn.GlobalAvgPool())
    np.testing.assert_allclose(pooled.predict(x), maps.mean((2, 3)), atol=1e-6)
    expected = head.predict(maps.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(nn.Sequential(channels_first, head).predict(x), expected, atol=1e-6)


def test_a_class_loss_follows_the_channels_of_an_import(channels_first):
    x, mask = X.transpose(0, 3, 1, 2), np.zeros((5, 5, 6), int)
    scores = channels_first.predict(x)
    expected = np.mean(np.logaddexp.reduce(scores, 1) - scores[:, 0])
    assert Trainer(channels_first, optim.SGD(0.1)).evaluate(x, mask).loss == pytest.approx(expected, rel=1e-5)


def test_a_loaded_models_head_is_replaced_trained_and_saved(tmp_path):
    loaded = reloaded(network(), tmp_path)
    assert loaded.predict(X).shape == (5, 2)
    loaded.head = head = nn.Linear(4, 3)
    before = head.weight.numpy()
    Trainer(loaded, optim.SGD(0.1)).step(X, LABELS)
    assert not np.array_equal(head.weight.numpy(), before)
    np.testing.assert_array_equal(reloaded(loaded, tmp_path).predict(X), loaded.predict(X))
    assert loaded.predict(X).shape == (5, 3)


def test_a_loaded_models_inner_maps_are_a_backbone(tmp_path):
    model = network()
    maps = model.feature_maps(X)
    backbone = reloaded(model, tmp_path).feature_extractor("body.0", "body.2")
    assert not any(name.startswith("head") for name in backbone.state_dict())
    joined = wired(nn, lambda m, x: nn.concat(list(m.backbone(x))), backbone=backbone)
    expected = np.concatenate([maps["body.0"], maps["body.2"]], -1)
    np.testing.assert_allclose(reloaded(joined, tmp_path).predict(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m.body[0], "padding_mode", "reflect"),
        lambda m: setattr(m.body[0], "stride", 2),
        lambda m: setattr(m.body[1], "eps", 0.5),
    ],
)
def test_a_changed_setting_takes_effect_and_is_saved(change, tmp_path):
    model = network()
    before = model.predict(X)
    change(model)
    assert not np.allclose(model.predict(X), before)
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m.body[1], "momentum", None),
        lambda m: setattr(m.body[1], "affine", False),
        lambda m: setattr(m.head, "out_features", 12),
        lambda m: setattr(m.head, "colour", "red"),
        lambda m: setattr(m.head.weight, "requires_gard", False),
        lambda m: setattr(m, "requires_grad", False),
    ],
)
def test_a_change_that_cannot_take_effect_is_refused_and_changes_nothing(change, tmp_path):
    model = network()
    before = model.predict(X)
    with pytest.raises(Error):
        change(model)
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict(X), before)


def test_requires_grad_takes_effect():
    model = network()
    trainer = Trainer(model, optim.SGD(0.1))
    trainer.step(X, LABELS % 2)
    model.head.weight.requires_grad = False
    before = model.state_dict()
    trainer.step(X, LABELS % 2)
    np.testing.assert_array_equal(model.head.weight.numpy(), before["head.weight"])
    assert not np.array_equal(model.head.bias.numpy(), before["head.bias"])


def test_a_setting_that_forward_reads_has_one_value_at_every_batch_size():
    model = wired(nn, lambda m, x: x * m.cfg["gain"], cfg={"gain": 2.0})
    model.predict(X)
    model.cfg["gain"] = 3.0
    for count in 5, 2:
        np.testing.assert_array_equal(model.predict(X[:count]), 3 * X[:count])


def test_channels_first_grey_images_do_not_pass_through_flatten_in_another_order():
    with pytest.raises(Error, match="channels"):
        nn.Sequential(nn.Flatten(), nn.Linear(784, 10)).predict(np.zeros((2, 1, 28, 28)))


def test_batch_norm_refuses_one_value_for_each_channel_but_a_last_batch_of_one_ends_no_run():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 3)), X[:, 0, 0]
    with pytest.raises(Error, match="one value"):
        Trainer(model, optim.SGD(0.1)).step(x[:1], LABELS[:1])
    assert len(Trainer(model, optim.SGD(0.1)).fit((x, LABELS), 2, batch_size=4, progress=False)) == 2
    assert all(np.isfinite(array).all() for array in model.state_dict().values())


def test_printing_shows_the_tree_and_summary_the_table(tmp_path):
    model = network()
    model.predict(X)
    for shown in model, reloaded(model, tmp_path):
        assert "  (body): Sequential(\n    (0): Conv2d(" in str(shown)
        assert shown.summary().parameters == 3 * 4 * 9 + 4 + 8 + 10
        assert "body.0" in str(shown.summary())


@pytest.mark.parametrize(
    ("forward", "remedy"),
    [
        (lambda _, x: x if x.mean() > 0 else -x, "nn.where"),
        (lambda _, x: np.exp(x), r"x\.exp\(\)"),
        (lambda _, x: x.max(1), "amax"),
        (lambda _, x: x[x > 0], "nn.where"),
        (lambda _, x: x.sum((1, 2, 3)) + x, r"y\[:, None\]"),
        (lambda _, x: x.reshape(-1, 11, 5), "reshape"),
    ],
)
def test_what_cannot_be_traced_names_the_line_and_the_remedy(forward, remedy):
    with pytest.raises(Error, match=remedy) as caught:
        function(forward)(nn).predict(X)
    assert f"test_modules_as_in_pytorch.py, line {forward.__code__.co_firstlineno}" in str(caught.value)


def test_a_loss_with_no_gradient_names_its_line():
    def loss(out, y):
        return (out.argmax(-1) - y).abs()

    with pytest.raises(Error, match=rf"softmax.*line {loss.__code__.co_firstlineno + 1}"):
        Trainer(network(), optim.SGD(0.1), loss).step(X, LABELS)


def tied():
    first, second = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1)
    second.weight = first.weight
    return nn.Sequential(first, second)


class Gain(nn.Module):
    def forward(self, x, factor=1.0):
        return x * factor


@pytest.mark.parametrize(
    ("make", "name", "cause"),
    [
        (lambda: nn.Sequential(relu := nn.ReLU(), nn.Tanh(), relu), "0", "another name"),
        (lambda: nn.Sequential(relu := nn.ReLU(), nn.Tanh(), relu), "2", "never uses it"),
        (tied, "0", "other layers use it"),
        (lambda: wired(nn, lambda m, x: m.f[1](m.f[0](x)), f=tied()), "f", "never uses it"),
        (lambda: wired(nn, lambda m, x: m.gain(x, factor=5.0), gain=Gain()), "gain", "not tensors"),
    ],
)
def test_a_replacement_that_would_act_otherwise_than_in_the_source_is_refused(make, name, cause, tmp_path):
    with pytest.raises(Error, match=cause):
        reloaded(reloaded(make(), tmp_path), tmp_path)[name] = nn.Identity()


def test_only_a_loaded_sequential_can_be_sliced(tmp_path):
    model = network()
    loaded = reloaded(model, tmp_path)
    assert len(loaded.body) == 3
    np.testing.assert_array_equal(loaded.body[:-1].predict(X), model.body[:-1].predict(X))
    with pytest.raises(Error, match="feature_extractor"):
        loaded[:-1]


def test_an_array_that_changes_in_place_takes_effect():
    model = wired(nn, lambda m, x: x * m.gains, gains=np.ones(3, np.float32))
    model.predict(X)
    model.gains[0] = 5
    np.testing.assert_array_equal(model.predict(X), X * model.gains)


def test_a_short_axis_gives_fewer_chunks():
    pieces = function(lambda _, x: x.chunk(4, 1))(nn).predict(X)
    np.testing.assert_array_equal(pieces, np.split(X, 3, 1))
