"""Format version 1, which saved a model as layers and their wiring: opening it, and resuming its runs."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial, reduce
from itertools import permutations
from typing import Any

import numpy as np
from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt

from gpuconv import nn
from gpuconv.arguments import blame, number, one_of, pair, whole, whole_numbers
from gpuconv.errors import Error
from gpuconv.files.building import MOST_INPUTS, MOST_LAYERS, Builder, Step
from gpuconv.files.description import Metadata, Record, TrainingSettings, finite_floats
from gpuconv.files.spelled_out import spatial_response_norm
from gpuconv.gpu import Device
from gpuconv.graph import Array
from gpuconv.image_format import ImageFormat
from gpuconv.nn import GraphModule, Module, Parameter, Traced
from gpuconv.nn.parameter import unfilled
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import apply, nested, record
from gpuconv.nn.tracing import program_of
from gpuconv.ops.functions import LARGEST
from gpuconv.primitives import elementwise, host, rearranging, reductions, resizing, selecting, windows
from gpuconv.primitives.base import Numbers, Primitive
from gpuconv.program.program import PARAMETER


class _LayerRecord(Record):
    kind: str
    options: dict[str, JsonValue]


class _CallRecord(Record):
    name: str
    layer: str
    inputs: list[NonNegativeInt] = Field(min_length=1)


class _ParameterRecord(TrainingSettings):
    same_as: str | None = None


class DescriptionOne(Metadata):
    layers: dict[str, _LayerRecord] = Field(max_length=MOST_LAYERS)
    parameters: dict[str, _ParameterRecord]
    inputs: int = Field(ge=1, le=MOST_INPUTS)
    calls: list[_CallRecord] = Field(max_length=MOST_LAYERS)
    blocks: dict[str, NonNegativeInt]
    outputs: list[NonNegativeInt] = Field(min_length=1)
    returns_tuple: bool
    fixed_shapes: bool
    declared_shapes: list[tuple[PositiveInt | None, ...]] | None = None
    runs_whole: bool = False


def rebuild(old: DescriptionOne, arrays: dict[str, Numbers]) -> GraphModule:
    """The arrays that the model uses are taken out of `arrays`."""
    demanded = (old.input_shapes if old.fixed_shapes else None) or old.declared_shapes or [None] * old.inputs
    if len(demanded) != old.inputs:
        raise Error("it lists shapes for another number of inputs than it has")
    # A graph with no batch axis took a scalar as one number, and ran with a batch of one.
    builder = Builder(
        [None if old.runs_whole and shape == (1,) else shape for shape in demanded], not old.runs_whole
    )
    with builder.tape.active():
        values = list(builder.inputs)
        if old.runs_whole:
            with builder.between_layers():
                values = [
                    x.reshape(1, 1) if shape == (1,) else x[None]
                    for x, shape in zip(values, demanded, strict=True)
                ]
        layers = _layers(old, values[0])
        for path, layer in layers.items():
            builder.add(path, layer)
        _wire(old, builder, layers, values)
        with builder.between_layers():
            outputs = [values[output][0] if old.runs_whole else values[output] for output in old.outputs]
        model = builder.finish(outputs, old.returns_tuple)
    model.load_state_dict(
        {name: finite_floats(name, arrays.pop(name)) for name in old.parameters if name in arrays}
    )
    old.give_to(model)
    # Only an import declares shapes. With no format, and never trained here, nothing tells its scale.
    if old.declared_shapes and not model.image_format and model.seen_photos is None:
        model.image_format = ImageFormat(scale=None)
    return model


def _layers(old: DescriptionOne, first_input: Traced) -> dict[str, Module]:
    layers = {}
    for path, layer in old.layers.items():
        with blame(f"layer {path!r}"), unfilled():
            make: Any = _PRIVATE_KINDS.get(layer.kind) or (
                getattr(nn, layer.kind) if layer.kind in _PUBLIC_KINDS else None
            )
            if make is None:
                raise Error(f"format version 1 has no layer of kind {layer.kind!r}")
            try:
                layers[path] = make(
                    **layer.options,
                    **({"batch": first_input} if layer.kind in {"Constant", "Unfold"} else {}),
                )
            except (TypeError, ValueError, OverflowError) as error:
                raise Error(f"{error}. The file is damaged.") from None
    owners = {
        ".".join(filter(None, [path, name])): (layer, name)
        for path, layer in layers.items()
        for name, _ in layer.named_parameters()
    }
    if owners.keys() != old.parameters.keys():
        raise Error("its list of parameters does not match its layers")
    for name, settings in old.parameters.items():
        parameter = getattr(*owners[name])
        settings.give_to(parameter)
        if settings.same_as is not None:
            if settings.same_as not in owners or getattr(*owners[settings.same_as]).shape != parameter.shape:
                raise Error(
                    f"{name!r} is tied to {settings.same_as!r}, which is not a parameter of its shape"
                )
            setattr(*owners[name], getattr(*owners[settings.same_as]))
    return layers


def _wire(old: DescriptionOne, builder: Builder, layers: Mapping[str, Module], values: list[Traced]) -> None:
    """Values were numbered: the inputs first, and then each call's output."""
    blocks: dict[int, list[str]] = {}
    for name, value in old.blocks.items():
        blocks.setdefault(value, []).append(name)

    def name_blocks(value: int) -> None:
        for name in blocks.get(value, []):
            with builder.tape.calling(
                name, "Block", None, False, [start := values[value].number_on(builder.tape)]
            ) as block:
                block.outputs = [start]
            values[value] = Traced(builder.tape, block.outputs[0])

    for value in range(old.inputs):
        name_blocks(value)
    for call in old.calls:
        if call.layer not in layers or max(call.inputs) >= len(values):
            raise Error(f"call {call.name!r} uses a layer or a value that does not exist")
        inputs, layer = [values[value] for value in call.inputs], layers[call.layer]
        with blame(f"layer {call.name!r}"):
            # Every layer took the last axis for the channels, and Flatten did so only for images.
            if (kind := old.layers[call.layer].kind) in _ON_CHANNELS:
                inputs[0] = record(
                    rearranging.Channels, inputs[0], axis=-1, only_rank=4 if kind == "Flatten" else None
                )
            # The wiring already shows what an in-place layer overwrote.
            vars(layer)["inplace"] = False
            try:
                values.append(builder.apply(call.name, layer, *inputs))
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                raise Error(f"its options or inputs are damaged ({error})") from None
        name_blocks(len(values) - 1)
    if max([*old.outputs, *blocks]) >= len(values):
        raise Error("an output is not a value of the graph")


