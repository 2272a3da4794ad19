"""`gpuconv tune`."""

from collections.abc import Callable, Iterator
from functools import partial

from gpuconv.analysis.profile import seconds_per_run
from gpuconv.cli.options import (
    DeviceOption,
    HalfOption,
    InputOption,
    JsonOption,
    ModelOrRecipe,
    WeightsOption,
    model_and_shapes,
)
from gpuconv.cli.output import note, print_json, print_line, print_table
from gpuconv.cli.plans import BatchOption, InferenceOption, warmed_plan
from gpuconv.compiler import Plan
from gpuconv.compiler.tuned import Findings
from gpuconv.gpu import open_device
from gpuconv.tuning import Finding, tune_algorithms, tune_tiles


def tune(
    model: ModelOrRecipe,
    weights: WeightsOption = None,
    batch_size: BatchOption = 128,
    inference: InferenceOption = False,
    half: HalfOption = False,
    shape: InputOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the fastest kernels for a model and batch size, and keep them."""
    network, shapes = model_and_shapes(model, shape, weights)
    opened = open_device(device, half=half)
    make_plan = partial(warmed_plan, network, shapes, batch_size, inference, opened, half)
    before = _milliseconds(make_plan())
    # Tiles come second, because the algorithms decide which products there are.
    searches: list[Callable[[Plan], Iterator[Finding]]] = [tune_algorithms, partial(tune_tiles, again=True)]
    findings = []
    for search in searches:
        for it in search(make_plan()):
            wrong = f", {len(it.rejected)} rejected for their error" if it.rejected else ""
            note(f"{it.layer}, {it.subject}: {it.speedup:.2f}x{wrong}")
            findings.append(it)
    after, cache = _milliseconds(make_plan()), Findings(opened).path

    if as_json:
        print_json(
            {
                "before_ms": before,
                "after_ms": after,
                "cache": str(cache),
                "findings": [it._asdict() for it in findings],
            }
        )
        return
    changed = [it for it in findings if it.after != it.before]
    if changed:
        rows = [(it.layer, it.subject, str(it.before), str(it.after), f"{it.speedup:.2f}x") for it in changed]
        print_table(("layer", "choice", "was", "now", "speed"), rows, text_columns=4)
        print_line()
    print_line(f"{before:,.1f} ms before and {after:,.1f} ms after, at batch {batch_size}. Kept in {cache}")


def _milliseconds(plan: Plan) -> float:
    return 1e3 * seconds_per_run(plan.device, plan.all_dispatches)
