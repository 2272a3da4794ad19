"""The training phase of a net, as a solver sees it: one data layer, a model and its losses."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from gpuconv.arguments import blame
from gpuconv.errors import Error
from gpuconv.files.caffe.blobs import is_file, read_weights
from gpuconv.files.caffe.definition import LOSSES, read_definition
from gpuconv.files.caffe.flow import connected, trace_flow
from gpuconv.files.caffe.losses import NetLoss, check_loss
from gpuconv.files.caffe.reader import build_flow
from gpuconv.files.caffe.schema import Layer, State
from gpuconv.files.caffe.sources import feed_of, header_layer
from gpuconv.files.caffe.weights import Weights
from gpuconv.graph import Array, Shape
from gpuconv.images import MeanImage
from gpuconv.lookalikes import check_contents
from gpuconv.nn import GraphModule

_RESCALING = {"BatchNorm", "Scale", "Power"}


class TrainingNet:
    def __init__(self, path: Path, state: State) -> None:
        check_contents(path, "a prototxt")
        definition = read_definition(path)
        active = definition.training_layers(state)
        if not any(layer.type in LOSSES for layer in active):
            raise Error(
                "it has no loss layer in the training phase. Name the train_val file, not the deploy."
            )
        self._layers = [header_layer(definition.header), *active]
        self._flow = trace_flow(self._layers)
        if len(self._flow.inputs) != 1 or self._flow.inputs[0].top:
            raise Error("the net must take one input, the images that are its data layer's first top")

        source = self._layers[self._flow.inputs[0].layer]
        with blame(f"layer {source.name!r}"):
            self.feed = feed_of(source, 0, path.parent)
        self.transform = source.transform
        self.batch_size = self.feed.batch or source.hdf5_data_param.batch_size
        if not self.batch_size:
            raise Error(f"layer {source.name!r} has no batch_size")
        self.loss = NetLoss(self._terms(source), self.batch_size)
        if any(_pixels(it) != _pixels(source) for it in definition.test_layers() if it.type == source.type):
            warnings.warn(
                f"{path}: the test phase's transform differs. The training one is used.", stacklevel=2
            )

    @property
    def stored_size(self) -> tuple[int | None, int | None]:
        """The images' height and width before the crop, where the mean image or the data layer tells."""
        form, it = self.feed.image_format, self._layers[self._flow.inputs[0].layer].image_data_param
        if form is not None and isinstance(form.mean, MeanImage):
            return form.mean.shape[0], form.mean.shape[1]
        return it.new_height or None, it.new_width or None

    @property
    def rescales_input(self) -> bool:
        """Whether its own first layer makes something of raw pixels."""
        return any(step.layer.type in _RESCALING for step in self._flow.steps[:1])

    def model(self, sample: Shape, weights: Sequence[Path]) -> GraphModule:
        """For samples of (C, H, W). Later caffemodels replace the layers of earlier ones."""
        stored: dict[str, list[Array]] = {}
        for path in weights:
            with blame(str(path)):
                if not is_file(path):
                    raise Error("No such file. Check the path.")
                stored |= read_weights(path)
        source = Weights(stored or None, fills_missing=True)
        frozen = {layer.name for layer in self._layers if layer.keeps_statistics}
        model = build_flow(self._flow, source, self.batch_size, [sample], frozen)
        if fresh := [repr(name) for name, is_held in source.has_layer.items() if not is_held]:
            if len(fresh) == len(source.has_layer):
                raise Error(f"{weights[-1]} has weights for none of its layers. Is it this net's?")
            # Renaming a layer is how Caffe's users ask for a new head.
            warnings.warn(
                f"the caffemodel lacks {', '.join(fresh[:8])}, so fillers apply there.", stacklevel=2
            )
        return model

    def _terms(self, source: Layer) -> list[tuple[int, Layer]]:
        terms = []
        for _, layer, bottoms in connected(self._layers):
            with blame(f"layer {layer.name!r}"):
                if layer.type in LOSSES:
                    check_loss(layer, source.top[1] if source.top[1:] else "label")
                    terms.append((self._flow.outputs.index(bottoms[0]), layer))
                elif any(layer.loss_weight):
                    raise Error("loss_weight is supported only in a loss layer")
        return terms


def _pixels(layer: Layer) -> tuple[object, ...]:
    it = layer.transform
    return it.scale, it.mean_value, it.mean_file, it.crop_size
