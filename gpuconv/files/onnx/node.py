"""One ONNX node as its converter sees it, and the table of converters."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

import numpy as np
import onnx

from gpuconv.errors import Error
from gpuconv.files.onnx.parsing import STANDARD_DOMAINS, Numbers
from gpuconv.nn import Traced

Operand = Traced | Numbers
"""What depends on the input or on its size, or an array that is known at load time."""

Role = Literal["any", "sizes", "layer", "maps"]
"""Takes tensors or constants; only sizes and constants; is a layer even on constants; takes (N, C, ...)."""

Rule = TypeVar("Rule", bound=Callable[..., Any])

FLAG = (0, 1)


@dataclass
class Operator:
    attributes: dict[str, Collection[object] | None]
    """Those that it honours, each with the values that it does or None for all. Others are refused."""
    convert: Callable[..., Any]
    """(builder, node) -> its output, or if it `splits` a list of them."""
    role: Role
    splits: bool


OPERATORS: dict[str, Operator] = {}


def converts(
    kinds: str, attributes: str = "", role: Role = "any", **limited: Collection[object]
) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for kind in kinds.split():
            OPERATORS[kind] = Operator(
                {**dict.fromkeys(attributes.split()), **limited}, rule, role, kind == "Split"
            )
        return rule

    return register


def text(value: str | bytes) -> str:
    """Protobuf hands over bytes where a string is not UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class Node:
    def __init__(self, proto: onnx.NodeProto, opset: int) -> None:
        self.proto, self.opset = proto, opset
        self.kind = text(proto.op_type)
        self.name = text(proto.name) or self._made_up_name()
        self.inputs: list[Operand | None] = []
        self._is_tensor: Callable[[object], bool] = bool
        self._attributes: dict[str, Any] = {}
        self._formals: Sequence[onnx.defs.OpSchema.FormalParameter] = ()

    def _made_up_name(self) -> str:
        output = text(next(iter(self.proto.output), ""))
        if output and not output.isdigit():
            return output
        weights = [text(name) for name in self.proto.input[1:2] if text(name).endswith(".weight")]
        return weights[0].removesuffix(".weight") if weights else f"{self.kind}_{output}"

    def check(self, used: Collection[str]) -> list[str]:
        """What cannot be honoured, whatever the inputs are. `used` names the values that are read."""
        proto = self.proto
        if proto.domain not in STANDARD_DOMAINS:
            return [f"operator {text(proto.domain)}.{self.kind} is not supported"]
        if self.kind not in OPERATORS:
            return [f"operator {self.kind} is not supported"]
        try:
            schema = onnx.defs.get_schema(self.kind, self.opset)
        except onnx.defs.SchemaError:
            return [f"operator {self.kind} does not exist in opset {self.opset}"]
        faults, self._formals = self._read_attributes(schema), schema.inputs
        required = proto.input[: schema.min_input]
        if (
            not all(required)
            or not schema.min_input <= len(proto.input) <= schema.max_input
            or not proto.output
        ):
            faults.append("it has the wrong number of inputs or outputs")
        if not OPERATORS[self.kind].splits:
            extras = zip(proto.output[1:], schema.outputs[1:], strict=False)
            faults += [f"output {formal.name!r} is not supported" for name, formal in extras if name in used]
        return [f"{self.kind}: {fault}" for fault in faults]

    def _read_attributes(self, schema: onnx.defs.OpSchema) -> list[str]:
        honoured, formals, faults = OPERATORS[self.kind].attributes, schema.attributes, []
        given = {it.name for it in self.proto.attribute}
        for name, formal in formals.items():
            if formal.required and name not in given:
                faults.append(f"attribute {name!r} is missing")
            elif formal.default_value.type:
                self._attributes[name] = _value_of(formal.default_value)
        for it in self.proto.attribute:
            if it.name not in honoured or it.name not in formals:
                faults.append(f"attribute {it.name!r} is not supported")
            elif it.type != int(cast("int", formals[it.name].type)) or it.ref_attr_name:
                faults.append(f"attribute {it.name!r} has the wrong type")
            else:
                self._attributes[it.name] = value = _value_of(it)
                if (allowed := honoured[it.name]) is not None and value not in allowed:
                    faults.append(f"{it.name}={value!r} is not supported")
        if len(self.get("kernel_shape", ())) > (3 if self.kind.endswith("Pool") else 2):
            faults.append(f"windows of {len(self.get('kernel_shape'))} dimensions are not supported")
        return faults

    def take(self, inputs: list[Operand | None], is_tensor: Callable[[object], bool]) -> None:
        """Set the inputs of a node that has passed `check`."""
        for formal, x in zip(self._formals, inputs, strict=False):
            is_float = isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.size
            if is_float and all("int" in it for it in formal.types):
                raise Error(f"its input {formal.name!r} must hold whole numbers")
        self.inputs, self._is_tensor = inputs, is_tensor

    @property
    def has_tensors(self) -> bool:
        return any(map(self._is_tensor, self.inputs))

    def get(self, attribute: str, default: Any = None) -> Any:
        """As given, or else the opset's default, or else `default`."""
        return self._attributes.get(attribute, default)

    def input(self, index: int) -> Operand | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def operands(self) -> list[Operand]:
        return [it for it in self.inputs if it is not None]

    def array(self, index: int, what: str) -> Numbers | None:
        """An input that must be known at load time."""
        if isinstance(operand := self.input(index), Traced):
            raise Error(f"{what} must be constant, not computed from the input")
        return operand

    def numbers(self, index: int, attribute: str, default: Any = None) -> Any:
        """The list that older opsets give as an attribute, and newer ones as an input."""
        array = self.array(index, attribute)
        return self.get(attribute, default) if array is None else array.ravel().tolist()

    def sizes(self, index: int, attribute: str, default: Any = None) -> Any:
        """Like `numbers`, but it may also follow from the input's size."""
        operand = self.input(index)
        is_sized = isinstance(operand, Traced) and not self._is_tensor(operand)
        return operand if is_sized else self.numbers(index, attribute, default)

    def number(self, index: int, attribute: str, default: Any = None) -> Any:
        array = self.array(index, attribute)
        return self.get(attribute, default) if array is None else array.item()


def _value_of(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return text(value) if isinstance(value, bytes) else value
