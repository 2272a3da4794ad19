"""A model's plan on made-up data, for the commands that time kernels."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import typer

from gpuconv import nn, optim
from gpuconv.compiler import Plan, Step
from gpuconv.gpu import Device
from gpuconv.graph import Shape
from gpuconv.nn.lowered import Lowered
from gpuconv.nn.samples import TensorSpec
from gpuconv.nn.tracing import bind_any_batch
from gpuconv.training import Trainer
from gpuconv.training.examples import BatchSpec

BatchOption = Annotated[int, typer.Option(min=1, metavar="N", help="The samples in a batch.")]
InferenceOption = Annotated[bool, typer.Option("--inference", help="For predict, not a training step.")]


def warmed_plan(
    model: nn.Module, shapes: Sequence[Shape], batch: int, inference: bool, device: Device, half: bool = False
) -> Plan:
    """It has run once, so its buffers hold ordinary numbers."""
    specs = [TensorSpec(shape, False) for shape in shapes]
    lowered, plan = (_inference if inference else _training)(model, specs, batch, device, half)
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(feed.tensor.shape, np.float32) for feed in lowered.feeds[: len(specs)]]
    arrays += [np.zeros(feed.tensor.shape, np.float32) for feed in lowered.feeds[len(specs) :]]
    lowered.run(plan, arrays, Step(batch))
    return plan


def _inference(
    model: nn.Module, specs: list[TensorSpec], batch: int, device: Device, half: bool
) -> tuple[Lowered, Plan]:
    lowered = Lowered(model, specs, batch)
    return lowered, Plan(lowered.graph, lowered.outputs, device, half=half)


def _training(
    model: nn.Module, specs: list[TensorSpec], batch: int, device: Device, half: bool
) -> tuple[Lowered, Plan]:
    shape = bind_any_batch(model, [spec.shape for spec in specs]).outputs[0].shape[1:]
    has_classes = len(shape) == 1

    def loss(result: nn.Traced | tuple[nn.Traced, ...], target: nn.Traced) -> nn.Traced:
        return (nn.cross_entropy if has_classes else nn.mse_loss)(
            result if isinstance(result, nn.Traced) else result[0], target
        )

    trainer = Trainer(model, optim.SGD(lr=0.0, momentum=0.9), loss, device, mixed_precision=half)
    step = trainer.compiled(
        "step", BatchSpec(tuple(specs), (TensorSpec(() if has_classes else shape, False),)), batch
    )
    return step.objective, step.plan
