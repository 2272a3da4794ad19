"""The counts on record, which a change may improve but not worsen."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from .counts import StepCounts

_PATH = Path(__file__).with_name("record.json")
_MORE_IS_BETTER = "loop_share", "useful_share", "products_on_matrix_cores"
# A point release of the driver may move an instruction or two.
_SLACK = 0.005


def _read() -> dict[str, dict[str, float]]:
    recorded: dict[str, dict[str, float]] = json.loads(_PATH.read_bytes())
    return recorded


def update(counts: Mapping[str, StepCounts]) -> None:
    fresh = {
        name: {key: float(f"{value:.4g}") for key, value in step._asdict().items()}
        for name, step in counts.items()
    }
    lines = [f"{json.dumps(name)}: {json.dumps(step)}" for name, step in sorted((_read() | fresh).items())]
    _PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def faults(counts: Mapping[str, StepCounts]) -> Iterator[str]:
    recorded = _read()
    for name, step in counts.items():
        if step.spilling_kernels:
            yield f"{name}: {step.spilling_kernels} kernels spill"
        if name not in recorded:
            yield f"{name}: not on record"
        for key, before in recorded.get(name, {}).items():
            now = getattr(step, key)
            if (before - now if key in _MORE_IS_BETTER else now - before) > _SLACK * before:
                yield f"{name}: {key} went from {before:.4g} to {now:.4g}"
