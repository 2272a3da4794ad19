"""A prototxt and its caffemodel as a model. See docs/caffe.md."""

import inspect
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from gpuconv.arguments import blame
from gpuconv.errors import Error
from gpuconv.files.caffe.blobs import read_weights
from gpuconv.files.caffe.definition import read_definition, refuse
from gpuconv.files.caffe.flow import Blob, Flow, Step, trace_flow
from gpuconv.files.caffe.layers import BUILDERS, Builder, UnknownSizeError
from gpuconv.files.caffe.schema import State
from gpuconv.files.caffe.sources import feed_of, header_layer, known_or_asked
from gpuconv.files.caffe.unsized import Unsized
from gpuconv.files.caffe.weights import Stored, Weights
from gpuconv.nn import GraphModule, Module, Traced
from gpuconv.nn.parameter import unfilled
from gpuconv.nn.traced import record
from gpuconv.primitives.host import Sizes
from gpuconv.primitives.rearranging import Channels


def read(path: Path, weights: Path | None = None) -> Module:
    definition = read_definition(path)
    layers = [header_layer(definition.header), *definition.test_layers()]
    flow = trace_flow(layers)
    feeds = []
    for blob in flow.inputs:
        with blame(f"input {layers[blob.layer].top[blob.top]!r}"):
            feeds.append(feed_of(layers[blob.layer], blob.top, path.parent))
    with blame(str(weights)):
        stored = None if weights is None else read_weights(weights)
    if names := [it.layer.name for it in flow.steps if it.layer.batch_norm_param.use_global_stats is False]:
        warnings.warn(
            f"{path}: {len(names)} layer(s) from {names[0]!r} on ask for the batch's statistics in a test. "
            "gpuconv predicts with the stored ones, so that a result does not depend on its batch.",
            stacklevel=3,
        )

    # The test phase does not tell how a BatchNorm trains. With no caffemodel, it has nothing to keep.
    frozen = {it.name for it in definition.training_layers(State()) if stored and it.keeps_statistics}

    def build(shapes: Sequence[Sizes]) -> GraphModule:
        return build_flow(flow, Weights(stored), feeds[0].batch if feeds else None, shapes, frozen)

    model: Module | None = None
    with suppress(UnknownSizeError):
        model = build(
            [_sample(it.sample, blob, flow, stored) for it, blob in zip(feeds, flow.inputs, strict=True)]
        )
    if model is None:
        model = Unsized(len(feeds), build)
    model.channels_first = feeds[0].sample is None or len(feeds[0].sample) == 3
    model.image_format = known_or_asked(feeds[0].image_format)
    return model


def _sample(declared: Sizes | None, blob: Blob, flow: Flow, stored: Stored | None) -> Sizes:
    """An input's shape, as far as the file and the weights of the first convolution tell it."""
    if declared is not None and None not in declared:
        return declared
    for _, layer, bottoms in flow.steps:
        it, arrays = layer.convolution_param, (stored or {}).get(layer.name)
        if layer.type == "Convolution" and blob in bottoms and arrays and arrays[0].ndim == 4:
            channels, *size = declared or (None, None, None)
            return (channels or arrays[0].shape[1] * it.group, *size)
    raise UnknownSizeError


def build_flow(
    flow: Flow, weights: Weights, batch: int | None, shapes: Sequence[Sizes], frozen: Collection[str]
) -> GraphModule:
    net, faults = Builder(shapes, weights, batch, frozen), []
    is_image = len(shapes[0]) == 3
    with unfilled(), net.tape.active():
        inputs = [record(Channels, x, axis=1, is_hint=True) for x in net.inputs]
        values = dict(zip(flow.inputs, inputs, strict=True))
        # A layer that follows a faulty one cannot be judged.
        for step in (it for it in flow.steps if all(blob in values for blob in it.bottoms)):
            try:
                tops = _build(net, step, [values[blob] for blob in step.bottoms])
            except Error as error:
                faults.append(f"layer {step.layer.name!r} ({step.layer.type}): {error}")
            else:
                values |= {Blob(step.number, top): value for top, value in enumerate(tops)}
        refuse(faults)
        # As in Caffe, a fully convolutional net takes images of any size.
        for index, shape in enumerate(shapes):
            if len(shape) == 3 and not net.reads_size:
                net.free_sizes(index, (shape[0], None, None))
        model = net.finish([values[blob] for blob in flow.outputs], channels_first=is_image)
    net.weights.assign_all()
    return model


def _build(net: Builder, step: Step, bottoms: list[Traced]) -> list[Traced]:
    build = BUILDERS.get(step.layer.type)
    if build is None:
        raise Error("it cannot have a top")
    try:
        inspect.signature(build).bind(net, step.layer, *bottoms)
    except TypeError:
        raise Error(f"it cannot take {len(bottoms)} bottom(s)") from None
    result = build(net, step.layer, *bottoms)
    tops = result if isinstance(result, list) else [result]
    if len(tops) != len(step.layer.top):
        raise Error(f"it gives {len(tops)} top(s), but names {len(step.layer.top)}")
    return tops
