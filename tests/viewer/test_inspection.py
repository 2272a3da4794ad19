"""What the viewer computes, against NumPy."""

import numpy as np
import pytest

from gpuconv import nn
from gpuconv.gpu import open_device
from gpuconv.graph.layout import padded, unpadded
from gpuconv.viewer.inspection.maps import BINS, Layout, Maps


def read(maps):
    layout = maps.layout
    shape = layout.height, layout.width, layout.channels
    return unpadded(maps.device.read(maps.values, 4 * layout.rows * layout.stride), shape)


def upload(array, device):
    maps = Maps(device, device.allocate(padded(array).nbytes), Layout.of_features(array.shape))
    device.write(maps.values, padded(array))
    return maps


def test_statistics_leave_out_padding_and_what_is_not_finite():
    values = np.random.default_rng(0).integers(-64, 64, (1, 30, 19, 6)).astype(np.float32) + 0.5
    values[0, 0, :2, 0] = -64, 64
    values[..., 4] = -np.abs(values[..., 4])
    values[..., 5] = 0
    values[0, 3, 3, :3] = np.nan, np.inf, -np.inf
    summary = upload(values, open_device()).summary()

    finite = np.where(np.isfinite(values), values, np.nan).reshape(-1, 6)
    assert (summary.lowest, summary.highest, summary.zeros) == (-64, 64, 30 * 19)
    np.testing.assert_array_equal(summary.lows, np.nanmin(finite, axis=0))
    np.testing.assert_array_equal(summary.peaks, np.nanmax(finite, axis=0))
    np.testing.assert_array_equal(finite[summary.peak_rows, range(6)], summary.peaks)
    np.testing.assert_array_equal(summary.histogram, np.histogram(finite[finite != 0], BINS, (-64, 64))[0])


def test_a_tensor_above_the_binding_limit_shows_the_rows_that_fit():
    device = open_device(limits={"max-storage-buffer-binding-size": 4096})
    maps = upload(np.arange(4000, dtype=np.float32).reshape(1000, 4), device)
    assert (maps.rows, maps.summary().highest) == (256, 1023)


def test_gradients_grad_cam_and_saliency(build, show, data):
    model = build()
    model.block[0].bias.assign([1, 1, 1])
    it, weights = show(model), model.state_dict()
    maps = model.feature_maps(data[0][:1], layers="block")["block"][0]
    slopes = weights["dense.weight"] / 48

    it.inspector.chosen_class = 2
    gradient = read(it.inspector.gradients(it.stages["block.1"]))
    np.testing.assert_allclose(gradient, np.broadcast_to(slopes[2], (8, 6, 3)), rtol=1e-5)
    assert not it.scene.network.has_class_maps
    cams = [it.inspector.class_map(number, slot=number).maps for number in range(3)]
    wanted = np.maximum(maps @ slopes.T, 0)
    assert wanted.any()
    np.testing.assert_allclose(np.concatenate([*map(read, cams)], axis=2), wanted, atol=1e-7)

    # The peak unit of a maxout channel moves with the pixels under it as its winning filter says.
    stage = it.stages["maxout"]
    y, x = divmod(read(it.inspector.maps(stage.tensor))[..., 3].argmax(), 6)
    piece = int(read(it.inspector.maps(stage.winners))[y, x, 3])
    wanted = np.zeros((10, 8))
    wanted[y : y + 3, x : x + 3] = np.linalg.norm(weights["maxout.weight"][6 + piece] / 64, axis=0)
    np.testing.assert_allclose(read(it.inspector.saliency(stage, 3))[..., 0], wanted[1:-1, 1:-1], rtol=1e-4)


def test_a_nin_shows_its_own_class_maps(build, show):
    it = show(build(head="average"))
    assert it.inspector.class_map(2) == (it.inspector.maps(it.stages["block.1"].tensor), 2)


def test_favourites_dead_channels_and_mistakes(build, show, data):
    model, (x, y) = build(), data
    model.block[0].bias.assign([1, -100, 1])
    it = show(model)
    maps = np.concatenate([model.feature_maps(x[i : i + 1], layers="block")["block"] for i in range(16)])

    survey = it.inspector.survey_of(it.stages["block.1"])
    assert not len(survey.dead_channels())
    it.inspector.advance_survey(seconds=1e9)
    assert survey.dead_channels().tolist() == [1]
    flat = maps[..., 2].reshape(16, -1)
    best = np.argsort(-flat.max(axis=1))[:9]
    assert [(it.probe, it.row) for it in survey.favourites(2)] == [(i, flat[i].argmax()) for i in best]

    scores = maps.mean((1, 2)) @ model.dense.weight.numpy().T + model.dense.bias.numpy()
    wrong = np.flatnonzero(scores.argmax(axis=1) != y)
    for expected in wrong[wrong > 0][:3]:
        assert any(it.inspector.seek_mistake())
        assert it.inspector.index == expected


class Branching(nn.Module):
    def forward(self, a, b):
        doubled = a * 2
        return doubled + (doubled + b), b + 1


@pytest.mark.parametrize("shape", [(4, 7), (4, 3, 5)])
def test_a_graph_with_no_image_and_no_classes(show, shape):
    inputs = [np.random.default_rng(seed).normal(size=shape).astype(np.float32) for seed in (0, 1)]
    it = show(Branching(), inputs, labels=None)
    assert [source.name for source in it.stages["add:2"].sources] == ["multiply", "add"]
    overview = it.display.capture()
    it.scene.move_stage(1)
    it.scene.next_quantity()
    assert it.display.capture_when_done() != overview