def _host(primitive: type[Primitive], *operands: Any, **attributes: Any) -> Traced:
    """Unlike `record`, it leaves whole numbers whole."""
    tape = current_tape()
    arrays = (
        x if isinstance(x, Traced) else np.asarray(x, np.int64 if isinstance(x, int) else None)
        for x in operands
    )
    return Traced(tape, tape.record(primitive, *arrays, **attributes))


def _size(x: Traced, axis: int) -> Traced:
    return _host(selecting.Take, _host(host.Shape, x), axis, axis=0)


def _formula(term: Any, inputs: Sequence[Traced]) -> Any:
    """A Deferred layer's number could be {"size": [input, axis]} or {operation: [operands]}."""
    if isinstance(term, list):
        return [_formula(item, inputs) for item in term]
    if not isinstance(term, dict):
        return term
    [(name, given)] = term.items()
    if name == "size":
        return _size(inputs[whole("an input", given[0], 0)], whole("an axis", given[1], 0))
    operands = [_formula(operand, inputs) for operand in given]
    if not all(isinstance(operand, Traced | int | float) for operand in operands):
        raise Error("one of its formulas holds what is not a number")
    if name in {"int", "float"}:
        return _host(host.Cast, *operands, to="int64" if name == "int" else "float32")
    if name in {"divide", "power"}:
        operands = [_host(host.Cast, operand, to="float64") for operand in operands]
    return _host(elementwise.Elementwise, *operands, function={"power": "pow"}.get(name, name))


