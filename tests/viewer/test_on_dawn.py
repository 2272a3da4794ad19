"""With matrix cores the viewer draws through Dawn, which checks no index. wgpu checks them all."""

import numpy as np

from gpuconv.gpu import open_device
from gpuconv.viewer.ui import keys
from gpuconv.viewer.ui.scene import Page, Quantity


def pictures(shown):
    for page in Page:
        shown.scene.turn_to(page)
        yield shown.display.capture_when_done()
    shown.scene.turn_to(Page.LAYER)
    for quantity in Quantity:
        shown.scene.preferred_quantity = quantity
        yield shown.display.capture_when_done()
    for key in "Down", "Down", "Left":
        keys.press(shown.scene, key)
        yield shown.display.capture_when_done()


def test_every_page_is_the_same_picture(build, show, matrix_cores):
    devices = open_device(schedule="staged"), matrix_cores
    expected, found = ([*map(np.array, pictures(show(build(), device=device)))] for device in devices)
    assert len({picture.tobytes() for picture in found}) > len(Page) + 3
    # A value on the border between two levels of a palette may fall to either.
    np.testing.assert_allclose(np.int16(found), expected, atol=4)
