"""The base of every model and layer."""

import os
from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpuconv.arguments import as_path, blame
from gpuconv.errors import DivergedError, Error
from gpuconv.gpu import DeviceChoice, open_device
from gpuconv.gpu.interrupts import uninterrupted
from gpuconv.graph import Array, Shape
from gpuconv.image_format import ImageFormat
from gpuconv.nn.inference import Predictor
from gpuconv.nn.recent import METADATA
from gpuconv.nn.samples import Samples, as_inputs, as_one_sample, real_array
from gpuconv.nn.summary import Summary, summarise
from gpuconv.nn.tree import ModuleTree
from gpuconv.seen_photos import SeenPhotos
from gpuconv.text import as_text

MODEL_ATTRIBUTES = {*METADATA, "channels_first"}
"""Those that are saved beside the program, and that any module can be given."""


class _Constructing(ABCMeta):
    """It names the class in a constructor's errors, and notes when the constructor has ended."""

    def __call__(cls, *args: Any, **options: Any) -> Any:
        with blame(cls.__name__):
            module = super().__call__(*args, **options)
        vars(module)["is_constructed"] = True
        return module


class Module(ModuleTree, metaclass=_Constructing):
    """Subclass it, keep layers and parameters in attributes, or in lists or dicts, and write `forward`."""

    class_names: Sequence[str] | None = None
    """Saved with the model."""
    image_format: ImageFormat | None = None
    """How `classify` turns a picture into the input. Saved with the model."""
    seen_photos: SeenPhotos | None = None
    """The photos that it was trained on, which `gpuconv eval` leaves out. Saved with the model."""
    is_constructed = False

    def __setattr__(self, name: str, value: object) -> None:
        if name == "class_names" and value is not None:
            value = _class_names(value)
        if name in {"requires_grad", "trainable"} and self.is_constructed and not hasattr(self, name):
            raise Error(
                f"setting {name!r} on a module would have no effect. Call freeze(), or set it on a parameter."
            )
        super().__setattr__(name, value)
        if name not in METADATA:
            vars(self)["revision"] = self.revision + 1

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    def freeze(self) -> Self:
        """Keep all weights as they are, and skip their gradients. Batch norm uses its running statistics."""
        for _, parameter in self.named_parameters():
            parameter.set_frozen(True)
        return self

    def unfreeze(self) -> Self:
        for _, parameter in self.named_parameters():
            parameter.set_frozen(False)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """As in PyTorch, this leaves batch norm following the batch. `freeze` stops that too."""
        for parameter in self.parameters():
            frozen = parameter.frozen
            parameter.set_frozen(not requires_grad)
            parameter.frozen = frozen and not requires_grad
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
            elif array.shape != parameters[name].shape:
                faults.append(f"{name!r} has shape {array.shape}, not {parameters[name].shape}")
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
        return self._predictor.outputs(self, self._batch(inputs), device, half)

    def feature_maps(
        self, *inputs: ArrayLike, layers: Iterable[str] | None = None, device: DeviceChoice = None
    ) -> dict[str, Array]:
        """The outputs of the named layers and blocks, or of all, in evaluation mode."""
        return self._predictor.features(
            self, self._batch(inputs), [layers] if isinstance(layers, str) else layers, device
        )

    def feature_extractor(self, *layers: str) -> "Module":
        """A backbone: a model that returns these layers' or blocks' outputs, and shares their weights."""
        from gpuconv.nn.graph_module import feature_extractor

        return feature_extractor(self, layers)

    def summary(self, *shapes: Shape) -> Summary:
        """A table of the layers, to print. `shapes` are one sample's, by default `input_shapes`."""
        if not (shapes or self.input_shapes):
            raise Error(
                "the model has not run yet. Give one sample's shape, as in model.summary((32, 32, 3))."
            )
        return summarise(self, shapes or self.input_shapes or ())

    def _batch(self, inputs: Sequence[ArrayLike]) -> list[Samples]:
        return as_inputs(inputs) if self.is_batched else as_one_sample(inputs)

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
