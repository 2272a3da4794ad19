"""A model whose `forward` is data: what a saved file and an importer both produce."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any

from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from gpuconv.errors import Error
from gpuconv.gpu import DeviceChoice
from gpuconv.graph import Array, Shape
from gpuconv.nn import Module, Traced
from gpuconv.nn.layer import Layer
from gpuconv.nn.samples import Samples, real_array
from gpuconv.nn.tracing import join

MOST_LAYERS = 20_000
MOST_INPUTS = 1024
MOST_AXES = 8
MOST_SAMPLE_VALUES = 1 << 31

Sizes = tuple[int | None, ...]
"""A shape in which None is a size that the input decides."""


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class CallRecord(Record):
    name: str
    layer: str
    inputs: list[NonNegativeInt] = Field(min_length=1)
    """Values are numbered: the model's inputs first, then each call's output."""


class Connections(Record):
    inputs: int = Field(ge=1, le=MOST_INPUTS)
    calls: list[CallRecord] = Field(max_length=MOST_LAYERS)
    blocks: dict[str, NonNegativeInt]
    outputs: list[NonNegativeInt] = Field(min_length=1)
    returns_tuple: bool
    input_shapes: list[Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=MOST_AXES)]] | None
    fixed_shapes: bool
    """The original `forward` read shapes, so it may have wired other sizes differently."""
    declared_shapes: list[tuple[PositiveInt | None, ...]] | None = None
    """What an imported file demands of one sample of each input."""
    runs_whole: bool = False
    """The graph mixes samples or has none, so all of each input counts as one sample."""


class Wired(Module):
    def __init__(self, layers: Mapping[str, Layer], connections: Connections) -> None:
        _check(connections, layers)
        self.layers = dict(layers)
        self.connections = connections
        self.input_shapes = connections.input_shapes

    def members(self) -> Iterator[tuple[str, object]]:
        return iter(self.layers.items())

    def input_count(self) -> int:
        return self.connections.inputs

    def predict(self, *inputs: ArrayLike, device: DeviceChoice = None, half: bool = False) -> Any:
        if not self.connections.runs_whole:
            return super().predict(*inputs, device=device, half=half)
        result = super().predict(*_as_one_sample(inputs), device=device, half=half)
        return tuple(it[0, ...] for it in result) if self.connections.returns_tuple else result[0, ...]

    def feature_maps(
        self, *inputs: ArrayLike, layers: Iterable[str] | None = None, device: DeviceChoice = None
    ) -> dict[str, Array]:
        arrays = _as_one_sample(inputs) if self.connections.runs_whole else inputs
        return super().feature_maps(*arrays, layers=layers, device=device)

    def forward(self, *inputs: Traced) -> Any:
        it, trace = self.connections, inputs[0].trace
        self._check_inputs(inputs)
        blocks: dict[int, list[str]] = {}
        for name, number in it.blocks.items():
            blocks.setdefault(number, []).append(name)

        values: list[Traced] = []

        def keep(value: Traced) -> None:
            for name in blocks.get(len(values), []):
                trace.name_block(join(trace.scope, name), value)
            values.append(value)

        for x in inputs:
            keep(x)
        for call in it.calls:
            keep(
                trace.record(
                    self.layers[call.layer], [values[i] for i in call.inputs], join(trace.scope, call.name)
                )
            )
        outputs = tuple(values[i] for i in it.outputs)
        return outputs if it.returns_tuple else outputs[0]

    def _check_inputs(self, inputs: Sequence[Traced]) -> None:
        it, trace = self.connections, inputs[0].trace
        if len(inputs) != it.inputs:
            raise Error(f"the model takes {it.inputs} input(s), not {len(inputs)}")
        if it.fixed_shapes and (shapes := [x.shape[1:] for x in inputs]) != it.input_shapes:
            raise Error(
                f"the model was saved for samples of shape {it.input_shapes}, not {shapes}. "
                "Its forward read shapes, so it runs only at that size."
            )
        if it.runs_whole and (trace.training or trace.batch > 1 or trace.scope):
            raise Error(
                "the model's graph mixes the samples of a batch, or has no batch axis, so it can only "
                "predict, and only by itself. Export it with independent samples on axis 0."
            )
        for x, declared in zip(inputs, it.declared_shapes or (), strict=False):
            if x.tensor is not None:
                _check_shape(x.tensor.shape[1:], declared, () if it.runs_whole else ("N",))
                # The file of a model around this one does not keep the declared shapes.
                trace.reads_shapes |= bool(trace.scope) and None not in declared


def check_size(shape: Sizes) -> None:
    if len(shape) > MOST_AXES or math.prod(size or 1 for size in shape) > MOST_SAMPLE_VALUES:
        raise Error(
            f"a tensor of shape {shape} is above the limit of {MOST_AXES} axes and "
            f"{MOST_SAMPLE_VALUES:,} values for one sample"
        )


def _as_one_sample(inputs: Sequence[ArrayLike]) -> list[Samples]:
    arrays = [real_array("the input", x) for x in inputs]
    if any(x.size == 0 for x in arrays):
        raise Error("an input is empty, which this model's graph cannot take. Pass at least one value.")
    return [x.reshape(1, *x.shape or (1,)) for x in arrays]


def _fits(shape: Shape, declared: Sizes) -> bool:
    return len(shape) == len(declared) and all(b in {a, None} for a, b in zip(shape, declared, strict=True))


def _check_shape(shape: Shape, declared: Sizes, batch: tuple[str, ...]) -> None:
    if _fits(shape, declared):
        return
    remedy = "Resize or reshape the input."
    if len(shape) == 3 and batch and _fits((shape[2], *shape[:2]), declared):
        remedy = "It looks channels-last, but the file is channels-first: pass x.transpose(0, 3, 1, 2)."
    elif len(shape) == 3 and batch and _fits((*shape[1:], shape[0]), declared):
        remedy = "It looks channels-first, but the file is channels-last: pass x.transpose(0, 2, 3, 1)."
    elif len(shape) + 1 == len(declared):
        remedy = "Add the missing axis: for a single sample, pass x[None]."
    wanted, got = (", ".join([*batch, *(str(size or "any") for size in it)]) for it in (declared, shape))
    raise Error(f"the model's file declares an input of shape ({wanted}), not ({got}). {remedy}")


def _check(it: Connections, layers: Mapping[str, Layer]) -> None:
    for number, call in enumerate(it.calls, it.inputs):
        if call.layer not in layers or max(call.inputs) >= number:
            raise Error(f"call {call.name!r} uses a layer or a value that does not exist")
    if max([*it.outputs, *it.blocks.values()]) >= it.inputs + len(it.calls):
        raise Error("an output is not a value of the graph")
    if any(
        shapes is not None and len(shapes) != it.inputs for shapes in (it.input_shapes, it.declared_shapes)
    ):
        raise Error("it lists shapes for another number of inputs than it has")
    for shape in (*(it.input_shapes or ()), *(it.declared_shapes or ())):
        check_size(shape)
