"""An ONNX graph under construction."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from gpuconv.primitives.base import Value
from gpuconv.primitives.sizes import BATCH, holds_samples
from gpuconv.primitives.weights import Weights


class GraphWriter:
    """Each operator is a method, as in `op.Conv(x, weight, group=2)`, which gives the name of its output.

    An operand is such a name, a Value that has been written, or numbers.
    """

    def __init__(self, parameter_names: Mapping[Weights, str]) -> None:
        self.nodes: list[NodeProto] = []
        self.initialisers: list[TensorProto] = []
        self.names: dict[Value, str] = {}
        self.scope = ""
        """New nodes are named after it."""
        self._parameter_names = parameter_names
        self._taken: Counter[str] = Counter()

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self.add, operator)

    def unique(self, name: str) -> str:
        unique = name
        while unique in self._taken:
            self._taken[name] += 1
            unique = f"{name}_{self._taken[name] + 1}"
        self._taken[unique] = 0
        return unique

    def add(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        inputs = [*map(self._name_of, operands)]
        is_plumbing = operator in {"Constant", "Transpose", "Reshape"} or not self.scope
        name = output or self.unique(f"{self.scope}/{operator.lower()}" if is_plumbing else self.scope)
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def as_float(self, x: Any) -> str:
        return self.add("Cast", x, to=TensorProto.FLOAT)

    def as_bool(self, x: Any) -> str:
        return self.add("Cast", x, to=TensorProto.BOOL)

    def shape(self, shape: tuple[int, ...]) -> Any:
        """As an operand, in which the batch size is that of the first input."""
        if not any(map(holds_samples, shape)):
            return np.array(shape, np.int64)
        batch = self.add("Shape", next(iter(self.names)), end=1)
        sizes = [self.add("Mul", batch, [size // BATCH]) if holds_samples(size) else [size] for size in shape]
        return self.add("Concat", *sizes, axis=0)

    def _name_of(self, operand: Any) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if not isinstance(operand, Value):
            array = np.asarray(operand)
            # A Constant node stays fixed when the file is fine-tuned, unlike an initialiser.
            return self.add(
                "Constant",
                value=numpy_helper.from_array(
                    array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
                ),
            )
        if isinstance(weights := operand.source, Weights) and operand not in self.names:
            self.names[operand] = self.unique(self._parameter_names[weights])
            self.initialisers.append(
                numpy_helper.from_array(weights.in_public_layout(weights.read()), self.names[operand])
            )
        elif operand not in self.names:
            self.names[operand] = self._name_of(operand.array.astype(np.float32))
        return self.names[operand]
