"""Changing the ends of a model that came from a file, while its other layers keep their names."""

from collections.abc import Mapping

from gpuconv import nn
from gpuconv.files.description import Network, describe
from gpuconv.files.wired import CallRecord, Connections, Wired
from gpuconv.graph import Shape
from gpuconv.nn.layer import Layer
from gpuconv.nn.tracing import tensor_of, trace_sample


def wired_copy(model: nn.Module) -> Wired:
    copy = Network(describe(model))
    copy.load_state_dict(model.state_dict())
    return copy


def output_shape(model: nn.Module) -> Shape:
    """Of one sample, in the last output: auxiliary classifiers come before the main one."""
    return tensor_of(trace_sample(model).outputs[-1]).shape[1:]


def ending_at(model: Wired, value: int) -> Wired:
    """The part of the model that computes one of its values."""
    it, needed = model.connections, {value, *range(model.connections.inputs)}
    numbered = list(enumerate(it.calls, it.inputs))
    for number, call in reversed(numbered):
        if number in needed:
            needed.update(call.inputs)
    new = {old: number for number, old in enumerate(sorted(needed))}
    calls = [_renumbered(call, new) for number, call in numbered if number in needed]
    blocks = {name: new[number] for name, number in it.blocks.items() if number in needed}
    layers = {call.layer: model.layers[call.layer] for call in calls}
    return _remade(model, layers, calls=calls, blocks=blocks, outputs=[new[value]], returns_tuple=False)


def followed_by(model: Wired, layers: Mapping[str, Layer]) -> Wired:
    """For a model with one output."""
    it, layers = model.connections, _unused_names(model, layers)
    calls, [value] = list(it.calls), it.outputs
    for name in layers:
        calls.append(CallRecord(name=name, layer=name, inputs=[value]))
        value = it.inputs + len(calls) - 1
    return _remade(model, {**model.layers, **layers}, calls=calls, outputs=[value])


def preceded_by(model: Wired, layers: Mapping[str, Layer]) -> Wired:
    """For a model with one input."""
    it, layers = model.connections, _unused_names(model, layers)
    new = {old: old + len(layers) for old in range(1 + len(it.calls))}
    first = [CallRecord(name=name, layer=name, inputs=[number]) for number, name in enumerate(layers)]
    return _remade(
        model,
        {**layers, **model.layers},
        calls=[*first, *(_renumbered(call, new) for call in it.calls)],
        blocks={name: new[number] for name, number in it.blocks.items()},
        outputs=[new[number] for number in it.outputs],
    )


def _unused_names(model: Wired, layers: Mapping[str, Layer]) -> dict[str, Layer]:
    renamed = {}
    for name, layer in layers.items():
        unused = name
        while unused in model.layers:
            unused += "_"
        renamed[unused] = layer
    return renamed


def _renumbered(call: CallRecord, new: Mapping[int, int]) -> CallRecord:
    return call.model_copy(update={"inputs": [new[number] for number in call.inputs]})


def _remade(model: Wired, layers: Mapping[str, Layer], **changes: object) -> Wired:
    connections: Connections = model.connections.model_copy(update=changes)
    remade = Wired(layers, connections)
    remade.input_shapes, remade.class_names = model.input_shapes, model.class_names
    remade.channels_first, remade.image_format = model.channels_first, model.image_format
    remade.seen_photos = model.seen_photos
    return remade
