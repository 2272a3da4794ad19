"""What users do with a model that has loaded."""

import math

import numpy as np

from gpuconv.nn.summary import summarise
from gpuconv.nn.tracing import program_of
from gpuconv.primitives.host import ExpectShape


def use(model, folder, thorough):
    """Summarise it and, if it is small, also run it and save it."""
    guards = (
        x.attributes["sizes"] for x in program_of(model).instructions if x.primitive == ExpectShape.name
    )
    declared = [sizes[model.is_batched :] for sizes in guards] or [(6, 6, 4)] * model.input_count()
    shapes = model.input_shapes or [tuple(size or 6 for size in sizes) for sizes in declared]
    layers = summarise(model, shapes).layers
    values = sum(map(math.prod, [*shapes, *(it.shape for it in layers)]))
    if thorough and values < 10**5 and sum(it.flops for it in layers) < 10**7:
        batch = (2,) * model.is_batched
        model.predict(*(np.ones((*batch, *shape), np.float32) for shape in shapes))
        model.save(folder / "again.safetensors")
        model.save(folder / "again.onnx")
