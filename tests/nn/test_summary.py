import numpy as np

from gpuconv import models, nn
from gpuconv.nn.summary import summarise


def test_published_sizes():
    assert sum(it.parameters for it in summarise(models.nin_small(), [(28, 28, 1)]).layers) == 90_602
    layers = summarise(models.nin_cifar(), [(32, 32, 3)]).layers
    assert sum(it.parameters for it in layers) == 966_986
    assert [it.shape[0] for it in layers if it.name.startswith("pool")] == [16, 8]
    assert layers[0].flops == 2 * 32 * 32 * 5 * 5 * 3 * 192


def test_the_receptive_field_is_what_a_unit_depends_on():
    model = nn.Sequential(nn.AvgPool2d(3, 2), nn.Conv2d(1, 1, (2, 3), dilation=2, bias=False))
    impulses = np.eye(13 * 13).reshape(-1, 13, 13, 1)
    rows, columns = np.nonzero(model.predict(impulses)[:, 0, 0, 0].reshape(13, 13))
    assert summarise(model, [(13, 13, 1)]).layers[-1].receptive_field == (rows.max() + 1, columns.max() + 1)


def test_dropped_rows():
    [layer] = summarise(nn.Conv2d(1, 1, 3, stride=3), [(11, 10, 1)]).layers
    assert layer.dropped == (2, 1)
