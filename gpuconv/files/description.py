"""A model as a file holds it: its program, modules and parameters' settings. See docs/files.md."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeInt, PositiveInt, ValidationError

from gpuconv.arguments import first_fault
from gpuconv.errors import Error
from gpuconv.files.building import MOST_INPUTS, MOST_LAYERS
from gpuconv.image_format import ImageFormat
from gpuconv.nn import GraphModule, Module, Parameter, tree
from gpuconv.nn.tracing import program_of
from gpuconv.primitives.base import PRIMITIVES, Numbers
from gpuconv.primitives.sizes import MOST_AXES, check_shape
from gpuconv.program.program import CONSTANT, INPUT, PARAMETER, Call, Instruction, Program
from gpuconv.program.recording import MOST_INSTRUCTIONS
from gpuconv.seen_photos import SeenPhotos
from gpuconv.text import join

CONSTANT_PREFIX = "constant/"
_MOST_WRITTEN_OUT = 16

Scale = Annotated[float, Field(ge=0, le=1e30)]
Shapes = list[Annotated[tuple[PositiveInt, ...], Field(max_length=MOST_AXES)]]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class InstructionRecord(Record):
    primitive: str
    inputs: tuple[NonNegativeInt, ...] = ()
    attributes: dict[str, JsonValue] = {}
    sized: dict[str, NonNegativeInt] = {}


class ConstantRecord(Record):
    type: Literal["float32", "float64", "int64", "bool"]
    shape: Annotated[tuple[NonNegativeInt, ...], Field(max_length=MOST_AXES)]
    values: list[bool | int | float] | None
    """None if they are an array of the file."""


class ModuleRecord(Record):
    parent: NonNegativeInt
    name: str
    kind: str
    settings: dict[str, JsonValue] = {}
    is_layer: bool = False


class TrainingSettings(Record):
    trainable: bool
    rate_scale: Scale
    decay_scale: Scale
    frozen: bool = False
    max_norm: Scale | None = None

    def give_to(self, parameter: Parameter) -> None:
        for name in TrainingSettings.model_fields:
            setattr(parameter, name, getattr(self, name))


class ParameterRecord(TrainingSettings):
    module: NonNegativeInt
    name: str
    order: tuple[NonNegativeInt, ...]
    is_learned: bool
    same_as: str | None = None


class Metadata(Record):
    """What is saved beside the program."""

    input_shapes: Shapes | None
    class_names: list[str] | None
    channels_first: bool = False
    image_format: dict[str, JsonValue] | None = None
    seen_photos: dict[str, JsonValue] | None = None

    def give_to(self, model: Module) -> None:
        if self.input_shapes is not None and len(self.input_shapes) != model.input_count():
            raise Error("it lists shapes for another number of inputs than it has")
        for shape in self.input_shapes or ():
            check_shape(shape)
        model.input_shapes, model.class_names = self.input_shapes, self.class_names
        model.channels_first = self.channels_first
        model.image_format = None if self.image_format is None else ImageFormat.from_json(self.image_format)
        model.seen_photos = None if self.seen_photos is None else SeenPhotos.from_json(self.seen_photos)


class Description(Metadata):
    instructions: list[InstructionRecord] = Field(max_length=MOST_INSTRUCTIONS)
    constants: list[ConstantRecord]
    calls: list[Call] = Field(max_length=2 * MOST_LAYERS)
    outputs: tuple[NonNegativeInt, ...] = Field(min_length=1)
    returns_tuple: bool
    is_batched: bool = True
    modules: list[ModuleRecord] = Field(min_length=1, max_length=2 * MOST_LAYERS)
    parameters: list[ParameterRecord]


def describe(model: Module) -> tuple[Description, dict[str, Numbers]]:
    """With the constants that are too long to write out."""
    program, names = program_of(model), model.parameter_names()
    modules, parameters, owners = [], [], [(0, "", "", model)]
    for number, (parent, name, path, module) in enumerate(owners):
        kind, settings = module.describe()
        modules.append(
            ModuleRecord(
                parent=parent,
                name=name,
                kind=kind,
                settings=_as_json(settings),
                is_layer=module.is_layer and bool(number),
            )
        )
        for key, member in module.members():
            if isinstance(member, Module):
                owners.append((number, key, join(path, key), member))
            elif isinstance(member, Parameter):
                own = {
                    field: getattr(member, field)
                    for field in (*TrainingSettings.model_fields, "order", "is_learned")
                }
                first = None if names[member] == join(path, key) else names[member]
                parameters.append(ParameterRecord(module=number, name=key, same_as=first, **own))
    constants = [array.astype(_stored_type(array)) for array in program.constants]
    apart = {
        f"{CONSTANT_PREFIX}{index}": np.ascontiguousarray(array)
        for index, array in enumerate(constants)
        if array.size > _MOST_WRITTEN_OUT or not np.isfinite(array).all()
    }
    description = Description(
        instructions=[
            InstructionRecord(
                primitive=x.primitive, inputs=x.inputs, attributes=_as_json(x.attributes), sized=dict(x.sized)
            )
            for x in program.instructions
        ],
        constants=[
            ConstantRecord.model_validate(
                {
                    "type": array.dtype.name,
                    "shape": array.shape,
                    "values": None if f"{CONSTANT_PREFIX}{index}" in apart else array.ravel().tolist(),
                }
            )
            for index, array in enumerate(constants)
        ],
        calls=list(program.calls),
        outputs=program.outputs,
        returns_tuple=program.returns_tuple,
        is_batched=program.is_batched,
        modules=modules,
        parameters=parameters,
        input_shapes=None if model.input_shapes is None else list(model.input_shapes),
        class_names=None if model.class_names is None else list(model.class_names),
        channels_first=model.channels_first,
        image_format=None if model.image_format is None else model.image_format.to_json(),
        seen_photos=None if model.seen_photos is None else model.seen_photos.to_json(),
    )
    return description, apart


def _stored_type(array: Numbers) -> str:
    return {"b": "bool", "f": "float64" if array.itemsize == 8 else "float32"}.get(array.dtype.kind, "int64")


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _as_json(item) for name, item in value.items()}
    return [*map(_as_json, value)] if isinstance(value, list | tuple) else value


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def rebuild(description: Description, arrays: dict[str, Numbers]) -> GraphModule:
    """The arrays that the model uses are taken out of `arrays`."""
    paths, members = [""], [dict[str, Any]() for _ in description.modules]
    for number, record in enumerate(description.modules[1:], 1):
        if record.parent >= number or not record.name or record.name in members[record.parent]:
            raise Error(f"its module {record.name!r} has no place of its own in the tree")
        members[record.parent][record.name] = None
        paths.append(join(paths[record.parent], record.name))
        if len(paths[-1]) > MOST_INSTRUCTIONS:
            raise Error("its modules are nested too deep")
    parameters = _parameters(description.parameters, paths, members, arrays)
    program = _program(description, arrays, parameters)
    for number, record in reversed(list(enumerate(description.modules))):
        about = tree.Description(
            record.kind, {name: as_tuples(value) for name, value in record.settings.items()}
        )
        model = GraphModule(program, about, members[number], paths[number], record.is_layer and bool(number))
        if number:
            members[record.parent][record.name] = model
    if len(dict(model.named_parameters())) != len(parameters):
        raise Error("its list of parameters does not match its modules")
    description.give_to(model)
    return model


def _parameters(
    records: Sequence[ParameterRecord],
    paths: Sequence[str],
    members: Sequence[dict[str, Any]],
    arrays: dict[str, Numbers],
) -> dict[str, Parameter]:
    parameters: dict[str, Parameter] = {}
    names = [join(paths[min(record.module, len(paths) - 1)], record.name) for record in records]
    for name, record in sorted(
        zip(names, records, strict=True), key=lambda pair: pair[1].same_as is not None
    ):
        if record.module >= len(paths) or record.name in members[record.module] or name not in arrays:
            raise Error(f"its parameter {name!r} has no module or no array")
        array = finite_floats(name, arrays.pop(name))
        if sorted(record.order) != list(range(array.ndim)):
            raise Error(f"its parameter {name!r} has shape {array.shape}, which is not that of its record")
        parameter = (
            Parameter(array, record.is_learned, order=record.order)
            if record.same_as is None
            else parameters.get(record.same_as)
        )
        if parameter is None or parameter.shape != array.shape:
            raise Error(f"{name!r} is tied to {record.same_as!r}, which is not a parameter of its shape")
        record.give_to(parameter)
        parameters[name] = parameter
    for name, record in zip(names, records, strict=True):
        members[record.module][record.name] = parameters[name]
    return parameters


def finite_floats(name: str, array: Numbers) -> Numbers:
    with np.errstate(all="ignore"):
        floats = array.astype(np.float32, copy=False)
    if not np.isfinite(floats).all():
        raise Error(f"it is damaged: {name!r} holds NaN or infinity. Copy it again.")
    return floats


def _program(
    description: Description, arrays: dict[str, Numbers], parameters: Mapping[str, Parameter]
) -> Program:
    constants = tuple(
        _constant(record, arrays.pop(f"{CONSTANT_PREFIX}{index}", None))
        for index, record in enumerate(description.constants)
    )
    instructions = tuple(
        Instruction(
            x.primitive, x.inputs, {name: as_tuples(value) for name, value in x.attributes.items()}, x.sized
        )
        for x in description.instructions
    )
    ends = description.outputs, description.returns_tuple, description.is_batched
    program = Program(instructions, constants, tuple(description.calls), *ends)
    inputs = program.input_count
    if not 0 < inputs <= MOST_INPUTS or max(program.outputs) >= len(instructions):
        raise Error("it has no inputs, or too many, or an output that does not exist")
    for number, instruction in enumerate(instructions):
        if max(instruction.sources, default=-1) >= number or (instruction.primitive == INPUT) != (
            number < inputs
        ):
            raise Error(f"its instruction {number} uses a value that does not exist")
        _check_attributes(number, instruction, len(constants), parameters)
    _check_calls(program)
    return program


def _constant(record: ConstantRecord, stored: Numbers | None) -> Numbers:
    values = stored if record.values is None else record.values
    if values is None or np.size(values) != math.prod(record.shape) or max(record.shape, default=0) > 1 << 31:
        raise Error("one of its constants is missing, or not of its shape")
    try:
        with np.errstate(all="ignore"):
            return np.asarray(values, record.type).reshape(record.shape)
    except (OverflowError, ValueError) as error:
        raise Error(f"one of its constants is damaged ({error})") from None


def _check_attributes(
    number: int, instruction: Instruction, constants: int, parameters: Mapping[str, Parameter]
) -> None:
    primitive, attributes = instruction.primitive, instruction.attributes
    if primitive in {CONSTANT, PARAMETER}:
        index, name = attributes.get("index"), attributes.get("name")
        if not (
            type(index) is int and 0 <= index < constants
            if primitive == CONSTANT
            else isinstance(name, str) and name in parameters
        ):
            raise Error(f"its instruction {number} names a {primitive} that does not exist")
    elif primitive != INPUT and primitive not in PRIMITIVES:
        raise Error(f"this release has no primitive {primitive!r}. Upgrade gpuconv.")
    elif primitive != INPUT and not instruction.sized:
        try:
            PRIMITIVES[primitive](**attributes)
        except ValidationError as error:
            raise Error(f"its instruction {number} ({primitive}) is damaged: {first_fault(error)}") from None


def _check_calls(program: Program) -> None:
    """Each must lie within the program and end after those inside it, as a replay takes for granted."""
    ended: list[tuple[Call, int]] = []
    for call in program.calls:
        depth = 0
        while ended and ended[-1][0].start >= call.start and ended[-1][0].stop <= call.stop:
            depth = max(depth, ended.pop()[1] + 1)
        after = ended[-1][0].stop if ended else program.input_count
        is_inside = (
            after <= call.start <= call.stop <= len(program.instructions) and depth <= 2 * tree.DEEPEST
        )
        if not is_inside or not all(0 <= x < call.stop for x in (*call.inputs, *call.outputs)):
            raise Error(f"its call {call.name!r} is not a stretch of its program")
        ended.append((call, depth))
