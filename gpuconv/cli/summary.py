"""`gpuconv summary`."""

from dataclasses import asdict

from gpuconv.cli.options import InputOption, JsonOption, ModelOrRecipe, WeightsOption, model_and_shapes
from gpuconv.cli.output import print_json


def summary(
    model: ModelOrRecipe,
    weights: WeightsOption = None,
    shape: InputOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a model's layers and their sizes.

    Each has its output's shape, parameters, FLOPs, receptive field and memory, for one sample.
    """
    network, shapes = model_and_shapes(model, shape, weights)
    found = network.summary(*shapes)
    if as_json:
        totals = {"parameters": found.parameters, "flops": found.flops}
        print_json({"inputs": shapes, **totals, "layers": [*map(asdict, found.layers)]})
    else:
        print(found)
