"""`gpuconv profile`."""

from dataclasses import asdict

from gpuconv.analysis.profile import profile as time_kernels
from gpuconv.cli.options import (
    DeviceOption,
    HalfOption,
    InputOption,
    JsonOption,
    ModelOrRecipe,
    WeightsOption,
    model_and_shapes,
)
from gpuconv.cli.output import print_json, print_line, print_table
from gpuconv.cli.plans import BatchOption, InferenceOption, warmed_plan
from gpuconv.gpu import open_device


def profile(
    model: ModelOrRecipe,
    weights: WeightsOption = None,
    batch_size: BatchOption = 32,
    inference: InferenceOption = False,
    half: HalfOption = False,
    shape: InputOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time each kernel of a training step, with its GFLOP/s."""
    network, shapes = model_and_shapes(model, shape, weights)
    plan = warmed_plan(network, shapes, batch_size, inference, open_device(device, half=half), half)
    kernels = time_kernels(plan)
    total = sum(it.milliseconds for it in kernels)
    gflops = sum(launch.kernel.flops for launch in plan.launches) / total / 1e6
    if as_json:
        whole = {
            "device": str(plan.device.adapter),
            "batch_size": batch_size,
            "memory_bytes": plan.memory_bytes,
        }
        print_json({**whole, "milliseconds": total, "gflops": gflops, "kernels": [*map(asdict, kernels)]})
        return
    rows = [
        (
            it.layer,
            it.kernel,
            f"{it.milliseconds:.3f}",
            f"{it.milliseconds / total:.1%}",
            f"{it.gflops:,.1f}" if it.gflops else "",
        )
        for it in kernels
    ]
    print_table(("layer", "kernel", "ms", "share", "GFLOP/s"), rows, text_columns=2)
    print_line()
    print_line(
        f"{len(kernels)} kernels, {total:,.1f} ms, {gflops:,.1f} GFLOP/s and "
        f"{plan.memory_bytes / 1e6:,.0f} MB at batch {batch_size} on {plan.device.adapter}."
    )
