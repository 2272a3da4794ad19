"""A classifier's head, which is its last convolution or dense layer, and the body before it."""

import math
from typing import Any

from gpuconv import nn
from gpuconv.errors import Error
from gpuconv.files.building import Step
from gpuconv.models.rewiring import ending_at, extended, output_shape
from gpuconv.nn.tracing import program_of
from gpuconv.program.program import PARAMETER, Call
from gpuconv.text import listing

_HEADS = {"Conv2d", "MaxoutConv2d", "Linear"}
# Exp is where a softmax that a file spells out begins.
_SQUASHING = {"Softmax", "LogSoftmax", "Sigmoid", "Exp"}


def main_classifier(model: nn.Module) -> nn.GraphModule:
    """The model without its auxiliary outputs, and with plain scores (N, classes) for probabilities."""
    shape = output_shape(model)
    if not model.is_batched or sum(size > 1 for size in shape) > 1:
        raise Error(
            f"the model gives {shape} for a sample, not one score for each class. "
            "Check the input's size, or train it in Python with a Trainer and a loss of your own."
        )
    main = ending_at(model, program_of(model).outputs[-1])
    head = _head_call(main)
    squashing = (call for call in _layer_calls(main) if call.start >= head.stop and call.kind in _SQUASHING)
    return _flat(ending_at(main, first.inputs[0]) if (first := next(squashing, None)) else main)


def head_of(model: nn.Module) -> Any:
    return dict(model.named_modules())[_head_call(model).module or ""]


def with_new_head(model: nn.GraphModule, classes: int) -> nn.GraphModule:
    """All that followed the old head goes too, since it may depend on the number of classes."""
    call, old = _head_call(model), head_of(model)
    after: dict[str, nn.Module]
    if call.kind == "Linear":
        after = {call.name: nn.Linear(old.in_features, classes)}
    else:
        head = nn.Conv2d(old.in_channels, classes, old.kernel_size, old.stride, old.padding, old.dilation)
        after = {call.name: head, "average": nn.GlobalAvgPool()}
    model = _flat(extended(ending_at(model, call.inputs[0]), after=after))
    if output_shape(model) != (classes,):
        raise Error(
            f"its last dense layer, {call.name!r}, does not give the scores, so it cannot be replaced"
        )
    return model


def set_frozen(model: nn.Module, freeze: str | None) -> None:
    """None leaves each layer as it is, and "none" thaws them all."""
    if freeze is None:
        return
    model.unfreeze()
    if freeze != "none":
        _freeze_through(model, freeze)


def _freeze_through(model: nn.Module, last: str) -> None:
    """Freeze what is used no later than the layer or block `last`, or than the "body"."""
    calls = _layer_calls(model)
    ends = [call.stop for call in calls if f"{call.name}.".startswith((f"{last}.", f"{last}/"))]
    heads = [call for call in calls if call.kind in _HEADS]
    if last == "body" and heads:
        ends = [heads[-1].start]
    if not ends:
        blocks = dict.fromkeys(call.name.partition(".")[0] for call in heads)
        raise Error(
            f"there is no layer {last!r} to freeze. Give 'body', or a name such as {listing([*blocks])}."
        )
    parameters = dict(model.named_parameters())
    for instruction in program_of(model).instructions[: ends[-1]]:
        if instruction.primitive == PARAMETER:
            parameters[instruction.attributes["name"]].set_frozen(True)


def frozen_values(model: nn.Module) -> int:
    """In its convolutions and dense layers."""
    weights = {module.weight for _, module in model.named_modules() if module.describe().kind in _HEADS}
    return sum(math.prod(weight.shape) for weight in weights if not weight.trainable)


def _layer_calls(model: nn.Module) -> list[Call]:
    return [call for call in program_of(model).calls if call.is_layer]


def _head_call(model: nn.Module) -> Call:
    for call in reversed(_layer_calls(model)):
        if call.kind in _HEADS and call.module is not None:
            return call
    raise Error("the model has no convolution or dense layer to score the classes")


def _flat(model: nn.GraphModule) -> nn.GraphModule:
    shape = output_shape(model)
    if math.prod(shape) != max(shape):
        raise Error(
            f"the model scores {shape} before its softmax, not once for each class. Use a smaller input."
        )
    return (
        model
        if len(shape) == 1
        else extended(model, after={"scores": Step("Flatten", lambda x: x.flatten(1))})
    )
