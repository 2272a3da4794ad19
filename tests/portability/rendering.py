"""Collects the WGSL of every form of every kernel, without compiling or running any."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from gpuconv import Trainer, nn, optim
from gpuconv.compiler import compiling, dispatch
from gpuconv.compiler.algorithms import Algorithm
from gpuconv.gpu import open_device
from gpuconv.gpu.shaders import render
from gpuconv.gpu.target import MatrixShape
from gpuconv.ops.tiles import tiles_for
from gpuconv.reference.case import Case
from gpuconv.reference.cases import MAP, TABLE, conv
from gpuconv.reference.check import check
from gpuconv.reference.survey import checks
from tests.portability.modest import modest_device

WINOGRAD = [(3, Algorithm(1, 2)), (3, Algorithm(4, 4)), (3, Algorithm(6, 6)), (7, Algorithm(2, 2))]


def _train_in_half(device):
    model = nn.Sequential(
        nn.MLPConv(3, (4, 4), 3, batch_norm=True),
        nn.Conv2d(4, 4, 3, padding=1, groups=4),
        nn.BatchNorm2d(4, weight_total=1),
        nn.MaxPool2d(2),
        nn.MaxoutConv2d(4, 3, 1),
        nn.Dropout(),
        nn.GlobalAvgPool(),
    )
    options = {"metrics": {"hinge": nn.multi_margin_loss}, "clip_norm": 1.0, "mixed_precision": True}
    trainer = Trainer(model, optim.caffe.SGD(0.1, 0.9), device=device, **options)
    with compiling(algorithm=Algorithm(2, 2)):
        trainer.step(np.zeros((2, 6, 6, 3), np.uint8), [0, 1])


def _compile_everything(open_with):
    for it in checks(open_with):
        with compiling(**it.options):
            it.errors(it.device)
    device = open_with()
    for kernel, algorithm in WINOGRAD:
        with compiling(algorithm=algorithm):
            check(Case("it", conv(6, 5, kernel, padding=1), MAP), device)
    tiles = tiles_for(device.target, False, False)
    for tile in tiles[:: len(tiles) // 7]:
        with compiling(tile=tile):
            check(TABLE["conv-6-channels"], device)
    _train_in_half(device)
    _train_in_half(open_with(schedule="staged", features=True))
    cramped = open_with(limits={"max-storage-buffer-binding-size": 65536})
    with compiling(algorithm=Algorithm(4, 4)):
        check(replace(TABLE["nin"], shape=(23, 9, 7, 6)), cramped)
    with patch.object(dispatch, "_WIDEST_GRID", 1):
        check(TABLE["conv-1x1-several-tiles"], device)


def engine_shaders(kind):
    """As an adapter of this kind gets them."""
    opener = partial(modest_device, open_device().adapter, kind)
    return [render("heartbeat.wgsl"), *_rendered(partial(_compile_everything, opener))]


def matrix_shaders():
    """As a Radeon's matrix cores get them. Only Tint knows their types."""
    device = modest_device(open_device().adapter, "discrete")
    shape = MatrixShape(16, 16, 16, subgroup_size=32, fixes_subgroup_size=False)
    device.target = replace(device.target, has_f16=True, matrix=shape, subgroup_size=32)
    return [source for source in _rendered(partial(_train_in_half, device)) if "subgroup_matrix" in source]


def _rendered(work):
    sources = set()

    def record(template, **variables):
        sources.add(render(template, **variables))
        return "@compute @workgroup_size(1) fn main() {}"

    with patch.object(dispatch, "render", record):
        work()
    return sorted(sources)


def viewer_shaders():
    from gpuconv.viewer.inspection.maps import Maps
    from gpuconv.viewer.ui.painter import Painter

    device = modest_device(open_device().adapter, "discrete")
    with patch.object(
        device.handle, "create_shader_module", wraps=device.handle.create_shader_module
    ) as drawing:
        Painter(device)
    with patch.object(device, "pipelines", wraps=device.pipelines) as computing:
        Maps.of_picture(device, np.zeros((2, 2, 3), np.uint8)).summary()
    return [
        *(call.kwargs["code"] for call in drawing.call_args_list),
        *(shader.source for call in computing.call_args_list for shader in call.args[0]),
    ]
