"""`gpuconv check`."""

import platform
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Annotated

import numpy as np
import typer

from gpuconv.cli.options import (
    DeviceOption,
    HalfOption,
    InputOption,
    JsonOption,
    WeightsOption,
    model_and_shapes,
)
from gpuconv.cli.output import note, print_json, print_line
from gpuconv.cli.plans import BatchOption, warmed_plan
from gpuconv.compiler.verification import Verdict, second_adapter, verifying
from gpuconv.errors import DeviceError, Error, OutOfMemoryError
from gpuconv.gpu import Device, open_device
from gpuconv.graph import Shape
from gpuconv.nn import Module
from gpuconv.seeding import manual_seed

ModelArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="MODEL",
        help="A model file, a Hugging Face name or a recipe, whose own kernels are verified.",
    ),
]

Record = Callable[[str, float, str | None, dict[str, object]], None]
"""Takes a check's heading, its error, what is wrong if it failed, and its fields for JSON."""


def check(
    model: ModelArgument = None,
    weights: WeightsOption = None,
    batch_size: BatchOption = 32,
    half: HalfOption = False,
    shape: InputOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify this adapter on each family of kernels, or on one model's. The report suits a bug tracker."""
    manual_seed(0)
    subject = None if model is None else model_and_shapes(model, shape, weights)
    opened = open_device(device, half=half and subject is not None)
    system = {
        "adapter": f"{opened.adapter}, {opened.adapter.kind}, {opened.adapter.driver}",
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "versions": ", ".join(f"{package} {version(package)}" for package in ("gpuconv", "wgpu", "numpy")),
    }
    say = (lambda _: None) if as_json else print_line
    for line in (*system.values(), ""):
        say(line)
    checks: list[dict[str, object]] = []

    def record(heading: str, error: float, fault: str | None, fields: dict[str, object]) -> None:
        say(f"{heading}  {error:7.0e}  {'ok' if fault is None else f'FAILED: {fault}'}")
        # JSON has no infinity.
        checks.append({**fields, "error": min(error, 1e300), "passed": fault is None})

    if subject is None:
        _check_families(opened, record)
        standard = "the float64 references to 1e-4"
    else:
        _check_model(*subject, batch_size, half, opened, record)
        standard = f"the other schedule on {second_adapter(opened.adapter)}, at batch {batch_size}"
    failed = sum(not each["passed"] for each in checks)
    say("")
    say(f"{len(checks) - failed} of {len(checks)} checks agree with {standard}.")
    if as_json:
        print_json({**system, "failed": failed, "checks": checks})
    raise typer.Exit(bool(failed))


def _check_families(device: Device, record: Record) -> None:
    from gpuconv.reference.survey import survey

    for outcome in survey(device):
        fault = None if outcome.passed else outcome.detail
        record(f"{outcome.name:28} {outcome.schedule}", outcome.error, fault, outcome._asdict())


def _check_model(
    model: Module, shapes: Sequence[Shape], batch: int, half: bool, device: Device, record: Record
) -> None:
    def recorder(plan: str) -> Callable[[Verdict], None]:
        return lambda verdict: record(
            f"{plan:7} {verdict.layer:24} {verdict.kernel:48}",
            verdict.error,
            None if verdict.passed else "its results differ",
            {"plan": plan, **verdict._asdict()},
        )

    random = np.random.default_rng(0)
    inputs = [random.standard_normal((batch, *shape), np.float32) for shape in shapes]
    with verifying(recorder("predict")):
        model.predict(*inputs, device=device, half=half)
    try:
        with verifying(recorder("train")):
            warmed_plan(model, shapes, batch, False, device, half)
    except (DeviceError, OutOfMemoryError):
        raise
    except Error as error:
        note(f"This model has no training step to verify: {error}")
