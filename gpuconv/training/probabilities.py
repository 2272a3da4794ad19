"""Finding the scores behind the softmax in which a model from a file ends, for cross-entropy to take."""

import math

from gpuconv.files.wired import Wired
from gpuconv.graph import Tensor
from gpuconv.nn import Module, Softmax
from gpuconv.nn.tracing import Call, Trace, tensor_of

_REARRANGING = {"Transpose", "Reshape", "Flatten", "Identity"}


def scores_behind(output: Tensor, trace: Trace, model: Module) -> Tensor | None:
    """A softmax that the user wrote in Python stays, as it would in PyTorch."""
    files = (module for _, module in model.named_modules() if isinstance(module, Wired))
    loaded = {id(layer) for file in files for layer in file.layers.values()}
    # A layer may hand its input on, and then the first call that gave the tensor made it.
    makers = {tensor_of(call.output): call for call in reversed(trace.calls)}

    def maker(x: Tensor) -> Call | None:
        while (call := makers.get(x)) and _rearranges(call) and tensor_of(call.inputs[0]) is not x:
            x = tensor_of(call.inputs[0])
        return call

    if not (call := maker(output)) or id(call.layer) not in loaded:
        return None
    operands = [tensor_of(x) for x in call.inputs]
    if isinstance(call.layer, Softmax):
        scores, spanned = operands[0], operands[0].shape[call.layer.axis(operands[0])]
    elif call.layer.kind == "Divide":
        # Some exporters spell it out as exp(x) / sum(exp(x)).
        power, total = map(maker, operands)
        if not (power and total and _is(power, "name", "Exp") and _is(total, "operation", "sum")):
            return None
        if maker(tensor_of(total.inputs[0])) is not power:
            return None
        scores = tensor_of(power.inputs[0])
        spanned = math.prod(scores.shape) // math.prod(operands[1].shape)
    else:
        return None
    is_one_row = scores.shape[0] == trace.batch and spanned == math.prod(scores.shape[1:])
    return scores if is_one_row and spanned in scores.shape[1:] else None


def _rearranges(call: Call) -> bool:
    return call.layer.kind in _REARRANGING or _is(call, "layer", "Reshape")


def _is(call: Call, option: str, value: str) -> bool:
    return getattr(call.layer, option, None) == value
