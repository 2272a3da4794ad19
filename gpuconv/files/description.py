"""A model as plain data: which built-in layers it has, and how they are wired. See docs/files.md."""

from typing import Annotated

from pydantic import Field, JsonValue

from gpuconv.arguments import blame
from gpuconv.errors import Error
from gpuconv.files.wired import MOST_LAYERS, CallRecord, Connections, Record, Wired
from gpuconv.images.format import ImageFormat
from gpuconv.images.seen import SeenPhotos
from gpuconv.nn import Module, Parameter, Traced
from gpuconv.nn.layer import Layer
from gpuconv.nn.parameter import unfilled
from gpuconv.nn.samples import Form
from gpuconv.nn.tracing import Trace

__all__ = ["Description", "Network", "Record", "describe"]

Scale = Annotated[float, Field(ge=0, le=1e30)]


class LayerRecord(Record):
    kind: str
    options: dict[str, JsonValue]


class ParameterRecord(Record):
    trainable: bool
    rate_scale: Scale
    decay_scale: Scale
    frozen: bool = False
    max_norm: Scale | None = None
    same_as: str | None = None


class Description(Connections):
    layers: dict[str, LayerRecord] = Field(max_length=MOST_LAYERS)
    parameters: dict[str, ParameterRecord]
    class_names: list[str] | None
    channels_first: bool = False
    image_format: dict[str, JsonValue] | None = None
    seen_photos: dict[str, JsonValue] | None = None


def describe(model: Module) -> Description:
    shapes = model.input_shapes
    trace = Trace(model, None if shapes is None else [Form(tuple(shape), False) for shape in shapes])
    layers = {path: module for path, module in model.named_modules() if isinstance(module, Layer)}
    numbers = {id(x): i for i, x in enumerate([*trace.inputs, *(call.output for call in trace.calls)])}
    calls = []
    for call in trace.calls:
        path = trace.paths.get(id(call.layer), call.name)
        # A layer made inside forward goes by its call's name, unless an attribute has that.
        while layers.setdefault(path, call.layer) is not call.layer:
            path += "'"
        calls.append(CallRecord(name=call.name, layer=path, inputs=[numbers[id(x)] for x in call.inputs]))

    first_names: dict[Parameter, str] = {}
    parameters = {
        name: ParameterRecord(
            trainable=it.trainable,
            rate_scale=it.rate_scale,
            decay_scale=it.decay_scale,
            frozen=it.frozen,
            max_norm=it.max_norm,
            same_as=None if first_names.setdefault(it, name) == name else first_names[it],
        )
        for name, it in model.named_parameters()
    }
    call_names = {call.name for call in calls}
    return Description(
        layers={path: _layer_record(layer) for path, layer in layers.items()},
        parameters=parameters,
        inputs=len(trace.inputs),
        calls=calls,
        blocks={name: numbers[id(x)] for name, x in trace.features.items() if name not in call_names},
        outputs=[numbers[id(x)] for x in trace.outputs],
        returns_tuple=not isinstance(trace.result, Traced),
        input_shapes=None if shapes is None else list(shapes),
        fixed_shapes=trace.reads_shapes,
        class_names=None if model.class_names is None else [str(name) for name in model.class_names],
        channels_first=model.channels_first,
        image_format=None if model.image_format is None else model.image_format.to_json(),
        seen_photos=None if model.seen_photos is None else model.seen_photos.to_json(),
        declared_shapes=model.connections.declared_shapes if isinstance(model, Wired) else None,
        runs_whole=isinstance(model, Wired) and model.connections.runs_whole,
    )


def _layer_record(layer: Layer) -> LayerRecord:
    options = {name: list(it) if isinstance(it, tuple) else it for name, it in layer.options().items()}
    return LayerRecord(kind=layer.kind, options=options)


class Network(Wired):
    """A model rebuilt from its Description. Its weights are placeholders until they are loaded."""

    def __init__(self, description: Description) -> None:
        with unfilled():
            layers = {path: _make_layer(path, record) for path, record in description.layers.items()}
        super().__init__(layers, description)
        self.class_names = description.class_names
        self.channels_first = description.channels_first
        if description.image_format is not None:
            self.image_format = ImageFormat.from_json(description.image_format)
        if description.seen_photos is not None:
            self.seen_photos = SeenPhotos.from_json(description.seen_photos)

        parameters = dict(self.named_parameters())
        if parameters.keys() != description.parameters.keys():
            raise Error("its list of parameters does not match its layers")
        for name, record in description.parameters.items():
            it = parameters[name]
            it.trainable, it.rate_scale, it.decay_scale = (
                record.trainable,
                record.rate_scale,
                record.decay_scale,
            )
            it.frozen, it.max_norm = record.frozen, record.max_norm
            if record.same_as is not None:
                original = parameters.get(record.same_as)
                if original is None or original.shape != it.shape:
                    raise Error(
                        f"{name!r} is tied to {record.same_as!r}, which is not a parameter of its shape"
                    )
                path, _, attribute = name.rpartition(".")
                setattr(self.layers[path], attribute, original)


def _make_layer(path: str, record: LayerRecord) -> Layer:
    with blame(f"layer {path!r}"):
        if record.kind not in Layer.kinds:
            raise Error(f"this release has no layer of kind {record.kind!r}. Upgrade gpuconv.")
        try:
            return Layer.kinds[record.kind](**record.options)
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(f"{error}. The file is damaged, or needs a newer gpuconv.") from None