def _deferred(layer: str, arguments: Mapping[str, Any]) -> Module:
    make = _PRIVATE_KINDS[one_of("layer", layer, ("Pad", "Reshape", "Resize", "Scale", "Slice"))]
    given = dict(arguments)
    return Step(
        layer,
        lambda *inputs: make(**{name: _formula(term, inputs) for name, term in given.items()})(inputs[0]),
    )


def _weighted(kind: str, shape: Sequence[int], compute: Callable[[Parameter, Traced], Traced]) -> Module:
    step: Any = Step(kind, lambda x: compute(step.weight, x))
    step.weight = Parameter.filled(whole_numbers("shape", shape) or (1,), np.zeros)
    return step  # type: ignore[no-any-return]


def _with_constant(operation: str, shape: Sequence[int], reverse: bool = False) -> Module:
    function = _BINARY[one_of("operation", operation, _BINARY)]
    return _weighted(
        operation, shape, lambda weight, x: apply(function, *[x, weight][:: -1 if reverse else 1])
    )


def _constant(shape: Sequence[int], batch: Traced) -> Module:
    return _weighted("Constant", shape, lambda weight, _: weight.expand([_size(batch, 0), *shape]))


def _unfold(batch: Traced) -> Module:
    def split(x: Traced) -> Traced:
        first, rest = _host(host.Shape, batch)[:1], _host(host.Shape, x)[1:]
        return record(rearranging.Reshape, x, shape=_host(selecting.Concat, first, [-1], rest, axis=0))

    return Step("Reshape", split)


def _pool(
    mode: str, kernel_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1, **flags: bool
) -> Module:
    sides = padding if isinstance(padding, str) or np.size(padding) == 4 else pair("padding", padding, 0) * 2
    window = {
        "kernel": pair("kernel_size", kernel_size),
        "stride": pair("stride", stride),
        "dilation": pair("dilation", dilation),
    }
    return _primitive("Pool", windows.Pool, mode=mode, padding=sides, **window, **flags)


def _pad(axes: Any, before: Any, after: Any, mode: str = "constant", value: float = 0.0) -> Module:
    filler = number("value", value)
    return Step(
        "Pad", lambda x: record(selecting.Pad, x, filler, amounts=[*before, *after], axes=axes, mode=mode)
    )


def _primitive(kind: str, primitive: type[Primitive], /, **attributes: Any) -> Module:
    return Step(kind, lambda *inputs: record(primitive, *inputs, **attributes))


def _joining(kind: str) -> Module:
    return Step(kind, lambda *inputs: reduce(partial(apply, _BINARY[kind]), inputs))


