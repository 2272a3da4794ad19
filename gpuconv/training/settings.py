"""What must be the same for a run to go on from a checkpoint, or for ranks to share it, as named texts."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

from gpuconv.errors import Error
from gpuconv.files.description import describe
from gpuconv.graph import Node
from gpuconv.nn import Module
from gpuconv.ops.loss import ClassLoss
from gpuconv.text import printable
from gpuconv.training.examples import fingerprint
from gpuconv.training.loop import Run

Settings = dict[str, str]

_MOST_DIFFERENCES = 6
_LONGEST_TEXT = 200


def settings_of(run: Run, extra: Mapping[str, Any] | None) -> Settings:
    """Left out, and so free to change, are the run's length, its patience, the device and the ranks."""
    trainer = run.trainer
    try:
        own = {
            str(name): json.dumps(it, sort_keys=True, ensure_ascii=False)
            for name, it in dict(extra or {}).items()
        }
    except (TypeError, ValueError) as error:
        raise Error(
            f"settings must map names to numbers, strings, lists or dicts of them ({error})"
        ) from None
    settings = {
        "the data": run.batches.identity(),
        "the validation data": run.evaluation.batches.identity() if run.evaluation else "none",
        "the batch size": str(run.batch_size),
        "the optimiser": _text(trainer.optimizer),
        "the loss": _loss_text(run.objective.loss_nodes),
        "the augmentation": _text(trainer.augment),
        "the gradient clipping": _text(trainer.clip_norm),
        "the accumulation": str(trainer.accumulate),
        "the precision": "mixed" if trainer.loss_scale else "f32",
        "the shuffling": "on" if run.shuffle else "off",
        "the keeping of the best epoch": "on" if run.keep_best else "off",
        **_model_settings(trainer.model),
    }
    return {f"the setting {name!r}": text for name, text in own.items()} | settings


def schedule_samples(run: Run, steps: int) -> Settings:
    """A function cannot be compared, but its values at some of the steps taken can."""
    optimizer, samples = run.trainer.optimizer, {}
    for step in sorted({(steps - 1) * quarter // 4 for quarter in range(5)}) if steps else ():
        samples[f"the learning rate at step {step}"] = f"{optimizer.rate(step):.9g}"
        samples[f"the momentum at step {step}"] = f"{optimizer.momentum_at(step):.9g}"
    return samples


def differences(theirs: Settings, ours: Settings) -> str:
    """Empty if there are none."""
    found = [
        f"{name} is {_short(ours.get(name, 'absent'))} here, but {_short(theirs.get(name, 'absent'))} there"
        for name in ours | theirs
        if _binding(theirs.get(name)) != _binding(ours.get(name))
    ]
    more = [f"and {len(found) - _MOST_DIFFERENCES} more"] if len(found) > _MOST_DIFFERENCES else []
    return printable("; ".join(found[:_MOST_DIFFERENCES] + more))


def _binding(text: str | None) -> str | None:
    """Without the pace of batch norm's running statistics, on which no step depends."""
    if text and text.startswith("BatchNorm2d("):
        return re.sub(r", (momentum|weight_total)=[^,)]*", "", text)
    return text


def _model_settings(model: Module) -> Settings:
    described = describe(model)
    settings = {"the class names": _text(described.class_names)}
    settings |= {f"layer {name!r}": _call(it.kind, it.options) for name, it in described.layers.items()}
    settings |= {
        f"parameter {name!r}": _call("", it.model_dump()) for name, it in described.parameters.items()
    }
    wiring = described.model_dump_json(include={"calls", "outputs"})
    return settings | {"the wiring of the layers": hashlib.sha256(wiring.encode()).hexdigest()[:10]}


def _loss_text(nodes: Sequence[Node]) -> str:
    """The ops that the loss adds, with their constants."""
    parts = []
    for node in nodes:
        constants = getattr(node.op, "constants", ())
        if isinstance(node.op, ClassLoss):
            options = {name.lower(): it for name, it in node.op.constants.items()}
            weights = [x.state.read() for x in node.inputs if x.state]
            weighted = {"weighted": fingerprint(weights[0])[:10] if weights else False}
            parts.append(_call(node.op.name, options | weighted))
        elif node.op.is_pointwise and node.op.name != "share_of_batch":
            parts.append(node.op.name + (_text(constants) if constants else ""))
    return ", ".join(parts)


def _text(value: Any) -> str:
    if is_dataclass(value) and not isinstance(value, type):
        family = "caffe." if type(value).__module__ == "gpuconv.optim.caffe" else ""
        options = {it.name: getattr(value, it.name) for it in fields(value) if it.repr}
        return _call(family + type(value).__name__, options)
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, Real) and not isinstance(value, bool):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, Mapping):
        return _call("", value)
    # Other objects may print their addresses, which differ from run to run.
    return repr(value) if isinstance(value, str | bool | None) else "custom"


def _call(name: str, options: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={_text(it)}' for key, it in options.items())})"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
