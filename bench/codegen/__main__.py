"""The command. Run `python -m bench.codegen --help`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from ..options import MarkdownOption
from ..rows import Row
from ..tables import Section, print_sections
from . import record
from .cards import CARDS
from .counts import KernelCounts, StepCounts

_ROOT = Path(__file__).parents[2]
ROWS = (
    *(Row(network, "train", 128) for network in ("nin", "maxout", "allcnn", "lenet")),
    *(Row(network, "train", 32) for network in ("resnet18", "mobilenetv2", "squeezenet", "googlenet")),
    Row("odd", "train", 101),
    Row("nin", "infer", 128),
    Row("resnet18", "infer", 1),
    Row("resnet18", "infer", 32),
)
# Sixteen bits change only the products' method, so two networks show them.
_HALF_NETWORKS = "nin", "resnet18"

_STEP_COLUMNS = {
    "step": "{}",
    "in": "{}",
    "dis-\npatches": "{}",
    "GB\nbound": "{:.2f}",
    "kernels\nthat spill": "{}",
}
_STEP_COLUMNS |= {"products\nthat wait": "{}", "multiply-adds\nin the loop": "{:.0%}", "useful": "{:.1%}"}
_STEP_COLUMNS |= {"estimated\nms": "{:.2f}", "host\nms": "{:.2f}"}
_KERNEL_COLUMNS = {
    "layer": "{}",
    "kernel": "{}",
    "tile": "{}",
    "registers": "{}",
    "spills": "{}",
    "waves": "{}",
}
_KERNEL_COLUMNS |= {
    "loop": "{:.0%}",
    "useful": "{:.0%}",
    "waits\nearly": "{}",
    "round\ntrips": "{}",
    "MB": "{:.1f}",
}
_KERNEL_COLUMNS |= {"estimated\nµs": "{:.0f}"}


class Study(NamedTuple):
    chip: str
    row: Row
    precision: str
    kernels: list[KernelCounts]
    host_seconds: float | None

    @property
    def name(self) -> str:
        return f"{self.chip} {self.row.name} {self.precision}"


app = typer.Typer(add_completion=False)


@app.command()
def main(
    row: Annotated[list[str] | None, typer.Option(help="Only the steps whose names start so.")] = None,
    card: Annotated[list[str] | None, typer.Option(help=f"Only these of {', '.join(CARDS)}.")] = None,
    precision: Annotated[list[str] | None, typer.Option(help="Only these of f32, f16 and matrix.")] = None,
    kernels: Annotated[bool, typer.Option("--kernels", help="List each kernel.")] = False,
    host: Annotated[bool, typer.Option("--host", help="Also time the host's share of a step.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Fail on a spill, or a count worse than on record.")
    ] = False,
    update: Annotated[bool, typer.Option("--update", help="Put these counts on record.")] = False,
    markdown: MarkdownOption = False,
) -> None:
    """Compile the benchmark's networks with AMD's driver, and count what is in the machine code.

    Times are estimates: each kernel at the card's published rate of arithmetic or of memory, whichever is
    slower, with the card full and no cache. Nothing is run.
    """
    rows = [each for each in ROWS if each.name.startswith(tuple(row or [""]))]
    if not rows or not CARDS.keys() >= set(card or ()):
        raise typer.BadParameter(
            f"the steps are {', '.join(each.name for each in ROWS)}, and the cards {', '.join(CARDS)}"
        )
    studies = {chip: _studies(chip, rows, precision, host) for chip in card or CARDS}
    print_sections([], _sections(studies, kernels), markdown)
    counts = {study.name: StepCounts.of(study.kernels) for own in studies.values() for study in own}
    if update:
        record.update(counts)
    if check and (faults := list(record.faults(counts))):
        sys.exit("\n".join(faults))


def _studies(
    chip: str, rows: Sequence[Row], precisions: Sequence[str] | None, times_host: bool
) -> list[Study]:
    jobs = [
        (row, precision)
        for row in rows
        for precision in ("f32", "f16", "matrix")[: 3 if CARDS[chip].has_matrix_cores else 2]
        if (precision in precisions if precisions else precision == "f32" or row.network in _HALF_NETWORKS)
    ]
    done = subprocess.run(
        [_ROOT / "scripts/radeon.sh", chip, sys.executable, "-m", "bench.codegen.worker"],
        input=json.dumps([chip, [(astuple(row), precision) for row, precision in jobs], times_host]),
        env=os.environ | {"RADV_DEBUG": "cs,asm,shaderstats", "GPUCONV_CACHE": os.devnull},
        cwd=_ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"Compiling for {chip} failed:\n{done.stderr[-4000:]}")
    return [
        Study(chip, *job, [KernelCounts(*kernel) for kernel in found["kernels"]], found["host_seconds"])
        for job, found in zip(jobs, json.loads(done.stdout), strict=True)
    ]


def _sections(studies: dict[str, list[Study]], lists_kernels: bool) -> Iterator[Section]:
    for chip, own in studies.items():
        if lists_kernels:
            yield from (
                Section(study.name, _KERNEL_COLUMNS, list(map(_kernel_row, study.kernels)), [])
                for study in own
            )
        yield Section(f"{CARDS[chip].name} ({chip})", _STEP_COLUMNS, list(map(_step_row, own)), [])


def _kernel_row(kernel: KernelCounts) -> tuple[object, ...]:
    useful, waits = (
        (kernel.useful / kernel.issued, "yes" if kernel.waits else "no") if kernel.tile else (None, None)
    )
    about = kernel.layer, kernel.kernel, kernel.tile, kernel.registers, kernel.spills, kernel.occupancy
    return (
        *about,
        kernel.loop_share,
        useful,
        waits,
        kernel.round_trips,
        kernel.bytes / 1e6,
        kernel.estimated_seconds * 1e6,
    )


def _step_row(study: Study) -> tuple[object, ...]:
    step = StepCounts.of(study.kernels)
    faults, shares = (step.spilling_kernels, step.waiting_products), (step.loop_share, step.useful_share)
    times = step.estimated_seconds * 1e3, study.host_seconds and study.host_seconds * 1e3
    return study.row.name, study.precision, step.dispatches, step.bytes / 1e9, *faults, *shares, *times


if __name__ == "__main__":
    app()
