"""What a case is, and how it becomes seeded data with the results to expect."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import layers
from .arrays import TOLERANCE, Array, Shape, failures, relative_errors
from .rounding import rounding
from .tape import Tensor, backward
from .training import loss_and_gradients

# Takes a namespace of layers, the engine's `nn` or the reference's, and makes something from it.
Builder = Callable[[Any], Any]


def normal(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.standard_normal(shape)


def ties(rng: np.random.Generator, shape: Shape) -> Array:
    """Only -1, 0 and 1, so that most comparisons tie."""
    return rng.integers(-1, 2, shape)


def wide(rng: np.random.Generator, shape: Shape) -> Array:
    """Well into both tails of every activation."""
    return 5 * rng.standard_normal(shape)


def positive(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.uniform(0.3, 3.0, shape)


def wired(nn: Any, forward: Callable[..., Any], **children: Any) -> Any:
    """A module with these children, whose `forward` takes the module and then its inputs."""
    module = type("Wired", (nn.Module,), {"forward": forward})()
    for name, child in children.items():
        setattr(module, name, child)
    return module


def function(f: Callable[..., Any]) -> Builder:
    """Builds a module without state from a function of the namespace and the inputs."""
    return lambda nn: wired(nn, lambda _, *xs: f(nn, *xs))


def named(output: Array, inputs: Sequence[Array], parameters: Mapping[str, Array]) -> dict[str, Array]:
    """A value and its gradients, under the names by which errors are reported."""
    gradients = {f"input {index}": gradient for index, gradient in enumerate(inputs)}
    return {"value": output, **gradients, **parameters}


@dataclass(frozen=True)
class Sample:
    """One draw of a case. The data is exact in float32, so both sides start from the same numbers."""

    state: dict[str, Array]
    inputs: list[Array]
    target: Array  # The loss's target or, without a loss, the upstream gradient.
    expected: dict[str, Array]


@dataclass(frozen=True)
class Case:
    name: str
    build: Builder
    shape: Shape | list[Shape]  # A list for several inputs.
    training: bool = True
    draw: Callable[[np.random.Generator, Shape], Array] = normal
    loss: Builder | None = None  # With a loss, the value is the loss and the inputs get no gradients.
    labels: bool = True  # Whether the loss's targets are classes.
    half: bool = False  # It runs in 16 bits, on whole numbers so small that nothing is rounded.

    @property
    def shapes(self) -> list[Shape]:
        return self.shape if isinstance(self.shape, list) else [self.shape]

    def sample(self, seed: int = 0) -> Sample:
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        model = self.build(layers)
        model.randomize(rng)
        model.train(self.training)
        if self.half:
            for parameter in model.parameters().values():
                parameter.value[...] = ties(rng, parameter.value.shape)
        inputs = [(ties if self.half else self.draw)(rng, shape).astype(np.float32) for shape in self.shapes]
        state = model.state_dict()

        sources = [Tensor(x.astype(np.float64)) for x in inputs]
        output = model(*sources)
        target: Array = (ties if self.half else normal)(rng, output.value.shape).astype(np.float32)
        if self.loss is None:
            gradients = backward(output, target.astype(np.float64))
            parameters = {name: gradients[tensor] for name, tensor in model.parameters().items()}
            expected = named(output.value, [gradients[source] for source in sources], parameters)
        else:
            if self.labels:
                target = rng.integers(target.shape[-1], size=target.shape[:-1])
            value, parameters = loss_and_gradients(model, self.loss(layers), inputs[0], target)
            expected = named(value, [], parameters)
        return Sample(state, inputs, target, expected)

    def is_steady(self) -> bool:
        """Whether the sample's results stay well inside the tolerance however an engine rounds."""
        exact = self.sample().expected
        for side in 1, -1:
            with rounding(side):
                if failures(relative_errors(self.sample().expected, exact), TOLERANCE / 8):
                    return False
        return True
