"""What every converter needs: applying primitives to tensors and constants, and giving layers weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuconv.errors import Error
from gpuconv.files import building
from gpuconv.files.onnx.node import Operand
from gpuconv.files.onnx.parsing import Arrays, Budget, Numbers
from gpuconv.nn import Module, Parameter, Traced
from gpuconv.nn.traced import nested
from gpuconv.primitives.base import Primitive, Value
from gpuconv.primitives.elementwise import Elementwise
from gpuconv.primitives.host import Sizes


class Builder(building.Builder):
    def __init__(self, shapes: Sequence[Sizes], is_batched: bool, batch: int | None, arrays: Arrays) -> None:
        """`batch` is the size that the file gives its batch axis, if any."""
        super().__init__(shapes, is_batched)
        self.arrays, self.declared_batch = arrays, batch if is_batched else None
        self.constants, self._weights = Budget(), Budget()
        self.step: building.Step | None = None
        """The layer of the node being converted, unless that works on sizes and constants alone."""
        self._learned: dict[int, Numbers] = {}
        self._shared: dict[tuple[object, ...], Parameter] = {}
        self._sizes: set[int] = set()

    def compute(self, primitive: type[Primitive], *operands: Operand, **attributes: Any) -> Any:
        """An array if it takes only arrays and the host can work it out. Otherwise a Traced."""
        if not any(isinstance(part, Traced) for part in nested([operands, attributes])):
            plain = {
                name: part.tolist() if isinstance(part, np.ndarray) else part
                for name, part in attributes.items()
            }
            value = self.tape.bind(primitive.name, [*map(Value.constant, operands)], plain)
            if value.is_known:
                return value.array
        inputs = [self.parameter(x) if self.is_learned(x) else x for x in operands]
        return Traced(self.tape, self.tape.record(primitive, *inputs, **attributes))

    def function(self, name: str, *operands: Operand | float) -> Any:
        arrays = (np.asarray(x, np.float32) if isinstance(x, int | float) else x for x in operands)
        return self.compute(Elementwise, *arrays, function=name)

    def tensor(self, operand: Operand | None) -> Traced:
        """The operand as a value of the program, even if it is constant."""
        assert operand is not None, "Node.check found the required inputs"
        if isinstance(operand, Traced):
            return operand
        return (
            self.parameter(operand)
            if self.is_learned(operand)
            else Traced(self.tape, self.tape.constant(operand))
        )

    def peek(self, operand: Operand) -> Value | None:
        return self.tape.peek(operand) if isinstance(operand, Traced) else Value.constant(operand)

    def mark_learned(self, array: Numbers) -> None:
        self._learned[id(array)] = array

    def is_learned(self, array: object) -> bool:
        """Whether it is one of the file's initialisers of floats, or was folded from one."""
        return id(array) in self._learned and self.step is not None

    def comes_from_weights(self, array: object) -> bool:
        return id(array) in self._learned

    def mark_size(self, x: Traced) -> None:
        self._sizes.add(x.number_on(self.tape))

    def is_tensor(self, operand: object) -> bool:
        """Whether it depends on the input's values, and not only on its sizes."""
        return isinstance(operand, Traced) and operand.number_on(self.tape) not in self._sizes

    def parameter(self, array: Any, trainable: bool = True) -> Traced:
        """A loose array as one of the layer's weights. One value for each channel is kept as a list."""
        assert self.step is not None
        if not array.size:
            return Traced(self.tape, self.tape.constant(array))
        self._weights.spend(array.shape)
        count = sum(1 for _ in self.step.named_parameters())
        name = ("weight", "bias")[count] if count < 2 else f"weight_{count + 1}"
        stored = np.array(array.ravel() if array.size in {1, *array.shape} else array, np.float32)
        return self.keep(self.step, name, Parameter(stored, trainable)).reshape(array.shape)

    def layer(
        self, layer: Module, x: Traced, shares: tuple[object, ...] = (), **weights: Numbers | None
    ) -> Traced:
        """Let the node be this layer. Layers with the same `shares` train one weight."""
        assert self.step is not None
        for name, array in weights.items():
            if array is not None:
                parameter = getattr(layer, name)
                if array.shape != parameter.shape:
                    raise Error(f"its {name} has shape {array.shape}, not {parameter.shape}")
                if array.dtype.kind != "f":
                    raise Error(f"its {name} must hold floats")
                self._weights.spend(array.shape)
                parameter.assign(array)
        self.step.description = layer.describe()
        if shares:
            layer.weight = self._shared.setdefault((self.step.description.kind, *shares), layer.weight)  # type: ignore[attr-defined]
        for name, parameter in layer.named_parameters():
            # An input that is itself an initialiser has taken the first name.
            self.keep(self.step, f"{name}_2" if hasattr(self.step, name) else name, parameter)
        output: Traced = layer(x)
        return output