_BINARY = {
    **{kind: kind.lower() for kind in ("Add", "Subtract", "Multiply", "Divide", "Maximum", "Minimum")},
    "Power": "pow",
    "Rectify": "prelu",
}
_FUNCTIONS = "Abs", "Erf", "Exp", "Log", "Reciprocal", "Softplus", "Sqrt"
_PRIVATE_KINDS: dict[str, Callable[..., Module]] = {
    **{kind: partial(_joining, kind) for kind in _BINARY},
    "Clip": lambda low, high: Step(
        "Clip",
        lambda x: apply("hardtanh", x, -LARGEST if low is None else low, LARGEST if high is None else high),
    ),
    "Concat": lambda axis: _primitive("Concat", selecting.Concat, axis=axis),
    "Constant": _constant,
    "Deferred": _deferred,
    "Fold": lambda: Step("Reshape", lambda x: x.flatten(0, 1)),
    "Function": lambda name: Step(one_of("name", name, _FUNCTIONS), partial(apply, name.lower())),
    "LastAxisLinear": nn.Linear,
    "MatMul": lambda: Step("MatMul", Traced.matmul),
    "Pad": _pad,
    "Pool2d": _pool,
    "Reduce": lambda operation, axes: _primitive(
        "Reduce", reductions.Reduce, operation=operation, axes=axes, keepdim=True
    ),
    "Reshape": lambda shape: _primitive("Reshape", rearranging.Reshape, shape=[0, *shape], zero_copies=True),
    "Resize": lambda sizes=None, scales=None, **options: _primitive(
        "Resize", resizing.Resize, sizes=sizes or (), scales=scales or (), **options
    ),
    "Scale": lambda factor: Step("Scale", lambda x: x * factor),
    "Shift": lambda offset: Step("Shift", lambda x: x + offset),
    "Slice": lambda axis, start=None, stop=None, step=1: _primitive(
        "Slice", selecting.Slice, axes=[axis], starts=[start], stops=[stop], steps=[step]
    ),
    "SpatialResponseNorm": lambda **options: Step(
        "SpatialResponseNorm", partial(spatial_response_norm, **options)
    ),
    "Take": lambda axis, indices: Step(
        "Take",
        lambda x: _host(selecting.Take, x, whole_numbers("indices", indices, -(2**31), 2**31), axis=axis),
    ),
    "Transpose": lambda axes: _primitive("Transpose", rearranging.Permute, order=axes),
    "Unfold": _unfold,
    "WithConstant": _with_constant,
}
_ON_CHANNELS = {
    *("AvgPool2d", "BatchNorm2d", "Conv2d", "ConvTranspose2d", "Flatten", "GlobalAvgPool", "InstanceNorm2d"),
    *("LPPool2d", "LocalResponseNorm", "LogSoftmax", "MaxPool2d", "Maxout", "MaxoutConv2d", "Normalize"),
    *("PReLU", "Pool2d", "Softmax", "SpatialResponseNorm", "Upsample"),
}
_PUBLIC_KINDS = _ON_CHANNELS | {
    *("ContrastNorm", "Dropout", "ELU", "GELU", "Hardsigmoid", "Hardswish", "Hardtanh", "Identity"),
    *("LeakyReLU", "Linear", "ReLU", "ReLU6", "Sigmoid", "Tanh", "ZCA"),
}


def training_record(old: dict[str, Any]) -> dict[str, Any]:
    """Accuracy was the only metric, and had fields of its own. Damage is left for the reader to name."""

    def named(accuracy: Any) -> dict[str, Any]:
        return {} if accuracy is None else {"accuracy": accuracy}

    try:
        for epoch in filter(None, [*old["counters"]["history"], old.get("earlier_best")]):
            epoch["metrics"], epoch["validation_metrics"] = (
                named(epoch.pop("accuracy")),
                named(epoch.pop("validation_accuracy")),
            )
        points = old["curves"]["points"]
        is_classifier = any(score[1] is not None for _, score, _ in points)
        old["tally"]["metrics"] = named(
            accuracy if (accuracy := old["tally"].pop("accuracy")) or is_classifier else None
        )
        old["curves"]["points"] = [
            [step, {"loss": loss, "metrics": named(hits)}, rate] for step, (loss, hits), rate in points
        ]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Error(f"its record of the run is damaged ({error!r})") from None
    return old


def comparable(
    theirs: Mapping[str, str], ours: Mapping[str, str], old: Module, new: Module
) -> tuple[dict[str, str], dict[str, str]]:
    """The settings of a version 1 run and of today's that mean the same. The outputs settle the rest."""

    records_photos = old.seen_photos is not None or not (new.seen_photos and new.seen_photos.digests)

    def kept(settings: Mapping[str, str]) -> dict[str, str]:
        about_model = ("layer ", "parameter ", "the wiring", "the program", "the steps of the loss")
        both = {name: text for name, text in settings.items() if not name.startswith(about_model)}
        both["the loss"] = ", ".join(
            re.findall(r"(?:cross_entropy|hinge)\(.*?\)", settings.get("the loss", ""))
        )
        # Dropout does not show in the outputs, nor does what is frozen.
        both["the dropout"] = " ".join(
            re.findall(r"^Dropout\(p=([^,]*)", "\n".join(settings.values()), re.MULTILINE)
        )
        shared = (
            name for name in settings if name.startswith("parameter ") and name in theirs and name in ours
        )
        both |= {name: re.sub(r", same_as=[^)]*", "", settings[name]) for name in shared}
        # Until models recorded their photos, validation also counted copies of the training pictures.
        return {name: text for name, text in both.items() if records_photos or name != "the validation data"}

    return kept(theirs), kept(ours)


