"""The base of every model and layer."""

import inspect
import os
from abc import ABCMeta
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.arguments import as_path, blame
from gpuconv.errors import DivergedError, Error
from gpuconv.gpu import DeviceChoice, open_device
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import Array, Shape
from gpuconv.nn.inference import Predictor
from gpuconv.nn.parameter import Parameter
from gpuconv.nn.samples import as_inputs, real_array
from gpuconv.nn.tracing import Traced, join
from gpuconv.text import as_text

if TYPE_CHECKING:
    from gpuconv.images.format import ImageFormat
    from gpuconv.images.seen import SeenPhotos

_DEEPEST = 100


class _NamesItsErrors(ABCMeta):
    def __call__(cls, *args: Any, **options: Any) -> Any:
        with blame(cls.__name__):
            return super().__call__(*args, **options)


class Module(metaclass=_NamesItsErrors):
    """Subclass it, keep layers in attributes (or lists or dicts of them), and write `forward`."""

    class_names: Sequence[str] | None = None
    """Saved with the model."""
    input_shapes: Sequence[Shape] | None = None
    """One sample's shape for each input, as last trained, or else as first run. Saved with the model."""
    channels_first: bool = False
    """The model was imported, and its file declares the image input as (N, C, H, W)."""
    image_format: "ImageFormat | None" = None
    """How `classify` turns a picture into the input. Saved with the model."""
    seen_photos: "SeenPhotos | None" = None
    """The photos that it was trained on, which `gpuconv eval` leaves out. Saved with the model."""
    revision = 0
    """Counts assignments to attributes, after which the model is traced again."""

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise Error(f"{type(self).__name__} has no forward method. Define forward(self, x).")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        traced = next((x for _, x in _members("", [inputs, options]) if isinstance(x, Traced)), None)
        if traced is None:
            raise Error(
                "a module can be called only inside forward. To run it on arrays, use model.predict(x)."
            )
        trace = traced.trace
        calls_before = len(trace.calls)
        with trace.inside(self):
            output = self.forward(*inputs, **options)
        is_layer = any(call.layer is self for call in trace.calls[calls_before:][-1:])
        if isinstance(output, Traced) and not is_layer and (path := trace.paths.get(id(self))):
            trace.name_block(path, output)
        return output

    def __setattr__(self, name: str, value: object) -> None:
        if name == "class_names" and value is not None:
            value = _class_names(value)
        super().__setattr__(name, value)
        if name not in {"class_names", "input_shapes", "channels_first", "image_format", "seen_photos"}:
            vars(self)["revision"] = self.revision + 1

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    def input_count(self) -> int:
        """How many inputs `forward` takes, as far as can be told without data."""
        arguments = inspect.signature(self.forward).parameters.values()
        return max(1, sum(it.default is it.empty and it.kind < it.VAR_POSITIONAL for it in arguments))

    def members(self) -> Iterator[tuple[str, object]]:
        """The attributes in which modules and parameters are looked for."""
        for name, value in vars(self).items():
            yield from _members(name, value)

    def containers(self) -> Iterator[list[object] | dict[object, object]]:
        """The lists and dicts of modules, which can change without an assignment to an attribute."""
        waiting = list(vars(self).values())
        while waiting:
            if isinstance(it := waiting.pop(), list | tuple | dict):
                items = list(it.values() if isinstance(it, dict) else it)
                nested = [item for item in items if isinstance(item, Module | list | tuple | dict)]
                waiting += nested
                if not isinstance(it, tuple) and (nested or not items):
                    yield it

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        waiting = [(prefix, self, 0)]
        while waiting:
            path, module, depth = waiting.pop()
            if depth > _DEEPEST:
                raise Error(
                    f"modules are nested more than {_DEEPEST} deep, as in {path[:40]!r}. "
                    "A module must not keep itself, or one that holds it, in an attribute."
                )
            yield path, module
            inner = [(join(path, name), it) for name, it in module.members() if isinstance(it, Module)]
            waiting += [(name, it, depth + 1) for name, it in reversed(inner)]

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Everything in `state_dict`, running statistics included."""
        for path, module in self.named_modules():
            yield from ((join(path, name), it) for name, it in module.members() if isinstance(it, Parameter))

    def freeze(self) -> Self:
        """Keep all weights as they are, and skip their gradients. Batch norm uses its running statistics."""
        for _, parameter in self.named_parameters():
            parameter.set_frozen(True)
        return self

    def unfreeze(self) -> Self:
        for _, parameter in self.named_parameters():
            parameter.set_frozen(False)
        return self

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights, with PyTorch's names and layouts."""
        self._predictor.await_training()
        return {name: parameter.numpy() for name, parameter in self.named_parameters()}

    @uninterrupted()
    def load_state_dict(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace all weights, or none of them if any name or shape is wrong."""
        if not hasattr(weights, "items"):
            raise Error(
                f"the weights must map names to arrays, as state_dict() does, not {type(weights).__name__}"
            )
        parameters = dict(self.named_parameters())
        arrays = {
            name: real_array(repr(name), value)
            for name, value in weights.items()
            if name.rpartition(".")[2] != "num_batches_tracked"
        }
        faults = [f"{name!r} is missing" for name in parameters if name not in arrays]
        for name, array in arrays.items():
            if name not in parameters:
                faults.append(f"{name!r} is not in the model")
            elif array.shape != parameters[name].public_shape:
                faults.append(f"{name!r} has shape {array.shape}, not {parameters[name].public_shape}")
        if faults:
            more = f"; and {len(faults) - 8} more" if len(faults) > 8 else ""
            raise Error(f"the weights are not this model's: {'; '.join(faults[:8])}{more}")
        for name, array in arrays.items():
            parameters[name].assign(array)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor()

    def run_on(self, device: DeviceChoice) -> None:
        """Choose where `predict` and `feature_maps` run by default. A Trainer chooses its own device."""
        self._predictor.home = open_device(device)

    def await_training_with(self, wait: Callable[[], None]) -> None:
        """A Trainer's way to have a divergence raised before the weights are used, if nobody has asked."""
        self._predictor.await_training = wait

    def check_weights(self) -> None:
        """Raise if training has diverged, or has left a weight or a running statistic that is not finite."""
        self._predictor.await_training()
        for name, parameter in self.named_parameters():
            if parameter.was_computed and not np.isfinite(parameter.read()).all():
                raise DivergedError(
                    f"training has left NaN or infinity in {name!r}. "
                    "Go back to the last checkpoint, and lower the learning rate or scale the input."
                )

    def predict(self, *inputs: ArrayLike, device: DeviceChoice = None, half: bool = False) -> Any:
        """The output in evaluation mode, for any number of samples. Several outputs come as a tuple.

        `half` takes the adapter's fastest 16-bit path. The result is f32 all the same.
        """
        return self._predictor.outputs(self, as_inputs(inputs), device, half)

    def feature_maps(
        self, *inputs: ArrayLike, layers: Iterable[str] | None = None, device: DeviceChoice = None
    ) -> dict[str, Array]:
        """The outputs of the named layers and blocks, or of all, in evaluation mode."""
        return self._predictor.features(
            self, as_inputs(inputs), [layers] if isinstance(layers, str) else layers, device
        )

    def classify(self, images: Any, top: int = 5, device: DeviceChoice = None, half: bool = False) -> Any:
        """The `top` most likely classes of each picture, with their probabilities."""
        from gpuconv.images import classify

        return classify(self, images, top, device, half)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph, weights and class names to one file, which `gpuconv.load` opens."""
        from gpuconv.files import save
        from gpuconv.images.class_names import check_class_names

        file = as_path(path)
        self.check_weights()
        check_class_names(self)
        save(self, file)


def _class_names(names: object) -> Sequence[str]:
    """Names from os.listdir may hold bytes that are not text, which could not be saved."""
    if isinstance(names, str | bytes | Mapping | Set) or not isinstance(names, Iterable):
        raise Error(f"class_names must list the names in the order of the outputs, not be {names!r:.60}")
    texts = [as_text(str(name)) for name in names]
    return tuple(texts) if isinstance(names, tuple) else texts


def _members(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(join(name, str(key)), item)
    else:
        yield name, value