class RunArrays:
    """A version 1 run's arrays under the names, and in the shapes, of the model that resumes it.

    An import's loose arrays had other names then, and the engine's order of axes, but are used in one order.
    """

    def __init__(self, old: Module, new: Module) -> None:
        self._old, self._new = old, new
        olds, self._shapes = ({name: x.shape for name, x in model.named_parameters()} for model in (old, new))
        self._sources = {name: name for name in self._shapes}
        if olds != self._shapes:
            before, after = (
                [
                    *dict.fromkeys(
                        x.attributes["name"]
                        for x in program_of(model).instructions
                        if x.primitive == PARAMETER
                    )
                ]
                for model in (old, new)
            )
            sizes = (
                [math.prod(olds[name]) for name in before],
                [math.prod(self._shapes[name]) for name in after],
            )
            blocks = SequenceMatcher(None, *sizes, autojunk=False).get_matching_blocks()
            pairs, first = (
                {after[b + at]: before[a + at] for a, b, size in blocks for at in range(size)},
                new.parameter_names(),
            )
            self._sources = {name: pairs[first[x]] for name, x in new.named_parameters() if first[x] in pairs}

    def converted(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        return {name: _as_declared(self._shapes[name], weights[old]) for name, old in self._sources.items()}

    def moment_sources(self, keys: Collection[str]) -> dict[str, tuple[str, str]]:
        """From each new key, such as "velocity/conv.weight", to the old one and the parameter's new name."""
        kinds = {key.partition("/")[0] for key in keys}
        found = {
            f"{kind}/{name}": (f"{kind}/{old}", name) for kind in kinds for name, old in self._sources.items()
        }
        return {key: source for key, source in found.items() if source[0] in keys}

    def converted_moments(self, moments: Mapping[str, Array]) -> dict[str, Array]:
        sources = self.moment_sources(moments)
        shapes = {name: x.shape for name, x in self._old.named_parameters()}
        if wrong := [
            key for key, array in moments.items() if array.shape != shapes.get(key.partition("/")[2])
        ]:
            raise Error(f"the optimiser's array {wrong[0]!r} belongs to no parameter of this model")
        return {key: _as_declared(self._shapes[name], moments[old]) for key, (old, name) in sources.items()}

    def check_same_outputs(
        self, weights: Mapping[str, Array], inputs: Sequence[Numbers], device: Device
    ) -> None:
        """The new model is left as it was."""
        own = self._new.state_dict()
        try:
            self._new.load_state_dict(weights)
            results = [model.predict(*inputs, device=device) for model in (self._old, self._new)]
        finally:
            self._new.load_state_dict(own)
        theirs, ours = (np.concatenate([x.ravel() for x in nested(result)]) for result in results)
        if theirs.shape != ours.shape or not np.linalg.norm(theirs - ours) <= 1e-3 * np.linalg.norm(theirs):
            raise Error(
                "it is of another run: with the same weights, its model gives other outputs. "
                "Resume with the same model, or use a new folder."
            )


def _as_declared(shape: tuple[int, ...], array: Array) -> Array:
    """Of the orders that fit: channels-last for an image, and otherwise the nearest to none."""
    if array.shape == shape:
        return array
    stored, wanted = array.squeeze(), tuple(size for size in shape if size > 1)
    orders = [*[(2, 0, 1)] * (stored.ndim == 3), *permutations(range(stored.ndim))]
    order = next((order for order in orders if stored.transpose(order).shape == wanted), range(stored.ndim))
    return stored.transpose(order).reshape(shape)
